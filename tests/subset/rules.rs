//! The rules of extraction sets and loader sets, and what a run reports.

use std::sync::{Arc, Mutex};

use dbsubset::model::{
    Command, ExtractionRule, ExtractionSet, LoaderRule, LoaderSet, Selector, SourceController, Stage, Switch,
    TargetController, Task,
};
use dbsubset::{CopyJob, Event, Notice, Subset, TargetState};
use dbsubset_test_support::Engine;

use crate::{EVERYONE, GERMANS, NOBODY, SHOP, germans, refused, shop_ids, shop_with};

#[tokio::test]
async fn the_summary_and_the_events_count_each_table_and_rule() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        let counts = Arc::new(Mutex::new((0, 0)));
        let seen = counts.clone();
        let runner = dbsubset::runner().on_event(move |event| match event {
            Event::RowsFound { rows, .. } => seen.lock().unwrap().0 += rows,
            Event::RowsLoaded { rows, .. } => seen.lock().unwrap().1 += rows,
            _ => {}
        });
        let summary = germans(&source).all("setting").runner(runner).copy_to(target.target()).await.unwrap();
        let tables: Vec<_> =
            summary.tables.iter().map(|it| (it.table.as_str(), it.seed, it.owned, it.needed)).collect();
        assert_eq!(
            tables,
            [("customer", 1, 0, 0), ("line", 0, 2, 0), ("orders", 0, 2, 0), ("product", 0, 0, 2), ("setting", 0, 0, 2)]
        );
        assert_eq!(*counts.lock().unwrap(), (9, 9));
        let rows = |words: &str| {
            summary
                .rules
                .iter()
                .find(|rule| rule.description.contains(words))
                .map(|it| (it.rule.block.to_string(), it.rows))
        };
        assert_eq!(rows("down to orders(customer_id)"), Some(("fk".to_owned(), 2)));
        assert_eq!(rows("Load Manager"), Some(("30".to_owned(), 9)));
    }
}

#[tokio::test]
async fn wrong_names_and_predicates_are_refused() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        let seed =
            |table: &str, predicate: &str| Subset::of(source.source()).seed(table, predicate).copy_to(target.target());
        refused(seed("custmer", "true"), "rule 01-0001: there is no table custmer; did you mean customer?").await;
        refused(seed("customer", "contry = 'DE'"), "contry").await;
        refused(seed("customer", " "), "empty").await;
        refused(
            germans(&source).skip("orders(custmer_id)").copy_to(target.target()),
            "did you mean orders(customer_id)?",
        )
        .await;
        refused(germans(&source).schema("nowhere").copy_to(target.target()), "no schema nowhere").await;
        refused(germans(&source).copy_to(target.target()).keep("settings"), "did you mean setting?").await;
        refused(germans(&source).threads(0).copy_to(target.target()), "0 threads").await;
        assert!(!target.exists());
    }
}

#[tokio::test]
async fn seeds_that_select_nothing_give_an_empty_schema_but_never_wipe() {
    for engine in Engine::ALL {
        let (source, empty, full) =
            (engine.database(&shop_with("")), engine.missing(), engine.database(&shop_with("")));
        let nobody = || Subset::of(source.source()).seed("customer", "id < 0");
        assert!(nobody().copy_to(empty.target()).await.unwrap().notices.contains(&Notice::NothingSelected));
        assert_eq!(shop_ids(&empty), NOBODY);
        refused(nobody().copy_to(full.target()).replace(true), "select no rows").await;
        assert_eq!(shop_ids(&full), EVERYONE);
    }
}

#[tokio::test]
async fn a_helper_table_is_made_read_and_dropped_across_the_three_stages() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        let command = |stage, script: &str| ExtractionRule::Command(stage, script.into());
        let missing_table = vec![if engine == Engine::Postgres { "42P01" } else { "1" }.to_owned()];
        let controller = SourceController::new("shop", source.target())
            .rule(1, ExtractionRule::AllRows("setting".into()))
            .rule(
                5,
                ExtractionRule::Command(
                    Stage::First,
                    Command { script: "DROP TABLE helper".into(), ignore: missing_table },
                ),
            )
            .rule(10, command(Stage::First, "CREATE TABLE helper (id integer PRIMARY KEY)"))
            .rule(
                20,
                command(Stage::First, "INSERT INTO helper VALUES (1); -- a; b\nCREATE INDEX helper_id ON helper (id);"),
            )
            .rule(40, command(Stage::First, "ANALYZE helper"))
            .rule(50, ExtractionRule::WhereClause(Selector::of("customer").matching("id IN (SELECT id FROM helper)")))
            .rule(1, ExtractionRule::WhereClause(Selector::of("orders").matching("id = 20").in_stage(Stage::Third)))
            .rule(2, command(Stage::Third, "DROP TABLE helper"));
        let job = |controller| {
            CopyJob::new(dbsubset::runner(), ExtractionSet::new(controller), Default::default()).and_to(target.target())
        };
        refused(
            job(controller.clone().rule(60, command(Stage::First, "SELECT 1"))),
            "while the snapshot of rule 50-0006 is open",
        )
        .await;
        job(controller).await.unwrap();
        // Order 20 is only needed: it brings its customer, and not its lines.
        assert_eq!(shop_ids(&target), "1,2 / 10,11,20 / 1,2 / 100,101");
        assert_eq!(target.schema(), source.schema());
        assert!(!source.schema().contains("helper"));
    }
}

#[tokio::test]
async fn a_failed_rule_stops_later_blocks_and_takes_the_load_back() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        for (target, state) in
            [(engine.missing(), TargetState::RolledBack), (engine.database(SHOP), TargetState::RolledBack)]
        {
            let before = target.exists().then(|| target.schema());
            let controller = TargetController::standard("target", target.target())
                .rule(32, LoaderRule::Command("SELECT 1;\nSELECT * FROM nowhere".into()))
                .rule(60, LoaderRule::Command("CREATE TABLE later (id integer)".into()));
            let error =
                dbsubset::runner().copy(germans(&source).into_set(), LoaderSet::new(controller)).await.unwrap_err();
            assert!(error.to_string().starts_with("rule 32-0011") && error.to_string().contains("line 2"), "{error}");
            assert_eq!(error.target_state(), if engine == Engine::Sqlite { TargetState::RolledBack } else { state });
            assert_eq!(target.exists().then(|| target.schema()), before);
            assert!(before.is_none() || shop_ids(&target) == NOBODY);
        }
    }
}

#[tokio::test]
async fn objects_that_one_set_leaves_off_come_back_with_the_next() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        let run =
            async |controller| dbsubset::runner().copy(germans(&source).into_set(), LoaderSet::new(controller)).await;
        let with = |rules: Vec<Task>| {
            (1..)
                .zip(rules)
                .fold(TargetController::new("target", target.target()), |it, (block, rule)| it.rule(block, rule))
        };
        run(with(vec![Task::Schema, Task::Load])).await.unwrap();
        assert!(!target.schema().contains("orders_customer"));
        run(with(vec![Task::Indexes(Switch::On), Task::ForeignKeys(Switch::On)])).await.unwrap();
        assert_eq!((target.schema(), shop_ids(&target).as_str()), (source.schema(), GERMANS));
    }
}
