//! Nothing leaks around a mask.

use dbsubset::model::{SetFile, Structure};
use dbsubset::{CopyJob, MaskKind, NewValue, Subset, Via};
use dbsubset_test_support::{Db, Engine};

use crate::masking::{keyed, masked, raw};
use crate::{notices, refused};

#[tokio::test]
async fn what_is_derived_in_postgres_comes_from_masked_values() {
    let source = Engine::Postgres.database(
        "CREATE TABLE person (id integer, email text, loud text GENERATED ALWAYS AS (upper(email)) STORED); CREATE TABLE staff (pay integer) INHERITS (person);
         CREATE TABLE login (at integer, email text) PARTITION BY RANGE (at); CREATE TABLE login_1 PARTITION OF login DEFAULT;
         CREATE TABLE note (email text, words tsvector);
         INSERT INTO person VALUES (1, 'secret1'); INSERT INTO staff (id, email) VALUES (2, 'secret2'); INSERT INTO login VALUES (1, 'secret3');
         INSERT INTO note VALUES ('secret4', 'secret4'); CREATE MATERIALIZED VIEW emails AS SELECT email, loud FROM person",
    );
    let (target, file) = (Engine::Postgres.missing(), Engine::Sqlite.missing());
    let job = |target: &Db| {
        masked(
            keyed(&source, "k").copy_to(target.target()),
            &[("person.email", "email"), ("login.email", "email"), ("note.email", "email")],
        )
    };
    refused(job(&target), "note.words is made from other columns").await;
    refused(job(&file).mask("note.words", MaskKind::Null), "person.loud is made from other columns").await;
    job(&target).mask("note.words", MaskKind::Null).await.unwrap();
    let stored = raw(&target) + &target.run("SELECT * FROM emails; SELECT loud FROM person");
    assert!(!stored.to_lowercase().contains("secret") && stored.matches("@EXAMPLE").count() == 4, "{stored}");
}

#[tokio::test]
async fn a_replaced_sqlite_file_keeps_no_original_in_a_free_page_or_an_index() {
    let script = "CREATE TABLE person (id integer PRIMARY KEY, email text); CREATE INDEX person_email ON person (email);
        CREATE VIRTUAL TABLE search USING fts5 (email, content = person, content_rowid = id);
        INSERT INTO person WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 3000) SELECT n, 'secret' || n FROM up;
        INSERT INTO search (search) VALUES ('rebuild'); ANALYZE; PRAGMA secure_delete = OFF; DELETE FROM person WHERE id > 5; PRAGMA journal_mode = WAL";
    let (source, target) = (Engine::Sqlite.database(script), Engine::Sqlite.database(script));
    keyed(&source, "k").copy_to(target.target()).replace(true).mask("person.email", MaskKind::Email).await.unwrap();
    assert!(!raw(&target).contains("secret") && target.run("SELECT count(*) FROM search('example')") == "5");
}

#[tokio::test]
async fn ways_around_a_mask_are_refused_and_errors_quote_no_original() {
    for engine in Engine::ALL {
        let options = if engine == Engine::Sqlite { "WITHOUT ROWID" } else { "" };
        let script = format!(
            "CREATE TABLE person (email text PRIMARY KEY, nick text NOT NULL, age integer) {options}; INSERT INTO person VALUES ('secret@corp.de', 'n', 3)"
        );
        let (source, target) = (engine.database(&script), engine.missing());
        let from = |subset: Subset| subset.copy_to(target.target()).mask("person.email", MaskKind::Email);
        let job = || from(keyed(&source, "k"));
        refused(job().via(Via::Direct), "it is masked").await;
        refused(job().via(Via::Link("production".into())), "it is masked").await;
        refused(job().mask("person.emial", MaskKind::Hash), "did you mean person.email").await;
        refused(job().mask("person.email", MaskKind::Hash), "two kinds").await;
        refused(job().mask("person.nick", MaskKind::Null), "may not be NULL").await;
        refused(job().mask("person.age", MaskKind::City), "cannot hold").await;
        refused(job().mask("person.age", MaskKind::Constant("old".into())), "does not fit").await;
        refused(job().replace_value("person.nick", NewValue::Expression("upper(EMAIL)".into())), "computed from").await;
        refused(job().mask_strict(true), "neither masked nor allowed: person.nick").await;
        let trimmed = job().mask_strict(true).replace_value("person.nick", NewValue::Expression("trim(nick)".into()));
        refused(trimmed, "neither masked nor allowed: person.nick").await;

        let mut errors = vec![from(keyed(&source, "k").never("person")).await.unwrap_err()];
        let failing = if engine == Engine::Postgres { "email::regclass::text" } else { "json_extract('{}', email)" };
        errors.push(job().replace_value("person.email", NewValue::Expression(failing.into())).await.unwrap_err());
        if engine == Engine::Sqlite {
            errors.push(from(keyed(&source, "k").seed("person", failing)).await.unwrap_err());
        } else {
            errors.push(from(keyed(&source, "k").seed("person", "email::int > 0")).await.unwrap_err());
            errors.push(
                job().replace_value("person.email", NewValue::Expression("email::int".into())).await.unwrap_err(),
            );
        }
        assert!(errors.iter().all(|error| !format!("{error} {error:?}").contains("secret")), "{errors:?}");
        let (mut extraction, loader) = job().mask_strict(true).unmasked("*.nick").into_sets();
        let saved = dbsubset::runner().extract(extraction.clone()).await.unwrap().1;
        assert!(
            !["secret", &hex::encode("secret")].iter().any(|it| serde_json::to_string(&saved).unwrap().contains(it))
        );

        extraction.controllers[0].structure = Some(Structure::default());
        refused(CopyJob::new(dbsubset::runner(), extraction.clone(), loader.clone()), "has gained columns").await;
        let mut file = SetFile::parse("extraction.xml", extraction.to_xml()).unwrap();
        dbsubset::runner().refresh(Some(&mut file), None).await.unwrap();
        CopyJob::new(dbsubset::runner(), file.extraction().unwrap(), loader).await.unwrap();
        assert!(!raw(&target).contains("secret"));
    }
}

#[tokio::test]
async fn copies_that_sqlite_computes_or_indexes_need_masks_of_their_own() {
    let source = Engine::Sqlite.database(
        r#"CREATE TABLE t (id integer PRIMARY KEY, doc json, name text, email text AS (doc ->> 'e') STORED); INSERT INTO t VALUES (1, '{"e": "secret@corp.de"}', 'secret');
           CREATE VIRTUAL TABLE search USING fts5 (name); INSERT INTO search SELECT name FROM t"#,
    );
    let target = Engine::Sqlite.missing();
    let job = |more| masked(keyed(&source, "k").copy_to(target.target()).mask("t.name", MaskKind::FirstName), more);
    refused(job(&[("search.name", "text"), ("t.email", "email")]), "computes t.email itself").await;
    refused(job(&[("t.doc", "redact")]), "search.name is in a full-text index").await;
    job(&[("search.name", "text"), ("t.doc", "redact")]).await.unwrap();
    assert!(!raw(&target).contains("secret") && target.run("SELECT doc FROM t") == r#"{"e":"***"}"#);
}

#[tokio::test]
async fn statistics_keep_no_original_and_a_rejected_value_names_its_column() {
    let script = "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE t (email text, mood mood, net cidr); CREATE TABLE other (email text);
        INSERT INTO t SELECT 'secret' || n, 'glad', '8.8.8.8' FROM generate_series(1, 50) n; INSERT INTO other SELECT email FROM t; ANALYZE t, other";
    let (source, target) = (Engine::Postgres.database(script), Engine::Postgres.database(script));
    let job = |role| {
        masked(
            Subset::of(source.source()).all("t").runner(dbsubset::runner().mask_key("k")).copy_to(target.url(role)),
            &[("*.email", "email"), ("t.net", "ip")],
        )
        .replace(true)
    };
    refused(job("app").mask("t.mood", MaskKind::Shape), "cannot hold").await;
    let error = job("app").mask("t.mood", MaskKind::Constant("sad".into())).await.unwrap_err();
    assert!(
        error.to_string().contains("column mood") && target.run("SELECT min(email) FROM t") == "secret1",
        "{error}"
    );
    let quoting =
        "SELECT tablename FROM pg_stats WHERE histogram_bounds::text LIKE '%secret%' AND schemaname = 'public'";
    assert!(
        notices(&job("app").await.unwrap()).contains("pg_stats still quotes earlier rows of these empty tables")
            && target.run(quoting) == "other"
    );
    target.run("INSERT INTO other VALUES ('x')");
    job("postgres").await.unwrap();
    assert!(target.run(quoting).is_empty() && job("app").verify().await.unwrap().is_equal());
}
