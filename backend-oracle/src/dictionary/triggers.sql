SELECT t.table_name, t.owner, t.trigger_name, t.status
FROM all_triggers t
WHERE t.table_owner = :1 AND t.base_object_type = 'TABLE'
ORDER BY t.table_name, t.owner, t.trigger_name
