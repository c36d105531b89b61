-- Applies the `privileges` of inheritance.sql, in the setting dbsubset.privileges, to the objects that exist again.
DO $$
DECLARE
    step text;
BEGIN
    FOR step IN
        WITH old AS MATERIALIZED (
            SELECT *, concat(' TO ', grantee, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS recipient
            FROM json_to_recordset(current_setting('dbsubset.privileges')::json) AS item (
                kind text, schema_name name, name name, owner text, column_name name, is_grantable bool, privileges text, grantee text)
            WHERE schema_name IS NULL OR schema_name IN (SELECT nspname FROM pg_namespace)
        ), created AS MATERIALIZED (
            SELECT c.oid, c.relname, n.nspname, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS class
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'S') AND c.relpersistence <> 't' AND pg_has_role(c.relowner, 'USAGE')
              AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
        ), own_role (name) AS (SELECT oid::regrole::text FROM pg_roles WHERE rolname = current_user)
        SELECT statement FROM (
            -- Default privileges for all schemas replace the built-in ones.
            SELECT DISTINCT 1, format('ALTER DEFAULT PRIVILEGES FOR ROLE %1$s REVOKE ALL ON %2$s FROM PUBLIC, %1$s', owner, name)
            FROM old WHERE kind = 'default' AND schema_name IS NULL
            UNION ALL
            SELECT DISTINCT 1, format('REVOKE ALL ON SCHEMA %I FROM PUBLIC', schema_name)
            FROM old JOIN pg_namespace ON nspname = schema_name WHERE kind = 'schema' AND pg_has_role(nspowner, 'USAGE')
            UNION ALL
            SELECT 2, concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', owner, ' IN SCHEMA ' || quote_ident(schema_name), ' GRANT ', privileges, ' ON ', name, recipient)
            FROM old WHERE kind = 'default' AND grantee IS NOT NULL
            UNION ALL
            SELECT 2, format('GRANT %s ON SCHEMA %I%s', privileges, schema_name, recipient)
            FROM old JOIN pg_namespace ON nspname = schema_name
            WHERE kind = 'schema' AND grantee NOT IN (TABLE own_role) AND pg_has_role(nspowner, 'USAGE')
            UNION ALL
            SELECT 2, format('GRANT %s ON %s%s', regexp_replace(privileges, '(?=,)|$', coalesce(' (' || replace(quote_ident(column_name), '\', '\\') || ')', ''), 'g'),
                             oid::regclass, recipient)
            FROM old JOIN created ON (nspname, relname) = (schema_name, name)
            WHERE kind = 'relation' AND grantee NOT IN (TABLE own_role)
              AND (column_name IS NULL OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = oid AND attname = column_name))
            UNION ALL
            -- A relation that is new gets what the default privileges would have given it.
            SELECT 2, format('GRANT %s ON %s %s%s', privileges, class, oid::regclass, recipient)
            FROM old JOIN created ON name = class || 'S' AND nspname = coalesce(schema_name, nspname)
            WHERE kind = 'default' AND owner IN (TABLE own_role) AND grantee <> owner
              AND (nspname, relname) NOT IN (SELECT schema_name, name FROM old WHERE kind = 'relation')
        ) steps (stage, statement) ORDER BY stage
    LOOP
        EXECUTE step;
    END LOOP;
END $$;
