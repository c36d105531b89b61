-- Objects that may have to stay behind. `detail` is an extension's schema, or the roles that a policy names.
SELECT * FROM (
    SELECT tableoid::int8 AS class, oid::int8, 'extension' AS kind, extname::text AS name,
           ARRAY(SELECT nspname FROM pg_namespace WHERE oid = extnamespace) AS detail FROM pg_extension
    UNION ALL SELECT tableoid::int8, oid::int8, 'leads_back', srvname, '{}' FROM pg_foreign_server
    UNION ALL SELECT tableoid::int8, oid::int8, 'leads_back', fdwname, '{}' FROM pg_foreign_data_wrapper
    UNION ALL SELECT tableoid::int8, oid::int8, 'subscription', subname, '{}'
              FROM (SELECT 'pg_subscription'::regclass::oid AS tableoid, 0::oid AS oid, subname FROM pg_subscription
                    WHERE subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())) s
    UNION ALL SELECT tableoid::int8, oid::int8, 'policy', polname, ARRAY(SELECT pg_get_userbyid(unnest(polroles))) FROM pg_policy
              WHERE polroles <> '{0}'
    UNION ALL SELECT tableoid::int8, oid::int8, 'privileged', proname, '{}' FROM pg_proc
              WHERE oid >= 16384 AND prokind IN ('f', 'p') AND (proleakproof OR prolang IN (SELECT oid FROM pg_language WHERE NOT lanpltrusted)
                  OR proconfig IS NOT NULL AND EXISTS (SELECT FROM unnest(proconfig) setting WHERE lower(split_part(setting, '=', 1)) NOT IN (
                      SELECT lower(name) FROM pg_settings WHERE context = 'user' UNION ALL VALUES ('role'))))
    UNION ALL SELECT tableoid::int8, oid::int8, 'privileged', format('the cast of %s to %s', castsource::regtype, casttarget::regtype), '{}'
              FROM pg_cast WHERE oid >= 16384 AND (castmethod = 'b' OR greatest(castsource, casttarget) < 16384)
    UNION ALL SELECT tableoid::int8, oid::int8, 'privileged', opfname, '{}' FROM pg_opfamily WHERE oid >= 16384
) suspect
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = class::oid AND objid = suspect.oid::oid AND deptype IN ('e', 'i') OFFSET 0)
