-- What a database of another kind may be able to use, and by `object` what it cannot.
WITH keys AS (
    -- Since version 15 an action can name some of the key's columns.
    SELECT *, to_json(k) ->> 'confdelsetcols' IS NOT NULL AS sets_some FROM pg_constraint k WHERE contype = 'f' AND conparentid = 0
)
SELECT 'default' AS kind, a.attrelid::int8 AS relation, a.attname::text AS name,
       CASE WHEN a.attidentity <> '' THEN 'nextval()' ELSE pg_get_expr(d.adbin, d.adrelid) END AS text
FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE a.attrelid >= 16384 AND NOT a.attisdropped AND a.attgenerated = '' AND (a.atthasdef OR a.attidentity <> '')
UNION ALL
SELECT 'key_rules', conrelid::int8, conname, concat(CASE WHEN sets_some THEN 'a' ELSE confdeltype END, confupdtype,
       CASE WHEN condeferred THEN 'deferred' WHEN condeferrable THEN 'deferrable' END) FROM keys
UNION ALL
SELECT 'object', conrelid::int8, conname, 'ON DELETE of key' FROM keys WHERE sets_some
UNION ALL
SELECT 'object', conrelid::int8, conname, 'MATCH FULL of key' FROM keys WHERE confmatchtype = 'f' AND cardinality(conkey) > 1
UNION ALL
SELECT 'object', conrelid::int8, conname, 'deferral of' FROM pg_constraint WHERE contype IN ('p', 'u') AND condeferrable AND conparentid = 0
UNION ALL
SELECT 'object', i.indrelid::int8, c.relname, 'NULLS NOT DISTINCT of index' FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE i.indrelid >= 16384 AND NOT c.relispartition AND (to_json(i) ->> 'indnullsnotdistinct')::bool
UNION ALL
-- Only such a collation changes which texts are equal.
SELECT 'object', coalesce(i.indrelid, c.oid)::int8, CASE WHEN i.indrelid IS NULL THEN a.attname ELSE c.relname END, 'collation of'
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid LEFT JOIN pg_index i ON i.indexrelid = c.oid
WHERE a.attrelid >= 16384 AND NOT c.relispartition AND NOT a.attisdropped
  AND a.attcollation IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic)
UNION ALL
SELECT 'object', conrelid::int8, conname, CASE contype WHEN 'c' THEN 'check' ELSE 'exclusion' END
FROM pg_constraint WHERE contype IN ('c', 'x') AND conrelid >= 16384 AND coninhcount = 0
UNION ALL
SELECT 'object', tgrelid::int8, tgname, 'trigger' FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0
UNION ALL
SELECT 'object', ev_class::int8, rulename, 'rule' FROM pg_rewrite WHERE ev_type <> '1' AND ev_class >= 16384
UNION ALL
SELECT 'object', polrelid::int8, polname, 'policy' FROM pg_policy
UNION ALL
SELECT 'object', i.indrelid::int8, c.relname, 'index' FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE i.indrelid >= 16384 AND NOT c.relispartition
  AND (i.indpred IS NOT NULL OR i.indexprs IS NOT NULL OR c.relam NOT IN (SELECT oid FROM pg_am WHERE amname IN ('btree', 'hash')))
UNION ALL
SELECT 'object', NULL, name, kind FROM (
    SELECT oid, oid::regclass::text AS name, 'view' AS kind FROM pg_class WHERE relkind IN ('v', 'm')
    UNION ALL SELECT oid, oid::regproc::text, 'function' FROM pg_proc
    UNION ALL SELECT oid, oid::regtype::text, 'type' FROM pg_type WHERE typtype IN ('e', 'd')
) other
WHERE oid >= 16384 AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
ORDER BY 3, 2
