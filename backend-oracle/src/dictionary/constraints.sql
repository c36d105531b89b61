SELECT c.table_name, c.constraint_name, c.constraint_type, c.generated, c.status, c.validated, c.deferrable,
       c.deferred, c.rely, c.index_name, c.delete_rule, c.r_owner, c.r_constraint_name, r.table_name,
       c.search_condition
FROM all_constraints c
LEFT JOIN all_constraints r ON r.owner = c.r_owner AND r.constraint_name = c.r_constraint_name
WHERE c.owner = :1 AND c.constraint_type IN ('P', 'U', 'R', 'C')
ORDER BY c.table_name, c.constraint_name
