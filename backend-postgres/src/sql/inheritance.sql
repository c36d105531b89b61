-- What a recreated database keeps of this one. inherit.sql applies `privileges`.
WITH own AS (
    SELECT c.*, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'S') AND c.relpersistence <> 't'
      AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
), acls (kind, schema_name, name, owner, acl) AS (
    SELECT 'relation', nspname, relname, NULL::oid, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)) FROM own
    UNION ALL
    SELECT 'schema', nspname, NULL, NULL, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'
    UNION ALL
    SELECT 'default', (SELECT nspname FROM pg_namespace WHERE oid = defaclnamespace),
           CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES'
                              WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END, defaclrole, defaclacl
    FROM pg_default_acl
), grants AS (
    SELECT kind, schema_name, name, owner::regrole::text, NULL::name AS column_name, item.*
    FROM acls LEFT JOIN aclexplode(nullif(acl, '{}')) item ON true
    UNION ALL
    SELECT 'relation', nspname, relname, NULL, attname, item.*
    FROM own JOIN pg_attribute ON attrelid = own.oid AND NOT attisdropped, aclexplode(nullif(attacl, '{}')) item
)
SELECT ARRAY(SELECT json_build_array(extname, (SELECT nspname FROM pg_namespace WHERE oid = extnamespace))
             FROM pg_extension WHERE extname <> 'plpgsql' ORDER BY oid) AS extensions,
       ARRAY(SELECT DISTINCT defaclrole::regrole::text FROM pg_default_acl WHERE NOT pg_has_role(defaclrole, 'USAGE')) AS foreign_default_owners,
       (SELECT coalesce(json_agg(grouped), '[]')::text FROM (
            SELECT kind, schema_name, name, owner, column_name, is_grantable, string_agg(DISTINCT privilege_type, ', ') AS privileges,
                   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
            FROM grants GROUP BY kind, schema_name, name, owner, column_name, is_grantable, grants.grantee
        ) grouped) AS privileges
