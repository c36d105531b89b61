SELECT o.object_name, o.object_type, o.data_object_id
FROM all_objects o
WHERE o.owner = :1 AND o.object_type IN ('TABLE', 'TABLE PARTITION', 'TABLE SUBPARTITION', 'VIEW',
      'MATERIALIZED VIEW', 'SYNONYM', 'TYPE', 'PACKAGE', 'PROCEDURE', 'FUNCTION')
ORDER BY o.object_name, o.data_object_id
