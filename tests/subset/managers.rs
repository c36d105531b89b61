//! The lists and the permitted errors of managers.

use dbsubset::model::{LoaderRule, LoaderSet, Manager, Switch, TargetController, Task};
use dbsubset::{Result, Summary, TargetState};
use dbsubset_test_support::{Db, Engine};

use crate::{EVERYONE, GERMANS, NOBODY, SHOP, germans, notices, shop_ids, shop_with};

const LOAD: Task = Task::Load;
const TRUNCATE: Task = Task::Truncate { replace: true };

async fn load(
    source: &Db<'_>,
    target: &Db<'_>,
    tasks: &[Task],
    change: impl Fn(Manager) -> Manager,
) -> Result<Summary> {
    let controller = TargetController::standard("target", target.target())
        .replace(true)
        .configure(|it| if tasks.contains(&it.task) { change(it) } else { it });
    let last = LoaderRule::Command("INSERT INTO setting VALUES (77)".into());
    dbsubset::runner().copy(germans(source).into_set(), LoaderSet::new(controller.rule(60, last))).await
}

#[tokio::test]
async fn an_unmarked_table_keeps_its_rows_and_is_not_loaded_into() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.database(&shop_with("")));
        for (table, words) in
            [("product", "no Truncate Manager is to remove them"), ("prodcut", "did you mean product")]
        {
            let error = load(&source, &target, &[TRUNCATE], |it| it.unmark(table, None)).await.unwrap_err();
            assert!(
                error.is_refusal() && error.to_string().contains(words) && shop_ids(&target) == EVERYONE,
                "{error}"
            );
        }
        let summary = load(&source, &target, &[TRUNCATE, LOAD], |it| it.unmark("product", None).unmark("sett*", None))
            .await
            .unwrap();
        assert_eq!(
            (shop_ids(&target), target.ids("setting")),
            ("1 / 10,11 / 1,2 / 100,101,102".into(), "1,2,77".into())
        );
        assert!(
            notices(&summary).contains("product is not loaded, so foreign key line(product_id) may fail validation")
        );
    }
}

#[tokio::test]
async fn an_unmarked_object_stays_off_until_a_repair() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        load(&source, &target, &[Task::Indexes(Switch::On)], |it| it.unmark("orders", Some("orders_customer")))
            .await
            .unwrap();
        assert!(!target.schema().contains("INDEX orders_customer") && shop_ids(&target) == GERMANS);
        assert_eq!(dbsubset::runner().repair(target.target()).await.unwrap().restored, 1);
        assert_eq!((target.schema(), shop_ids(&target).as_str()), (source.schema(), GERMANS));
    }
}

#[tokio::test]
async fn an_unmarked_trigger_fires_and_an_unmarked_sequence_stands_still() {
    let script = shop_with(
        "CREATE SEQUENCE counter; CREATE TABLE log (id serial);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.log VALUES (5); RETURN NULL; END';
         CREATE TRIGGER one AFTER INSERT ON customer EXECUTE FUNCTION note(); CREATE TRIGGER two AFTER INSERT ON customer EXECUTE FUNCTION note();",
    );
    let (source, target) = (
        Engine::Postgres.database(&format!("{script} SELECT setval('counter', 50)")),
        Engine::Postgres.database(&script),
    );
    let change = |it: Manager| {
        if it.task == Task::Sequences { it.unmark("counter", None) } else { it.unmark("customer", Some("two")) }
    };
    load(&source, &target, &[Task::Triggers(Switch::Off), Task::Sequences], change).await.unwrap();
    assert_eq!(target.run("TABLE log; SELECT nextval('counter')"), "5\n1");
}

#[tokio::test]
async fn permitted_errors_keep_the_tables_that_loaded_and_still_stop_the_set() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        let picky = SHOP
            .replace("name text", "name text CHECK (name <> 'b')")
            .replace("product_id integer", "product_id integer CHECK (product_id <> 101)");
        let target = engine.database(&picky);
        let schema = target.schema();
        let error = load(&source, &target, &[LOAD], |it| it.permit_errors(1)).await.unwrap_err();
        assert!(error.target_state() < TargetState::Loaded && shop_ids(&target) == NOBODY, "{error}");
        let error = load(&source, &target, &[LOAD], |it| it.permit_errors(Manager::ALL_ERRORS)).await.unwrap_err();
        assert!(error.to_string().contains("table product") && error.to_string().contains("table line"), "{error}");
        assert_eq!(
            (error.target_state(), shop_ids(&target), target.ids("setting"), target.schema()),
            (TargetState::Loaded, "1 / 10,11 /  / ".into(), String::new(), schema)
        );
    }
}
