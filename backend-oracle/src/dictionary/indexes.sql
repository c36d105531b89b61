SELECT i.table_name, i.owner, i.index_name, i.index_type, i.uniqueness, i.status, c.column_name
FROM all_indexes i
JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
WHERE i.table_owner = :1
ORDER BY i.table_name, i.owner, i.index_name, c.column_position
