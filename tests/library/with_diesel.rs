//! diesel's types, queries and connections. PostgreSQL is reached through diesel-async, without libpq.

use dbsubset::diesel::{column, key, table};
use dbsubset::{MaskKind, Subset, block_on};
use dbsubset_test_support::Engine;
use diesel::connection::SimpleConnection;
use diesel::prelude::*;
use diesel_async::AsyncPgConnection;
use diesel_async::async_connection_wrapper::AsyncConnectionWrapper;
use diesel_migrations::{FileBasedMigrations, MigrationHarness};
use tempfile::TempDir;

use crate::{SCHEMA, assert_refused, fixture, germans, shop};

type PgConnection = AsyncConnectionWrapper<AsyncPgConnection>;

diesel::table! { customer { id -> Integer, name -> Nullable<Text>, country -> Nullable<Text> } }
diesel::table! { orders { id -> Integer, customer_id -> Integer } }
diesel::table! { setting { id -> Integer } }
diesel::table! {
    #[sql_name = "Odd \"one\""]
    odd (code, token) { #[sql_name = "Co.de"] code -> Text, token -> Binary, id -> Integer }
}
diesel::table! { remark { id -> Integer, code -> Nullable<Text>, token -> Nullable<Binary> } }
diesel::table! { audit.log { id -> Integer, customer_id -> Nullable<Integer> } }
diesel::joinable!(orders -> customer (customer_id));
diesel::allow_tables_to_appear_in_same_query!(customer, orders);

fn migrations(folder: &TempDir) -> FileBasedMigrations {
    let first = folder.path().join("1_shop");
    std::fs::create_dir(&first).unwrap();
    std::fs::write(first.join("up.sql"), SCHEMA).unwrap();
    FileBasedMigrations::from_path(folder.path()).unwrap()
}

#[test]
fn awkward_composite_keys_give_seeds_and_references() {
    for (engine, kind, [one, two]) in
        [(Engine::Sqlite, "blob", ["X'00ff'", "X'01'"]), (Engine::Postgres, "bytea", [r"'\x00ff'", r"'\x01'"])]
    {
        let (source, target) = (engine.missing(), engine.missing());
        let source = source.created(&format!(
            r#"CREATE TABLE "Odd ""one""" ("Co.de" text, token {kind}, id integer, PRIMARY KEY ("Co.de", token));
            CREATE TABLE remark (id integer PRIMARY KEY, code text, token {kind});
            INSERT INTO "Odd ""one""" VALUES ('it''s', {one}, 1), ('it''s', {two}, 2), ('007', {one}, 3), ('7', {one}, 4);
            INSERT INTO remark VALUES (1, 'it''s', {one}), (2, 'it''s', {two}), (3, NULL, NULL);"#
        ));
        let query = odd::table.filter(odd::code.eq("it's").or(odd::id.eq(3))).filter(odd::token.eq(vec![0, 255]));
        let subset =
            Subset::of(source.source()).reference_columns((remark::code, remark::token), (odd::code, odd::token));
        let subset = match engine {
            Engine::Sqlite => subset.seed_query(
                odd::table,
                query,
                &mut SqliteConnection::establish(&source.path().to_string_lossy()).unwrap(),
            ),
            Engine::Postgres => {
                subset.seed_query(odd::table, query, &mut PgConnection::establish(&source.source()).unwrap())
            }
        };
        block_on(subset.unwrap().copy_to(target.target())).unwrap();
        assert_eq!((target.ids(&table(odd::table)), target.ids("remark")), ("1,3".into(), "1".into()));
    }
}

#[test]
fn a_postgres_database_that_diesel_migrated_is_filled() {
    let (source, target, folder) = (shop(Engine::Postgres), Engine::Postgres.database(""), TempDir::new().unwrap());
    let (mut connection, migrations) = (PgConnection::establish(&target.target()).unwrap(), migrations(&folder));
    connection.run_pending_migrations(migrations.clone()).unwrap();

    let query = customer::table.inner_join(orders::table).order(orders::id.desc()).limit(1).into_boxed();
    let from = &mut PgConnection::establish(&source.source()).unwrap();
    let subset =
        Subset::of(source.source()).seed_query(customer::table, query, from).unwrap().all(table(setting::table));
    block_on(subset.copy_to(target.target()).mask(column(customer::name), MaskKind::Redact)).unwrap();

    assert_eq!(
        customer::table.select((customer::id, customer::name)).load(&mut connection),
        Ok(vec![(2, Some("***".to_owned()))])
    );
    assert_eq!((target.ids("orders"), target.ids("setting")), ("20".into(), "1".into()));
    assert!(!connection.has_pending_migration(migrations).unwrap());
}

#[tokio::test]
async fn a_table_of_another_schema_is_named_with_it() {
    let source = shop(Engine::Postgres);
    source.run(
        "CREATE SCHEMA audit; CREATE TABLE audit.log (id integer, customer_id integer); CREATE TABLE log (id integer);
         INSERT INTO audit.log VALUES (1, 1), (2, 2), (3, 2)",
    );
    let subset = Subset::of(source.url("postgres")).seed_values(customer::id, [2]).skip(key(orders::customer_id));
    let plan = subset.reference_columns(log::customer_id, customer::id).plan().await.unwrap();
    assert_eq!((plan.table("audit.log").unwrap().rows, plan.rows()), (2, 3));
}

#[test]
fn a_sqlite_connection_is_filled_and_unchanged_after_a_failure() {
    let (source, folder, file) = (shop(Engine::Sqlite), TempDir::new().unwrap(), Engine::Sqlite.missing());
    let (saved, migrations) = (file.path().with_extension("fixture"), migrations(&folder));
    block_on(fixture(&TempDir::new().unwrap(), germans(&source)).save(&saved)).unwrap();
    let saved = dbsubset::fixtures::Fixture::saved(saved);
    for (place, is_migrated) in [(":memory:", false), (":memory:", true), (file.path().to_str().unwrap(), true)] {
        let connection = &mut SqliteConnection::establish(place).unwrap();
        if is_migrated {
            connection.run_pending_migrations(migrations.clone()).unwrap();
        }
        block_on(saved.fill(connection)).unwrap();
        let french = Subset::of(source.source()).seed_values(customer::country, ["FR"]).into_job().replace(true);
        block_on(french.clone().after("SELECT no_such_column").fill(connection)).unwrap_err();
        assert_eq!(orders::table.select(orders::id).load(connection), Ok(vec![10, 11]));
        block_on(french.clone().fill(connection)).unwrap();
        assert_eq!(orders::table.select(orders::id).load(connection), Ok(vec![20]));
        assert!(!is_migrated || !connection.has_pending_migration(migrations.clone()).unwrap());
        connection.batch_execute("BEGIN").unwrap();
        assert_refused(block_on(french.fill(connection)), "inside a transaction");
    }
}
