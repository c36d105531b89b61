//! Fixtures in parallel processes, as nextest runs tests.

use std::env::var;
use std::io::Write;
use std::path::Path;

use dbsubset::fixtures::Fixture;
use dbsubset::{Event, Subset};
use dbsubset_test_support::{Engine, Server};
use tempfile::TempDir;

use crate::{ORDERS, ask, assert_passes, child, shop};

const PROCESSES: usize = 8;

#[tokio::test]
#[ignore = "the next test runs it, in many processes"]
async fn one_test_of_many() {
    let cache = var("CACHE").unwrap();
    let tally = std::fs::File::options().create(true).append(true).open(Path::new(&cache).join("builds")).unwrap();
    let runner = dbsubset::runner().on_event(move |event| {
        if let Event::LoadStarted { .. } = event {
            (&tally).write_all(b".").unwrap();
        }
    });
    let subset = Subset::of(var("SOURCE").unwrap()).seed("customer", "id = 1").runner(runner);
    let fixture = Fixture::new(&cache, subset).cache_in(&cache);
    for database in [fixture.sqlite().await.unwrap(), fixture.postgres(var("SERVER").unwrap()).await.unwrap()] {
        assert_eq!(ask(database.url(), ORDERS).await, "10,11");
        ask(database.url(), "DELETE FROM orders").await;
    }
}

#[test]
fn parallel_processes_build_each_template_once() {
    let (source, cache) = (shop(Engine::Postgres), TempDir::new().unwrap());
    let builds_after = |run: &str, rebuild: &str| {
        let mut test = child("processes::one_test_of_many");
        test.env("SOURCE", source.source()).env("SERVER", Server::shared().url("app", "postgres"));
        test.env("CACHE", cache.path()).env("NEXTEST_RUN_ID", run).env("DBSUBSET_REBUILD_FIXTURES", rebuild);
        [(); PROCESSES].map(|()| test.spawn().unwrap()).into_iter().for_each(assert_passes);
        std::fs::read(cache.path().join("builds")).unwrap().len()
    };
    assert_eq!(builds_after("first", ""), 2);
    assert_eq!(builds_after("unchanged", ""), 2);
    assert_eq!(builds_after("on request", "1"), 4);
    source.run("ALTER TABLE customer ADD born date");
    assert_eq!(builds_after("migrated", ""), 6);
}
