SELECT EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'S')) AS has_relations, current_schema() AS home,
       ARRAY(SELECT evtname FROM pg_event_trigger WHERE evtenabled <> 'D') AS event_triggers
