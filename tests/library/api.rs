//! Runtimes, progress, cancellation and errors.

use std::error::Error as _;
use std::time::Duration;

use dbsubset::{CancellationToken, ErrorKind, Event, Subset, block_on};
use dbsubset_test_support::Engine;
use futures_util::{FutureExt, StreamExt};

use crate::{SCHEMA, assert_refused, germans, shop};

#[test]
fn a_job_runs_on_either_runtime_and_on_none() {
    use tokio::runtime::Builder;
    for engine in Engine::ALL {
        let source = shop(engine);
        let targets = [(); 4].map(|()| engine.missing());
        let [single, multi, none, nested] = targets.each_ref().map(|it| germans(&source).copy_to(it.target()));
        assert_refused(none.clone().into_future().now_or_never().unwrap(), "block_on");
        block_on(none).unwrap();
        for (mut builder, job) in [(Builder::new_current_thread(), single), (Builder::new_multi_thread(), multi)] {
            let runtime = builder.enable_all().build().unwrap();
            runtime.block_on(runtime.spawn(job.into_future())).unwrap().unwrap();
        }
        Builder::new_current_thread().build().unwrap().block_on(async { block_on(nested) }).unwrap();
        assert_eq!(targets.each_ref().map(|target| target.ids("orders")), ["10,11"; 4]);
    }
}

#[tokio::test]
async fn the_stream_ends_with_the_job_and_the_result_follows() {
    let (source, target) = (shop(Engine::Sqlite), Engine::Sqlite.missing());
    let job = germans(&source).copy_to(target.target());
    let mut progress = job.clone().progress();
    let events: Vec<Event> = progress.by_ref().collect().await;
    let loaded = events.iter().map(|event| if let Event::RowsLoaded { rows, .. } = event { *rows } else { 0 });
    assert_eq!((loaded.sum::<u64>(), progress.await.unwrap().rows()), (3, 3));

    let mut refused = job.clone().progress();
    while refused.next_event().await.is_some() {}
    assert_refused(refused.await, "already holds rows");
    assert_eq!(job.replace(true).progress().await.unwrap().rows(), 3);
}

#[tokio::test]
async fn a_token_or_a_drop_cancels_and_the_target_is_put_back() {
    let source = shop(Engine::Postgres);
    for by_token in [true, false] {
        let (target, token) = (Engine::Postgres.database(SCHEMA), CancellationToken::new());
        let (schema, job) = (target.schema(), germans(&source).copy_to(target.target()));
        let mut progress = job.after("SELECT pg_sleep(600)").cancel_on(token.clone()).progress();
        while !matches!(progress.next_event().await.unwrap(), Event::RowsLoaded { .. }) {}
        if by_token {
            token.cancel();
            assert_eq!(progress.await.unwrap_err().kind(), ErrorKind::Interrupted);
        } else {
            drop(progress);
            // The rollback needs the runtime, which a query that waits for its locks would block.
            let put_back = async {
                while target.count_sessions("app") > 0 {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(120), put_back).await.unwrap();
        }
        assert_eq!(
            (target.ids("customer"), target.ids("orders"), target.schema()),
            (String::new(), String::new(), schema)
        );
    }
}

#[tokio::test]
async fn an_error_keeps_that_of_the_driver() {
    let source = shop(Engine::Postgres);
    let error = Subset::of(source.source()).seed("customer", "no_such_column").plan().await.unwrap_err();
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    assert!(causes.any(|cause| cause.is::<sqlx::Error>()), "{error:?}");
    assert_eq!((error.kind(), error.code()), (ErrorKind::Invalid, Some("42703")));
    assert_refused(Subset::from_file("no-such-set.xml"), "no-such-set.xml");
}

#[tokio::test]
async fn a_job_without_a_target_is_refused() {
    let source = shop(Engine::Sqlite);
    assert_refused(germans(&source).into_job().await, "no target");
    assert_refused(germans(&source).into_job().verify().await, "no target");
}

#[tokio::test]
async fn an_empty_value_is_a_key_and_a_whole_table_has_an_exact_share() {
    for (engine, bytes, empty) in [(Engine::Sqlite, "blob", "X''"), (Engine::Postgres, "bytea", "''")] {
        let source = engine.database(&format!(
            "CREATE TABLE t (a text, b {bytes}); INSERT INTO t VALUES ('', NULL), ('x', {empty}), (NULL, NULL)"
        ));
        let subset = || dbsubset::Subset::of(source.source());
        for column in ["a", "b"] {
            assert_eq!(subset().keys("t", dbsubset::KeyList::of(column, [""])).plan().await.unwrap().rows(), 1);
        }
        let summary = subset().all("t").copy_to(engine.missing().target()).await.unwrap();
        assert_eq!(summary.table("t").map(|it| (it.source_rows, it.estimated)), Some((3, false)));
    }
}
