-- Copies the rows of the table in the setting dbsubset.table to the new table dbsubset.backup, which only we may read.
-- A value of a user's type is kept as text, so that a script can alter or drop that type.
DO $$
DECLARE
    original regclass := current_setting('dbsubset.table');
    backup text := current_setting('dbsubset.backup');
    from_item text := (SELECT concat(CASE relkind WHEN 'r' THEN 'ONLY ' END, original) FROM pg_class WHERE oid = original);
    select_list text := (SELECT string_agg(concat(quote_ident(attname), CASE WHEN atttypid >= 16384 THEN '::text' END), ', ' ORDER BY attnum)
                         FROM pg_attribute WHERE attrelid = original AND attnum > 0 AND NOT attisdropped AND attgenerated = '');
    grantees text;
BEGIN
    EXECUTE 'LOCK ' || from_item;
    EXECUTE format('CREATE TABLE %s AS SELECT %s FROM %s', backup, select_list, from_item);
    SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ') INTO grantees
    FROM pg_class, aclexplode(relacl) WHERE oid = backup::regclass AND grantee <> relowner;
    IF grantees IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s', backup, grantees);
    END IF;
END $$;
