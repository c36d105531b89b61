-- Each column is its name, the type that the index compares, and whether it has the column's own collation.
SELECT i.indrelid::int8 AS relation, c.relname AS name, i.indisunique AS is_unique, i.indisprimary AS is_primary, i.indisexclusion AS excludes,
       pg_get_expr(i.indpred, i.indrelid) AS predicate, pg_get_expr(i.indexprs, i.indrelid) AS expressions,
       ARRAY(SELECT (SELECT json_build_array(a.attname, (SELECT opcintype::int8 FROM pg_opclass WHERE oid = i.indclass[part]),
                                             a.attcollation = i.indcollation[part])
                     FROM pg_attribute a WHERE a.attrelid = i.indrelid AND a.attnum = i.indkey[part])
             FROM generate_series(0, i.indnkeyatts - 1) part) AS columns
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE i.indrelid >= 16384 AND c.oid >= 16384 AND c.relpersistence <> 't' AND i.indisvalid AND c.relnamespace <> 'pg_toast'::regnamespace
  AND (i.indisexclusion OR c.relam IN (SELECT oid FROM pg_am WHERE amname IN ('btree', 'hash')))
ORDER BY i.indexrelid
