SELECT current_setting('is_superuser')::bool AS superuser,
       has_database_privilege(current_database(), 'CREATE') AS may_create,
       current_setting('server_version_num')::int AS version,
       ARRAY(SELECT rolname FROM pg_roles) AS roles,
       (SELECT json_object_agg(nspname, json_build_array(pg_has_role(nspowner, 'USAGE'), has_schema_privilege(oid, 'CREATE')))
        FROM pg_namespace) AS schemas,
       (SELECT coalesce(json_object_agg(extname, (SELECT nspname FROM pg_namespace WHERE oid = extnamespace)), '{}')
        FROM pg_extension) AS extensions,
       ARRAY(SELECT json_build_array((SELECT nspname FROM pg_namespace WHERE oid = o.namespace), o.name)
             FROM (SELECT oid, relnamespace AS namespace, relname AS name FROM pg_class WHERE oid >= 16384
                   UNION ALL SELECT oid, typnamespace, typname FROM pg_type WHERE oid >= 16384 AND typrelid = 0
                   UNION ALL SELECT oid, pronamespace, proname FROM pg_proc WHERE oid >= 16384
                   UNION ALL SELECT oid, collnamespace, collname FROM pg_collation WHERE oid >= 16384
                   UNION ALL SELECT oid, oprnamespace, oprname FROM pg_operator WHERE oid >= 16384
                   UNION ALL SELECT oid, cfgnamespace, cfgname FROM pg_ts_config WHERE oid >= 16384
                   UNION ALL SELECT oid, dictnamespace, dictname FROM pg_ts_dict WHERE oid >= 16384) o
             WHERE o.oid NOT IN (SELECT objid FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e')) AS taken
