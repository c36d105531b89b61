//! Masks: what they give, and that keys stay keys.

use dbsubset::backend::Value;
use dbsubset::{CopyJob, Mask, MaskKind, Subset};
use dbsubset_test_support::{Db, Engine, output, program};
use itertools::Itertools;
use proptest::prelude::*;

use crate::{notices, refused};

pub(crate) fn keyed(source: &Db, key: &str) -> Subset {
    Subset::of(source.source()).everything().runner(dbsubset::runner().mask_key(key))
}

pub(crate) fn masked(job: CopyJob, masks: &[(&str, &str)]) -> CopyJob {
    masks.iter().fold(job, |job, (column, kind)| job.mask(*column, kind.parse().unwrap()))
}

/// Everything that a database stores, as text.
pub(crate) fn raw(db: &Db) -> String {
    match db {
        Db::Postgres(..) => output(program("pg_dump").arg(db.url("postgres")), b"").unwrap(),
        Db::Sqlite(_) => String::from_utf8_lossy(&std::fs::read(db.path()).unwrap()).into_owned(),
    }
}

const KINDS: [(&str, &str, &str); 19] = [
    ("null", "text", "'secret'"),
    ("constant:x", "text", "'secret'"),
    ("hash", "text", "'secret'"),
    ("redact", "text", "'secret'"),
    ("email", "varchar(60)", "'ann@corp.de'"),
    ("first-name", "text", "'Annika'"),
    ("last-name", "text", "'Müller'"),
    ("full-name", "text", "'Annika Müller'"),
    ("phone", "text", "'+49 (30) 1234-567'"),
    ("street", "text", "'Unter den Linden 5'"),
    ("city", "text", "'Berlin'"),
    ("postcode", "text", "'SW1A 1AA'"),
    ("company", "text", "'Corp GmbH'"),
    ("uuid", "uuid", "'00000000-0000-4000-8000-000000000001'"),
    ("ip", "text", "'8.8.8.8'"),
    ("date-shift:30", "timestamp", "'1990-05-17 08:00:00'"),
    ("noise:20", "integer", "50000"),
    ("text", "text", "'She called about her bill.'"),
    ("shape", "text", "'DE89-Abc'"),
];

#[tokio::test]
async fn every_kind_gives_the_same_values_in_every_run_and_engine() {
    let columns = KINDS.iter().enumerate().map(|(at, it)| format!("c{at} {}", it.1)).join(", ");
    let script = format!(
        "CREATE TABLE t (id integer PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {}); INSERT INTO t (id) VALUES (2)",
        KINDS.map(|it| it.2).join(", ")
    );
    let mut results = Vec::new();
    for ((from, to), key) in Engine::ALL
        .into_iter()
        .cartesian_product(Engine::ALL)
        .map(|it| (it, "k"))
        .chain([((Engine::Sqlite, Engine::Sqlite), "other")])
    {
        let (source, target) = (from.database(&script), to.missing());
        let job = KINDS.iter().enumerate().fold(keyed(&source, key).copy_to(target.target()), |job, (at, it)| {
            job.mask(format!("t.c{at}"), it.0.parse().unwrap())
        });
        job.clone().await.unwrap();
        assert!(job.verify().await.unwrap().is_equal());
        assert_eq!(target.run("SELECT * FROM t WHERE id = 2"), format!("2{}", "|".repeat(KINDS.len())));
        results.push(target.run("SELECT * FROM t WHERE id = 1"));
    }
    assert!(results[..4].iter().all_equal() && results[4] != results[0], "{results:#?}");
    // People keep masked databases and merge into them, so these must never change.
    assert_eq!(
        results[0],
        "1||x|5de1540db3cad59986beb8b8036d7b90|***|lisandro.7m8mn56pjxz59@example.com|Earl|Grady|Josiane Hane|+15 (33) 6591-440|\
         281 Abernathy Ports|Champlinfort|QY5M 6RJ|Parker LLC|61576665-f2a7-4d4e-b9de-ce4599f4f6a0|10.54.169.179|\
         1990-05-14 08:00:00|56680|modi quod ullam fugiat vel|RM59-Fsr"
    );
}

#[tokio::test]
async fn without_a_key_each_run_differs_and_a_merge_or_a_verification_is_refused() {
    let source =
        Engine::Sqlite.database("CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'secret')");
    let [first, second, third] = [(); 3].map(|()| Engine::Sqlite.missing());
    let job =
        |target: &Db| Subset::of(source.source()).everything().copy_to(target.target()).mask("t.v", MaskKind::Hash);
    job(&first).and_to(second.target()).await.unwrap();
    job(&third).await.unwrap();
    assert!(first.rows("t", "true") == second.rows("t", "true") && first.rows("t", "true") != third.rows("t", "true"));
    refused(job(&first).merge(true), "DBSUBSET_MASK_KEY").await;
    assert!(job(&first).verify().await.unwrap_err().to_string().contains("DBSUBSET_MASK_KEY"));
}

async fn check_keys(engine: Engine, kind: &str, declared: [&str; 2], values: Vec<String>) {
    let rows = values.iter().enumerate().map(|(at, value)| format!("({at}, {value})")).join(", ");
    let source = engine.database(&format!(
        "CREATE TABLE parent (n integer, k {0} PRIMARY KEY); CREATE TABLE child (n integer, k {1} REFERENCES parent); CREATE TABLE loose (n integer, k {1});
         INSERT INTO parent VALUES {rows}; INSERT INTO child SELECT * FROM parent; INSERT INTO loose SELECT * FROM parent",
        declared[0], declared[1]
    ));
    let target = engine.missing();
    masked(keyed(&source, "k").reference("loose(k)", "parent").copy_to(target.target()), &[("child.k", kind)])
        .await
        .unwrap();
    let joined = "SELECT count(DISTINCT k) FROM parent JOIN child USING (n, k) JOIN loose USING (n, k)";
    assert_eq!(target.run(joined), values.len().to_string(), "{kind}");
    assert!(target.rows("parent", "true") != source.rows("parent", "true"));
    // SQLite does not hold a column to its length.
    let most = declared[1].trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(usize::MAX);
    assert!(target.run("SELECT max(length(CAST(k AS text))) FROM child").parse::<usize>().unwrap() <= most);
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn masked_text_keys_stay_unique_fit_and_agree(
        engine in prop::sample::select(&Engine::ALL[..]),
        kind in prop::sample::select(&["hash", "email", "first-name", "full-name", "phone", "street", "city", "company", "text", "shape"][..]),
        length in 18..60_usize,
        values in prop::collection::hash_set("[0-9]{1,3}|[a-cA-C0-2é .-]{0,17}[a-c]", 20..300),
    ) {
        let (declared, values) = (format!("varchar({length})"), values.iter().map(|it| format!("'{it}'")).collect());
        tokio::runtime::Runtime::new().unwrap().block_on(check_keys(engine, kind, ["text", &declared], values));
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn masked_number_keys_stay_unique_fit_and_agree(
        engine in prop::sample::select(&Engine::ALL[..]),
        values in prop::collection::hash_set(prop_oneof![any::<i16>(), -120..120_i16, Just(i16::MIN), Just(i16::MAX)], 100..400),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(check_keys(engine, "shape", ["bigint", "smallint"], values.iter().map(i16::to_string).collect()));
    }
}

struct Initial;

impl Mask for Initial {
    fn mask(&self, original: &Value, _: &[u8; 32]) -> Value {
        Value::Text(original.to_string()[..1].into())
    }
}

#[tokio::test]
async fn a_programs_own_kind_is_held_to_the_same_rules() {
    let source = Engine::Sqlite.database("CREATE TABLE t (id integer PRIMARY KEY, a text, b text UNIQUE); INSERT INTO t VALUES (1, 'ann', 'ann'), (2, 'abe', 'abe')");
    let target = Engine::Sqlite.missing();
    let job = |column| {
        masked(
            keyed(&source, "k").runner(dbsubset::runner().mask_kind("initial", Initial)).copy_to(target.target()),
            &[(column, "custom:initial")],
        )
    };
    let error = job("t.b").await.unwrap_err().to_string();
    assert!(
        error.contains("column b, in the row (id = 2): it is a key") && !error.contains("abe") && !target.exists(),
        "{error}"
    );
    job("t.a").await.unwrap();
    assert_eq!(target.run("SELECT a FROM t"), "a\na");
}

#[tokio::test]
async fn a_path_masks_its_place_in_json_and_nothing_else() {
    let document = r#"{"n": 1.10, "contact": {"email": "ann@corp.de", "phones": [{"at": "home", "no": "12345"}, {"no": 67890}, {"no": null}]}}"#;
    for (engine, declared) in [(Engine::Postgres, "jsonb"), (Engine::Postgres, "json"), (Engine::Sqlite, "text")] {
        let source = engine.database(&format!(
            "CREATE TABLE t (id integer PRIMARY KEY, doc {declared}); INSERT INTO t VALUES (1, '{document}'), (2, '[]')"
        ));
        let target = engine.missing();
        let job = masked(
            keyed(&source, "k").copy_to(target.target()),
            &[("t.doc->contact.email", "email"), ("t.doc->$.contact.phones[*].no", "phone"), ("t.doc->emial", "email")],
        );
        assert!(notices(&job.clone().await.unwrap()).contains("nothing was masked at t.doc->emial"));
        let stored = raw(&target);
        assert!(
            ["1.10", "home", "@example.", "null"].iter().all(|it| stored.contains(it))
                && !["corp.de", "12345", "67890"].iter().any(|it| stored.contains(it)),
            "{stored}"
        );
        assert!(job.verify().await.unwrap().is_equal());
    }
}

#[tokio::test]
async fn a_masked_value_is_held_to_the_tables_checks() {
    for engine in Engine::ALL {
        let (source, target) = (
            engine.database("CREATE TABLE t (v text CHECK (v LIKE 's%')); INSERT INTO t VALUES ('secret')"),
            engine.missing(),
        );
        let error = keyed(&source, "k").copy_to(target.target()).mask("t.v", MaskKind::Redact).await.unwrap_err();
        assert!(error.to_string().to_lowercase().contains("check") && !target.exists(), "{error}");
    }
}

#[tokio::test]
async fn values_that_any_unique_index_tells_apart_stay_apart() {
    let mut prices = Vec::new();
    for engine in Engine::ALL {
        let source = engine.database(
            "CREATE TABLE t (id integer PRIMARY KEY, code varchar(9) UNIQUE, email text UNIQUE, name text, price numeric(10, 2));
             CREATE UNIQUE INDEX folded ON t (lower(name)) WHERE id > 0;
             INSERT INTO t (id, name) WITH RECURSIVE up (n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM up WHERE n < 500) SELECT n, 'n' || n FROM up;
             INSERT INTO t VALUES (1, 'Ab', 'Bob@corp.de', 'a', 100), (2, 'Ab ', 'bob@corp.de', 'b', 5.5)",
        );
        let target = engine.missing();
        masked(
            keyed(&source, "k").copy_to(target.target()),
            &[("t.code", "shape"), ("t.email", "email"), ("t.name", "first-name"), ("t.price", "noise")],
        )
        .await
        .unwrap();
        assert_eq!(target.run("SELECT count(DISTINCT email), count(DISTINCT lower(email)) FROM t"), "2|1");
        prices.push(target.run("SELECT round(price * 1000) FROM t WHERE id < 3 ORDER BY id"));
    }
    assert_eq!(prices[0], prices[1]);
}

const MANY: &str = "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 500)";

#[tokio::test]
async fn values_stay_apart_behind_json_keys_generated_columns_exclusions_and_partitions() {
    use Engine::{Postgres, Sqlite};
    let (name, document) = ("'n' || n", r#"CAST('{"nick": "n' || n || '"}' AS jsonb)"#);
    let generated = "(v text, slug text GENERATED ALWAYS AS (lower(v)) STORED UNIQUE)";
    let partitioned =
        "(v text) PARTITION BY LIST (v); CREATE TABLE part PARTITION OF t DEFAULT; CREATE UNIQUE INDEX ON part (v)";
    for (engine, table, value, column) in [
        (Postgres, "(v jsonb); CREATE UNIQUE INDEX ON t ((v ->> 'nick'))", document, "t.v->nick"),
        (Postgres, generated, name, "t.v"),
        (Sqlite, generated, name, "t.v"),
        (Postgres, "(v text, EXCLUDE USING hash (v WITH =))", name, "t.v"),
        (Postgres, partitioned, name, "t.v"),
    ] {
        let source =
            engine.database(&format!("CREATE TABLE t {table}; INSERT INTO t (v) {MANY} SELECT {value} FROM up"));
        let target = engine.missing();
        let job = |kind| keyed(&source, "k").copy_to(target.target()).mask(column, kind);
        refused(job(MaskKind::Redact), "makes all values equal").await;
        job(MaskKind::FirstName).await.unwrap();
        assert_eq!(target.run("SELECT count(DISTINCT v) FROM t"), "500", "{table}");
    }
}

#[tokio::test]
async fn results_fit_the_lengths_and_unique_keys_of_a_prepared_target() {
    let source = Engine::Sqlite.database(&format!(
        "CREATE TABLE t AS {MANY} SELECT CAST(n || '@corp.de' AS text) AS email, CAST(n AS text) AS name FROM up"
    ));
    let target = Engine::Postgres.database("CREATE TABLE t (email varchar(25), name text UNIQUE)");
    let job = masked(keyed(&source, "k").copy_to(target.target()), &[("t.email", "email"), ("t.name", "first-name")]);
    job.clone().await.unwrap();
    assert!(job.verify().await.unwrap().is_equal() && target.run("SELECT count(*) FROM t") == "500");
}

#[tokio::test]
async fn results_that_a_key_or_the_partitions_reject_empty_no_table() {
    let by_day = "(v date) PARTITION BY RANGE (v); CREATE TABLE part PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2020-02-01')";
    let listed = "(v text) PARTITION BY LIST (v); CREATE TABLE part PARTITION OF t DEFAULT;";
    for (table, value, kind, words) in [
        ("(v text); CREATE UNIQUE INDEX ON t (left(v, 3))", "lpad(n::text, 3, '0') || 'x'", "shape", "duplicate key"),
        (&format!("{listed} CREATE UNIQUE INDEX ON part (left(v, 1))"), "chr(255 + n)", "first-name", "duplicate key"),
        (&format!("{listed} ALTER TABLE part ADD CONSTRAINT own CHECK (v LIKE 'n%')"), "'n'", "hash", " own\""),
        (&format!("{listed} ALTER TABLE part ALTER v SET NOT NULL"), "'n'", "null", "v is not NULL in"),
        (by_day, "date '2020-01-01' + n % 30", "date-shift", "a partition takes the row"),
    ] {
        let script = format!("CREATE TABLE t {table}; INSERT INTO t {MANY} SELECT {value} FROM up");
        let [source, target] = [(); 2].map(|()| Engine::Postgres.database(&script));
        let build_job = |subset: Subset| masked(subset.copy_to(target.target()), &[("t.v", kind)]).replace(true);
        let error =
            build_job(keyed(&source, "k").runner(dbsubset::runner().dry_run(true).mask_key("k"))).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        let error = build_job(keyed(&source, "k")).await.unwrap_err();
        assert!(
            error.target_state() == dbsubset::TargetState::RolledBack && target.run("SELECT count(*) FROM t") == "500",
            "{error}"
        );
    }
}

#[tokio::test]
async fn phones_stay_diallable_and_json_keeps_its_types() {
    let source = Engine::Sqlite.database(&format!(
        r#"CREATE TABLE t (phone text UNIQUE CHECK (phone GLOB '+[1-9]*' OR phone GLOB '0[1-9]*'), doc json, note text);
           INSERT INTO t {MANY} SELECT iif(n % 2, '+44 79', '030') || n, '{{"at": {{"lat": 1.5, "main": true}}, "n": 7, "on": true}}', 'Иван' FROM up"#
    ));
    let target = Engine::Sqlite.missing();
    let masks = [
        ("t.phone", "phone"),
        ("t.doc->at", "street"),
        ("t.doc->n", "constant:0"),
        ("t.doc->on", "constant:false"),
        ("t.note", "text"),
    ];
    masked(keyed(&source, "k").copy_to(target.target()), &masks).await.unwrap();
    let types = "SELECT DISTINCT json_type(doc, '$.at.lat') <> 'text', doc -> '$.at.main', doc -> 'n', doc -> 'on', length(note) <= 4 FROM t";
    assert_eq!(target.run(types), "1|false|0|false|1");
}

#[tokio::test]
async fn the_trial_has_the_targets_own_constant_defaults_and_no_namesake_of_another_table() {
    let source = Engine::Postgres.database("CREATE TABLE t (v text, k int); INSERT INTO t VALUES ('n', 1), ('n', 1)");
    for table in [
        "(v text, k int, tenant varchar(9) NOT NULL DEFAULT 'a', no serial UNIQUE, CONSTRAINT own UNIQUE (tenant, k))",
        "(v text, k int, deleted date); CREATE UNIQUE INDEX own ON t (k) WHERE deleted IS NULL",
        "(v text CONSTRAINT own CHECK (v = 'n'), k int); CREATE TABLE z (v int); ALTER TABLE z ADD CONSTRAINT own CHECK (v > 0) NOT VALID",
    ] {
        let target = Engine::Postgres.database(&format!("CREATE TABLE t {table}; INSERT INTO t VALUES ('n', 9)"));
        let error =
            keyed(&source, "k").copy_to(target.target()).mask("t.v", MaskKind::Hash).replace(true).await.unwrap_err();
        assert!(error.to_string().contains("\"own\"") && target.run("SELECT k FROM t") == "9", "{error}");
    }
}

#[tokio::test]
async fn overlapping_paths_mask_each_value_once_and_a_star_looks_through_an_array() {
    let document =
        r#"{"address": {"city": "Oslo", "line": "secret"}, "city": "Oslo", "items": [{"u1234": {"to": "secret"}}]}"#;
    let source =
        Engine::Sqlite.database(&format!("CREATE TABLE t (doc json text); INSERT INTO t VALUES ('{document}')"));
    let target = Engine::Sqlite.missing();
    let masks = [("t.doc->**.address", "street"), ("t.doc->**.city", "city"), ("t.doc->**.items.*.to", "email")];
    masked(keyed(&source, "k").copy_to(target.target()), &masks).await.unwrap();
    assert!(!["secret", "Oslo"].iter().any(|it| raw(&target).contains(it)));
    assert_eq!(target.run("SELECT doc ->> 'city' = doc ->> '$.address.city' FROM t"), "1");
}
