-- Everything that cannot exist without a root. A view's rule, a default or a check takes its owner with it.
WITH RECURSIVE lost (class, oid, root) AS (
    SELECT * FROM unnest('{:classes}'::oid[], '{:oids}'::oid[], '{:reasons}'::int[])
    UNION
    SELECT next.*, lost.root FROM lost, LATERAL (
        SELECT classid, objid FROM pg_depend WHERE refclassid = lost.class AND refobjid = lost.oid
        UNION ALL
        SELECT refclassid, refobjid FROM pg_depend WHERE classid = lost.class AND objid = lost.oid
           AND (deptype = 'i' OR deptype = 'a' AND (classid = 'pg_attrdef'::regclass OR classid = 'pg_constraint'::regclass
                AND EXISTS (SELECT FROM pg_constraint k WHERE k.oid = lost.oid AND k.contype = 'c')))
        OFFSET 0
    ) next
)
SELECT class::int8, oid::int8, min(root) AS reason FROM lost GROUP BY class, oid
