SELECT c.constraint_name, c.column_name
FROM all_cons_columns c
WHERE c.owner = :1 AND c.position IS NOT NULL
ORDER BY c.constraint_name, c.position
