//! A diesel test whose in-memory database is migrated, and then filled with the customers that a typed query finds.
//!
//!     cargo test --example diesel_test
#![expect(clippy::print_stdout, reason = "a program may print")]

mod schema;

use dbsubset::diesel::{column, key};
use dbsubset::{MaskKind, Subset, block_on};
use diesel::prelude::*;
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use schema::{customer, order_line, orders};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MIGRATIONS: EmbeddedMigrations = embed_migrations!("examples/diesel_test/migrations");

/// The customers who ordered on New Year's Day, with all their orders.
fn early_birds() -> Outcome<SqliteConnection> {
    let folder = tempfile::tempdir()?;
    let shop = folder.path().join("shop.db");
    block_on(dbsubset::demo::create_shop(&shop))?;

    let mut source = SqliteConnection::establish(&shop.to_string_lossy())?;
    let query = customer::table.inner_join(orders::table).filter(orders::placed.eq("2026-01-01"));
    let subset = Subset::of(&shop).seed_query(customer::table, query, &mut source)?.skip(key(order_line::order_id));

    let mut connection = SqliteConnection::establish(":memory:")?;
    connection.run_pending_migrations(MIGRATIONS)?;
    block_on(subset.into_job().mask(column(customer::name), MaskKind::FullName).fill(&mut connection))?;
    Ok(connection)
}

fn main() -> Outcome<()> {
    let names: Vec<String> = customer::table.select(customer::name).load(&mut early_birds()?)?;
    println!("{}", names.join(", "));
    Ok(())
}

#[test]
fn each_customer_comes_with_all_their_orders() -> Outcome<()> {
    let connection = &mut early_birds()?;
    assert_eq!(customer::table.count().get_result(connection), Ok(10_i64));
    assert_eq!(orders::table.inner_join(customer::table).count().get_result(connection), Ok(40_i64));
    assert!(!connection.has_pending_migration(MIGRATIONS)?);
    Ok(())
}
