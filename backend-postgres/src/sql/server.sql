SELECT current_setting('server_version_num')::int AS version,
       pg_is_in_recovery() AS standby,
       txid_current_snapshot()::text AS moment,
       current_schemas(false) AS search_path, current_setting('search_path') AS path_setting,
       ARRAY(SELECT nspname FROM pg_namespace) AS schemas
