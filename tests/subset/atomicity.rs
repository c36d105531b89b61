//! A load beside other clients, with scripts, and with lost connections.

use std::sync::Arc;

use dbsubset::model::{Command, LoaderSet, TargetController};
use dbsubset::{CopyJob, ErrorKind, Event, Runner, Subset, TargetState};
use dbsubset_test_support::Engine::{Postgres, Sqlite};
use dbsubset_test_support::{Db, Engine, Loss, Proxy, Server};

use crate::{EVERYONE, GERMANS, SHOP, at_first, germans, notices, refused, shop_ids, shop_with};

/// A runner that commits `script` in `target` after the preflight, and before the load takes its locks.
fn commit_before_load(target: &Arc<Db<'static>>, script: &str) -> Runner {
    let (target, script) = (target.clone(), script.to_owned());
    at_first(|event| matches!(event, Event::LoadStarted { .. }), move || drop(target.run(&script)))
}

#[tokio::test]
async fn rows_that_are_committed_during_the_search_go_only_with_replace() {
    let (source, local) =
        (Postgres.database(&shop_with("")), "INSERT INTO customer VALUES (1, 'local'); INSERT INTO setting VALUES (9)");
    for script in ["SELECT", "VACUUM"] {
        let target = Arc::new(Postgres.database(SHOP));
        let build_job =
            || germans(&source).runner(commit_before_load(&target, local)).copy_to(target.target()).after(script);
        refused(build_job(), "already holds rows").await;
        assert_eq!(target.run("DELETE FROM setting; DELETE FROM customer RETURNING country"), "local");
        build_job().replace(true).await.unwrap();
        assert_eq!((shop_ids(&target), target.ids("setting")), (GERMANS.into(), String::new()));
    }
    let target = Arc::new(Postgres.database(""));
    let runner = commit_before_load(&target, "CREATE TABLE customer (id int); INSERT INTO customer VALUES (9)");
    refused(germans(&source).runner(runner).copy_to(target.target()), "has created tables").await;
    assert_eq!(target.ids("customer"), "9");
}

#[tokio::test]
async fn a_direct_copy_sees_rows_that_were_committed_after_the_source_s_snapshot() {
    let db =
        Arc::new(Postgres.database(
            "CREATE TABLE t (id int); INSERT INTO t VALUES (1); CREATE SCHEMA dev; CREATE TABLE dev.t (id int)",
        ));
    let subset = || {
        Subset::of(db.source())
            .schema("public")
            .everything()
            .runner(commit_before_load(&db, "INSERT INTO dev.t VALUES (9); INSERT INTO t VALUES (2)"))
    };
    let build_job = || subset().copy_to(db.target()).map_schema("public", "dev").via(dbsubset::Via::Direct);
    refused(build_job(), "already holds rows").await;
    build_job().replace(true).await.unwrap();
    assert_eq!(db.ids("dev.t"), "1,2");
}

#[tokio::test]
async fn a_script_s_own_transactions_are_part_of_the_load() {
    let script = "BEGIN; INSERT INTO setting VALUES (3); COMMIT; COMMIT; BEGIN; INSERT INTO setting VALUES (4); ROLLBACK;
                  BEGIN; INSERT INTO setting VALUES (5); SAVEPOINT s; INSERT INTO setting VALUES (6); ROLLBACK TO s; END;";
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.database(&shop_with("")));
        let build_job = |script: &str| germans(&source).copy_to(target.target()).replace(true).after(script);
        let error = build_job(&format!("{script} SELECT typo")).await.unwrap_err();
        assert_eq!(
            (error.target_state(), shop_ids(&target), target.ids("setting")),
            (TargetState::RolledBack, EVERYONE.into(), "1,2".into())
        );
        refused(build_job("BEGIN; DELETE FROM setting"), "does not end").await;
        build_job(script).await.unwrap();
        assert_eq!((shop_ids(&target), target.ids("setting")), (GERMANS.into(), "3,5".into()));
    }
}

#[tokio::test]
async fn a_script_behaves_as_on_a_connection_of_its_own() {
    let schema = "CREATE TABLE node (id int PRIMARY KEY, next int REFERENCES node DEFERRABLE INITIALLY DEFERRED); CREATE TABLE log (line text);";
    let source = Postgres.database(&format!("{schema} INSERT INTO node VALUES (1, 1)"));
    let script = "CREATE TEMP TABLE helper (); INSERT INTO log SELECT current_setting('row_security');
        BEGIN; INSERT INTO node VALUES (2, 3); INSERT INTO node VALUES (3, 2); COMMIT; ALTER TABLE node ADD extra int; ALTER TABLE node DROP extra;
        SET app.mode = 'session'; BEGIN; SET LOCAL app.mode = 'local'; COMMIT; INSERT INTO log SELECT current_setting('app.mode');
        INSERT INTO node VALUES (1, 1); INSERT INTO node VALUES (8, 9); SET search_path = ''; SET ROLE app";
    let command = Command { script: script.into(), ignore: vec!["23505".into(), "23503".into()] };
    for (target_script, first) in [(schema, "SELECT"), (schema, "VACUUM"), ("", "SELECT")] {
        let target = Postgres.database(target_script);
        let controller =
            TargetController::standard("target", target.target()).finally(first.into()).finally(command.clone());
        let loader =
            LoaderSet::new(controller.finally("CREATE TEMP TABLE helper (); INSERT INTO log VALUES ('last')".into()));
        dbsubset::runner().copy(Subset::of(source.source()).everything().into_set(), loader).await.unwrap();
        assert_eq!((target.ids("node"), target.run("TABLE log")), ("1,2,3".into(), "on\nsession\nlast".into()));
    }
}

#[tokio::test]
async fn statements_that_cannot_run_in_a_transaction_work_and_a_later_failure_restores_the_rows() {
    let extra = "CREATE TYPE mood AS ENUM ('a'); CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN COMMIT; END';";
    let source = Postgres.database(&shop_with(extra));
    for script in [
        "UPDATE customer SET country = 'XX'; VACUUM ANALYZE",
        "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON line (order_id)",
        "CALL p()",
        "DO $$ BEGIN COMMIT; END $$",
        "ALTER TYPE mood ADD VALUE IF NOT EXISTS 'b'; SELECT 'b'::mood",
    ] {
        let target = Postgres.database(&shop_with(extra));
        let build_job = |script: &str| germans(&source).copy_to(target.target()).replace(true).after(script);
        let error = build_job(&format!("{script}; SELECT typo")).await.unwrap_err();
        assert_eq!(
            (error.target_state(), shop_ids(&target)),
            (TargetState::PartlyRolledBack, EVERYONE.into()),
            "{error}"
        );
        assert_eq!(target.run("SELECT string_agg(country, ',' ORDER BY id) FROM customer"), "DE,FR");
        build_job(script).await.unwrap();
        assert!(shop_ids(&target) == GERMANS && !target.schema().contains("dbsubset"), "{script}");
    }
}

#[tokio::test]
async fn scripts_that_rely_on_their_commits_work() {
    let schema =
        "CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, next int REFERENCES t DEFERRABLE, m mood);
                  INSERT INTO t VALUES (1, 1, 'a');";
    let source = Postgres.database(schema);
    for script in [
        "BEGIN; UPDATE t SET next = 1; ALTER TABLE t ADD z int; COMMIT",
        "DO $$ BEGIN INSERT INTO t VALUES (9, 99); EXCEPTION WHEN foreign_key_violation THEN NULL; END $$",
        &"BEGIN; CREATE TEMP TABLE x (i int) ON COMMIT DROP; COMMIT;".repeat(2),
        "CREATE TEMP TABLE x (i int) ON COMMIT DELETE ROWS; INSERT INTO x VALUES (5); INSERT INTO t SELECT i FROM x",
        "BEGIN; SELECT set_config('search_path', 'nothing', true); COMMIT; UPDATE t SET id = id",
        "BEGIN; DECLARE k CURSOR FOR TABLE t; FETCH k; COMMIT; ALTER TABLE t ADD z int",
        "DO $$ BEGIN ALTER TYPE mood ADD VALUE 'b'; END $$; SELECT 'b'::mood",
        "ALTER TABLE t ALTER m TYPE text; DROP TYPE mood; VACUUM t",
    ] {
        let target = Postgres.database(schema);
        Subset::of(source.source())
            .everything()
            .copy_to(target.target())
            .replace(true)
            .after(script)
            .await
            .expect(script);
        assert_eq!(target.ids("t"), "1", "{script}");
    }
}

#[tokio::test]
async fn a_procedure_without_a_commit_is_part_of_the_load() {
    let script =
        shop_with("CREATE PROCEDURE anonymize() LANGUAGE plpgsql AS 'BEGIN UPDATE customer SET country = NULL; END'");
    let source = Postgres.database(&script);
    for target in [Postgres.database(&script), Postgres.database("")] {
        let schema = target.schema();
        let error = germans(&source)
            .copy_to(target.target())
            .replace(true)
            .after("CALL anonymize(); SELECT typo")
            .await
            .unwrap_err();
        assert_eq!((error.target_state(), target.schema()), (TargetState::RolledBack, schema), "{error}");
    }
}

#[tokio::test]
async fn backups_are_safe_from_triggers_and_from_scripts_that_empty_every_table() {
    let script = shop_with(
        "CREATE FUNCTION cleanup() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM public.own; RETURN NULL; END';
         CREATE TRIGGER cleanup AFTER DELETE OR TRUNCATE ON customer EXECUTE FUNCTION cleanup();",
    );
    let (source, target) =
        (Postgres.database(&shop_with("")), Postgres.database(&format!("{script} CREATE TABLE own AS SELECT 7 AS id")));
    let after = "DO $$ DECLARE name text; BEGIN FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^(own|customer)$'
                 LOOP EXECUTE format('TRUNCATE %I CASCADE', name); END LOOP; END $$; VACUUM; SELECT typo";
    let job = germans(&source).copy_to(target.target()).replace(true).fire_triggers(true);
    assert_eq!(job.after(after).await.unwrap_err().target_state(), TargetState::PartlyRolledBack);
    assert_eq!((shop_ids(&target), target.ids("own")), (EVERYONE.into(), "7".into()));
}

#[tokio::test]
async fn sequences_return_with_a_rollback() {
    let schema = "CREATE TABLE item (id serial PRIMARY KEY); CREATE SEQUENCE counter;";
    let source = Postgres.database(&format!("{schema} INSERT INTO item VALUES (500); SELECT setval('counter', 70)"));
    let (target, blocked) = (
        Postgres.database(&format!("{schema} INSERT INTO item DEFAULT VALUES")),
        Sqlite.database("CREATE TABLE item (id integer)"),
    );
    let job = Subset::of(source.source()).everything().copy_to(target.target()).replace(true);
    job.clone().after("SELECT setval('counter', 900), nextval('item_id_seq'); SELECT typo").await.unwrap_err();
    // Its reader keeps the second target from preparing its commit, after the first has moved its sequences.
    let mut reader = blocked.session();
    reader.run("BEGIN; SELECT * FROM item");
    assert_eq!(job.and_to(blocked.target()).await.unwrap_err().target_state(), TargetState::RolledBack);
    assert_eq!(target.run("TABLE item; SELECT nextval('item_id_seq'), nextval('counter')"), "1\n2|1");
}

#[tokio::test]
async fn large_objects_return_with_a_rollback() {
    let create = |text: &str, oid| {
        Postgres.database(&format!(
            "CREATE TABLE doc (id int, body oid); INSERT INTO doc VALUES (1, lo_from_bytea(70001, '{text}')), (2, lo_from_bytea({oid}, '{text}'));
             GRANT SELECT ON LARGE OBJECT 70001, {oid} TO reader"
        ))
    };
    let (source, contents) =
        (create("new", 70002), "SELECT oid, encode(lo_get(oid), 'escape') FROM pg_largeobject_metadata ORDER BY 1");
    for script in ["SELECT", "VACUUM"] {
        let target = create("older", 70003);
        let build_job = |script: &str| {
            Subset::of(source.source()).everything().copy_to(target.target()).replace(true).after(script)
        };
        build_job(&format!("{script}; SELECT typo")).await.unwrap_err();
        assert_eq!(target.run(contents), "70001|older\n70003|older");
        build_job(script).await.unwrap();
        assert_eq!(target.run(contents), source.run(contents));
    }
}

#[tokio::test]
async fn a_server_without_room_for_the_locks_gets_a_journaled_load() {
    let server = Server::start(&["fsync=off", "max_locks_per_transaction=10", "max_connections=10"]);
    let create_tables = |id| {
        (0..500).map(move |index| {
            format!("CREATE TABLE t{index} (id int PRIMARY KEY, note text UNIQUE); INSERT INTO t{index} VALUES ({id});")
        })
    };
    let (source, target) = (Postgres.database(&create_tables(1).collect::<String>()), server.database(""));
    target.run(&format!("SET ROLE app; {}", create_tables(7).collect::<String>()));
    let job = Subset::of(source.source()).everything().copy_to(target.target()).replace(true);
    let count_leftovers = "SELECT count(*) FROM pg_class WHERE relname LIKE 'dbsubset%'";
    assert_eq!(job.clone().after("SELECT typo").await.unwrap_err().target_state(), TargetState::RolledBack);
    assert_eq!([target.ids("t0"), target.ids("t499"), target.run(count_leftovers)], ["7", "7", "0"]);
    job.await.unwrap();
    assert_eq!([target.ids("t0"), target.ids("t499"), target.run(count_leftovers)], ["1", "1", "0"]);
}

#[tokio::test]
async fn a_lost_commit_is_resolved_by_asking_the_server() {
    let source = Postgres.database(&shop_with(""));
    let configurations: [fn(CopyJob) -> CopyJob; 3] = [|job| job, |job| job.after("VACUUM"), |job| job.recreate(true)];
    for (configure, loss) in configurations.into_iter().flat_map(|it| [(it, Loss::Request), (it, Loss::Response)]) {
        let (target, proxy) = (Postgres.database(&shop_with("")), Proxy::start(Server::shared().port));
        let (schema, armed) = (target.schema(), proxy.clone());
        let is_last_manager =
            |event: &Event| matches!(event, Event::RuleFinished(rule) if rule.description == "Sequence Manager");
        let runner = at_first(is_last_manager, move || armed.cut_at(b"COMMIT;\0", loss));
        let outcome =
            configure(germans(&source).runner(runner).copy_to(proxy.redirect(&target.target())).replace(true)).await;
        let expected = if loss == Loss::Request { (Err(TargetState::RolledBack), EVERYONE) } else { (Ok(()), GERMANS) };
        assert_eq!((outcome.map(drop).map_err(|error| error.target_state()), shop_ids(&target).as_str()), expected);
        assert!(!proxy.is_armed() && target.schema() == schema);
    }
}

#[tokio::test]
async fn a_failed_load_keeps_a_database_that_it_created_if_another_client_has_written_to_it() {
    let (source, target) = (Postgres.database(&shop_with("")), Arc::new(Postgres.missing()));
    let writer = target.clone();
    let write = move || drop(writer.run("SET ROLE app; INSERT INTO setting VALUES (9)"));
    let is_schema_created =
        |event: &Event| matches!(event, Event::RuleFinished(rule) if rule.description == "Schema Manager");
    let job = germans(&source).runner(at_first(is_schema_created, write)).copy_to(target.target());
    assert_eq!(
        job.after("DELETE FROM setting; SELECT typo").await.unwrap_err().target_state(),
        TargetState::NeedsRepair
    );
    assert_eq!(target.ids("setting"), "9");
    assert!(dbsubset::runner().repair_with_replace(target.target()).await.unwrap().schema_removed);
    assert!(!target.schema().contains("TABLE"));
}

#[tokio::test]
async fn an_output_that_appears_during_the_load_is_not_overwritten_and_abandoned_staging_goes() {
    use std::os::unix::fs::PermissionsExt;
    let (source, directory) = (Sqlite.database(&shop_with("")), tempfile::tempdir().unwrap());
    let (root, output) = (directory.path().to_owned(), directory.path().join("a.sql"));
    // What a load leaves that is killed between the two renames of its commit.
    let csv = format!("csv:{}/csv", root.display());
    germans(&source).copy_to(csv.as_str()).await.unwrap();
    std::fs::create_dir(root.join(".dbsubset-abc123")).unwrap();
    std::fs::write(root.join(".dbsubset-abc123/lock"), "csv").unwrap();
    std::fs::rename(root.join("csv"), root.join(".dbsubset-abc123/old")).unwrap();
    refused(germans(&source).copy_to(csv.as_str()), "already holds rows").await;

    let (subset, path) = (Subset::of(source.source()).everything(), output.clone());
    let write_output = move || {
        let staging = root.read_dir().unwrap().flatten().find(|entry| entry.file_name() != "csv").unwrap();
        assert_eq!(staging.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        let summary = std::thread::spawn(move || dbsubset::block_on(subset.copy_to(&path))).join().unwrap();
        assert!(notices(&summary.unwrap()).is_empty() && staging.path().exists());
    };
    let runner = at_first(|event| matches!(event, Event::RowsLoaded { .. }), write_output);
    assert_eq!(germans(&source).runner(runner).copy_to(&output).await.unwrap_err().kind(), ErrorKind::Occupied);
    assert!(
        std::fs::read_to_string(output).unwrap().contains("FR") && directory.path().join("csv/customer.csv").exists()
    );
    assert_eq!(directory.path().read_dir().unwrap().count(), 2);
}
