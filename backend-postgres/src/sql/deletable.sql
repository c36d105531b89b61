-- TRUNCATE refuses a table that a key references. DELETE may refuse one that is published.
SELECT c.oid::int8 FROM pg_class c
WHERE c.oid = ANY ('{:tables}')
  AND (c.oid IN (SELECT coalesce(pg_partition_root(confrelid), confrelid) FROM pg_constraint WHERE contype = 'f')
       OR NOT has_table_privilege(c.oid, 'TRUNCATE')
       OR c.relkind = 'r' AND NOT EXISTS (SELECT FROM pg_publication)
          AND pg_relation_size(c.oid) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) <= :small)
