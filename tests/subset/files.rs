//! Scripts, CSV folders and SQL*Loader folders as targets.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use dbsubset::Subset;
use dbsubset_test_support::{Db, Engine, output};
use tempfile::TempDir;

use crate::{GERMANS, germans, refused, shop_ids, shop_with};

/// Every file at or below a path, by its name there.
fn files(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let Ok(entries) = path.read_dir() else { return [(String::new(), fs::read(path).unwrap())].into() };
    let below = |entry: fs::DirEntry| {
        files(&entry.path()).into_iter().map(move |(name, bytes)| {
            (format!("{}/{name}", entry.file_name().display()).trim_end_matches('/').to_owned(), bytes)
        })
    };
    entries.flat_map(|entry| below(entry.unwrap())).collect()
}

fn outputs(folder: &Path) -> [String; 4] {
    ["{}/a.sql", "{}/a.sql.gz", "csv:{}/csv", "sqlldr:{}/ldr"].map(|url| url.replace("{}", folder.to_str().unwrap()))
}

#[tokio::test]
async fn the_same_data_gives_the_same_bytes_however_it_lies_on_disk() {
    for engine in Engine::ALL {
        let options = if engine == Engine::Sqlite { "WITHOUT ROWID" } else { "" };
        let mut written = Vec::new();
        for (order, threads) in [("", 1), ("DESC", 4)] {
            let source = engine.database(&shop_with(&format!(
                "CREATE TABLE many (id integer PRIMARY KEY, customer_id integer REFERENCES customer, product_id integer REFERENCES product) {options};
                 INSERT INTO many WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 12000) SELECT n, 1, 100 + n % 3 FROM up ORDER BY n {order}"
            )));
            let folder = TempDir::new().unwrap();
            let [first, others @ ..] = outputs(folder.path());
            others
                .into_iter()
                .fold(germans(&source).cut("many(product_id)").threads(threads).copy_to(first), |job, url| {
                    job.and_to(url)
                })
                .await
                .unwrap();
            written.push(files(folder.path()));
        }
        assert!(written[0] == written[1] && written[0].len() == 2 + 8 + 11, "{:?}", written[0].keys());
        assert!(
            written[0]["csv/load-order.txt"].ends_with(b"line.csv\n")
                || written[0]["csv/load-order.txt"].ends_with(b"many.csv\n")
        );
    }
}

#[tokio::test]
async fn a_compressed_script_restores_with_its_last_step() {
    for engine in Engine::ALL {
        let (source, target, folder) = (engine.database(&shop_with("")), engine.database(""), TempDir::new().unwrap());
        let path = folder.path().join("a.sql.gz");
        germans(&source).copy_to(&path).after("INSERT INTO setting VALUES (9) -- last").await.unwrap();
        output(Command::new("gzip").arg("-d").arg(&path), b"").unwrap();
        target.restore(&path.with_extension(""));
        assert_eq!(
            (shop_ids(&target), target.ids("setting"), target.schema()),
            (GERMANS.into(), "9".into(), source.schema())
        );
    }
}

#[tokio::test]
async fn a_script_carries_large_objects_and_every_real_number() {
    let source = Engine::Postgres.database("CREATE TABLE t AS SELECT lo_from_bytea(0, convert_to(repeat('ab', 600000), 'UTF8')) AS id; GRANT SELECT ON t TO reader");
    let (target, folder) = (Engine::Postgres.database(""), TempDir::new().unwrap());
    Subset::of(source.target()).everything().copy_to(&folder.path().join("a.sql")).await.unwrap();
    target.restore(&folder.path().join("a.sql"));
    assert_eq!(target.run("SELECT md5(lo_get(id)) FROM t"), source.run("SELECT md5(lo_get(id)) FROM t"));

    let (source, target, mut random) =
        (Engine::Sqlite.database("CREATE TABLE t (v)"), Engine::Sqlite.database(""), fastrand::Rng::with_seed(1));
    let mut connection = rusqlite::Connection::open(source.path()).unwrap();
    let transaction = connection.transaction().unwrap();
    for _ in 0..2000 {
        let numbers = (
            f64::from_bits(random.u64(..)),
            random.i64(-999_999_999_999..999_999_999_999) as f64 / 1e4,
            f64::from_bits(random.u64(..1 << 52)),
        );
        transaction.execute("INSERT INTO t VALUES (?), (?), (?)", numbers).unwrap();
    }
    transaction.commit().unwrap();
    Subset::of(source.source()).everything().copy_to(&folder.path().join("b.sql")).await.unwrap();
    target.restore(&folder.path().join("b.sql"));
    assert!(target.rows("t", "true") == source.rows("t", "true"));
}

#[tokio::test]
async fn only_our_own_output_is_overwritten_and_only_by_a_whole_one() {
    let (source, folder) = (Engine::Sqlite.database(&shop_with("")), TempDir::new().unwrap());
    for url in outputs(folder.path()) {
        germans(&source).copy_to(&url).await.unwrap();
        let before = files(folder.path());
        refused(germans(&source).copy_to(&url), "--replace").await;
        refused(germans(&source).copy_to(&url).merge(true), "cannot be merged").await;
        refused(Subset::of(source.source()).seed("customer", "false").copy_to(&url).replace(true), "wipe").await;
        let failing =
            dbsubset::NewValue::Expression("CASE id WHEN 1 THEN 'a' ELSE abs(-9223372036854775808) END".into());
        Subset::of(source.source())
            .everything()
            .copy_to(&url)
            .replace(true)
            .replace_value("customer.country", failing)
            .await
            .unwrap_err();
        assert!(files(folder.path()) == before);
        Subset::of(source.source()).everything().copy_to(&url).replace(true).await.unwrap();
        assert!(files(folder.path()) != before);
    }
    for name in ["a.sql", "a.sql.gz", "csv/mine.txt", "ldr/mine.ctl"] {
        fs::write(folder.path().join(name), "a person's work").unwrap();
    }
    for url in outputs(folder.path()) {
        refused(germans(&source).copy_to(&url).replace(true), "did not write").await;
    }
}

#[tokio::test]
async fn names_stay_in_the_folder_and_null_differs_from_empty_text() {
    let source = Engine::Sqlite.database(
        r#"CREATE TABLE "../up" (id integer PRIMARY KEY, t text, b blob, at datetime); CREATE TABLE ".." (id); INSERT INTO ".." VALUES (1);
           INSERT INTO "../up" VALUES (1, NULL, NULL, NULL), (2, '', X'00ff', '2026-01-02 03:04:05'), (3, 'a"b,' || char(10), NULL, NULL)"#,
    );
    let folder = TempDir::new().unwrap();
    let (job, [.., csv, ldr]) =
        (|url: &String| Subset::of(source.source()).everything().copy_to(url), outputs(folder.path()));
    job(&csv).await.unwrap();
    let error = job(&ldr).await.unwrap_err();
    assert!(
        error.to_string().contains("column T, in the row (ID = 2)") && error.to_string().contains("--empty-as-null"),
        "{error}"
    );
    job(&ldr).empty_as_null(true).await.unwrap();
    let files = files(folder.path());
    let text = |name: &str| String::from_utf8(files[name].clone()).unwrap();
    assert!(files.keys().all(|name| name.starts_with("csv/") || name.starts_with("ldr/")));
    assert_eq!(
        text("csv/%2E%2E%2Fup.csv"),
        "\"id\",\"t\",\"b\",\"at\"\n1,,,\n2,\"\",\\x00ff,\"2026-01-02 03:04:05\"\n3,\"a\"\"b,\n\",,\n"
    );
    assert_eq!(
        text("ldr/%2E%2E%2FUP.dat"),
        "0000000061,,,,\n0000000332,,00ff,\"2026-01-02 03:04:05.0\",\n0000000143,\"a\"\"b,\n\",,,\n"
    );
    assert!(text("ldr/%2E%2E%2FUP.ctl").contains("\"AT\" TIMESTAMP \"YYYY-MM-DD HH24:MI:SS.FF9\""));
    assert!(
        text("csv/load-sqlserver.sql").contains("INSERT INTO [../up] ([id], [t], [b], [at]) SELECT c0, c1, CONVERT(")
    );
}

/// Writes a whole source as CSV, and has `psql` load that into a new database with this schema.
async fn loaded_from_csv(source: &Db<'_>, schema: &str) -> Db<'static> {
    let (target, folder) = (Engine::Postgres.database(schema), TempDir::new().unwrap());
    Subset::of(source.source()).everything().copy_to(format!("csv:{}", folder.path().display())).await.unwrap();
    target.restore(&folder.path().join("load-postgres.sql"));
    target
}

#[tokio::test]
async fn loading_csv_moves_each_sequence_of_numbers_in_its_own_direction() {
    let schema = "CREATE SEQUENCE q; CREATE TABLE t (no text PRIMARY KEY DEFAULT 'INV-' || nextval('q'), up serial,
                      down integer GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1 START -1)); ALTER SEQUENCE q OWNED BY t.no;";
    let source = Engine::Postgres.database(&format!("{schema} INSERT INTO t (no) VALUES ('a'), ('b')"));
    let target = loaded_from_csv(&source, schema).await;
    assert_eq!(target.run("INSERT INTO t (no) VALUES ('c'); SELECT up, down FROM t WHERE no = 'c'"), "3|-3");
}

#[tokio::test]
async fn csv_from_sqlite_loads_into_names_with_or_without_quotes() {
    let quoted = r#"CREATE TABLE "Users" ("Id" serial PRIMARY KEY); CREATE TABLE notes ("Id" integer);"#;
    let bare = quoted.replace('"', "");
    let source = Engine::Sqlite.database(&format!("{bare} INSERT INTO Users VALUES (4); INSERT INTO notes VALUES (5)"));
    for (schema, users) in [(quoted, r#""Users""#), (&bare, "users")] {
        let target = loaded_from_csv(&source, schema).await;
        assert_eq!(
            target.run(&format!("INSERT INTO {users} DEFAULT VALUES; SELECT * FROM {users}, notes")),
            "4|5\n5|5"
        );
    }
}

#[tokio::test]
async fn a_check_that_reads_other_rows_does_not_stop_a_restore() {
    let schema = "CREATE TABLE p (id integer PRIMARY KEY);
        CREATE FUNCTION ok(integer) RETURNS boolean LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM public.p WHERE id = $1)';
        CREATE DOMAIN known AS integer CHECK (ok(VALUE));
        CREATE TABLE a (id integer PRIMARY KEY CONSTRAINT has_p CHECK (ok(id) AND id::text NOT LIKE '%x'), other known);
        COMMENT ON CONSTRAINT has_p ON a IS 'it''s kept';
        CREATE TABLE b (id integer CHECK (ok(id))) PARTITION BY LIST (id); CREATE TABLE b1 PARTITION OF b DEFAULT;
        CREATE TABLE z (id integer CHECK (ok(id))); CREATE TABLE c () INHERITS (z);";
    let rows =
        "INSERT INTO p VALUES (1); INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1); INSERT INTO c VALUES (1);";
    let once = "CREATE TABLE once (id integer); CREATE FUNCTION is_new(integer) RETURNS boolean LANGUAGE sql
        AS 'SELECT NOT EXISTS (SELECT FROM public.once WHERE id = $1)'; ALTER TABLE once ADD CHECK (is_new(id));";
    for (schema, rows, unchecked) in [(schema, rows, ""), (once, "INSERT INTO once VALUES (1)", " NOT VALID")] {
        let source = Engine::Postgres.database(&format!("{schema}{rows}"));
        let (restored, folder) = (Engine::Postgres.database(""), TempDir::new().unwrap());
        Subset::of(source.source()).everything().copy_to(&folder.path().join("a.sql")).await.unwrap();
        restored.restore(&folder.path().join("a.sql"));
        let checks = "SELECT conname, obj_description(oid), coninhcount, pg_get_constraintdef(oid) FROM pg_constraint
                      WHERE oid >= 16384 AND contype = 'c' ORDER BY 1, 3";
        for target in [restored, loaded_from_csv(&source, schema).await] {
            assert_eq!(target.run(checks), source.run(checks) + unchecked);
        }
    }
}

#[tokio::test]
async fn csv_rows_follow_their_key_and_a_script_keeps_rowids() {
    let source = Engine::Sqlite.database("CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES ('b'), ('a')");
    let (target, folder) = (Engine::Sqlite.database(""), TempDir::new().unwrap());
    let [script, _, csv, _] = outputs(folder.path());
    Subset::of(source.source()).everything().copy_to(&script).and_to(csv).await.unwrap();
    assert_eq!(files(folder.path())["csv/t.csv"], b"\"id\"\n\"a\"\n\"b\"\n");
    target.restore(script.as_ref());
    assert_eq!(target.run("SELECT rowid, id FROM t ORDER BY id"), "2|a\n1|b");
}
