//! Private databases, and when their templates are rebuilt.

use std::sync::mpsc;

use dbsubset::{MaskKind, Subset};
use dbsubset_test_support::{Engine, Server};
use sqlx::Connection;
use tempfile::TempDir;

use crate::{ORDERS, ROWS, SCHEMA, ask, assert_refused, fixture, germans, private, shop};

const NAMES: &str = "SELECT name FROM customer";

#[tokio::test]
async fn each_database_is_private_and_the_subset_is_extracted_once() {
    for (from, to) in itertools::iproduct!(Engine::ALL, Engine::ALL) {
        let (source, cache) = (shop(from), TempDir::new().unwrap());
        let fixture = fixture(&cache, germans(&source)).check_every_time(true);
        let first = private(&fixture, to).await.unwrap();
        ask(first.url(), "DELETE FROM orders").await;
        source.run("INSERT INTO orders VALUES (12, 1); ANALYZE; VACUUM");
        let second = private(&fixture, to).await.unwrap();
        let rebuilt = private(&fixture.rebuild(true), to).await.unwrap();
        for (database, orders) in [(first, ""), (second, "10,11"), (rebuilt, "10,11,12")] {
            assert_eq!(ask(database.url(), ORDERS).await, orders);
        }
    }
}

#[tokio::test]
async fn any_change_of_the_schema_rebuilds() {
    let common = [
        "ALTER TABLE setting ADD note text",
        "CREATE INDEX by_note ON setting (note)",
        "CREATE VIEW v AS SELECT 1 AS n",
    ];
    let postgres = [
        "ALTER TABLE setting ALTER note SET DEFAULT 'x'",
        "ALTER TABLE setting ADD CHECK (id > 0)",
        "CREATE OR REPLACE VIEW v AS SELECT 2 AS n",
        "CREATE FUNCTION f() RETURNS integer LANGUAGE sql AS 'SELECT 1'",
        "CREATE OR REPLACE FUNCTION f() RETURNS integer LANGUAGE sql AS 'SELECT 2'",
    ];
    for (engine, more) in [(Engine::Sqlite, &[][..]), (Engine::Postgres, &postgres)] {
        let (source, cache) = (shop(engine), TempDir::new().unwrap());
        let fixture = fixture(&cache, germans(&source)).check_every_time(true);
        drop(fixture.sqlite().await.unwrap());
        for (round, change) in common.iter().chain(more).enumerate() {
            source.run(&format!("{change}; UPDATE customer SET name = '{round}'"));
            let database = fixture.sqlite().await.unwrap();
            assert_eq!(ask(database.url(), NAMES).await, round.to_string(), "{change}");
        }
    }
}

#[tokio::test]
async fn a_change_of_the_set_a_key_list_a_mask_or_its_key_rebuilds() {
    for engine in Engine::ALL {
        let (source, cache) = (shop(Engine::Sqlite), TempDir::new().unwrap());
        let names = async |job: dbsubset::CopyJob| {
            ask(private(&fixture(&cache, job), engine).await.unwrap().url(), NAMES).await
        };
        assert_eq!(names(germans(&source).into()).await, "Ann");
        let list = cache.path().join("keys.csv");
        for (text, name) in [("id\n2", "Bob"), ("id\n1", "Ann")] {
            std::fs::write(&list, text).unwrap();
            assert_eq!(names(Subset::of(source.source()).keys("customer", &list).into()).await, name);
        }
        let masked = |kind| germans(&source).into_job().mask("customer.name", kind);
        assert_eq!(names(masked(MaskKind::Redact).mask_key("one")).await, "***");
        let first = names(masked(MaskKind::Hash).mask_key("one")).await;
        assert_ne!(first, "***");
        assert_ne!(names(masked(MaskKind::Hash).mask_key("two")).await, first);
        assert_eq!(names(masked(MaskKind::Hash).mask_key("one")).await, first);
        assert_refused(private(&fixture(&cache, masked(MaskKind::Hash)), engine).await, "no key");
    }
}

#[test]
fn a_panic_drops_the_database_although_it_is_in_use() {
    for engine in Engine::ALL {
        let (source, cache, (sender, url)) = (shop(engine), TempDir::new().unwrap(), mpsc::channel());
        let fixture = fixture(&cache, germans(&source));
        let test = std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let _outlives_the_database;
                let database = private(&fixture, engine).await.unwrap();
                _outlives_the_database = sqlx::PgConnection::connect(database.url()).await;
                assert_eq!(ask(database.url(), ORDERS).await, "10,11");
                sender.send(database.url().to_owned()).unwrap();
                panic!("as a failing test does");
            })
        });
        assert!(test.join().is_err());
        let url: String = url.recv().unwrap();
        let query = format!("SELECT 1 FROM pg_database WHERE datname = '{}'", url.rsplit('/').next().unwrap());
        assert!(!std::path::Path::new(&url).exists() && Server::shared().run("postgres", &query).is_empty());
    }
}

#[tokio::test]
async fn only_its_own_databases_are_dropped_and_a_failure_leaves_none() {
    let (server, source, cache) = (Server::start(&["fsync=off"]), shop(Engine::Sqlite), TempDir::new().unwrap());
    let databases = || server.run("postgres", "SELECT datname FROM pg_database WHERE datname ~ 'dbsubset' ORDER BY 1");
    let url = server.url("app", "postgres");
    let failing = fixture(&cache, germans(&source)).migrated_by(1, async |_| Err("out of luck".into()));
    assert!(failing.postgres(&url).await.unwrap_err().to_string().contains("out of luck"));
    assert_eq!(databases(), "");

    server.run(
        "postgres",
        "CREATE DATABASE dbsubset_test_000000000001_theirs OWNER app; CREATE DATABASE dbsubset_test_000000000001_killed OWNER app;
         CREATE DATABASE dbsubset_test_000000000001_0123456789abcdef OWNER app;
         COMMENT ON DATABASE dbsubset_test_000000000001_killed IS 'dbsubset test database'",
    );
    let fixture = fixture(&cache, germans(&source)).rebuild(true);
    drop(fixture.postgres(&url).await.unwrap());
    let before = databases();
    let (template, rest) = before.split_once('\n').unwrap();
    assert_eq!(rest, "dbsubset_test_000000000001_theirs\n");

    server.run("postgres", &format!("COMMENT ON DATABASE {template} IS 'mine now'"));
    assert_refused(fixture.postgres(&url).await, "not marked");
    assert_eq!(databases(), before);
    assert_refused(fixture.postgres(source.target()).await, "not a PostgreSQL server");
    assert_refused(crate::fixture(&cache, germans(&source).copy_to(&url)).sqlite().await, "a target of its own");
}

#[tokio::test]
async fn a_clone_has_the_search_path_and_time_zone_of_its_source() {
    let source =
        Engine::Postgres.database(&format!("CREATE SCHEMA \"My shop\"; SET search_path = \"My shop\"; {SCHEMA}{ROWS}"));
    let (name, cache) = (source.run("SELECT current_database()"), TempDir::new().unwrap());
    source.run(&format!(
        "ALTER DATABASE {name} SET search_path = public, \"My shop\"; ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'"
    ));
    let fixture = fixture(&cache, germans(&source));
    for _ in 0..2 {
        let database = private(&fixture, Engine::Postgres).await.unwrap();
        let name = database.url().rsplit('/').next().unwrap();
        assert_eq!(Server::shared().run(name, "SHOW timezone; SELECT count(*) FROM orders"), "Asia/Tokyo\n2\n");
    }
}

#[tokio::test]
async fn a_template_takes_its_schema_from_migrations_and_follows_their_version() {
    for engine in Engine::ALL {
        let (source, cache) = (shop(engine), TempDir::new().unwrap());
        for (version, more, settings) in [(1, "", ""), (2, "INSERT INTO setting VALUES (7)", "7")] {
            let migrate = move |url: String| async move {
                let script = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("{SCHEMA}{more}")));
                match engine {
                    Engine::Postgres => script.execute(&sqlx::PgPool::connect(&url).await?).await?.rows_affected(),
                    Engine::Sqlite => script.execute(&sqlx::SqlitePool::connect(&url).await?).await?.rows_affected(),
                };
                Ok(())
            };
            let fixture = fixture(&cache, germans(&source)).migrated_by(version, migrate);
            let database = tokio::spawn(async move { private(&fixture, engine).await }).await.unwrap().unwrap();
            assert_eq!(ask(database.url(), ORDERS).await, "10,11");
            assert_eq!(ask(database.url(), "SELECT CAST(id AS text) FROM setting").await, settings);
        }
    }
}

#[test]
fn a_later_test_is_served_after_the_first_runtime_and_its_session_have_ended() {
    let (server, source, cache) = (Server::start(&["fsync=off"]), shop(Engine::Sqlite), TempDir::new().unwrap());
    let fixture = fixture(&cache, germans(&source));
    let end_sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'";
    for between in ["", end_sessions, ""] {
        let database = dbsubset::block_on(fixture.postgres(server.url("app", "postgres"))).unwrap();
        assert_eq!(server.run("postgres", "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0\n");
        assert_eq!(server.run(database.url().rsplit('/').next().unwrap(), ORDERS), "10\n11\n");
        server.run("postgres", between);
    }
    assert_eq!(server.run("postgres", "SELECT datname FROM pg_database WHERE datname ~ 'dbsubset_test'"), "");
}

#[tokio::test]
async fn options_after_a_password_tell_sources_apart() {
    let source = Engine::Postgres.database(
        "CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.customer AS SELECT 'Ann' AS name; CREATE TABLE b.customer AS SELECT 'Bob' AS name",
    );
    let cache = TempDir::new().unwrap();
    for (schema, name) in [("a", "Ann"), ("b", "Bob")] {
        let url = format!("{}?password=x&options=-csearch_path%3D{schema}", source.source());
        let database = fixture(&cache, dbsubset::Subset::of(url).all("customer")).sqlite().await.unwrap();
        assert_eq!(ask(database.url(), NAMES).await, name);
    }
}

#[tokio::test]
async fn a_job_that_cannot_make_a_template_leaves_none() {
    let (source, cache) = (shop(Engine::Sqlite), TempDir::new().unwrap());
    let dry = germans(&source).runner(dbsubset::runner().dry_run(true));
    assert_refused(fixture(&cache, dry).sqlite().await, "dry runs");
    assert_refused(fixture(&cache, germans(&source).into_job().drop_column("customer.name")).sqlite().await, "mask it");
    assert_eq!(ask(fixture(&cache, germans(&source)).sqlite().await.unwrap().url(), NAMES).await, "Ann");
}
