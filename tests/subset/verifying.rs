//! Comparing a target with its subset.

use dbsubset::{Subset, Verification};
use dbsubset_test_support::Engine;
use itertools::Itertools;

use crate::{germans, shop_with};

fn differences(verification: &Verification) -> String {
    let table = |it: &dbsubset::TableCheck| {
        let kinds = [("missing", &it.missing), ("extra", &it.extra), ("changed", &it.changed)]
            .into_iter()
            .filter(|it| it.1.rows > 0);
        format!(
            "{}: {}",
            it.table,
            kinds
                .map(|(word, rows)| format!("{} {word} {:?}", rows.rows, rows.keys))
                .chain(it.fault.clone())
                .join(", ")
        )
    };
    let orphans = verification.orphans.iter().map(|it| format!("{} orphans on {}", it.rows, it.key));
    verification.tables.iter().filter(|it| !it.is_equal()).map(table).chain(orphans).join("\n")
}

#[tokio::test]
async fn it_names_missing_extra_and_changed_rows_and_orphans_in_any_engine() {
    for (from, to) in Engine::ALL.into_iter().cartesian_product(Engine::ALL) {
        let (source, target) = (
            from.database(&shop_with("CREATE TABLE tag (word text); INSERT INTO tag VALUES ('a'), ('a')")),
            to.missing(),
        );
        let job = germans(&source).all("tag").copy_to(target.target());
        job.clone().await.unwrap();
        assert!(job.clone().verify().await.unwrap().is_equal());
        let unchecked = if to == Engine::Postgres { "SET session_replication_role = replica;" } else { "" };
        target.run(&format!(
            "{unchecked} DELETE FROM orders WHERE id = 11; UPDATE product SET name = 'A' WHERE id = 100; INSERT INTO setting VALUES (7);
             INSERT INTO tag VALUES ('a'); ALTER TABLE customer DROP COLUMN country"
        ));
        let found = differences(&job.verify().await.unwrap());
        let expected = r#"orders: 1 missing ["id = 11"]
product: 1 changed ["id = 100"]
setting: 1 extra ["id = 7"]
tag: 1 extra ["word = a"]
1 orphans on line(order_id)"#;
        assert!(found.starts_with("customer: it has no column country") && found.ends_with(expected), "{found}");
    }
}

#[tokio::test]
async fn many_rows_are_compared_bucket_by_bucket() {
    let rows =
        "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 120000) SELECT n, n FROM up";
    let (source, target) = (
        Engine::Sqlite.database(&format!("CREATE TABLE t (id integer PRIMARY KEY, v); INSERT INTO t {rows}")),
        Engine::Sqlite.missing(),
    );
    let job = Subset::of(source.source()).everything().copy_to(target.target());
    job.clone().await.unwrap();
    target.run("UPDATE t SET v = CAST(v AS text) WHERE id % 2 = 0; DELETE FROM t WHERE id = 99");
    assert_eq!(
        differences(&job.verify().await.unwrap()),
        r#"t: 1 missing ["id = 99"], 60000 changed ["id = 2", "id = 4", "id = 6"]"#
    );
}

#[tokio::test]
async fn the_targets_time_zone_changes_no_row() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, during tstzrange, moments timestamptz[]);";
    let rows = "INSERT INTO t SELECT n, '[2020-01-01,2020-02-01)', '{2020-01-01}' FROM generate_series(1, 3) n";
    let zone =
        "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), 'Asia/Tokyo'); END $$";
    let [source, target] = [rows, zone].map(|more| Engine::Postgres.database(&format!("{table} {more}")));
    let job = Subset::of(source.source()).everything().copy_to(target.target());
    job.clone().await.unwrap();
    target.run("DELETE FROM t WHERE id = 3");
    assert_eq!(differences(&job.verify().await.unwrap()), r#"t: 1 missing ["id = 3"]"#);
}

#[tokio::test]
async fn a_slight_change_across_engines_is_seen() {
    let document = r#"'{"b": [1e2, 0.50, -0, "\u0061"], "a": 12345678901234567890123}'"#;
    for (from, [ours, theirs], value, other) in [
        (Engine::Sqlite, ["text", "jsonb"], document, document.replace("0123}", "0124}")),
        (Engine::Sqlite, ["text", "varchar(9)"], "'a'", "'a  '".to_owned()),
        (Engine::Postgres, ["bytea", "blob"], "'a'", r"'\x61'".to_owned()),
    ] {
        let table = |kind| format!("CREATE TABLE t (id integer PRIMARY KEY, v {kind});");
        let source = from.database(&format!("{} INSERT INTO t VALUES (1, {value})", table(ours)));
        let target = Engine::ALL[usize::from(from == Engine::Postgres)].database(&table(theirs));
        let job = Subset::of(source.source()).everything().copy_to(target.target());
        job.clone().await.unwrap();
        assert_eq!(differences(&job.clone().verify().await.unwrap()), "");
        target.run(&format!("UPDATE t SET v = {other}"));
        assert_eq!(differences(&job.verify().await.unwrap()), r#"t: 1 changed ["id = 1"]"#);
    }
}

#[tokio::test]
async fn a_key_that_only_the_target_has_is_checked() {
    let (source, target) = (Engine::Postgres.database(&shop_with("")), Engine::Postgres.missing());
    let job = germans(&source).copy_to(target.target());
    job.clone().await.unwrap();
    target.run("ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES customer NOT VALID");
    assert_eq!(differences(&job.verify().await.unwrap()), "2 orphans on orders(id)");
}
