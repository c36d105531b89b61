SELECT t.table_name, t.iot_type, t.partitioned, t.num_rows, t.avg_row_len, p.ref_ptn_constraint_name,
       (SELECT MIN(v.policy_name) FROM all_policies v
        WHERE v.object_owner = t.owner AND v.object_name = t.table_name AND v.enable = 'YES' AND v.sel = 'YES')
FROM all_tables t
LEFT JOIN all_part_tables p ON p.owner = t.owner AND p.table_name = t.table_name
WHERE t.owner = :1 AND t.nested = 'NO' AND t.secondary = 'N' AND t.temporary = 'N' AND t.dropped = 'NO'
  AND (t.iot_type IS NULL OR t.iot_type = 'IOT')
  AND NOT EXISTS (SELECT 1 FROM all_mviews m WHERE m.owner = t.owner AND m.mview_name = t.table_name)
  AND NOT EXISTS (SELECT 1 FROM all_mview_logs l WHERE l.log_owner = t.owner AND l.log_table = t.table_name)
  AND NOT EXISTS (SELECT 1 FROM all_external_tables e WHERE e.owner = t.owner AND e.table_name = t.table_name)
ORDER BY t.table_name
