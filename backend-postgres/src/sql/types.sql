WITH RECURSIVE ranges AS (
    -- Multiranges came with version 14.
    SELECT unnest(ARRAY[rngtypid, (to_json(r) ->> 'rngmultitypid')::oid]) AS type, rngsubtype AS bound FROM pg_range r
),
used (oid) AS (
    SELECT atttypid FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
    UNION
    SELECT (SELECT CASE WHEN typtype IN ('r', 'm') THEN (SELECT bound FROM ranges WHERE type = t.oid)
                        WHEN typbasetype <> 0 THEN typbasetype ELSE typelem END FROM pg_type t WHERE t.oid = used.oid) FROM used
)
SELECT oid::int8, typname AS name, typtype = 'e' AS is_enum,
       CASE WHEN typtype = 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = pg_type.oid) ELSE '{}' END AS labels,
       typsend::oid <> 0 AND typreceive::oid <> 0 AS has_binary,
       typbasetype::int8 AS base, typtypmod AS modifier,
       CASE WHEN typinput = 'array_in'::regproc THEN typelem::int8 ELSE 0 END AS element,
       CASE WHEN typtype IN ('r', 'm') THEN (SELECT bound::int8 FROM ranges WHERE type = pg_type.oid) END AS bound,
       CASE WHEN typtype = 'c' THEN (SELECT json_agg(ARRAY[atttypid::int8, atttypmod] ORDER BY attnum) FROM pg_attribute
                                     WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) END AS fields
FROM pg_type WHERE oid = ANY (ARRAY(SELECT oid FROM used))
