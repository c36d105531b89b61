SELECT (SELECT nspname FROM pg_namespace WHERE oid = (SELECT min(relnamespace) FROM pg_class WHERE relname = :name AND relkind = 'r')) AS found,
       (SELECT nspname FROM pg_namespace
        WHERE nspname NOT LIKE 'pg\_%' AND nspname NOT IN ('information_schema', :name)
          AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
          -- A schema of its own keeps it from scripts that work on all tables of the application's.
          AND (cardinality(:schemas) = 0 AND NOT has_database_privilege(current_database(), 'CREATE') OR nspname = ANY (:schemas))
        ORDER BY oid LIMIT 1) AS writable,
       has_database_privilege(current_database(), 'CREATE') AS may_create_schema
