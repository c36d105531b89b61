//! Copies between PostgreSQL and SQLite.

use dbsubset::Subset;
use dbsubset_test_support::{Db, Engine};
use itertools::Itertools;

use crate::{GERMANS, SHOP, germans, notices, shop_ids, shop_with};

fn all(source: &Db) -> Subset {
    Subset::of(source.source()).everything()
}

const HARD: &str = "CREATE TABLE hard (id bigint PRIMARY KEY, exact numeric, price numeric(10, 2), wide numeric(30, 10), ratio float8, small float4,
    at timestamptz, day date, span interval, raw bytea, doc jsonb, list text[], token uuid, flag boolean, code text);";

#[tokio::test]
async fn hard_values_go_to_sqlite_and_come_back_the_same() {
    let source = Engine::Postgres.database(&format!(
        r#"{HARD} INSERT INTO hard VALUES
        (9223372036854775807, 0.1000000000000000000000000010, 12345678.90, 12345678901234567890.0123456789, 'NaN', 0.1, '2026-03-29 01:30:00.123456+05:30',
         '0044-03-15 BC', '1 year -3 days 00:00:01.5', '\x00ff', '{{"n": 1.10, "big": 12345678901234567890}}', '{{"a,b", NULL, ""}}', '00000000-0000-4000-8000-000000000001', true, '007'),
        (-9223372036854775808, 'NaN', 'NaN', 0, '-Infinity', 3.4e38, 'infinity', '2026-01-01', '0', '', '1', '{{}}', NULL, false, '')"#
    ));
    let (file, back) = (Engine::Sqlite.missing(), Engine::Postgres.database(HARD));
    all(&source).copy_to(file.target()).await.unwrap();
    assert_eq!(
        file.run("SELECT exact, typeof(price), price > 99, ratio, datetime(at), flag, code FROM hard WHERE id > 0"),
        "0.1000000000000000000000000010|real|1|NaN|2026-03-28 20:00:00|1|007"
    );
    all(&file).copy_to(back.target()).await.unwrap();
    assert_eq!(back.rows("hard", "true"), source.rows("hard", "true"));
}

const OWN_TYPES: &str =
    "CREATE TYPE priced AS (name text, price numeric(5, 2)); CREATE DOMAIN whole_seconds AS timestamp(0);";

#[tokio::test]
async fn values_that_fit_a_narrow_type_arrive_as_written_and_by_way_of_sqlite() {
    let cases = [
        ("money", "-1234.5"),
        ("oid", "4294967295"),
        ("numeric(5, 2)[]", "[0:2]={1.5, NULL, NaN}"),
        ("real[]", "{0.1,3.4e38,-Infinity,33554448}"),
        ("float8[]", "{1e23,5e-324,-0,NaN}"),
        ("varchar(3)[]", r#"{{"a,}",NULL},{"\"\\b",""}}"#),
        ("bytea[]", r#"{"\\x00ff"}"#),
        ("boolean[]", "{t,false}"),
        ("jsonb[]", r#"{"{\"a\": [1]}"}"#),
        ("box[]", "{(1,1),(0,0);(2.5,2),(0,0)}"),
        ("date[]", r#"{2020-01-01,"0001-02-29 BC",infinity}"#),
        ("timestamptz[]", r#"{"2020-01-01 10:00+01"}"#),
        ("daterange", "[2020-01-01,)"),
        ("tstzrange[]", r#"{empty,"[\"2020-01-01 10:00+01\",infinity)"}"#),
        ("priced[]", r#"{"(\"a,\"\"b\",1.5)","(,)"}"#),
        ("whole_seconds", "2026-01-01 10:00:00"),
        ("interval", "@ 1 year 2 mons -3.5 days 4 hours 1.25 secs ago"),
        ("interval", "1-2 3 04:05:06.789"),
        ("interval year", "24 months"),
        ("interval day", "P1M2W"),
        ("interval day", "0"),
        ("interval minute", "1.5 hours"),
        ("interval(1)[]", "{-00:00:01.5,PT1M}"),
        ("timetz(1)", "10:00:00.9-01:30"),
        ("date", "5874897-12-31"),
        ("timestamp", "4714-11-24 00:00:00 BC"),
        ("timestamp", "294276-12-31 23:59:59.999999"),
        ("name", "größe"),
        (r#""char""#, "a"),
    ];
    let table = |is_typed: bool| {
        let column = |(at, case): (usize, &(&str, _))| format!("c{at} {}", if is_typed { case.0 } else { "text" });
        format!("CREATE TABLE t ({});", cases.iter().enumerate().map(column).join(", "))
    };
    let row = format!("INSERT INTO t VALUES ({})", cases.iter().map(|case| format!("'{}'", case.1)).join(", "));
    let schema = format!("{OWN_TYPES}{}", table(true));
    let (source, copy) = (Engine::Postgres.database(&format!("{schema}{row}")), Engine::Sqlite.missing());
    all(&source).copy_to(copy.target()).await.unwrap();
    for file in [copy, Engine::Sqlite.database(&(table(false) + &row))] {
        let back = Engine::Postgres.database(&schema);
        all(&file).copy_to(back.target()).await.unwrap();
        assert_eq!(back.rows("t", "true"), source.rows("t", "true"));
    }
}

#[tokio::test]
async fn a_column_becomes_text_if_the_server_would_refuse_or_change_a_value() {
    let cases = [
        ("date", "0000-01-01"),
        ("date", "20200101-20200202"),
        ("date", "12345-02-29"),
        ("date", "4715-01-01 BC"),
        ("date", "long ago BC"),
        ("date", "--infinity"),
        ("time", "10:00:00,5"),
        ("time", "23:59:60"),
        ("timestamp", "2016-12-31 23:59:60"),
        ("timestamp", "294277-01-01 00:00:00"),
        ("timestamptz", "2020-01-01 10:00:00+16:00"),
    ];
    let source = Engine::Sqlite.database(&format!(
        "CREATE TABLE t ({}); INSERT INTO t VALUES ({})",
        cases.iter().enumerate().map(|(at, case)| format!("c{at} {}", case.0)).join(", "),
        cases.iter().map(|case| format!("'{}'", case.1)).join(", ")
    ));
    let target = Engine::Postgres.missing();
    all(&source).copy_to(target.target()).await.unwrap();
    assert_eq!(target.run("SELECT * FROM t"), source.run("SELECT * FROM t"));
}

#[tokio::test]
async fn moments_reach_sqlite_in_utc_whatever_the_zone_of_the_source() {
    let source = Engine::Postgres.database(
        "CREATE TABLE t (at timestamptz PRIMARY KEY DEFAULT '2000-01-01 00:00+00', list timestamptz[], span tstzrange);
         INSERT INTO t SELECT at, ARRAY[at], tstzrange(at, NULL) FROM unnest(ARRAY['0001-12-31 23:30:00+00 BC',
             '12345-12-31 23:30:00+00', '2026-01-01 10:00:00.5+00', '9999-12-31 23:30:00+00']::timestamptz[]) at",
    );
    let target = Engine::Sqlite.missing();
    for zone in ["Europe/Berlin", "UTC", "America/St_Johns"] {
        source.run(&format!(
            "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), '{zone}'); END $$"
        ));
        all(&source).copy_to(target.target()).merge(true).await.unwrap();
        assert_eq!(
            target.run("SELECT group_concat(at) FROM (SELECT at FROM t ORDER BY at)"),
            "0001-12-31 23:30:00+00:00 BC,12345-12-31 23:30:00+00:00,2026-01-01 10:00:00.5+00:00,9999-12-31 23:30:00+00:00"
        );
        assert_eq!(
            target.run("SELECT list, span FROM t WHERE at LIKE '2026%'"),
            r#"{"2026-01-01 10:00:00.5+00"}|["2026-01-01 10:00:00.5+00",)"#
        );
    }
    assert!(target.schema().contains("DEFAULT '2000-01-01 00:00:00+00:00'"));
}

#[tokio::test]
async fn a_value_that_would_change_stops_the_run_before_anything_is_lost() {
    for (declared, value, wanted) in [
        ("integer", "'abc'", "integer"),
        ("integer", "1.5", "bigint"),
        ("integer", "40000", "smallint"),
        ("real", "1.005", "numeric(10, 2)"),
        ("real", "0.123456789012", "real"),
        ("integer", "9007199254740993", "float8"),
        ("text", "'007'", "integer"),
        ("text", "'abc  '", "varchar(3)"),
        ("text", "'2026-01-01 10:00:00'", "date"),
        ("text", "'today'", "date"),
        ("text", "'2026-01-01 10:00:00+02:00'", "timestamp"),
        ("text", "'2026-01-01 10:00:00.5'", "timestamp(0)"),
        ("text", "'a' || char(0)", "text"),
        ("text", "CAST(X'ff' AS text)", "text"),
        ("text", "'{'", "jsonb"),
        ("integer", "2", "boolean"),
        ("real", "1.005", "money"),
        ("integer", "-1", "oid"),
        ("text", "'{1.005}'", "numeric(5, 2)[]"),
        ("text", "'{0.123456789012}'", "real[]"),
        ("text", r#"'{{a},{"abc  "}}'"#, "varchar(3)[]"),
        ("text", r#"'{"2020-01-01 10:00"}'"#, "date[]"),
        ("text", r#"'{"2020-01-01 10:00"}'"#, "timestamptz[]"),
        ("text", "'[2020-01-01 10:00,)'", "daterange"),
        ("text", "'(a,1.005)'", "priced"),
        ("text", "'2026-01-01 10:00:00.5'", "whole_seconds"),
        ("text", "'1 day 03:00:00'", "interval day"),
        ("text", "'P1Y1M'", "interval year"),
        ("text", "'1 day'", "interval month"),
        ("text", "'1.5 hours'", "interval hour"),
        ("text", "'1.9 seconds'", "interval(0)"),
        ("text", "'PT0.0000001S'", "interval"),
        ("text", "'10:00:00.9+01'", "timetz(0)"),
        ("text", "'23:59:60'", "time"),
        ("text", "'12345-01-01 10:00:00'", "date"),
        ("text", "'0044-03-15 10:00:00+01 BC'", "timestamp"),
        ("text", "'2016-12-31 23:59:60'", "timestamp"),
        ("text", "'2020-01-01 10:00[Europe/Rome]'", "timestamptz"),
        ("text", "hex(zeroblob(35))", "name"),
        ("text", "'abc'", r#""char""#),
        ("integer", "NULL", "integer NOT NULL"),
    ] {
        let source = Engine::Sqlite.database(&format!(
            "CREATE TABLE t (id integer PRIMARY KEY, v {declared}); INSERT INTO t VALUES (7, {value})"
        ));
        let target = Engine::Postgres.database(&format!(
            "{OWN_TYPES} CREATE TABLE t (id integer PRIMARY KEY, v {wanted} DEFAULT NULL); INSERT INTO t SELECT 1, {}",
            if wanted.contains("NOT") { "1" } else { "NULL" }
        ));
        let error = all(&source).copy_to(target.target()).replace(true).await.unwrap_err();
        assert!(error.to_string().contains("column v, in the row (id = 7)"), "{error}");
        assert_eq!((error.table(), target.ids("t")), (Some("t"), "1".into()), "{value}");
    }
    for (declared, value, wanted) in
        [("text", "'1.10'", "NUMERIC"), ("numeric", "12345678901234567890.5", "NUMERIC"), ("numeric", "0.5", "INTEGER")]
    {
        let source = Engine::Postgres.database(&format!(
            "CREATE TABLE t (id integer PRIMARY KEY, v {declared}); INSERT INTO t VALUES (7, {value})"
        ));
        let target = Engine::Sqlite
            .database(&format!("CREATE TABLE t (id integer PRIMARY KEY, v {wanted}); INSERT INTO t VALUES (1, 1)"));
        let error = all(&source).copy_to(target.target()).replace(true).await.unwrap_err();
        assert!(error.to_string().contains("column v, in the row (id = 7)") && target.ids("t") == "1", "{error}");
    }
}

#[tokio::test]
async fn an_empty_target_gets_defaults_keys_and_indexes_and_the_rest_is_listed() {
    for (from, to, id) in [(Engine::Postgres, Engine::Sqlite, "serial"), (Engine::Sqlite, Engine::Postgres, "integer")]
    {
        let source = from.database(&shop_with(&format!(
            "CREATE TABLE note (id {id} PRIMARY KEY, customer_id integer REFERENCES customer ON DELETE CASCADE, title text NOT NULL DEFAULT 'it''s new' UNIQUE,
                 stars integer DEFAULT -1 CHECK (stars < 6), done boolean DEFAULT false, made timestamp DEFAULT CURRENT_TIMESTAMP, luck text DEFAULT (lower('A')));
             INSERT INTO note (id, customer_id, title) VALUES (5, 1, 'a');
             CREATE INDEX note_lower ON note (lower(title)); CREATE VIEW titles AS SELECT title FROM note"
        )));
        let target = to.missing();
        let listed = notices(&germans(&source).copy_to(target.target()).await.unwrap());
        assert!(
            ["titles", "note_lower", "check", "default of note.luck"].iter().all(|it| listed.contains(it)),
            "{listed}"
        );
        assert_eq!(shop_ids(&target), GERMANS);
        target.run("INSERT INTO note (customer_id) VALUES (1)");
        assert_eq!(
            target.run("SELECT id, title, stars FROM note WHERE NOT done AND made IS NOT NULL AND id > 5"),
            "6|it's new|-1"
        );
        assert!(target.try_run("INSERT INTO note (title) VALUES ('a')").is_err());
        assert!(["orders_customer", "ON DELETE CASCADE"].iter().all(|it| target.schema().contains(it)));
    }
}

#[tokio::test]
async fn a_prepared_target_of_the_other_kind_is_replaced_and_merged_into() {
    for (from, to) in [(Engine::Postgres, Engine::Sqlite), (Engine::Sqlite, Engine::Postgres)] {
        let source = from.database(&shop_with(""));
        let target = to.database(&(SHOP.replace("customer ", "CUSTOMER ") + "INSERT INTO customer VALUES (9, 'IT')"));
        germans(&source).copy_to(target.target()).replace(true).await.unwrap();
        assert_eq!(shop_ids(&target), GERMANS);
        all(&source).copy_to(target.target()).merge(true).await.unwrap();
        assert_eq!(shop_ids(&target), crate::EVERYONE);
    }
}

#[tokio::test]
async fn tables_of_one_name_stay_apart_in_sqlite() {
    let source = Engine::Postgres.database(
        r#"CREATE SCHEMA old; CREATE TABLE old.t AS SELECT 1 AS id; CREATE TABLE t AS SELECT 2 AS id; CREATE TABLE old.only_here AS SELECT 3 AS id"#,
    );
    let target = Engine::Sqlite.missing();
    all(&source).copy_to(target.target()).await.unwrap();
    assert_eq!(["old_t", "t", "only_here"].map(|table| target.ids(table)), ["1", "2", "3"]);
}

#[tokio::test]
async fn a_key_that_holds_only_without_case_is_reported() {
    let source = Engine::Sqlite.database("CREATE TABLE p (id text COLLATE NOCASE PRIMARY KEY); CREATE TABLE c (id text REFERENCES p); INSERT INTO p VALUES ('A'); INSERT INTO c VALUES ('a')");
    let target = Engine::Postgres.missing();
    assert!(notices(&all(&source).copy_to(target.target()).await.unwrap()).contains("ignores case"));
    assert_eq!([target.ids("p"), target.ids("c")], ["A", "a"]);
}

#[tokio::test]
async fn keys_keep_their_actions_and_timing_and_clock_defaults_their_form() {
    for (from, to) in [(Engine::Postgres, Engine::Sqlite), (Engine::Sqlite, Engine::Postgres)] {
        let source = from.database(
            "CREATE TABLE p (id integer PRIMARY KEY); INSERT INTO p VALUES (1), (2), (3);
             CREATE TABLE c (id integer PRIMARY KEY, late integer REFERENCES p /* references */ DEFERRABLE INITIALLY DEFERRED,
                 prompt integer REFERENCES p NOT DEFERRABLE, reset integer DEFAULT 1, day text DEFAULT CURRENT_DATE,
                 FOREIGN KEY (reset) REFERENCES p ON DELETE SET DEFAULT ON UPDATE SET DEFAULT);
             INSERT INTO c (id, reset) VALUES (1, 2), (2, 3)",
        );
        let target = to.missing();
        all(&source).copy_to(target.target()).await.unwrap();
        let enforce = if to == Engine::Sqlite { "PRAGMA foreign_keys = ON;" } else { "" };
        let child_first = |column: &str, id: u8| {
            target.try_run(&format!(
                "{enforce} BEGIN; INSERT INTO c (id, {column}) VALUES ({id}, {id}); INSERT INTO p VALUES ({id}); COMMIT"
            ))
        };
        child_first("late", 8).unwrap();
        child_first("prompt", 9).unwrap_err();
        target.run(&format!("{enforce} DELETE FROM p WHERE id = 2; UPDATE p SET id = 4 WHERE id = 3"));
        assert_eq!(target.run("SELECT max(reset), max(length(day)), count(day) FROM c"), "1|10|3");
    }
}

#[tokio::test]
async fn what_the_other_engine_cannot_keep_of_a_default_key_or_index_is_listed() {
    let source = Engine::Postgres.database(
        r"CREATE TABLE t (id serial PRIMARY KEY, ticket serial, raw bytea DEFAULT '\x00ff', none bytea DEFAULT ''::bytea,
              low float8 DEFAULT '-Infinity', a integer, b integer, CONSTRAINT pair UNIQUE (a, b) DEFERRABLE, UNIQUE (id, a),
              CONSTRAINT whole FOREIGN KEY (a, b) REFERENCES t (id, a) MATCH FULL)",
    );
    let target = Engine::Sqlite.missing();
    let listed = notices(&all(&source).copy_to(target.target()).await.unwrap());
    let lost = ["default of t.ticket", "deferral of pair", "MATCH FULL of key whole"];
    assert!(lost.iter().all(|it| listed.contains(it)) && !listed.contains("t.id"), "{listed}");
    assert_eq!(
        target.run("INSERT INTO t (ticket) VALUES (1); SELECT quote(raw), quote(none), low < -1e308 FROM t"),
        "X'00FF'|X''|1"
    );

    let source = Engine::Sqlite.database(
        "CREATE TABLE t (a text, b text COLLATE NOCASE, n integer DEFAULT CURRENT_TIMESTAMP, day date DEFAULT CURRENT_TIME,
             at text DEFAULT CURRENT_TIMESTAMP, hour text DEFAULT CURRENT_TIME);
         CREATE UNIQUE INDEX by_a ON t (a COLLATE NOCASE); CREATE UNIQUE INDEX by_b ON t (b COLLATE NOCASE)",
    );
    let target = Engine::Postgres.missing();
    let listed = notices(&all(&source).copy_to(target.target()).await.unwrap());
    let lost = [r#"uniqueness of index "by_a""#, r#"collation of index "by_b""#, "default of t.n", "default of t.day"];
    assert!(lost.iter().all(|it| listed.contains(it)), "{listed}");
    assert_eq!(target.run("INSERT INTO t DEFAULT VALUES; SELECT length(at), length(hour) FROM t"), "19|8");
}
