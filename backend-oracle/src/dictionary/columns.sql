SELECT c.table_name, c.column_name, c.data_type, c.data_length, c.data_precision, c.data_scale, c.char_length,
       c.char_used, c.data_type_owner, c.nullable, c.virtual_column, c.hidden_column, c.default_on_null,
       i.generation_type, i.sequence_name, c.data_default
FROM all_tab_cols c
LEFT JOIN all_tab_identity_cols i ON i.owner = c.owner AND i.table_name = c.table_name AND i.column_name = c.column_name
WHERE c.owner = :1 AND c.user_generated = 'YES'
ORDER BY c.table_name, c.column_id, c.column_name
