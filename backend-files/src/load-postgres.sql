-- Loads these files into tables that exist and are empty. In this folder, as their owner: psql -f load-postgres.sql URL
\set ON_ERROR_STOP on
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SET client_min_messages = warning;
BEGIN;
CREATE TEMP TABLE dbsubset_loaded ON COMMIT DROP AS
SELECT DISTINCT coalesce(relid, name) AS oid FROM unnest(ARRAY[
:tables
]::regclass[]) name LEFT JOIN pg_partition_tree(name) ON true;

-- Keys, checks that are not valid or call functions, triggers and forced row security are off while the rows come in.
CREATE TEMP TABLE dbsubset_switches ON COMMIT DROP AS
SELECT 1 AS step, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS switch_off,
       format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)) AS switch_on
FROM pg_constraint WHERE conrelid IN (TABLE dbsubset_loaded) AND conparentid = 0 AND coninhcount = 0 AND (contype = 'f' OR NOT convalidated)
UNION ALL
SELECT 1, switch_off, switch_on FROM (
:checks
) checks
WHERE relation::oid IN (TABLE dbsubset_loaded UNION SELECT inhparent FROM pg_inherits WHERE inhrelid IN (TABLE dbsubset_loaded))
   OR domain::oid IN (SELECT atttypid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                      WHERE attrelid IN (TABLE dbsubset_loaded) AND pg_has_role(t.typowner, 'USAGE'))
UNION ALL
SELECT 2, format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
       format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname)
FROM pg_trigger WHERE tgrelid IN (TABLE dbsubset_loaded) AND tgenabled <> 'D' AND (NOT tgisinternal OR tgconstraint = 0)
UNION ALL
SELECT 3, format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', oid::regclass), format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY', oid::regclass)
FROM pg_class WHERE relforcerowsecurity AND oid IN (TABLE dbsubset_loaded);
DO $$ DECLARE statement text; BEGIN
    FOR statement IN SELECT switch_off FROM dbsubset_switches ORDER BY step DESC LOOP EXECUTE statement; END LOOP;
END $$;

:copies

DO $$ DECLARE statement text; BEGIN
    FOR statement IN
        SELECT format('SELECT setval(%L, greatest(%s, least(%s, %s(%I)))::int8) FROM %s HAVING %4$s(%5$I) %7$s (SELECT last_value FROM %1$s)',
                      counter, seqmin, seqmax, CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, attrelid::regclass,
                      CASE WHEN seqincrement > 0 THEN '>=' ELSE '<=' END)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid, pg_get_serial_sequence(attrelid::regclass::text, attname) counter
        JOIN pg_sequence ON seqrelid = counter::regclass
        WHERE attrelid IN (TABLE dbsubset_loaded) AND attnum > 0 AND NOT attisdropped
          AND coalesce(nullif(t.typbasetype, 0), t.oid) = ANY ('{int2,int4,int8,numeric}'::regtype[])
    LOOP EXECUTE statement; END LOOP;
    FOR statement IN SELECT switch_on FROM dbsubset_switches ORDER BY step LOOP EXECUTE statement; END LOOP;
END $$;
COMMIT;
