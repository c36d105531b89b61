-- pg_class obeys our snapshot and the function does not. A table that we cannot see at all is newer than it.
SELECT relation::regclass::text AS name
FROM (SELECT relation FROM pg_catalog.pg_lock_status() WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384 OFFSET 0) held
WHERE coalesce(
    (SELECT relkind IN ('r', 'm') AND relfilenode <> pg_catalog.pg_relation_filenode(oid) FROM pg_catalog.pg_class WHERE oid = relation),
    (pg_catalog.pg_identify_object_as_address('pg_class'::regclass, relation, 0)).type IN ('table', 'materialized view')
)
