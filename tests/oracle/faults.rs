//! A `--replace` that fails or crashes at any call leaves the old rows or the new ones, and reports which.

use std::collections::BTreeSet;
use std::sync::Arc;

use dbsubset::{CopyJob, Runner, Subset, TargetState};
use dbsubset_test_support::{Db, Engine};

use crate::faulty::{Fault, FaultKind};
use crate::server::{Server, User};

const TABLES: &str = "CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE child (id integer PRIMARY KEY, parent_id integer REFERENCES parent);";
const STATE: &str = "SELECT 'parent ' || id FROM parent UNION ALL SELECT 'child ' || id FROM child \
                     UNION ALL SELECT status || ' ' || validated FROM all_constraints WHERE owner = USER AND constraint_type = 'R'";

fn create_source(id: u32) -> Db<'static> {
    Engine::Sqlite
        .database(&format!("{TABLES} INSERT INTO parent VALUES ({id}); INSERT INTO child VALUES ({id}, {id})"))
}

fn build_job(source: &Db, owner: &User, runner: Runner) -> CopyJob {
    Subset::of(source.source()).everything().runner(runner).copy_to(owner.url()).replace(true)
}

fn describe_state(id: usize) -> String {
    format!("ENABLED NOT VALIDATED,child {id},parent {id}")
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_replace_is_atomic_at_every_call() {
    let (server, sources) = (Server::shared(), [0, 1].map(create_source));
    let (owner, mut current, mut failed_calls) = (server.user("OWNER", &[]), 0, BTreeSet::new());
    build_job(&sources[current], &owner, dbsubset::runner()).await.unwrap();
    let session = owner.session();
    for call_index in 0.. {
        let mut has_failed = false;
        for kind in [FaultKind::LostResponse, FaultKind::Crash] {
            let fault = Fault::at_index(kind, call_index);
            let outcome =
                build_job(&sources[1 - current], &owner, fault.build_runner(Arc::new(dbsubset::Oracle))).await;
            let context = format!("{kind:?} at {:?}: {:?}", fault.get_failed_call(), outcome.as_ref().err());
            let state = outcome.map_or_else(|error| error.target_state(), |_| TargetState::Loaded);
            assert!(state < TargetState::NeedsRepair || kind == FaultKind::Crash, "{context}");
            if state >= TargetState::Loaded {
                dbsubset::runner().repair(owner.url()).await.expect(&context);
            }
            if matches!(state, TargetState::Loaded | TargetState::Unknown) {
                current = 1 - current;
            }
            assert_eq!(session.list(STATE), describe_state(current), "{context}");
            session.0.commit().unwrap();
            has_failed |= fault.get_failed_call().is_some();
            failed_calls.extend(fault.get_failed_call());
        }
        if !has_failed {
            break;
        }
    }
    assert!(
        ["back_up_tables", "bulk_copy", "commit", "drop_backups"].iter().all(|call| failed_calls.contains(call)),
        "{failed_calls:?}"
    );
    assert_eq!(session.list("SELECT table_name FROM all_tables WHERE owner = USER"), "CHILD,PARENT");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_repair_is_refused_for_a_table_that_has_changed_since_the_crash() {
    let (server, sources) = (Server::shared(), [0, 1].map(create_source));
    let owner = server.user("OWNER", &[]);
    build_job(&sources[0], &owner, dbsubset::runner()).await.unwrap();
    let runner = Fault::crash_after("reset_sequences").build_runner(Arc::new(dbsubset::Oracle));
    build_job(&sources[1], &owner, runner).await.unwrap_err();
    owner.session().run("DELETE FROM child\n/\nINSERT INTO child VALUES (500, 1)");
    let error = dbsubset::runner().repair(owner.url()).await.unwrap_err();
    assert!(error.is_refusal() && owner.session().list("SELECT id FROM child") == "500", "{error}");
    dbsubset::runner().repair_with_replace(owner.url()).await.unwrap();
    assert_eq!(owner.session().list(STATE), describe_state(0));
}
