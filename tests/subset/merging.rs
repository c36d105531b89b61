//! Inserting or updating rows in a target that stays in use.

use dbsubset::model::{ExtractionRule, KeyList, TableToTable};
use dbsubset::{Subset, TargetState};
use dbsubset_test_support::{Db, Engine};

use crate::{EVERYONE, GERMANS, SHOP, SHOP_ROWS, germans, refused, shop_ids, shop_with};

fn audited(engine: Engine) -> String {
    let trigger = match engine {
        Engine::Postgres => "CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
             CREATE TRIGGER log AFTER INSERT OR UPDATE ON product FOR EACH ROW EXECUTE FUNCTION log();",
        Engine::Sqlite => "CREATE TRIGGER added AFTER INSERT ON product BEGIN INSERT INTO audit VALUES (NEW.id); END;
             CREATE TRIGGER changed AFTER UPDATE ON product BEGIN INSERT INTO audit VALUES (NEW.id); END;",
    };
    format!(
        "{SHOP} INSERT INTO customer VALUES (9, 'IT'); INSERT INTO product VALUES (100, 'damaged'); CREATE TABLE audit (id integer); {trigger}"
    )
}

#[tokio::test]
async fn it_adds_and_mends_deletes_nothing_and_fires_triggers_only_when_asked() {
    for (engine, fire) in Engine::ALL.into_iter().flat_map(|engine| [(engine, false), (engine, true)]) {
        let (source, target) = (engine.database(&shop_with("")), engine.database(&audited(engine)));
        let (schema, mut versions) = (target.schema(), Vec::new());
        for _ in 0..2 {
            germans(&source).copy_to(target.target()).merge(true).batch(1).fire_triggers(fire).await.unwrap();
            assert_eq!((shop_ids(&target), target.schema()), (GERMANS.replacen('1', "1,9", 1), schema.clone()));
            assert_eq!(
                (target.run("SELECT name FROM product WHERE id = 100"), target.ids("audit")),
                ("a".into(), if fire { "100,101" } else { "" }.into())
            );
            versions.extend(
                (engine == Engine::Postgres)
                    .then(|| target.run("SELECT xmin FROM product UNION ALL SELECT xmin FROM line")),
            );
        }
        assert_eq!(versions.first(), versions.last());
        refused(germans(&source).copy_to(target.target()).merge(true).replace(true), "deletes nothing").await;
    }
}

#[tokio::test]
async fn a_key_list_pumps_a_hierarchy_of_written_links() {
    for engine in Engine::ALL {
        let bare =
            SHOP.replace("REFERENCES customer", "").replace("REFERENCES orders", "").replace("REFERENCES product", "");
        let (source, target) = (engine.database(&(bare.clone() + SHOP_ROWS)), engine.database(&bare));
        let link = |from, to, key| ExtractionRule::TableToTable(TableToTable::new(from, to).on("id", key));
        let subset =
            Subset::of(source.source()).keys("customer", KeyList::Rows(vec!["id".into()], vec![vec!["2".into()]]));
        subset
            .rule(link("customer", "orders", "customer_id"))
            .rule(link("orders", "line", "order_id"))
            .copy_to(target.target())
            .merge(true)
            .await
            .unwrap();
        assert_eq!(shop_ids(&target), "2 / 20 / 3,4 / ");
    }
}

#[tokio::test]
async fn a_failure_loses_no_row_and_keys_stay_on() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.database(&audited(engine)));
        let schema = target.schema();
        let error = germans(&source).copy_to(target.target()).merge(true).keep("product").await.unwrap_err();
        let state = if engine == Engine::Postgres { TargetState::PartlyMerged } else { TargetState::RolledBack };
        assert_eq!((error.target_state(), target.ids("line"), target.schema()), (state, String::new(), schema));
        assert!(target.ids("customer").ends_with('9'));
        Subset::of(source.source()).everything().copy_to(target.target()).merge(true).await.unwrap();
        assert_eq!(shop_ids(&target), EVERYONE.replacen('2', "2,9", 1));
    }
}

#[tokio::test]
async fn a_table_without_a_key_is_refused_beforehand() {
    for engine in Engine::ALL {
        let more = "CREATE TABLE visit (customer_id integer REFERENCES customer);";
        let (source, target) = (
            engine.database(&shop_with(&format!("{more} INSERT INTO visit VALUES (1)"))),
            engine.database(&format!("{SHOP} {more}")),
        );
        refused(germans(&source).copy_to(target.target()).merge(true), "primary key").await;
        assert_eq!(shop_ids(&target), crate::NOBODY);
    }
}

/// Merges everything into a target that has the same schema and other rows.
async fn merged(engine: Engine, schema: &str, [theirs, ours]: [&str; 2]) -> (dbsubset::Result<()>, Db<'static>) {
    let [source, target] = [theirs, ours].map(|rows| engine.database(&format!("{schema}; {rows}")));
    let outcome = Subset::of(source.source()).everything().copy_to(target.target()).merge(true).await;
    (outcome.map(drop), target)
}

#[tokio::test]
async fn a_unique_value_moves_to_a_new_row() {
    for (engine, [old, new]) in Engine::ALL.into_iter().flat_map(|engine| [(engine, [1, 2]), (engine, [2, 1])]) {
        let rows = [
            format!("INSERT INTO t VALUES ({old}, 'was'), ({new}, 'x')"),
            format!("INSERT INTO t VALUES ({old}, 'x')"),
        ];
        let (outcome, target) =
            merged(engine, "CREATE TABLE t (id integer PRIMARY KEY, e text UNIQUE)", [&rows[0], &rows[1]]).await;
        outcome.unwrap();
        assert_eq!(target.run("SELECT id FROM t ORDER BY e"), format!("{old}\n{new}"));
    }
}

#[tokio::test]
async fn values_that_are_equal_but_spelt_otherwise_are_mended() {
    for (engine, columns, theirs, ours, expected) in [
        (Engine::Postgres, "id numeric PRIMARY KEY, v int", "(1.10, 1)", "(1.1, 1)", "1.10|1"),
        (Engine::Sqlite, "id text COLLATE NOCASE PRIMARY KEY, v", "('Bob', 1)", "('bob', 1)", "Bob|1"),
        (Engine::Sqlite, "id integer PRIMARY KEY, v", "(1, 1.0)", "(1, 1)", "1|1.0"),
    ] {
        let rows = [theirs, ours].map(|row| format!("INSERT INTO t VALUES {row}"));
        let (outcome, target) = merged(engine, &format!("CREATE TABLE t ({columns})"), [&rows[0], &rows[1]]).await;
        outcome.unwrap();
        assert_eq!(target.run("SELECT id, CAST(v AS text) FROM t"), expected);
    }
}

#[tokio::test]
async fn a_row_whose_key_is_null_overwrites_no_other() {
    let [source, target] = ["('a', 1), (NULL, 2), (NULL, 2), (NULL, 3)", "(NULL, 'mine'), (NULL, 3)"].map(|rows| {
        Engine::Sqlite.database(&format!("CREATE TABLE t (id text PRIMARY KEY, v); INSERT INTO t VALUES {rows}"))
    });
    for _ in 0..2 {
        Subset::of(source.source()).everything().copy_to(target.target()).merge(true).batch(1).await.unwrap();
        assert_eq!(target.run("SELECT v FROM t ORDER BY v"), "1\n2\n2\n3\nmine");
    }
}

#[tokio::test]
async fn an_identity_beside_the_key_is_inserted_and_never_silently_left() {
    let schema = "CREATE TABLE t (id text PRIMARY KEY, v int, no int GENERATED ALWAYS AS IDENTITY)";
    let theirs = "INSERT INTO t VALUES ('a', 1), ('b', 2)";
    let (outcome, target) = merged(Engine::Postgres, schema, [theirs, "INSERT INTO t VALUES ('a', 0)"]).await;
    outcome.unwrap();
    assert_eq!(target.run("SELECT * FROM t ORDER BY id"), "a|1|1\nb|2|2");
    let (outcome, _) = merged(Engine::Postgres, schema, [theirs, "INSERT INTO t VALUES ('b', 2)"]).await;
    assert!(outcome.unwrap_err().to_string().contains("differs in no"));
}

#[tokio::test]
async fn after_a_failure_sequences_stand_past_the_rows_that_stay() {
    let schema = "CREATE TABLE p (id serial PRIMARY KEY); CREATE TABLE t (id serial PRIMARY KEY, p int REFERENCES p, e text UNIQUE)";
    let rows =
        ["INSERT INTO p VALUES (1), (2); INSERT INTO t VALUES (1, 1, 'x')", "INSERT INTO t VALUES (50, NULL, 'x')"];
    let (outcome, target) = merged(Engine::Postgres, schema, rows).await;
    assert_eq!(outcome.unwrap_err().target_state(), TargetState::PartlyMerged);
    assert_eq!(target.run("SELECT nextval('p_id_seq')"), "3");
}

#[tokio::test]
async fn an_update_that_cascades_fires_no_trigger() {
    let children = "CREATE TABLE audit (id int);
         CREATE TABLE c (id int PRIMARY KEY, code numeric UNIQUE REFERENCES p (code) ON UPDATE CASCADE);
         CREATE TABLE g (id int PRIMARY KEY, code numeric REFERENCES c (code) ON UPDATE CASCADE);
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
         CREATE TRIGGER log AFTER UPDATE ON c FOR EACH ROW EXECUTE FUNCTION log();
         CREATE TRIGGER log AFTER UPDATE ON g FOR EACH ROW EXECUTE FUNCTION log()";
    let ours = "INSERT INTO p VALUES (1, 1.1); INSERT INTO c VALUES (2, 1.1); INSERT INTO g VALUES (3, 1.1)";
    for (columns, code) in
        [("id int PRIMARY KEY, code numeric UNIQUE", "7"), ("id int, code numeric PRIMARY KEY", "1.10")]
    {
        let (schema, theirs) =
            (format!("CREATE TABLE p ({columns}); {children}"), format!("INSERT INTO p VALUES (1, {code})"));
        let (outcome, target) = merged(Engine::Postgres, &schema, [&theirs, ours]).await;
        outcome.unwrap();
        assert_eq!((target.run("SELECT code FROM g"), target.ids("audit")), (code.into(), String::new()));
        target.run("UPDATE p SET code = 8");
        assert_eq!(target.ids("audit"), "2,3");
    }
}

#[tokio::test]
async fn a_rewrite_rule_stays_off_where_triggers_fire() {
    let rule = "CREATE RULE also AS ON INSERT TO product DO ALSO INSERT INTO audit VALUES (0)";
    let source = Engine::Postgres.database(&shop_with(""));
    let target = Engine::Postgres.database(&format!("{} {rule}", audited(Engine::Postgres)));
    let schema = target.schema();
    germans(&source).copy_to(target.target()).merge(true).fire_triggers(true).await.unwrap();
    assert_eq!((target.ids("audit"), target.schema()), ("100,101".into(), schema));
}

#[tokio::test]
async fn too_many_rows_whose_key_is_null_are_refused() {
    let theirs = "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n <= 10000) INSERT INTO t SELECT NULL, n FROM up";
    let schema = "CREATE TABLE t (id text, v int, PRIMARY KEY (id, v))";
    let (outcome, target) = merged(Engine::Sqlite, schema, [theirs, "INSERT INTO t VALUES ('a', 0)"]).await;
    assert!(outcome.unwrap_err().to_string().contains("over 10000 rows"));
    assert_eq!(target.ids("t"), "a");
}

#[tokio::test]
async fn a_cut_key_is_null_only_in_new_rows() {
    for engine in Engine::ALL {
        let table = "CREATE TABLE t (id integer PRIMARY KEY, n text, up integer REFERENCES t); INSERT INTO t VALUES (1, 'a', NULL)";
        let source = engine.database(&format!("{table}, (2, 'b', 1), (3, 'c', 1), (4, 'd', 3)"));
        let target = engine.database(&format!("{table}, (2, 'damaged', 1)"));
        Subset::of(source.source())
            .seed("t", "id > 1")
            .cut("t(up)")
            .copy_to(target.target())
            .merge(true)
            .await
            .unwrap();
        assert_eq!(target.run("SELECT * FROM t ORDER BY id"), "1|a|\n2|b|1\n3|c|\n4|d|3");
    }
}

#[tokio::test]
async fn a_cut_key_with_a_part_that_changes_never_names_another_parent() {
    for engine in Engine::ALL {
        let schema = "CREATE TABLE p (a int, b int, PRIMARY KEY (a, b)); INSERT INTO p VALUES (1, 1), (2, 1), (2, 2);
             CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int, FOREIGN KEY (a, b) REFERENCES p); INSERT INTO t VALUES";
        let [source, target] = ["(1, 2, 2)", "(1, 1, 1)"].map(|row| engine.database(&format!("{schema} {row}")));
        Subset::of(source.source())
            .seed("t", "id = 1")
            .cut("t(a, b)")
            .copy_to(target.target())
            .merge(true)
            .await
            .unwrap();
        assert_eq!(target.run("SELECT * FROM t"), "1|2|");
    }
}
