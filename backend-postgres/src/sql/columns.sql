SELECT a.attrelid::int8 AS relation, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS spelling,
       a.atttypid::int8 AS type_oid, a.atttypmod AS modifier, a.attnotnull AS not_null,
       a.atthasdef OR a.attidentity <> '' AS has_default,
       CASE WHEN a.attgenerated <> '' THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum) END AS generation,
       a.attidentity = 'a' AS always_counted, a.attcollation IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic) AS collates_loosely
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
WHERE a.attrelid >= 16384 AND c.oid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND NOT c.relispartition
  AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
