//! The crate as programs and their tests use it, on real databases.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod api;
mod fixtures;
mod processes;
mod saved_fixtures;
mod with_diesel;
mod with_sqlx;

use std::process::Command;

use dbsubset::Subset;
use dbsubset::fixtures::{Fixture, TestDatabase};
use dbsubset_test_support::{Db, Engine, Server};
use tempfile::TempDir;

/// Both engines take it.
const SCHEMA: &str = include_str!("migrations/1_shop.sql");
const ROWS: &str = "
    INSERT INTO customer VALUES (1, 'Ann', 'DE'), (2, 'Bob', 'FR');
    INSERT INTO orders VALUES (10, 1), (11, 1), (20, 2);
    INSERT INTO setting VALUES (1);";
const ORDERS: &str = "SELECT CAST(id AS text) FROM orders ORDER BY id";

fn shop(engine: Engine) -> Db<'static> {
    engine.database(&format!("{SCHEMA}{ROWS}"))
}

/// Customer 1, with orders 10 and 11.
fn germans(source: &Db) -> Subset {
    Subset::of(source.source()).seed("customer", "country = 'DE'")
}

/// A fixture that shares nothing with those of other tests.
fn fixture(cache: &TempDir, subset: impl Into<dbsubset::CopyJob>) -> Fixture {
    Fixture::new(cache.path().display().to_string(), subset).cache_in(cache.path())
}

async fn private(fixture: &Fixture, engine: Engine) -> dbsubset::Result<TestDatabase> {
    match engine {
        Engine::Sqlite => fixture.sqlite().await,
        Engine::Postgres => fixture.postgres(Server::shared().url("app", "postgres")).await,
    }
}

/// Runs a statement through sqlx, and gives the texts in its first column, with commas between.
async fn ask(url: &str, statement: &'static str) -> String {
    use sqlx::Connection;
    let texts: Vec<String> = if url.starts_with("postgres") {
        sqlx::query_scalar(statement).fetch_all(&mut sqlx::PgConnection::connect(url).await.unwrap()).await
    } else {
        sqlx::query_scalar(statement).fetch_all(&mut sqlx::SqliteConnection::connect(url).await.unwrap()).await
    }
    .unwrap();
    texts.join(",")
}

/// One of the ignored tests, in a process of its own.
fn child(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--ignored"]).stdout(std::process::Stdio::piped());
    command
}

#[track_caller]
fn assert_passes(child: std::process::Child) {
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: dbsubset::Result<T>, words: &str) {
    let error = result.expect_err(words);
    assert!(error.is_refusal() && error.to_string().contains(words), "{error} ({:?})", error.kind());
}
