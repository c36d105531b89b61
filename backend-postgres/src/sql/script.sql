-- What decides how a script runs: the procedures that may end a transaction, and whether any constraint is deferred.
SELECT ARRAY(SELECT DISTINCT lower(proname) FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
             WHERE p.oid >= 16384 AND prokind = 'p' AND (lanname NOT IN ('sql', 'plpgsql') OR prosrc ~* '\m(commit|rollback|call)\M')) AS committing_procedures,
       EXISTS (SELECT FROM pg_constraint WHERE condeferred) AS has_deferred_constraints
