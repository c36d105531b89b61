-- The entries of the server's lock table, which all sessions share, and how many of them are in use.
SELECT current_setting('max_locks_per_transaction')::int8 * (
           SELECT sum(setting::int8) FROM pg_settings WHERE name IN (
               'max_connections', 'max_prepared_transactions', 'max_worker_processes', 'max_wal_senders', 'autovacuum_max_workers')
       )::int8 AS capacity,
       (SELECT count(*) FROM (SELECT DISTINCT locktype, database, relation, classid, objid FROM pg_locks WHERE NOT fastpath) held) AS used,
       (SELECT count(*) FROM pg_largeobject_metadata) AS large_objects
