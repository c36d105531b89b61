SELECT pg_backend_pid() AS pid, concat(
    CASE WHEN version >= 140000 THEN set_config('idle_session_timeout', '0', :local) END,
    CASE WHEN version >= 140000 AND version() LIKE '%linux%' THEN set_config('client_connection_check_interval', '1s', :local) END,
    CASE WHEN version >= 170000 THEN set_config('transaction_timeout', '0', :local) END,
    CASE WHEN current_setting('server_encoding') = 'SQL_ASCII' THEN set_config('client_encoding', 'SQL_ASCII', :local) END
) AS applied
FROM (SELECT current_setting('server_version_num')::int AS version) server
