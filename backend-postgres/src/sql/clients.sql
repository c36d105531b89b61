-- The other sessions of this database, and whether this role may end them.
SELECT a.pid, r.rolname AS role,
       current_setting('is_superuser')::bool OR NOT r.rolsuper AND (pg_has_role(r.oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')) AS may_terminate
FROM pg_stat_activity a JOIN pg_roles r ON r.oid = a.usesysid
WHERE a.datname = current_database() AND a.pid <> pg_backend_pid()
