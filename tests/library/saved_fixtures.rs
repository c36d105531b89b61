//! Fixtures as committed files.

use std::path::PathBuf;

use dbsubset::Subset;
use dbsubset::fixtures::Fixture;
use dbsubset_test_support::Engine;
use tempfile::TempDir;

use crate::{ORDERS, ROWS, SCHEMA, ask, assert_refused, fixture, germans, private, shop};

async fn save(folder: &TempDir, subset: Subset) -> PathBuf {
    let path = folder.path().join("saved.sqlite");
    fixture(folder, subset).save(&path).await.unwrap();
    path
}

#[tokio::test]
async fn a_file_loads_without_its_source_and_leaves_what_migrations_wrote() {
    let history = |version| {
        format!("CREATE TABLE _sqlx_migrations (id integer); INSERT INTO _sqlx_migrations VALUES ({version});")
    };
    for engine in Engine::ALL {
        let (source, folder) = (engine.database(&format!("{SCHEMA}{ROWS}{}", history(1))), TempDir::new().unwrap());
        let saved = Fixture::saved(save(&folder, germans(&source)).await).cache_in(folder.path());
        drop(source);
        let later = "INSERT INTO setting VALUES (7); ALTER TABLE orders ADD note text;";
        let target = engine.database(&format!("{SCHEMA}{}{later}", history(2)));
        saved.load_into(target.target()).await.unwrap();
        assert_refused(saved.load_into(target.target()).await, "`replace(true)`");
        saved.clone().replace(true).load_into(target.target()).await.unwrap();
        assert_eq!(["orders", "setting", "_sqlx_migrations"].map(|table| target.ids(table)), ["10,11", "7", "2"]);
        match engine {
            Engine::Sqlite => assert_eq!(ask(private(&saved, engine).await.unwrap().url(), ORDERS).await, "10,11"),
            Engine::Postgres => assert_refused(private(&saved, engine).await, "`migrated_by`"),
        }
    }
}

#[tokio::test]
async fn rows_from_postgres_take_the_types_of_a_migrated_sqlite_database() {
    let source = Engine::Postgres.database(
        r#"CREATE TABLE t (id integer PRIMARY KEY, a uuid, b uuid, c boolean, d float8, e timestamptz, f date, g numeric(10, 2), h numeric, i jsonb);
        INSERT INTO t SELECT 1, u, u, true, 0.5, '2026-01-31 10:00Z', '2026-01-31', 1.25, 2.5, '{"a": 1}'
        FROM CAST('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' AS uuid) u"#,
    );
    let schema = "CREATE TABLE t (id bigint PRIMARY KEY, a blob, b text, c integer, d double, e datetime, f text, g real, h real, i json)";
    let (folder, [direct, loaded]) = (TempDir::new().unwrap(), [(); 2].map(|()| Engine::Sqlite.database(schema)));
    let subset = Subset::of(source.source()).everything();
    subset.clone().copy_to(direct.target()).await.unwrap();
    Fixture::saved(save(&folder, subset).await).load_into(loaded.target()).await.unwrap();
    assert_eq!(
        (loaded.rows("t", "true"), loaded.run("SELECT length(a) FROM t")),
        (direct.rows("t", "true"), "16".into())
    );
}

#[tokio::test]
async fn loading_creates_no_table() {
    for (from, to) in itertools::iproduct!(Engine::ALL, Engine::ALL) {
        let (folder, [empty, missing]) = (TempDir::new().unwrap(), [to.database(""), to.missing()]);
        let saved = Fixture::saved(save(&folder, germans(&shop(from))).await);
        assert_refused(saved.load_into(empty.target()).await, "Migrate the database first");
        assert!(saved.load_into(missing.target()).await.is_err() && !missing.exists());
    }
}

#[tokio::test]
async fn an_outdated_file_is_refused_by_the_name_of_the_column() {
    for engine in Engine::ALL {
        let folder = TempDir::new().unwrap();
        let saved = Fixture::saved(save(&folder, germans(&shop(engine))).await);
        for (now, words) in [
            ("full_name text,", "it has no column name"),
            ("name text, born date NOT NULL,", "its column born needs a value"),
            ("name integer,", "column name"),
            ("", "it has no column name"),
        ] {
            let target = engine.database(&SCHEMA.replace("name text,", now));
            let error = saved.load_into(target.target()).await.unwrap_err();
            assert!(error.to_string().contains(words) && error.to_string().contains("save it again"), "{error}");
            assert_eq!(error.table(), Some("customer"));
            assert_eq!(target.ids("orders"), "");
        }
    }
}

#[tokio::test]
async fn tables_of_other_schemas_go_back_to_them() {
    let schema = format!(
        r#"{SCHEMA} CREATE SCHEMA audit; CREATE SCHEMA "Old Times";
        CREATE TABLE audit.log (id serial PRIMARY KEY, customer_id integer REFERENCES customer, at timestamptz, doc jsonb);
        CREATE TABLE audit.orders (id integer PRIMARY KEY, log_id integer REFERENCES audit.log);
        CREATE TABLE "Old Times".orders (id integer PRIMARY KEY, order_id integer REFERENCES orders);
        CREATE TABLE audit.unused (id integer);"#
    );
    let source = Engine::Postgres.database(&format!(
        r#"{schema}{ROWS} INSERT INTO audit.log VALUES (5, 1, now(), '{{"a": 1.10}}'), (6, 2, NULL, NULL);
        INSERT INTO audit.orders VALUES (50, 5), (60, 6); INSERT INTO "Old Times".orders VALUES (70, 10), (80, 20);"#
    ));
    let folder = TempDir::new().unwrap();
    for fixture in [Fixture::saved(save(&folder, germans(&source)).await), fixture(&folder, germans(&source))] {
        let target = Engine::Postgres.database(&schema);
        fixture.load_into(target.target()).await.unwrap();
        assert_eq!(
            ["orders", "audit.orders", "\"Old Times\".orders"].map(|table| target.ids(table)),
            ["10,11", "50", "70"]
        );
        assert_eq!(target.rows("audit.log", "true"), source.rows("audit.log", "id = 5"));
    }
}

#[tokio::test]
async fn saving_overwrites_only_its_own_file_and_never_with_nothing() {
    let (source, folder) = (shop(Engine::Sqlite), TempDir::new().unwrap());
    let (other, text) = (shop(Engine::Sqlite), folder.path().join("notes.txt"));
    std::fs::write(&text, "mine").unwrap();
    for path in [other.path(), source.path(), text.clone()] {
        assert_refused(fixture(&folder, germans(&source)).save(path).await, "not a saved fixture");
    }
    assert_eq!((other.ids("orders"), std::fs::read(text).unwrap()), ("10,11,20".into(), b"mine".into()));

    let nobody = Subset::of(source.source()).seed("customer", "id = 0");
    let path = save(&folder, nobody.clone()).await;
    let saved = Fixture::saved(&path).cache_in(folder.path());
    for engine in Engine::ALL {
        assert_eq!(saved.load_into(engine.database(SCHEMA).target()).await.unwrap().rows(), 0);
        assert_eq!(ask(private(&saved, engine).await.unwrap().url(), ORDERS).await, "");
    }
    let bytes = std::fs::read(save(&folder, germans(&source)).await).unwrap();
    assert_refused(fixture(&folder, nobody).save(&path).await, "select no rows");
    assert_eq!(ask(saved.sqlite().await.unwrap().url(), ORDERS).await, "10,11");
    assert!(std::fs::read(save(&folder, germans(&source)).await).unwrap() == bytes, "the same rows give the same file");
    assert_refused(Fixture::saved("no-such.sqlite").load_into(other.target()).await, "no file no-such.sqlite");
}

#[tokio::test]
async fn the_file_of_a_source_in_wal_mode_is_read_without_side_files() {
    let (source, folder) = (shop(Engine::Sqlite), TempDir::new().unwrap());
    source.run("PRAGMA journal_mode = WAL");
    let target = Engine::Sqlite.database(SCHEMA);
    Fixture::saved(save(&folder, germans(&source)).await).load_into(target.target()).await.unwrap();
    assert_eq!((target.ids("orders"), std::fs::read_dir(folder.path()).unwrap().count()), ("10,11".into(), 1));
}
