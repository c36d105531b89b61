SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
       CASE WHEN c.relispartition THEN (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid) END AS parent,
       ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition) AS inherits,
       pg_get_expr(c.relpartbound, 0) AS bound,
       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable,
       has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'DELETE') AS writable,
       pg_has_role(c.relowner, 'USAGE') AS owned,
       c.relrowsecurity AND row_security_active(c.oid) AS hides_rows, c.relforcerowsecurity AS forces_security,
       c.relpersistence = 'u' AS unlogged,
       c.relispopulated AS populated,
       greatest(c.reltuples, 0)::int8 AS analyzed_rows,
       c.relam NOT IN (0, 2) OR c.relhassubclass AND EXISTS (
           SELECT FROM pg_inherits i JOIN pg_class chunk ON chunk.oid = i.inhrelid
           WHERE i.inhparent = c.oid AND chunk.relnamespace = to_regnamespace('_timescaledb_internal')
       ) AS stored_elsewhere
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'f', 'm', 'S') AND c.relpersistence <> 't'
  -- An imported snapshot still lists a table that has been dropped since.
  AND has_table_privilege(c.oid, 'SELECT') IS NOT NULL
  AND n.nspname NOT IN ('information_schema', '_timescaledb_internal')
  AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND classid = 'pg_class'::regclass)
ORDER BY n.nspname, c.relname
