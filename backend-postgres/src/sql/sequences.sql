-- Each sequence, with the whole-number columns that own it or take their values straight from it.
SELECT n.nspname AS schema, c.relname AS name, s.seqincrement > 0 AS ascending, s.seqincrement AS increment, pg_has_role(c.relowner, 'USAGE') AS owned, s.seqmin AS lowest, s.seqmax AS highest,
       has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(c.oid, 'UPDATE') AND has_sequence_privilege(c.oid, 'SELECT') AS movable,
       ARRAY(SELECT DISTINCT jsonb_build_array(
                 (pg_identify_object_as_address('pg_class'::regclass, coalesce(pg_partition_root(a.attrelid), a.attrelid), 0)).object_names,
                 a.attname, row_security_active(coalesce(pg_partition_root(a.attrelid), a.attrelid)))
             FROM (SELECT refobjid, refobjsubid FROM pg_depend
                   WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')
                   UNION ALL
                   SELECT f.adrelid, f.adnum FROM pg_depend d JOIN pg_attrdef f ON f.oid = d.objid
                   WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.classid = 'pg_attrdef'::regclass
                     AND pg_get_expr(f.adbin, f.adrelid) LIKE 'nextval(%::regclass)') used (relation, attnum)
             JOIN pg_attribute a ON a.attrelid = used.relation AND a.attnum = used.attnum JOIN pg_type t ON t.oid = a.atttypid
             WHERE coalesce(nullif(t.typbasetype, 0), t.oid) IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'numeric'::regtype)) AS columns
FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpersistence <> 't'
