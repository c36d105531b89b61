-- The statements that give the database `new` what this one has. A setting goes through the session, as a list such
-- as search_path would be quoted wrongly otherwise.
SELECT d.oid::int8, pg_has_role(d.datdba, 'USAGE') AS owned,
       concat(format('ALTER DATABASE %I OWNER TO %s;', new, d.datdba::regrole),
              CASE WHEN d.datacl IS NOT NULL THEN format('REVOKE ALL ON DATABASE %I FROM PUBLIC, %s;', new, d.datdba::regrole) END,
              (SELECT string_agg(format('GRANT %s ON DATABASE %I TO %s%s;', privilege_type, new,
                                        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                                        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '')
               FROM aclexplode(d.datacl)),
              format('COMMENT ON DATABASE %I IS %L;', new, shobj_description(d.oid, 'pg_database'))) AS rights,
       concat(format('ALTER DATABASE %I CONNECTION LIMIT %s IS_TEMPLATE %s;', new, d.datconnlimit, d.datistemplate::text),
              (SELECT string_agg(format('SELECT set_config(%L, %L, true); ALTER %s DATABASE %I SET %s FROM CURRENT;',
                                        split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1),
                                        CASE WHEN setrole <> 0 THEN format('ROLE %s IN', setrole::regrole) END, new,
                                        (SELECT string_agg(quote_ident(part), '.') FROM unnest(string_to_array(split_part(setting, '=', 1), '.')) part)), '')
               FROM pg_db_role_setting, unnest(setconfig) setting WHERE setdatabase = d.oid)) AS settings
FROM pg_database d, concat('dbsubset_new_', d.oid) new WHERE d.datname = current_database()
