SELECT oid::int8, pg_relation_size(oid) / current_setting('block_size')::int AS blocks,
       pg_relation_size(oid) + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) AS bytes,
       CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages END AS density
FROM pg_class WHERE oid = ANY ('{:leaves}')
