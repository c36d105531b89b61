//! Which orphans a target's foreign key admits.

use dbsubset::{CopyJob, ErrorKind, Subset, TargetState};
use dbsubset_test_support::Engine::Postgres;
use dbsubset_test_support::{Db, Engine};

use crate::notices;

const TABLES: &str =
    "CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE child (id integer PRIMARY KEY, parent_id integer";
const KEY: &str = "ALTER TABLE child ADD FOREIGN KEY (parent_id) REFERENCES parent";
/// Child 3 is an orphan.
const ROWS: &str = "INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2), (3, 99);";

/// A database whose key is not validated.
fn create_database(engine: Engine, rows: &str) -> Db<'static> {
    engine.database(&match engine {
        Engine::Postgres => format!("{TABLES}); {rows} {KEY} NOT VALID"),
        Engine::Sqlite => format!("{TABLES} REFERENCES parent); {rows}"),
    })
}

fn build_job(source: &Db, target: &Db) -> CopyJob {
    Subset::of(source.source()).everything().copy_to(target.target()).replace(true)
}

async fn assert_rejected(job: CopyJob, target: &Db<'_>) {
    let before = (target.schema(), target.ids("parent"), target.ids("child"));
    for _ in 0..2 {
        let error = job.clone().await.unwrap_err();
        assert_eq!((error.kind(), error.target_state()), (ErrorKind::BrokenKey, TargetState::RolledBack), "{error}");
        assert_eq!((target.schema(), target.ids("parent"), target.ids("child")), before);
    }
}

#[tokio::test]
async fn a_key_that_is_not_valid_admits_the_source_s_orphans_and_no_others() {
    for engine in Engine::ALL {
        let source = create_database(engine, ROWS);
        // The second lacks as many parents as the source, but another one.
        for parents in ["(1)", "(1), (99)"] {
            let target = create_database(
                engine,
                &format!("INSERT INTO parent VALUES {parents}; INSERT INTO child VALUES (7, 1);"),
            );
            assert_rejected(build_job(&source, &target).keep("parent"), &target).await;
        }
        let target = create_database(engine, "INSERT INTO parent VALUES (1), (2);");
        build_job(&source, &target).keep("parent").await.unwrap();
        let undeclared = engine.database(&format!("{TABLES}); {ROWS}"));
        assert!(notices(&build_job(&undeclared, &target).await.unwrap()).contains("the source itself lacks"));
        assert_eq!(target.ids("child"), "1,2,3");
    }
}

#[tokio::test]
async fn a_valid_key_stays_valid_on_both_paths() {
    let source = create_database(Postgres, ROWS);
    let target =
        Postgres.database(&format!("{TABLES}); {KEY}; INSERT INTO parent VALUES (5); INSERT INTO child VALUES (7, 5)"));
    assert_rejected(build_job(&source, &target), &target).await;
    assert_rejected(build_job(&source, &target).after("VACUUM"), &target).await;
}

#[tokio::test]
async fn a_created_schema_admits_the_orphans_of_a_key_that_the_source_calls_valid() {
    let source =
        Postgres.database(&format!("{TABLES}); {KEY}; RESET ROLE; SET session_replication_role = replica; {ROWS}"));
    let target = Postgres.missing();
    let error = build_job(&source, &target).keep("parent").await.unwrap_err();
    assert!(error.kind() == ErrorKind::BrokenKey && !target.exists(), "{error}");
    assert!(notices(&build_job(&source, &target).await.unwrap()).contains("child(parent_id) is NOT VALID"));
    assert_eq!(target.ids("child"), "1,2,3");
}
