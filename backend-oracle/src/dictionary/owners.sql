SELECT t.owner FROM all_tables t
UNION
SELECT s.sequence_owner FROM all_sequences s
UNION
SELECT v.owner FROM all_views v
