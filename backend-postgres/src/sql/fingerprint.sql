-- Objects that users make have ids from 16384 on. Definitions are read as they are stored, which takes no lock.
WITH class AS (SELECT * FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't' AND relkind <> 't'),
space AS (SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'),
own AS (SELECT class.* FROM class JOIN space ON space.oid = relnamespace),
fact (text) AS (
    SELECT (oid, datname)::text FROM pg_database WHERE datname = current_database()
    UNION ALL SELECT space::text FROM space
    UNION ALL SELECT (oid, relname, relnamespace, relkind, relrowsecurity, relforcerowsecurity, reloptions, relpartbound)::text FROM own
    UNION ALL SELECT (attrelid, attnum, attname, atttypid, atttypmod, attnotnull, attidentity, attgenerated, attcollation)::text
        FROM pg_attribute JOIN own ON own.oid = attrelid WHERE attnum > 0
    UNION ALL SELECT it::text FROM pg_attrdef it JOIN own ON own.oid = adrelid
    UNION ALL SELECT it::text FROM pg_inherits it JOIN own ON own.oid = inhrelid
    UNION ALL SELECT it::text FROM pg_sequence it JOIN own ON own.oid = seqrelid
    UNION ALL SELECT it::text FROM pg_trigger it JOIN own ON own.oid = tgrelid
    UNION ALL SELECT it::text FROM pg_rewrite it JOIN own ON own.oid = ev_class
    UNION ALL SELECT it::text FROM pg_policy it JOIN own ON own.oid = polrelid
    UNION ALL SELECT it::text FROM pg_constraint it JOIN space ON space.oid = connamespace
    UNION ALL SELECT it::text FROM pg_proc it JOIN space ON space.oid = pronamespace WHERE it.oid >= 16384
    UNION ALL SELECT it::text FROM pg_type it JOIN space ON space.oid = typnamespace WHERE it.oid >= 16384
    UNION ALL SELECT it::text FROM pg_enum it
    UNION ALL SELECT (extname, extversion)::text FROM pg_extension
)
SELECT encode(sha256(textsend(string_agg(text, '' ORDER BY text COLLATE "C"))), 'hex') AS fingerprint FROM fact
