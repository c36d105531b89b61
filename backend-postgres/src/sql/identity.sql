-- A host may withhold the system identifier. The server's start time still tells two live servers apart.
SELECT CASE WHEN has_function_privilege('pg_control_system()', 'EXECUTE') THEN (SELECT system_identifier::text FROM pg_control_system()) END AS lineage,
       pg_postmaster_start_time()::text AS started, current_setting('server_version_num')::int AS version,
       pg_is_in_recovery() AS standby, current_setting('transaction_read_only')::bool AS read_only,
       (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0')::int8 AS wal,
       d.oid::int8 AS database, pg_encoding_to_char(d.encoding) AS encoding, d.datcollate AS collate, d.datctype AS ctype,
       to_jsonb(d) ->> 'datlocprovider' AS provider, coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale') AS locale,
       (SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user) AS may_create_databases
FROM pg_database d WHERE d.datname = current_database()
