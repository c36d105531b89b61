//! Copies a small, referentially intact part of a big database into another.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (shop, small) = (folder.path().join("shop.db"), folder.path().join("small.db"));
//! # dbsubset::demo::create_shop(&shop).await?;
//! use dbsubset::Subset;
//!
//! let summary = Subset::of(&shop).seed("customer", "country = 'DE'").copy_to(&small).await?;
//! assert_eq!(summary.table("customer").map(|table| table.seed), Some(100));
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | choose rows, count them, or ask why one is chosen | [`Subset`] |
//! | mask, transform, replace, merge or verify | [`CopyJob`] |
//! | show progress, or cancel | [`Progress`], [`CopyJob::cancel_on`] |
//! | run without an async runtime | [`block_on`] |
//! | use a sqlx pool or its options | [`Database`] |
//! | run XML sets, or build sets in code | [`Subset::from_file`], [`Subset::load_with`], [`model`], [`Runner`] |
//! | give each test a database | the `fixtures` module |
//! | name tables by diesel's types | the `diesel` module |
//! | add a kind of database | [`backend`] |
//!
//! Futures are `Send`, and run on either of tokio's runtimes. Logs go through `tracing`. An [`Error`] has a
//! [kind](ErrorKind), says [what became of the targets](TargetState), and keeps the driver's error as its source.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `postgres`, `sqlite`, `oracle` | yes | that database as a source and a target |
//! | `files` | yes | SQL scripts, CSV and SQL\*Loader folders as targets |
//! | `sqlx` | yes | pools, connect options and SQLite connections; turns `sqlite` on |
//! | `fixtures` | yes | private databases for tests; turns `sqlite` on |
//! | `report` | yes | the HTML report |
//! | `diesel` | no | typed names, seed queries and SQLite connections, without libpq; turns `sqlite` on |
//! | `conformance` | no | the test suite for backends |

mod blocking;
#[cfg(any(feature = "diesel", feature = "sqlx"))]
mod connection;
mod copy;
mod database;
#[cfg(feature = "sqlite")]
pub mod demo;
#[cfg(feature = "diesel")]
pub mod diesel;
#[cfg(any(feature = "diesel", feature = "fixtures", feature = "sqlx"))]
mod driver;
#[cfg(feature = "fixtures")]
pub mod fixtures;
mod progress;
#[cfg(feature = "sqlx")]
mod sqlx;
mod staging;
mod subset;

pub use blocking::block_on;
#[cfg(any(feature = "diesel", feature = "sqlx"))]
pub use connection::SqliteConnection;
pub use copy::CopyJob;
pub use database::Database;
#[cfg(feature = "files")]
pub use dbsubset_backend_files::Files;
#[cfg(feature = "oracle")]
pub use dbsubset_backend_oracle::Oracle;
#[cfg(feature = "postgres")]
pub use dbsubset_backend_postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use dbsubset_backend_sqlite::Sqlite;
#[cfg(feature = "conformance")]
pub use dbsubset_engine::conformance;
pub use dbsubset_engine::{
    Advice, AdviceKind, CancellationToken, ChainLink, Difference, Error, ErrorKind, Event, Explanation, Finding, Mask,
    Notice, Orphans, Repair, Result, RuleSummary, Runner, SavedExtraction, Summary, TableCheck, TableLoad,
    TableSummary, TargetState, TargetSummary, Verification, WorkTables, backend,
};
pub use dbsubset_model as model;
pub use dbsubset_model::{Budget, DatabaseUrl, KeyList, Limits, MaskKind, NewValue, Via};
#[cfg(feature = "report")]
pub use dbsubset_report as report;
pub use progress::Progress;
pub use subset::Subset;

/// A [`Runner`] that has every backend whose feature is on.
pub fn runner() -> Runner {
    let runner = Runner::default();
    #[cfg(feature = "oracle")]
    let runner = runner.backend(Oracle);
    #[cfg(feature = "postgres")]
    let runner = runner.backend(Postgres);
    #[cfg(feature = "sqlite")]
    let runner = runner.backend(Sqlite);
    #[cfg(feature = "files")]
    let runner = runner.backend(Files);
    runner
}
