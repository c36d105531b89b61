SELECT s.sequence_name, s.min_value, s.max_value, s.increment_by, s.cache_size, s.last_number, s.cycle_flag
FROM all_sequences s
WHERE s.sequence_owner = :1
ORDER BY s.sequence_name
