-- Defers the constraints that a new transaction would. A name stands for all constraints that have it in its schema.
DO $$
DECLARE
    names text := (SELECT string_agg(name, ', ') FROM (
        SELECT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint
        WHERE (conname, connamespace) IN (SELECT conname, connamespace FROM pg_constraint WHERE condeferred) AND has_schema_privilege(connamespace, 'USAGE')
        GROUP BY connamespace, conname HAVING bool_and(condeferrable)
    ) deferred (name));
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s DEFERRED', names);
    END IF;
END $$;
