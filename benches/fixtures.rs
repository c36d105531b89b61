//! What a fixture of 1,000 rows costs each test after the first. `docs/fixtures.md` has the figures.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::time::Instant;

use dbsubset::Subset;
use dbsubset::fixtures::Fixture;
use dbsubset_test_support::{Engine, Server};
use sqlx::{Connection, Executor, PgConnection};
use tempfile::TempDir;

const ROUNDS: usize = 101;
const SHOP: &str = "
    CREATE TABLE customer (id integer PRIMARY KEY, name text NOT NULL);
    CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES customer, note text);
    CREATE INDEX orders_customer ON orders (customer_id);
    CREATE TEMP TABLE number AS WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 8999) SELECT n FROM up;
    INSERT INTO customer SELECT n, 'Customer ' || n FROM number WHERE n < 1000;
    INSERT INTO orders SELECT n, n % 1000, 'A note on order ' || n FROM number;";

async fn timed<T>(times: &mut Vec<f64>, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let result = work.await;
    times.push(start.elapsed().as_secs_f64() * 1000.0);
    result
}

fn median(mut times: Vec<f64>) -> f64 {
    *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
}

async fn sqlite(fixture: &Fixture, source: Engine) {
    drop(fixture.sqlite().await.unwrap());
    let (mut making, mut dropping) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let database = timed(&mut making, fixture.sqlite()).await.unwrap();
        timed(&mut dropping, async { drop(database) }).await;
    }
    println!("SQLite, from {source:?}: {:.2} ms, and {:.2} ms to drop", median(making), median(dropping));
}

/// With `anew`, both sides connect in each round, as they must in a process of nextest's.
async fn postgres(fixture: &Fixture, server: &Server, anew: bool) {
    let url =
        |round| format!("{}?application_name=round{}", server.url("app", "postgres"), if anew { round } else { 0 });
    drop(fixture.postgres(url(0)).await.unwrap());
    let mut open = PgConnection::connect(&url(0)).await.unwrap();
    let [mut bare, mut bare_drop, mut making, mut dropping] = [(); 4].map(|()| Vec::new());
    // Taking turns spreads the machine's noise over both.
    for round in 1..=ROUNDS {
        let create = async {
            if anew {
                open = PgConnection::connect(&url(round)).await?;
            }
            open.execute("CREATE DATABASE bare TEMPLATE by_hand").await
        };
        timed(&mut bare, create).await.unwrap();
        timed(&mut bare_drop, open.execute("DROP DATABASE bare")).await.unwrap();
        let database = timed(&mut making, fixture.postgres(url(round))).await.unwrap();
        timed(&mut dropping, async { drop(database) }).await;
    }
    let [bare, bare_drop, making, dropping] = [bare, bare_drop, making, dropping].map(median);
    println!("PostgreSQL {}, on {} connection:", server.version, if anew { "a new" } else { "an open" });
    println!("  bare: {bare:.1} ms, and {bare_drop:.1} ms to drop");
    println!("  fixture: {making:.1} ms ({:.2} times), and {dropping:.1} ms to drop", making / bare);
}

#[tokio::main]
async fn main() {
    let (server, cache) = (Server::start(&[]), TempDir::new().unwrap());
    for (engine, source) in [(Engine::Sqlite, Engine::Sqlite.database(SHOP)), (Engine::Postgres, server.database(SHOP))]
    {
        let subset = Subset::of(source.source()).seed("customer", "id < 100");
        assert_eq!(subset.clone().plan().await.unwrap().rows(), 1000);
        let fixture = Fixture::new("bench", subset.clone()).cache_in(cache.path());
        sqlite(&fixture, engine).await;
        if engine == Engine::Postgres {
            subset.copy_to(server.url("app", "by_hand")).await.unwrap();
            postgres(&fixture, &server, false).await;
            postgres(&fixture, &server, true).await;
        }
    }
}
