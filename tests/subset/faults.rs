//! A load that fails, is cancelled or crashes at any call leaves the old state or the new one, and reports which.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use dbsubset::backend::{Backend, LoadMode};
use dbsubset::{CancellationToken, CopyJob, ErrorKind, Event, Runner, TargetState};
use dbsubset_test_support::{Db, Engine};

use crate::faulty::{Fault, FaultKind};
use crate::{EVERYONE, GERMANS, SHOP, germans, shop_ids, shop_with};

/// The shop, with a cycle of keys and a trigger that must be off for a load.
fn script(engine: Engine) -> String {
    let trigger = match engine {
        Engine::Postgres => {
            "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
                             CREATE TRIGGER no BEFORE INSERT OR DELETE OR TRUNCATE ON line EXECUTE FUNCTION no()"
        }
        Engine::Sqlite => "CREATE TRIGGER no BEFORE INSERT ON line BEGIN SELECT RAISE(ABORT, 'fired'); END",
    };
    shop_with(&format!("ALTER TABLE customer ADD COLUMN last_order integer REFERENCES orders; {trigger}"))
}

/// What a target holds: its schema, and the ids of its rows. A missing one is like an empty one.
fn read_state(target: &Db) -> (String, String) {
    let schema = if target.exists() { target.schema() } else { String::new() };
    let schema = if schema.contains("CREATE") { schema } else { String::new() };
    let ids = if schema.is_empty() { String::new() } else { target.try_run(ALL_IDS).unwrap_or_default() };
    (schema, ids.replace('\n', ","))
}

const ALL_IDS: &str = "SELECT id FROM customer UNION ALL SELECT id FROM orders UNION ALL SELECT id FROM line \
                       UNION ALL SELECT id FROM product UNION ALL SELECT id FROM setting ORDER BY 1";

struct Scenario {
    engine: Engine,
    /// The script that creates the target; `None` if it is missing.
    target_script: Option<String>,
    configure: fn(CopyJob) -> CopyJob,
    mode: LoadMode,
    /// Calls that must be among those that the faults have hit.
    expected_calls: &'static [&'static str],
}

impl Scenario {
    fn create_target(&self) -> Db<'static> {
        self.target_script.as_ref().map_or_else(|| self.engine.missing(), |script| self.engine.database(script))
    }

    fn build_job(&self, source: &Db, target: &Db, runner: Runner) -> CopyJob {
        (self.configure)(germans(source).runner(runner).copy_to(target.target()))
    }

    fn get_backend(&self) -> Arc<dyn Backend> {
        if self.engine == Engine::Postgres { Arc::new(dbsubset::Postgres) } else { Arc::new(dbsubset::Sqlite) }
    }

    /// Injects each kind of fault at each call, and asserts that the reported state is the real one.
    async fn fail_every_call(&self) {
        let (source, mut target) = (self.engine.database(&script(self.engine)), self.create_target());
        let old_state = read_state(&target);
        self.build_job(&source, &target, dbsubset::runner()).await.unwrap();
        let (new_state, mut failed_calls) = (read_state(&target), BTreeSet::new());
        assert_eq!(shop_ids(&target), GERMANS);
        for kind in FaultKind::ALL {
            target = self.create_target();
            for call_index in 0.. {
                let fault = Fault::at_index(kind, call_index);
                let outcome = self.build_job(&source, &target, fault.build_runner(self.get_backend())).await;
                let Some(call) = fault.get_failed_call() else {
                    assert!(outcome.is_ok() && fault.get_mode() == Some(self.mode), "{outcome:?}");
                    break;
                };
                let context = format!("{kind:?} at call {call_index}, {call}: {:?}", outcome.as_ref().err());
                let state = outcome.map_or_else(|error| error.target_state(), |_| TargetState::Loaded);
                let is_committed = match state {
                    TargetState::Untouched | TargetState::RolledBack => false,
                    TargetState::Loaded => true,
                    TargetState::NeedsRepair if kind == FaultKind::Crash => false,
                    TargetState::Unknown if kind == FaultKind::Crash && call == "commit" => true,
                    other => panic!("{other:?} after {context}"),
                };
                let leaves_journal =
                    self.mode == LoadMode::Journaled && (is_committed || state == TargetState::NeedsRepair);
                if leaves_journal && call_index % 2 == 0 && !is_committed {
                    self.build_job(&source, &target, dbsubset::runner()).await.expect(&context);
                    assert_eq!(read_state(&target), new_state, "a rerun after {context}");
                    target = self.create_target();
                    continue;
                }
                if leaves_journal {
                    dbsubset::runner().repair(target.target()).await.expect(&context);
                }
                assert_eq!(&read_state(&target), if is_committed { &new_state } else { &old_state }, "{context}");
                if self.target_script.is_none() && !is_committed && kind != FaultKind::Crash {
                    assert!(!target.exists(), "{context}");
                }
                if is_committed || self.target_script.is_none() {
                    target = self.create_target();
                }
                failed_calls.insert(call);
            }
        }
        let expected = self.expected_calls.iter().chain(&[
            "inspect",
            "begin_load",
            "bulk_copy",
            "prepare_commit",
            "commit",
            "finish",
        ]);
        assert!(expected.clone().all(|call| failed_calls.contains(call)), "{failed_calls:?}");
    }
}

#[tokio::test]
async fn a_replace_in_one_transaction_is_atomic_at_every_call() {
    for engine in Engine::ALL {
        let configure = |job: CopyJob| job.replace(true).after("INSERT INTO setting VALUES (77)");
        let expected_calls =
            &["acquire_locks", "toggle_objects", "truncate_tables", "reset_sequences", "execute_script"];
        let target_script = Some(script(engine));
        Scenario { engine, target_script, configure, mode: LoadMode::Transaction, expected_calls }
            .fail_every_call()
            .await;
    }
}

#[tokio::test]
async fn a_journaled_replace_is_atomic_at_every_call() {
    let (engine, configure) = (Engine::Postgres, |job: CopyJob| job.replace(true).after("VACUUM customer"));
    let expected_calls = &["write_journal", "toggle_objects", "back_up_tables", "execute_script", "drop_backups"];
    Scenario { engine, target_script: Some(script(engine)), configure, mode: LoadMode::Journaled, expected_calls }
        .fail_every_call()
        .await;
}

#[tokio::test]
async fn a_load_into_a_database_without_tables_is_atomic_at_every_call() {
    for (engine, mode) in [(Engine::Postgres, LoadMode::Journaled), (Engine::Sqlite, LoadMode::Transaction)] {
        let (target_script, expected_calls) = (Some(String::new()), &["plan_schema", "toggle_objects"]);
        Scenario { engine, target_script, configure: |job| job, mode, expected_calls }.fail_every_call().await;
    }
}

#[tokio::test]
async fn a_load_into_a_missing_database_is_atomic_at_every_call() {
    for (engine, mode) in [(Engine::Postgres, LoadMode::Journaled), (Engine::Sqlite, LoadMode::Transaction)] {
        Scenario { engine, target_script: None, configure: |job| job, mode, expected_calls: &[] }
            .fail_every_call()
            .await;
    }
}

#[tokio::test]
async fn a_recreation_is_atomic_at_every_call() {
    for (engine, mode) in [(Engine::Postgres, LoadMode::Journaled), (Engine::Sqlite, LoadMode::Transaction)] {
        let (target_script, configure) = (Some(shop_with("")), |job: CopyJob| job.recreate(true).replace(true));
        Scenario { engine, target_script, configure, mode, expected_calls: &[] }.fail_every_call().await;
    }
}

#[tokio::test]
async fn a_recovery_that_fails_at_any_call_loses_nothing() {
    let (engine, backend) = (Engine::Postgres, Arc::new(dbsubset::Postgres));
    let (source, mut failed_calls) = (engine.database(&script(engine)), BTreeSet::new());
    for target in [engine.database(&script(engine)), engine.database("")] {
        let old_state = read_state(&target);
        let build_job = |fault: &Arc<Fault>| {
            germans(&source)
                .runner(fault.build_runner(backend.clone()))
                .copy_to(target.target())
                .replace(true)
                .after("VACUUM; SELECT 1 / 0")
        };
        for call_index in 0.. {
            // The first call of the recovery is the one after the script's.
            let script_index = OnceLock::new();
            let fault = Fault::new(FaultKind::LostResponse, move |name, index| match name {
                "execute_script" => script_index.set(index).is_err(),
                _ => script_index.get().is_some_and(|script_index| index == script_index + 1 + call_index),
            });
            let state = build_job(&fault).await.unwrap_err().target_state();
            if state == TargetState::NeedsRepair {
                dbsubset::runner().repair(target.target()).await.unwrap();
            }
            assert_eq!(read_state(&target), old_state, "{state:?} at {:?}", fault.get_failed_call());
            let Some(call) = fault.get_failed_call() else { break };
            failed_calls.insert(call);
        }
    }
    assert!(
        ["restore_table", "drop_tables", "commit"].iter().all(|call| failed_calls.contains(call)),
        "{failed_calls:?}"
    );
}

#[tokio::test]
async fn a_merge_that_fails_at_any_call_deletes_nothing() {
    for engine in Engine::ALL {
        let (source, target) = (
            engine.database(&shop_with("")),
            engine.database(&format!("{SHOP} INSERT INTO customer VALUES (5, 'local')")),
        );
        let backend: Arc<dyn Backend> =
            if engine == Engine::Postgres { Arc::new(dbsubset::Postgres) } else { Arc::new(dbsubset::Sqlite) };
        for call_index in 0.. {
            let (fault, before) = (Fault::at_index(FaultKind::LostResponse, call_index), read_state(&target));
            let job = germans(&source).runner(fault.build_runner(backend.clone())).copy_to(target.target());
            let Err(error) = job.merge(true).await else { break };
            assert!(error.target_state() == TargetState::PartlyMerged || read_state(&target) == before, "{error}");
            assert!(target.ids("customer").ends_with('5') && target.schema() == source.schema(), "{error}");
        }
        assert_eq!(shop_ids(&target), "1,5 / 10,11 / 1,2 / 100,101");
    }
}

#[tokio::test]
async fn a_file_is_replaced_atomically_at_every_call() {
    let (source, directory) = (Engine::Sqlite.database(&shop_with("")), tempfile::tempdir().unwrap());
    for (url, file) in [("{}/a.sql", "a.sql"), ("csv:{}/csv", "csv/customer.csv")] {
        let (url, path) = (url.replace("{}", directory.path().to_str().unwrap()), directory.path().join(file));
        for (kind, call_index) in FaultKind::ALL.into_iter().flat_map(|kind| (0..30).map(move |index| (kind, index))) {
            dbsubset::Subset::of(source.source()).everything().copy_to(url.as_str()).replace(true).await.unwrap();
            let runner = Fault::at_index(kind, call_index).build_runner(Arc::new(dbsubset::Files));
            let outcome = germans(&source).runner(runner).copy_to(url.as_str()).replace(true).await;
            let state = outcome.map_or_else(|error| error.target_state(), |_| TargetState::Loaded);
            let has_old_rows = std::fs::read_to_string(&path).unwrap().contains("FR");
            assert_eq!(has_old_rows, state <= TargetState::RolledBack, "{state:?} after {kind:?} at call {call_index}");
        }
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 2);
}

#[tokio::test]
async fn several_targets_commit_together_or_the_error_names_the_state_of_each() {
    let source = Engine::Sqlite.database(&shop_with(""));
    let mut seen_states = BTreeSet::new();
    for (kind, call_index) in [FaultKind::LostRequest, FaultKind::LostResponse]
        .into_iter()
        .flat_map(|kind| (0..60).map(move |index| (kind, index)))
    {
        let targets = [(); 2].map(|()| Engine::Sqlite.database(&shop_with("")));
        let fault = Fault::at_index(kind, call_index);
        let job = germans(&source).runner(fault.build_runner(Arc::new(dbsubset::Sqlite))).copy_to(targets[0].target());
        let outcome = job.and_to(targets[1].target()).replace(true).await;
        let is_loaded = targets.each_ref().map(|target| match shop_ids(target).as_str() {
            GERMANS => true,
            EVERYONE => false,
            other => panic!("{other}"),
        });
        let Err(error) = outcome else {
            assert_eq!(is_loaded, [true; 2]);
            continue;
        };
        let reported = [0, 1]
            .map(|index| error.target_states().get(index).is_some_and(|(_, state)| *state == TargetState::Loaded));
        assert_eq!(reported, is_loaded, "{error}");
        if is_loaded[0] != is_loaded[1] {
            assert_eq!((fault.get_failed_call(), kind), (Some("commit"), FaultKind::LostRequest));
            assert!(targets.iter().all(|target| error.describe_targets().contains(target.path().to_str().unwrap())));
        }
        seen_states.insert(is_loaded);
    }
    assert!(seen_states.contains(&[true, false]) && seen_states.contains(&[false; 2]));
}

#[tokio::test]
async fn cancelling_in_the_middle_of_a_load_puts_the_target_back() {
    for engine in Engine::ALL {
        let (source, target, cancel) =
            (engine.database(&script(engine)), engine.database(&script(engine)), CancellationToken::new());
        let runner = dbsubset::runner().cancel_on(cancel.clone()).on_event(move |event| {
            if matches!(event, Event::RowsLoaded { .. }) {
                cancel.cancel();
            }
        });
        let error = germans(&source).runner(runner).copy_to(target.target()).replace(true).await.unwrap_err();
        assert_eq!((error.kind(), target.schema()), (ErrorKind::Interrupted, source.schema()));
        assert_eq!(shop_ids(&target), EVERYONE);
    }
}

#[tokio::test]
async fn writes_after_the_snapshot_do_not_reach_the_target() {
    for engine in Engine::ALL {
        let wal = if engine == Engine::Sqlite { "PRAGMA journal_mode = WAL;" } else { "" };
        let (source, target) = (engine.database(&shop_with(wal)), engine.missing());
        let writer = std::sync::Mutex::new(source.session());
        let runner = dbsubset::runner().on_event(move |event| {
            if matches!(event, Event::RowsFound { table, .. } if table == "customer") {
                writer.lock().unwrap().run(
                    "DELETE FROM line WHERE id = 1; INSERT INTO orders VALUES (12, 1); UPDATE product SET name = 'new'",
                );
            }
        });
        germans(&source).runner(runner).copy_to(target.target()).await.unwrap();
        assert_eq!(
            (shop_ids(&target), target.run("SELECT min(name) FROM product"), source.ids("line")),
            (GERMANS.into(), "a".into(), "2,3,4".into())
        );
    }
}
