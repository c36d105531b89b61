-- What a load may have to switch off, how, and why it could not be put back as it is.
WITH tables AS NOT MATERIALIZED (
    SELECT c.oid, c.relkind, c.relnamespace, c.relkind = 'r' AND c.relhassubclass AS is_inherited, c.relrowsecurity AND c.relforcerowsecurity AS forced,
           CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN 'this role does not own ' || c.oid::regclass END AS not_ours
    FROM pg_class c WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p')
),
comments AS NOT MATERIALIZED (SELECT classoid, objoid, description FROM pg_description WHERE objoid >= 16384 AND objsubid = 0)

SELECT CASE k.contype WHEN 'f' THEN 'foreign_key' ELSE 'constraint' END AS kind, k.oid::int8,
       -- A check binds the tables that inherit it too, so it is not one table's alone.
       CASE WHEN k.contype = 'f' OR NOT t.is_inherited THEN t.oid::int8 END AS relation,
       format('%s %I', t.oid::regclass, k.conname) AS name, k.conname AS label,
       concat(
           -- Partitions that have their own name for the key get it first, and the table's key then adopts theirs.
           CASE WHEN k.contype = 'f' AND t.relkind = 'p' THEN (
               SELECT string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s;', p.relid, own.conname, pg_get_constraintdef(own.oid)),
                                 '' ORDER BY p.level DESC)
               FROM pg_partition_tree(t.oid) p JOIN pg_constraint own ON own.conrelid = p.relid
               WHERE p.level > 0 AND own.contype = 'f' AND own.confrelid = k.confrelid AND own.conparentid <> 0
                 AND pg_get_constraintdef(own.oid) = pg_get_constraintdef(k.oid)
               HAVING bool_or(own.conname <> k.conname)
           ) END,
           format('ALTER TABLE %s ADD CONSTRAINT %I %s;', t.oid::regclass, k.conname, pg_get_constraintdef(k.oid)),
           CASE WHEN d.description IS NOT NULL THEN format('COMMENT ON CONSTRAINT %I ON %s IS %L;', k.conname, t.oid::regclass, d.description) END
       ) AS switch_on,
       format('ALTER TABLE %s DROP CONSTRAINT %I;', t.oid::regclass, k.conname) AS switch_off,
       coalesce(t.not_ours, CASE WHEN k.contype = 'f' AND NOT has_table_privilege(k.confrelid, 'REFERENCES')
                                 THEN 'this role lacks REFERENCES on ' || k.confrelid::regclass END) AS obstacle,
       false AS shares_table, false AS supports_keys
FROM pg_constraint k JOIN tables t ON t.oid = k.conrelid
LEFT JOIN comments d ON d.classoid = 'pg_constraint'::regclass AND d.objoid = k.oid
WHERE k.contype = 'f' AND k.conparentid = 0 OR k.contype IN ('c', 'n') AND NOT k.convalidated AND k.coninhcount = 0

UNION ALL
SELECT 'constraint', k.oid::int8, NULL, format('%s %I', k.contypid::regtype, k.conname), k.conname,
       concat(format('ALTER DOMAIN %s ADD CONSTRAINT %I %s;', k.contypid::regtype, k.conname, pg_get_constraintdef(k.oid)),
              CASE WHEN d.description IS NOT NULL THEN format('COMMENT ON CONSTRAINT %I ON DOMAIN %s IS %L;', k.conname, k.contypid::regtype, d.description) END),
       format('ALTER DOMAIN %s DROP CONSTRAINT %I;', k.contypid::regtype, k.conname),
       (SELECT 'this role does not own the domain' FROM pg_type WHERE oid = k.contypid AND NOT pg_has_role(typowner, 'USAGE')), false, false
FROM pg_constraint k LEFT JOIN comments d ON d.classoid = 'pg_constraint'::regclass AND d.objoid = k.oid
WHERE k.contypid <> 0 AND NOT k.convalidated

UNION ALL
-- An index's definition does not hold its marks, its options as a constraint, or what depends on it.
SELECT 'index', c.oid::int8, t.oid::int8, c.oid::regclass::text, c.relname,
       CASE WHEN k.oid IS NULL THEN pg_get_indexdef(c.oid) || ';'
            ELSE format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s;', t.oid::regclass, k.conname, pg_get_constraintdef(k.oid)) END,
       CASE WHEN k.oid IS NULL THEN format('DROP INDEX %s;', c.oid::regclass)
            ELSE format('ALTER TABLE ONLY %s DROP CONSTRAINT %I;', t.oid::regclass, k.conname) END,
       coalesce(t.not_ours, CASE WHEN c.relkind = 'I' OR c.relispartition OR c.reltablespace <> 0 OR NOT i.indisvalid OR i.indisclustered
           OR i.indisreplident OR k.oid IS NOT NULL AND c.reloptions IS NOT NULL OR NOT has_schema_privilege(t.relnamespace, 'CREATE')
           OR c.oid IN (SELECT objoid FROM comments) OR coalesce(k.oid, 0) IN (SELECT objoid FROM comments)
           OR c.oid IN (SELECT attrelid FROM pg_attribute WHERE attrelid >= 16384 AND attstattarget > 0)
           OR coalesce(k.oid, c.oid) IN (SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_constraint'::regclass AND deptype = 'n')
           THEN 'it could not be made again exactly as it is' END),
       k.oid IS NULL, i.indisunique
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN tables t ON t.oid = i.indrelid
LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.conrelid = t.oid AND k.contype IN ('p', 'u', 'x')

UNION ALL
-- Each table and partition has its own state, which a change to its parent would overwrite. Before version 15 a
-- partition's copy of a trigger is marked as internal.
SELECT 'trigger', g.oid::int8, t.oid::int8, format('trigger %I on %s', g.tgname, t.oid::regclass), g.tgname,
       format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I;', t.oid::regclass, CASE g.tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, g.tgname),
       format('ALTER TABLE ONLY %s DISABLE TRIGGER %I;', t.oid::regclass, g.tgname), t.not_ours, false, false
FROM pg_trigger g JOIN tables t ON t.oid = g.tgrelid
WHERE g.tgenabled <> 'D' AND (NOT g.tgisinternal OR g.tgparentid <> 0
                              AND (g.tgconstraint = 0 OR EXISTS (SELECT FROM pg_constraint WHERE oid = g.tgconstraint AND contype = 't')))

UNION ALL
SELECT 'rewrite_rule', r.oid::int8, t.oid::int8, format('rule %I on %s', r.rulename, t.oid::regclass), r.rulename,
       format('ALTER TABLE ONLY %s ENABLE %s RULE %I;', t.oid::regclass, CASE r.ev_enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, r.rulename),
       format('ALTER TABLE ONLY %s DISABLE RULE %I;', t.oid::regclass, r.rulename), t.not_ours, false, false
FROM pg_rewrite r JOIN tables t ON t.oid = r.ev_class WHERE r.ev_enabled <> 'D'

UNION ALL
SELECT 'row_security', t.oid::int8, t.oid::int8, format('forced row security on %s', t.oid::regclass), 'forced row security',
       format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY;', t.oid::regclass),
       format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY;', t.oid::regclass), t.not_ours, false, false
FROM tables t WHERE t.forced
