-- The driver starts every session in UTC and month first. This is what the role, the database or the server would
-- have given it. Ordinary roles cannot read the server's own time zone, but it is installed with the log's.
WITH given AS (
    SELECT lower(split_part(setting, '=', 1)) AS name, substr(setting, strpos(setting, '=') + 1) AS value, setrole, setdatabase
    FROM pg_db_role_setting, unnest(setconfig) setting
    WHERE setrole IN (0, quote_ident(session_user)::regrole::oid) AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
)
SELECT coalesce(:zone, (SELECT value FROM given WHERE name = 'timezone' ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
                current_setting('log_timezone')) AS zone,
       coalesce((SELECT substring(upper(value) FROM 'DMY|YMD') FROM given WHERE name = 'datestyle' ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
                'MDY') AS date_order
