-- Checks that call a user's function, which may read rows that are still to come. One that held for each row as it came
-- need not hold for all together, and then it stays NOT VALID.
SELECT k.conrelid::int8 AS relation, k.contypid::int8 AS domain,
       format('ALTER %s DROP CONSTRAINT %I;', subject, k.conname) AS switch_off,
       concat(CASE WHEN calls.are_immutable THEN addition || ';' ELSE 'DO ' || quote_literal(format(
                  'BEGIN %s; EXCEPTION WHEN check_violation THEN %1$s NOT VALID; SET LOCAL client_min_messages = warning; '
                  'RAISE WARNING ''%%, so it is NOT VALID'', SQLERRM; END', addition)) || ';' END,
              format('COMMENT ON CONSTRAINT %I ON %s IS ', k.conname, regexp_replace(subject, '^TABLE ', ''))
                  || quote_literal(obj_description(k.oid, 'pg_constraint')) || ';') AS switch_on
FROM pg_constraint k
JOIN (SELECT objid, bool_and(p.provolatile = 'i') AS are_immutable FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid
      WHERE d.classid = 'pg_constraint'::regclass AND d.refclassid = 'pg_proc'::regclass AND p.oid >= 16384
        AND p.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')
      GROUP BY objid) calls ON calls.objid = k.oid,
     concat(CASE k.conrelid WHEN 0 THEN 'DOMAIN ' || k.contypid::regtype ELSE 'TABLE ' || k.conrelid::regclass END) subject,
     format('ALTER %s ADD CONSTRAINT %I %s', subject, k.conname, pg_get_constraintdef(k.oid)) addition
WHERE k.contype = 'c' AND k.convalidated AND k.coninhcount = 0
  -- A domain takes no new check while a column holds it inside another type.
  AND NOT EXISTS (SELECT FROM pg_type t, pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
                  WHERE t.oid = k.contypid AND (a.atttypid = t.typarray OR a.atttypid = t.oid AND c.relkind = 'c'))
