-- The parts of Oracle's dictionary that Mirror lacks, over PostgreSQL's. player.py sends queries here.
SET search_path = sys, oracle, public;
CREATE SCHEMA played;
CREATE TABLE played.privileges (grantee text, privilege text);

CREATE VIEW played.all_users AS SELECT username, CASE WHEN username IN ('PUBLIC', 'SYSTEM', 'PLAYED')
    OR username ~ '^(DBMS_|UTL_|PLV|PLUNIT)' THEN 'Y' ELSE 'N' END AS oracle_maintained FROM sys.all_users;
CREATE VIEW played.session_privs AS
  SELECT privilege FROM played.privileges WHERE grantee = sys.sys_context('USERENV', 'SESSION_USER');
CREATE VIEW played.global_name AS SELECT upper(current_database()::text) AS global_name;

CREATE VIEW played.relations AS
  SELECT c.oid, upper(n.nspname) AS owner, ora_name(c.relname) AS name, c.relkind, obj_description(c.oid, 'pg_class') AS mark
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace;

CREATE VIEW played.all_tables AS
  SELECT owner, name AS table_name, mark AS iot_type, 'NO' AS partitioned, NULL::numeric AS num_rows,
         NULL::numeric AS avg_row_len, 'NO' AS nested, 'N' AS secondary, 'N' AS temporary, 'NO' AS dropped
  FROM played.relations WHERE relkind = 'r';
CREATE VIEW played.all_views AS SELECT owner, name AS view_name FROM played.relations WHERE relkind = 'v';
-- Mirror puts a table's oid where a ROWID has its data object number.
CREATE VIEW played.all_objects AS
  SELECT owner, name AS object_name, CASE relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' END AS object_type,
         oid::bigint AS data_object_id FROM played.relations;

CREATE VIEW played.sequences AS
  SELECT r.oid, r.owner, r.name, s.* FROM played.relations r JOIN pg_sequence s ON s.seqrelid = r.oid;
CREATE FUNCTION played.next_number(sequence regclass, step bigint) RETURNS numeric LANGUAGE plpgsql AS $$
  DECLARE number numeric;
  BEGIN
    EXECUTE format('SELECT last_value + is_called::int * %s FROM %s', step, sequence) INTO number;
    RETURN number;
  END $$;
CREATE VIEW played.all_sequences AS
  SELECT owner AS sequence_owner, name AS sequence_name, seqmin AS min_value, seqmax AS max_value,
         seqincrement AS increment_by, 0 AS cache_size, played.next_number(oid, seqincrement) AS last_number,
         CASE WHEN seqcycle THEN 'Y' ELSE 'N' END AS cycle_flag FROM played.sequences;
-- PostgreSQL's own identity cannot be numeric. Ours is a sequence that a column owns, with the mode as its comment.
CREATE VIEW played.all_tab_identity_cols AS
  SELECT t.owner, t.name AS table_name, ora_name(a.attname) AS column_name, s.name AS sequence_name, s.mark AS generation_type
  FROM played.relations s JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = s.oid AND s.relkind = 'S'
  JOIN played.relations t ON t.oid = d.refobjid JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = d.refobjsubid;

-- PostgreSQL spells an expression with casts, and a sequence as a call.
CREATE FUNCTION played.spelt(expression text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT regexp_replace(expression, '::(character varying|[a-z_]+)', '', 'g') $$;
CREATE VIEW played.all_tab_cols AS
  SELECT c.owner, c.table_name, c.column_name, c.column_id,
         CASE WHEN a.atttypid = 'bool'::regtype THEN 'BOOLEAN' ELSE c.data_type END AS data_type, c.data_length, c.data_precision, c.data_scale,
         c.char_length, c.char_used, c.data_type_owner, c.nullable, c.hidden_column, c.default_on_null,
         'YES' AS user_generated, CASE WHEN a.attgenerated = '' THEN 'NO' ELSE 'YES' END AS virtual_column,
         coalesce((SELECT '"' || s.owner || '"."' || s.name || '"."NEXTVAL"' FROM pg_depend p JOIN played.sequences s
                   ON s.oid = p.refobjid WHERE p.classid = 'pg_attrdef'::regclass AND p.objid = d.oid),
                  played.spelt(pg_get_expr(d.adbin, d.adrelid))) AS data_default
  FROM sys.all_tab_cols c
  JOIN pg_attribute a ON a.attrelid = to_regclass(format('%I.%I', lower(c.owner), lower(c.table_name)))
                     AND a.attname = lower(c.column_name)
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum;

-- A foreign key is disabled by disabling its triggers. Mirror has checks of its own, which enforce types.
CREATE VIEW played.all_constraints AS
  SELECT t.owner, t.name AS table_name, ora_name(k.conname) AS constraint_name,
         CASE k.contype WHEN 'f' THEN 'R' ELSE upper(k.contype::text) END AS constraint_type,
         CASE WHEN k.conname ~* '^sys_c[0-9]+$' THEN 'GENERATED NAME' ELSE 'USER NAME' END AS generated,
         CASE WHEN EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = k.oid AND tgenabled = 'D')
              THEN 'DISABLED' ELSE 'ENABLED' END AS status,
         CASE WHEN k.convalidated THEN 'VALIDATED' ELSE 'NOT VALIDATED' END AS validated,
         CASE WHEN k.condeferrable THEN 'DEFERRABLE' ELSE 'NOT DEFERRABLE' END AS "deferrable",
         CASE WHEN k.condeferred THEN 'DEFERRED' ELSE 'IMMEDIATE' END AS deferred, NULL::text AS rely,
         CASE WHEN k.contype IN ('p', 'u') THEN ora_name(k.conname) END AS index_name,
         CASE k.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'a' THEN 'NO ACTION' END AS delete_rule,
         p.owner AS r_owner, p.name AS r_constraint_name, played.spelt(pg_get_expr(k.conbin, k.conrelid)) AS search_condition
  FROM pg_constraint k JOIN played.relations t ON t.oid = k.conrelid
  LEFT JOIN played.relations p ON p.oid = k.conindid AND k.contype = 'f'
  WHERE k.conname !~ '^ora_';
CREATE VIEW played.all_cons_columns AS
  SELECT t.owner, ora_name(k.conname) AS constraint_name, ora_name(a.attname) AS column_name,
         CASE WHEN k.contype <> 'c' THEN c.n END AS position
  FROM pg_constraint k JOIN played.relations t ON t.oid = k.conrelid
  CROSS JOIN unnest(k.conkey) WITH ORDINALITY c (attnum, n)
  JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = c.attnum;

CREATE VIEW played.all_indexes AS
  SELECT i.owner, i.name AS index_name, t.owner AS table_owner, t.name AS table_name, 'NORMAL' AS index_type,
         CASE WHEN x.indisunique THEN 'UNIQUE' ELSE 'NONUNIQUE' END AS uniqueness, coalesce(i.mark, 'VALID') AS status
  FROM pg_index x JOIN played.relations i ON i.oid = x.indexrelid JOIN played.relations t ON t.oid = x.indrelid;

CREATE TABLE played.all_part_tables (owner text, table_name text, ref_ptn_constraint_name text);
CREATE TABLE played.all_policies (object_owner text, object_name text, policy_name text, enable text, sel text);
CREATE TABLE played.all_mview_logs (log_owner text, log_table text);
CREATE TABLE played.all_external_tables (owner text, table_name text);
CREATE TABLE played.all_dependencies (owner text, name text, type text, referenced_owner text, referenced_name text,
                                      referenced_type text);

-- The two conversions of a timestamp with its offset. Mirror keeps the offset in seconds, and no region.
CREATE FUNCTION played.zoned_text(moment ora_tstz) RETURNS text LANGUAGE sql STRICT AS $$
  SELECT pg_catalog.to_char((moment.utc AT TIME ZONE 'UTC') + moment.off * interval '1s', ' YYYY-MM-DD HH24:MI:SS.US000 ')
         || CASE WHEN moment.off < 0 THEN '-' ELSE '+' END || pg_catalog.to_char(abs(moment.off) * interval '1s', 'HH24:MI') $$;
CREATE FUNCTION played.zoned(moment text) RETURNS ora_tstz LANGUAGE sql STRICT AS $$
  SELECT ROW(moment::timestamptz, extract(epoch FROM split_part(moment, ' ', 3)::interval)::int)::ora_tstz $$;
CREATE FUNCTION played.utc(moment timestamptz) RETURNS timestamp LANGUAGE sql STRICT AS $$ SELECT moment AT TIME ZONE 'UTC' $$;
