-- Deletes a load's rows from the table in the setting dbsubset.table, and moves those of dbsubset.backup back.
-- dbsubset.is_loaded is the condition that the load's rows meet.
DO $$
DECLARE
    original regclass := to_regclass(current_setting('dbsubset.table'));
    backup regclass := to_regclass(nullif(current_setting('dbsubset.backup'), ''));
    is_loaded text := current_setting('dbsubset.is_loaded');
    from_item text := (SELECT concat(CASE relkind WHEN 'r' THEN 'ONLY ' END, original) FROM pg_class WHERE oid = original);
    column_list text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                         WHERE attrelid = backup AND attnum > 0 AND NOT attisdropped);
    select_list text := (SELECT string_agg(concat(quote_ident(b.attname), CASE WHEN o.atttypid >= 16384 THEN '::' || format_type(o.atttypid, -1) END),
                                           ', ' ORDER BY b.attnum)
                         FROM pg_attribute b LEFT JOIN pg_attribute o ON o.attrelid = original AND o.attname = b.attname
                         WHERE b.attrelid = backup AND b.attnum > 0 AND NOT b.attisdropped);
    deletes_all bool := current_setting('dbsubset.replace')::bool AND (backup IS NOT NULL OR current_setting('dbsubset.backup') = '');
    -- The strongest action of the keys to the table that are still on: 0 for none, 1 for a check, 2 for a cascade.
    key_action int := (SELECT coalesce(max(CASE WHEN confdeltype IN ('a', 'r') THEN 1 ELSE 2 END), 0) FROM pg_constraint
                       WHERE contype = 'f' AND coalesce(pg_partition_root(confrelid), confrelid) = original);
    change_count int8;
    deleted_count int8;
    has_loaded_rows bool;
    has_foreign_rows bool;
BEGIN
    IF original IS NULL AND backup IS NOT NULL THEN
        RAISE 'the table no longer exists under that name';
    ELSIF original IS NULL THEN
        RETURN;
    END IF;
    EXECUTE 'LOCK ' || from_item;
    EXECUTE format('SELECT EXISTS (SELECT FROM %1$s WHERE %2$s), EXISTS (SELECT FROM %1$s WHERE NOT %2$s)', from_item, is_loaded)
        INTO has_loaded_rows, has_foreign_rows;
    -- TRUNCATE refuses a table that a key references. DELETE may refuse one that is published.
    IF (deletes_all OR has_loaded_rows AND NOT has_foreign_rows) AND key_action = 0 AND has_table_privilege(original, 'TRUNCATE') THEN
        EXECUTE 'TRUNCATE ' || from_item;
    ELSIF deletes_all THEN
        EXECUTE 'DELETE FROM ' || from_item;
    ELSIF has_loaded_rows THEN
        -- The transaction's statistics show a cascade, also into a table that this role may not read.
        SELECT sum(n_tup_del + n_tup_upd) INTO change_count FROM pg_stat_xact_user_tables WHERE key_action = 2;
        EXECUTE format('DELETE FROM %s WHERE %s', from_item, is_loaded);
        GET DIAGNOSTICS deleted_count = ROW_COUNT;
        IF (SELECT sum(n_tup_del + n_tup_upd) FROM pg_stat_xact_user_tables WHERE key_action = 2) > change_count + deleted_count THEN
            RAISE 'rows that were written since reference rows of the load, by a key that would cascade their deletion';
        END IF;
    END IF;
    IF backup IS NOT NULL THEN
        EXECUTE format('INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s', original, '(' || column_list || ')', select_list, backup);
        EXECUTE format('DROP TABLE %s', backup);
    END IF;
END $$;
