-- Makes pg_temp.dbsubset_trial, which rejects the rows that the table in the setting dbsubset.table would.
DO $$
DECLARE
    original regclass := current_setting('dbsubset.table');
    unfed name[] := current_setting('dbsubset.unfed');
    step text;
BEGIN
    DROP TABLE IF EXISTS pg_temp.dbsubset_trial;
    EXECUTE format('CREATE TEMP TABLE dbsubset_trial (LIKE %s INCLUDING GENERATED)', original);
    FOR step IN
        -- Names in different partitions may be equal, so each gets its partition's oid in front.
        WITH family (relid, is_leaf, bound, prefix) AS (
            SELECT original, false, 'true', ''
            UNION ALL
            SELECT relid, isleaf, coalesce(pg_get_partition_constraintdef(relid), 'true'), relid::oid || ' '
            FROM pg_partition_tree(original) WHERE level > 0
        ), checks (name, condition) AS (
            -- A load switches an unchecked constraint off, and a function may read tables that it has yet to fill.
            SELECT prefix || conname, format('NOT (%s) OR %s', bound, pg_get_expr(conbin, conrelid)) FROM family JOIN pg_constraint k ON conrelid = relid
            WHERE contype = 'c' AND convalidated AND (relid = original OR coninhcount = 0)
              AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = k.tableoid AND objid = k.oid AND refclassid = 'pg_proc'::regclass)
            UNION ALL
            SELECT prefix || format('%s is not NULL in %s', attname, relid), format('NOT (%s) OR %I IS NOT NULL', bound, attname)
            FROM family JOIN pg_attribute ON attrelid = relid
            WHERE attnum > 0 AND attnotnull AND attname NOT IN (SELECT attname FROM pg_attribute WHERE attrelid = original AND attnotnull)
            UNION ALL
            SELECT 'a partition takes the row', string_agg(bound, ' OR ') FROM family WHERE is_leaf HAVING count(*) > 0
        ), changes (stage, change) AS (
            -- Any other default may have effects, or be another for each row.
            SELECT 1, CASE WHEN value ~ '^(''([^'']|'''')*''::[\w ."]+|[0-9.]+|true|false)$' THEN format('ALTER %I SET DEFAULT %s', attname, value)
                           ELSE format('DROP %I CASCADE', attname) END
            FROM (SELECT attname, (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) AS value
                  FROM pg_attribute WHERE attrelid = original AND attname = ANY (unfed) AND (atthasdef OR attidentity <> '' OR attnotnull)) defaults
            UNION ALL
            SELECT 2, format('DROP CONSTRAINT %I', conname) FROM pg_constraint WHERE conrelid = original AND contype = 'n' AND NOT convalidated
            UNION ALL
            SELECT 2, format('ADD CONSTRAINT %I CHECK (%s)', name, condition) FROM checks
            UNION ALL
            SELECT 2, format('ADD CONSTRAINT %I %s %s', prefix || conname, pg_get_constraintdef(oid), 'WHERE (' || nullif(bound, 'true') || ')')
            FROM family JOIN pg_constraint ON conrelid = relid WHERE contype = 'x' AND (relid = original OR conparentid = 0)
        )
        SELECT statement FROM (
            SELECT stage, 'ALTER TABLE pg_temp.dbsubset_trial ' || change FROM changes
            UNION ALL
            SELECT 2, format('CREATE UNIQUE INDEX %I ON pg_temp.dbsubset_trial %s %s %s', prefix || c.relname,
                             substring(pg_get_indexdef(indexrelid) FROM ' USING btree \(.*'),
                             CASE WHEN indpred IS NULL THEN 'WHERE' ELSE 'AND' END, bound)
            FROM family JOIN pg_index ON indrelid = relid JOIN pg_class c ON c.oid = indexrelid
            WHERE indisunique AND indisvalid AND (relid = original OR NOT c.relispartition)
        ) steps (stage, statement) ORDER BY stage
    LOOP
        BEGIN
            EXECUTE step;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            -- It names a column that was dropped or something that this role may not use, or has two WHERE clauses.
        END;
    END LOOP;
END $$;
