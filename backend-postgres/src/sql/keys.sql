-- One row for each column of each key. The casts and the collation are those of the server's own key check.
SELECT k.oid::int8, k.conname AS name, k.conrelid::int8 AS child, k.confrelid::int8 AS parent, k.convalidated AS valid,
       (pg_identify_object_as_address('pg_class'::regclass, k.confrelid, 0)).object_names AS parent_name,
       c.attname AS child_column, p.attname AS parent_column,
       format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname) AS operator,
       o.oprcanhash AND o.oprcom <> 0 AND o.oprleft NOT IN ('anyarray'::regtype, 'record'::regtype) AS hashable,
       json_build_array(o.oprleft::int8, CASE WHEN o.oprleft <> p.atttypid THEN format_type(o.oprleft, -1) END,
                        CASE WHEN p.attcollation NOT IN (0, c.attcollation) THEN p.attcollation::regcollation::text END) AS parent_side,
       json_build_array(o.oprright::int8, CASE WHEN o.oprright <> c.atttypid THEN format_type(o.oprright, -1) END,
                        CASE WHEN p.attcollation <> 0 AND c.attcollation NOT IN (0, p.attcollation) AND NOT EXISTS (
                            SELECT FROM pg_collation WHERE oid IN (p.attcollation, c.attcollation) AND NOT collisdeterministic
                        ) THEN c.attcollation::regcollation::text END) AS child_side
FROM pg_constraint k
CROSS JOIN generate_subscripts(k.conkey, 1) part
CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = k.conkey[part] OFFSET 0) c
CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = k.confkey[part] OFFSET 0) p
CROSS JOIN LATERAL (SELECT * FROM pg_operator WHERE oid = k.conpfeqop[part] OFFSET 0) o
WHERE k.contype = 'f' AND k.conparentid = 0
ORDER BY k.oid, part
