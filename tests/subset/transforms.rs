//! Targets that differ from their source.

use dbsubset::NewValue::{Constant, Expression};
use dbsubset::model::SetFile;
use dbsubset::{CopyJob, Subset, Via};
use dbsubset_test_support::{Db, Engine};
use itertools::Itertools;

use crate::refused;

const SOURCE: &str = "CREATE TABLE person (id integer PRIMARY KEY, born text, secret text, nick text); INSERT INTO person VALUES (1, '19991231', 's', 'n')";
const TARGET: &str = "CREATE TABLE people (alias text, origin varchar(12) NOT NULL, born date, twice integer NOT NULL, id integer PRIMARY KEY, kind text DEFAULT 'usual')";

fn job(source: &Db, target: &Db) -> CopyJob {
    Subset::of(source.source()).everything().copy_to(target.target())
}

fn reshaped(job: CopyJob, from: Engine) -> CopyJob {
    let date = if from == Engine::Postgres {
        "to_date(born, 'YYYYMMDD')"
    } else {
        "substr(born, 1, 4) || '-' || substr(born, 5, 2) || '-' || substr(born, 7) -- ISO"
    };
    job.rename_table("person", "people")
        .rename_column("person.nick", "ALIAS")
        .drop_column("person.secret")
        .add_column("person.origin", Constant("it's'); --".into()))
        .add_column("*.twice", Expression("id * 2".into()))
        .replace_value("person.born", Expression(date.into()))
}

#[tokio::test]
async fn columns_are_dropped_added_renamed_and_replaced_between_any_engines() {
    for (from, to) in Engine::ALL.into_iter().cartesian_product(Engine::ALL) {
        let (source, target) = (from.database(SOURCE), to.database(TARGET));
        let (extraction, loader) = reshaped(job(&source, &target), from).into_sets();
        let stored = SetFile::parse("loader.xml", loader.to_xml()).unwrap().loader().unwrap();
        assert_eq!(stored, loader);
        let job = CopyJob::new(dbsubset::runner(), extraction, stored);
        job.clone().await.unwrap();
        assert_eq!(target.run("SELECT * FROM people"), "n|it's'); --|1999-12-31|2|1|usual");
        assert!(job.clone().verify().await.unwrap().is_equal());
        job.merge(true).await.unwrap();
    }
}

#[tokio::test]
async fn they_apply_inside_the_server_too() {
    let db = Engine::Postgres.database(&format!("{SOURCE}; CREATE SCHEMA dev; SET search_path = dev; {TARGET}"));
    let job = Subset::of(db.source()).all("person").copy_to(db.target()).map_schema("public", "dev").via(Via::Direct);
    reshaped(job, Engine::Postgres).await.unwrap();
    assert_eq!(db.run("SELECT * FROM dev.people"), "n|it's'); --|1999-12-31|2|1|usual");
}

#[tokio::test]
async fn each_difference_is_refused_with_the_option_that_settles_it() {
    for engine in Engine::ALL {
        let source = engine.database(SOURCE);
        for (columns, words) in [
            ("born text, nick text", "--drop-column person.secret"),
            ("born date, secret text, nick text", "--replace-value person.born"),
            ("born text, secret text, nick text, more text NOT NULL", "--add-column person.more"),
        ] {
            refused(job(&source, &engine.database(&format!("CREATE TABLE person (id integer, {columns})"))), words)
                .await;
        }
        refused(job(&source, &engine.database(TARGET)), "--rename-table").await;
        let missing = engine.missing();
        refused(job(&source, &missing).drop_column("person.secret"), "Create its tables first").await;
        refused(job(&source, &missing).drop_column("person.secrte"), "did you mean person.secret").await;
        assert!(!missing.exists());
    }
}

#[tokio::test]
async fn an_expression_is_one_expression_and_is_tried_before_the_target_is_touched() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(SOURCE), engine.database(SOURCE));
        for sql in [
            "nowhere",
            "1) FROM person; DELETE FROM person; SELECT (1",
            "1) , (2",
            "1 /*",
            "abs(-9223372036854775807 - id)",
        ] {
            let error = job(&source, &target)
                .replace(true)
                .replace_value("person.nick", Expression(sql.into()))
                .await
                .unwrap_err();
            assert_eq!(
                (error.target_state(), error.table()),
                (dbsubset::TargetState::Untouched, Some("person")),
                "{sql}: {error}"
            );
        }
        assert_eq!((source.ids("person"), target.ids("person")), ("1".into(), "1".into()));
    }
}

#[tokio::test]
async fn a_changed_value_that_breaks_a_check_is_found_before_any_row_is_replaced() {
    let script = "CREATE TABLE boss (id integer PRIMARY KEY); INSERT INTO boss VALUES (1);
        CREATE TABLE person (id integer PRIMARY KEY, boss_id integer REFERENCES boss, nick text CHECK (nick LIKE 'n%'), CHECK (boss_id IS NOT NULL));
        INSERT INTO person VALUES (1, 1, 'n'); ALTER TABLE person ADD CHECK (id > 5) NOT VALID";
    let (source, target) = (Engine::Postgres.database(script), Engine::Postgres.database(script));
    let job = |subset: Subset| subset.seed("person", "true").copy_to(target.target()).replace(true);
    let subset = || Subset::of(source.source());
    for job in [
        job(subset().cut("person(boss_id)")),
        job(subset()).mask("person.nick", dbsubset::MaskKind::Redact),
        job(subset()).replace_value("person.nick", Constant("x".into())),
    ] {
        let error = job.await.unwrap_err();
        assert_eq!((error.kind(), target.ids("person")), (dbsubset::ErrorKind::BrokenCheck, "1".into()), "{error}");
    }
    job(subset()).replace_value("person.nick", Constant("new".into())).await.unwrap();
    assert_eq!(target.run("SELECT nick FROM person"), "new");
}

fn replaced(job: CopyJob, values: &[(&str, &str)]) -> CopyJob {
    values.iter().fold(job, |job, (column, sql)| job.replace_value(*column, Expression((*sql).into())))
}

#[tokio::test]
async fn a_cut_key_is_null_although_it_is_replaced_and_a_generated_column_takes_no_value() {
    for engine in Engine::ALL {
        let source = engine.database(
            "CREATE TABLE t (id integer PRIMARY KEY, up integer REFERENCES t, twice integer GENERATED ALWAYS AS (id * 2) STORED);
             INSERT INTO t (id, up) VALUES (1, NULL), (2, 1)",
        );
        let target = engine.missing();
        let job = Subset::of(source.source()).seed("t", "id = 2").cut("t(up)").copy_to(target.target());
        refused(replaced(job.clone(), &[("t.twice", "1")]), "computes column twice itself").await;
        replaced(job, &[("t.id", "id + 100"), ("t.up", "up + 100")]).await.unwrap();
        assert_eq!(target.run("SELECT * FROM t"), "102||204");
    }
}

#[tokio::test]
async fn across_engines_the_results_of_expressions_decide_types_and_are_stored_alike_each_time() {
    let source = Engine::Postgres.database("CREATE TABLE t (id int PRIMARY KEY, a bool, d date, z timestamptz); INSERT INTO t VALUES (1, false, '2020-01-01', now())");
    let target = Engine::Sqlite.missing();
    let job = Subset::of(source.source()).everything().copy_to(target.target()).replace(true);
    let job = replaced(job, &[("t.a", "true"), ("t.d", "d + interval '1 day'"), ("t.z", "z")]);
    for _ in 0..2 {
        job.clone().await.unwrap();
        assert!(job.clone().verify().await.unwrap().is_equal() && target.run("SELECT a, d FROM t") == "1|2020-01-02");
    }
    let source = Engine::Sqlite.database("CREATE TABLE t (at datetime); INSERT INTO t VALUES (1704103200000)");
    let target = Engine::Postgres.missing();
    replaced(
        Subset::of(source.source()).everything().copy_to(target.target()),
        &[("t.at", "datetime(at / 1000, 'unixepoch')")],
    )
    .await
    .unwrap();
    assert_eq!(target.run("SELECT pg_typeof(at), at FROM t"), "timestamp without time zone|2024-01-01 10:00:00");
}

#[tokio::test]
async fn files_read_new_names_as_a_database_does() {
    let source = Engine::Postgres.database("CREATE TABLE t (id int, a int, b int); INSERT INTO t VALUES (1, 2, 3)");
    let folder = tempfile::TempDir::new().unwrap();
    let job = || Subset::of(source.source()).everything().copy_to(format!("csv:{}", folder.path().display()));
    refused(job().rename_column("t.a", "id"), "would get two values").await;
    job()
        .rename_column("t.a", "\"userName\"")
        .rename_column("t.b", "Alias")
        .rename_table("t", "crm.people")
        .await
        .unwrap();
    let text = std::fs::read_to_string(folder.path().join("crm.people.csv")).unwrap();
    assert!(text.starts_with(r#""id","userName","alias""#), "{text}");
}
