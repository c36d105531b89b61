-- Each materialized view, with those that it reads, also through plain views.
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relispopulated AS populated, pg_has_role(c.relowner, 'USAGE') AS owned,
       sources.*
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
    WITH RECURSIVE reads (oid) AS (
        SELECT c.oid
        UNION
        SELECT d.refobjid FROM reads JOIN pg_rewrite r ON r.ev_class = reads.oid AND r.ev_type = '1'
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
    )
    SELECT coalesce(array_agg(s.oid::int8) FILTER (WHERE s.relkind = 'm'), '{}') AS reads, bool_or(s.relkind = 'f') AS is_foreign
    FROM reads JOIN pg_class s USING (oid)
) sources
WHERE c.oid >= 16384 AND c.relkind = 'm'
