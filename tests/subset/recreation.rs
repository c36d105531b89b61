//! `--recreate`: what the new database keeps, and what a failure leaves.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use dbsubset::{ErrorKind, Event, TargetState};
use dbsubset_test_support::Engine::Postgres;
use dbsubset_test_support::{Db, Engine, Server};

use crate::{EVERYONE, GERMANS, SHOP, at_first, germans, refused, shop_ids, shop_with};

#[tokio::test]
async fn a_failed_recreation_leaves_the_old_database_working() {
    for engine in Engine::ALL {
        let (source, target) =
            (engine.database(&shop_with("ALTER TABLE setting ADD added text")), engine.database(&shop_with("")));
        let (job, before) = (|| germans(&source).copy_to(target.target()).recreate(true), target.schema());
        refused(job(), "--replace").await;
        let error = job().replace(true).after("SELECT * FROM nowhere").await.unwrap_err();
        assert_eq!(
            (error.target_state(), shop_ids(&target), target.schema()),
            (TargetState::RolledBack, EVERYONE.into(), before)
        );
        job().replace(true).await.unwrap();
        assert_eq!((shop_ids(&target), target.schema()), (GERMANS.into(), source.schema()));
        refused(germans(&source).copy_to(source.target()).recreate(true).replace(true), "it is the source").await;
    }
}

#[tokio::test]
async fn a_swap_that_fails_takes_the_other_targets_back() {
    let server = Server::start(&["fsync=off"]);
    let [source, first, second] = [(); 3].map(|()| server.database(&shop_with("")));
    let databases = first.run("SELECT datname FROM pg_database ORDER BY 1");
    let Db::Postgres(_, name) = &second else { unreachable!() };
    let (mut psql, superuser) = (server.psql("postgres", name), Arc::new(Mutex::new(None)));
    let slot = superuser.clone();
    let connect = move || *slot.lock().unwrap() = Some(psql.stdin(Stdio::piped()).spawn().unwrap());
    let runner = at_first(|event| matches!(event, Event::RowsLoaded { .. }), connect);
    let job =
        germans(&source).runner(runner).copy_to(first.target()).and_to(second.target()).recreate(true).replace(true);
    assert_eq!(job.await.unwrap_err().target_state(), TargetState::RolledBack);
    assert_eq!([&first, &second].map(shop_ids), [EVERYONE; 2]);
    assert_eq!(first.run("SELECT datname FROM pg_database ORDER BY 1"), databases);
}

#[tokio::test]
async fn a_recreated_database_keeps_its_owner_settings_and_grants() {
    let server = Server::start(&["fsync=off"]);
    let (source, target) = (server.database(&shop_with("")), server.database(&shop_with("")));
    let Db::Postgres(_, name) = &target else { unreachable!() };
    target.run(&format!(
        "ALTER DATABASE {name} SET search_path = \"a b\", public; ALTER DATABASE {name} SET app.mode = 'it''s staging';
         ALTER ROLE reader IN DATABASE {name} SET work_mem = '7MB'; ALTER DATABASE {name} CONNECTION LIMIT 30 IS_TEMPLATE true;
         COMMENT ON DATABASE {name} IS 'nightly'; REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO reader"
    ));
    let facts = "SELECT datdba::regrole, datacl, datconnlimit, datistemplate, shobj_description(oid, 'pg_database'), (SELECT count(*) FROM pg_database),
                 ARRAY(SELECT unnest(setconfig) FROM pg_db_role_setting WHERE setdatabase = d.oid ORDER BY 1) FROM pg_database d WHERE datname = current_database()";
    let (before, _user) = (target.run(facts), target.session());
    germans(&source).copy_to(target.url("postgres")).recreate(true).replace(true).await.unwrap();
    assert_eq!((target.run(facts), shop_ids(&target)), (before, GERMANS.into()));
}

#[tokio::test]
async fn a_recreated_database_keeps_its_extensions_default_privileges_and_grants() {
    let extra =
        "CREATE SCHEMA \"a b\"; CREATE TABLE \"a b\".t (id serial, \"it's \\1\" text); CREATE VIEW v AS TABLE product;";
    let source = Postgres.database(&shop_with(&format!("{extra} CREATE TABLE added (id int)")));
    let target = Postgres.database(&shop_with(&format!(
        "{extra} CREATE TABLE gone (id int); CREATE SCHEMA tools; CREATE EXTENSION hstore SCHEMA tools"
    )));
    target.run(
        "REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT ALL ON SCHEMA public TO app; SET ROLE app; REVOKE ALL ON product, setting, \"a b\".t FROM reader; GRANT INSERT, DELETE ON customer TO reader WITH GRANT OPTION;
         GRANT SELECT ON setting TO PUBLIC; GRANT SELECT (id), UPDATE (id, \"it's \\1\") ON \"a b\".t TO reader;
         ALTER DEFAULT PRIVILEGES GRANT UPDATE ON TABLES TO reader; ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
         ALTER DEFAULT PRIVILEGES IN SCHEMA \"a b\" GRANT USAGE ON SEQUENCES TO reader",
    );
    let facts = "SELECT extname, extnamespace::regnamespace FROM pg_extension ORDER BY 1;
        SELECT defaclnamespace::regnamespace::text, defaclobjtype, unnest(defaclacl)::text FROM pg_default_acl ORDER BY 1, 2, 3;
        SELECT relname, acl::text FROM pg_class, unnest(relacl) acl
            WHERE oid >= 16384 AND relname NOT IN ('gone', 'added') AND acl::text NOT LIKE 'app=%' ORDER BY 1, 2;
        SELECT attname, attacl FROM pg_attribute WHERE attrelid >= 16384 AND attacl IS NOT NULL ORDER BY 1;
        SELECT has_schema_privilege('reader', 'a b', 'USAGE')";
    let expected = target.run(facts);
    germans(&source).copy_to(target.target()).recreate(true).replace(true).await.unwrap();
    assert_eq!((target.run(facts), shop_ids(&target)), (expected, GERMANS.into()));
    assert_eq!(target.run("SELECT has_table_privilege('reader', 'added', 'UPDATE')"), "t");
    // Before version 15, only a superuser owns that schema.
    assert_eq!(
        target.run("SELECT has_schema_privilege('public', 'public', 'USAGE')") == "f",
        Server::shared().version >= 15
    );
}

#[tokio::test]
async fn a_recreation_that_could_not_keep_everything_or_end_a_session_is_refused_beforehand() {
    let source = Postgres.database(&shop_with(""));
    for (script, words) in [
        ("CREATE EXTENSION pg_buffercache", "extension pg_buffercache"),
        ("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader", "default privileges of postgres"),
        ("", "may not end those of postgres"),
    ] {
        let target = Postgres.database(&shop_with(&format!("RESET ROLE; {script}")));
        let _session = script.is_empty().then(|| {
            let mut session = target.session();
            session.run("SELECT");
            session
        });
        refused(germans(&source).copy_to(target.target()).recreate(true).replace(true), words).await;
        assert_eq!(shop_ids(&target), EVERYONE);
    }
}

#[tokio::test]
async fn rows_that_are_committed_during_a_recreation_without_replace_stop_it() {
    let (source, target) = (Postgres.database(&shop_with("")), Arc::new(Postgres.database(SHOP)));
    let writer = target.clone();
    let runner = at_first(
        |event| matches!(event, Event::RowsLoaded { .. }),
        move || drop(writer.run("INSERT INTO setting VALUES (9)")),
    );
    let error = germans(&source).runner(runner).copy_to(target.target()).recreate(true).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.target_state(), target.ids("setting")),
        (ErrorKind::Occupied, TargetState::RolledBack, "9".into())
    );
}
