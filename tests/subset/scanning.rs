//! A scan finds what needs a mask, and proposes masks that load.

use std::collections::HashSet;
use std::process::Command;

use dbsubset::model::{MaskRule, SetFile};
use dbsubset::{CopyJob, MaskKind, Subset};
use dbsubset_test_support::{Db, Engine, output};
use itertools::Itertools;

use crate::masking::{keyed, raw};

#[tokio::test]
async fn a_scan_goes_by_names_and_values_and_its_masks_survive_a_refresh() {
    for engine in Engine::ALL {
        let source = engine.database(
            r#"CREATE TABLE users (id integer PRIMARY KEY, name text, "homePhone" text, password_hash text NOT NULL, born_on date, contact text, profile json, colour text);
               CREATE TABLE product (id integer PRIMARY KEY, name text);
               INSERT INTO users VALUES (1, 'Ann', '030 1', 'x', '1990-01-01', 'ann@corp.de', '{"theme": "dark", "peers": [{"ip": "8.8.8.8"}]}', 'red')"#,
        );
        let findings = Subset::of(source.source()).scan().await.unwrap();
        let rules: Vec<MaskRule> = findings.iter().map(|it| it.rule.clone()).collect();
        let expected = "users.name full-name, users.homePhone phone, users.password_hash hash, users.born_on date-shift:180, users.contact email, users.profile->**.ip ip";
        assert_eq!(rules.iter().map(|it| format!("{} {}", it.column, it.kind).replace('"', "")).join(", "), expected);

        let target = engine.missing();
        let (extraction, loader) = keyed(&source, "k").copy_to(target.target()).into_sets();
        let [mut first, mut file] =
            [extraction.to_xml(), loader.to_xml()].map(|text| SetFile::parse("set.xml", text).unwrap());
        assert_eq!([file.add_masks(&rules), file.add_masks(&rules)].map(|added| added.unwrap().len()), [6, 0]);
        dbsubset::runner().refresh(Some(&mut first), Some(&mut file)).await.unwrap();
        file.import_manager("30-0006", &SetFile::parse("m.xml", file.export_manager("30-0006").unwrap()).unwrap())
            .unwrap();
        CopyJob::new(dbsubset::runner(), extraction, file.loader().unwrap()).await.unwrap();
        assert!(!["corp.de", "8.8.8.8", "1990-01-01"].iter().any(|it| raw(&target).contains(it)));
    }
}

#[tokio::test]
#[ignore = "needs the public sample databases, in the folder PUBLIC_DATA"]
async fn public_databases_masked_as_a_scan_proposes_hold_no_email_phone_or_address() {
    for (from, case) in Engine::ALL
        .into_iter()
        .flat_map(|engine| crate::ways::public(engine).into_iter().map(move |case| (engine, case)))
    {
        let source = from.database(&case.script(from));
        let findings = Subset::of(source.source()).scan().await.unwrap();
        let telling =
            findings.iter().filter(|it| matches!(it.rule.kind, MaskKind::Email | MaskKind::Phone | MaskKind::Street));
        let values = |it: &dbsubset::Finding| {
            it.rule
                .column
                .rsplit_once('.')
                .map(|(table, column)| source.run(&format!("SELECT {column} FROM {table}")))
                .unwrap()
        };
        let originals: HashSet<String> = telling
            .flat_map(|it| values(it).lines().filter(|it| it.len() > 8).map(str::to_owned).collect_vec())
            .collect();
        assert!(originals.len() > 100, "{}", case.name);
        for to in Engine::ALL {
            let (target, list) = (to.missing(), tempfile::NamedTempFile::new().unwrap());
            let job = findings.iter().fold(keyed(&source, "k").copy_to(target.target()), |job, it| {
                job.mask(&it.rule.column, it.rule.kind.clone())
            });
            job.clone().await.unwrap_or_else(|error| panic!("{}: {error}", case.name));
            assert!(job.verify().await.unwrap().is_equal(), "{}", case.name);
            let broken = if to == Engine::Postgres {
                "SELECT conname FROM pg_constraint WHERE NOT convalidated"
            } else {
                "PRAGMA foreign_key_check"
            };
            let has_own_orphans = from == Engine::Sqlite && !source.run("PRAGMA foreign_key_check").is_empty();
            assert!(has_own_orphans || target.run(broken).is_empty(), "{}", case.name);
            std::fs::write(&list, originals.iter().join("\n")).unwrap();
            // The search fails, with nothing to say, when it finds nothing.
            assert_eq!(
                output(Command::new("grep").arg("-aoFf").arg(list.path()), raw(&target).as_bytes()),
                Err(String::new()),
                "{}",
                case.name
            );
        }
    }
}

/// What a scan proposes, and a target that was masked so.
async fn scanned(engine: Engine, script: &str) -> (String, Db<'static>) {
    let (source, target) = (engine.database(script), engine.missing());
    let findings = Subset::of(source.source()).scan().await.unwrap();
    let job = keyed(&source, "k").copy_to(target.target());
    findings.iter().fold(job, |job, it| job.mask(&it.rule.column, it.rule.kind.clone())).await.unwrap();
    (findings.iter().map(|it| format!("{} {}", it.rule.column, it.rule.kind)).join(", "), target)
}

#[tokio::test]
async fn inside_json_it_quotes_no_key_that_is_data_and_reaches_keys_that_it_has_not_seen() {
    let script = r#"CREATE TABLE t (id integer PRIMARY KEY, doc json);
        INSERT INTO t WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 300)
        SELECT n, CAST('{"' || CASE WHEN n < 250 THEN 'ann' ELSE 'abe' END || '": {"email": "secret@corp.de"},
            "peers": {"bob": "secret@corp.de", "eve": "secret@corp.de"}, "address1": "secret", "first-name": "secret",
            "status": "active", "qty": 3, "notify": {"phone": true}}' AS text) FROM up"#;
    let (proposed, target) = scanned(Engine::Sqlite, script).await;
    assert_eq!(
        proposed,
        "t.doc->**.address1 street, t.doc->**.email email, t.doc->**.first-name first-name, t.doc->**.peers.* email"
    );
    let kept = "SELECT DISTINCT doc ->> 'status', doc ->> 'qty', doc ->> '$.notify.phone' FROM t";
    assert!(!raw(&target).contains("secret") && target.run(kept) == "active|3|1");
}

#[tokio::test]
async fn a_name_that_the_type_or_the_values_belie_is_passed_over() {
    let script = r#"CREATE TABLE account (last_login datetime, show_email bool NOT NULL, is_mobile integer CHECK (is_mobile IN (0, 1)),
            date_of_birth datetime, notes text CHECK (json_valid(notes)), token varchar(4) UNIQUE, "a->b_email" text, home_phone_no text, token_digest text);
        CREATE TABLE authtoken_token (key text);
        INSERT INTO account VALUES ('2020-01-02 03:04:05', 1, 1, '01/02/1980', '{"a": "secret"}', 'abcd', 'secret', '030 1', 'secret')"#;
    let (proposed, target) = scanned(Engine::Sqlite, script).await;
    let expected = "account.date_of_birth null, account.notes->** text, account.token shape, account.\"a->b_email\" email, \
                    account.home_phone_no phone, account.token_digest hash, authtoken_token.key hash";
    assert_eq!(proposed, expected);
    assert!(!raw(&target).contains("secret"));

    let script = "CREATE TYPE kind AS ENUM ('welcome'); CREATE TABLE event (message kind NOT NULL, info text); CREATE TABLE heir () INHERITS (event);
        INSERT INTO event VALUES ('welcome', 'mail to secret@corp.de'); INSERT INTO heir VALUES ('welcome', 'secret@corp.de')";
    let (proposed, target) = scanned(Engine::Postgres, script).await;
    assert!(proposed == "event.info text" && !raw(&target).contains("secret"), "{proposed}");
}

#[tokio::test]
async fn odd_values_among_the_samples_hide_nothing_and_other_members_stay() {
    let script = r#"CREATE TABLE t (notes text, doc json, message text, tags text CHECK (tags::json IS NOT NULL), remote_address inet NOT NULL);
        INSERT INTO t VALUES ('2024-03-01 secret called', 'null', '', '["secret@corp.de"]', '81.2.3.4'),
          ('2024-03-02: secret', '{"from": "secret@corp.de", "to": "secret@corp.de", "password": {"value": "secret"},
            "contact": {"id": "secret@corp.de"}, "order": {"id": 42, "status": "paid"}}', '[{"a": "secret"}]', '[]', '81.2.3.4'),
          (NULL, NULL, '["secret"]', '[]', '81.2.3.4'), (NULL, NULL, 'secret', '[]', '81.2.3.4')"#;
    let (proposed, target) = scanned(Engine::Postgres, script).await;
    assert!(!["secret", "81.2.3.4"].iter().any(|it| raw(&target).contains(it)), "{proposed}");
    assert_eq!(
        target.run("SELECT doc -> 'order' FROM t WHERE doc -> 'to' IS NOT NULL"),
        r#"{"id":42,"status":"paid"}"#
    );
}

#[tokio::test]
async fn text_among_documents_gets_one_mask_with_them() {
    let script = r#"CREATE TABLE t (a text, b text); INSERT INTO t VALUES ('{"n": 1}', '{"dob": "1980-01-01"}'), ('[]', '{}'), ('secret@corp.de', 'oops')"#;
    let (proposed, target) = scanned(Engine::Sqlite, script).await;
    assert!(proposed == "t.a->** email, t.b->** text" && !raw(&target).contains("secret"), "{proposed}");
}
