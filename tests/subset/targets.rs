//! What targets get and keep, on both engines.

use dbsubset::{ErrorKind, TargetState};
use dbsubset_test_support::Engine;

use crate::{EVERYONE, GERMANS, NOBODY, SHOP, germans, refused, shop_ids, shop_with};

#[tokio::test]
async fn one_extraction_fills_several_targets_or_none() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        let targets = [engine.missing(), engine.database(""), engine.database(SHOP), engine.database(&shop_with(""))];
        let job = targets[1..]
            .iter()
            .fold(germans(&source).copy_to(targets[0].target()), |job, target| job.and_to(target.target()));
        refused(job.clone(), "already holds rows").await;
        assert!(!targets[0].exists() && shop_ids(&targets[2]) == NOBODY);
        job.replace(true).await.unwrap();
        for target in &targets {
            assert_eq!((shop_ids(target).as_str(), target.schema()), (GERMANS, source.schema()));
        }
    }
}

#[tokio::test]
async fn the_source_and_a_repeated_target_are_refused() {
    for engine in Engine::ALL {
        let (source, missing, prepared) = (engine.database(&shop_with("")), engine.missing(), engine.database(SHOP));
        refused(
            germans(&source).copy_to(source.target().replace("127.0.0.1", "localhost")).replace(true),
            "it is the source",
        )
        .await;
        refused(germans(&source).copy_to(missing.target()).and_to(missing.target()), "given twice").await;
        refused(germans(&source).copy_to(prepared.target()).and_to(prepared.target()), "given twice").await;
        assert!(shop_ids(&source) == EVERYONE && !missing.exists() && shop_ids(&prepared) == NOBODY);
    }
}

#[tokio::test]
async fn kept_tables_and_the_targets_own_stay_as_they_are() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        let target = engine.database(&shop_with(
            "CREATE TABLE own (id integer, customer_id integer REFERENCES customer); INSERT INTO own VALUES (7, NULL)",
        ));
        let job = germans(&source).copy_to(target.target()).replace(true);
        refused(job.clone().keep("line"), "would be emptied").await;
        job.clone().keep("product").keep("setting").await.unwrap();
        assert_eq!(
            (shop_ids(&target), target.ids("setting"), target.ids("own")),
            ("1 / 10,11 / 1,2 / 100,101,102".into(), "1,2".into(), "7".into())
        );
        target.run("UPDATE own SET customer_id = 1");
        assert!(refused(job, "would be emptied").await.table().unwrap().ends_with("own"));
    }
}

#[tokio::test]
async fn migration_history_goes_with_a_new_schema_and_stays_in_a_prepared_one() {
    for engine in Engine::ALL {
        let history =
            |id| format!("CREATE TABLE _sqlx_migrations (id integer); INSERT INTO _sqlx_migrations VALUES ({id});");
        let (source, new) = (engine.database(&shop_with(&history(1))), engine.missing());
        let prepared = engine.database(&format!("{SHOP}{}", history(2)));
        let summary = germans(&source).copy_to(new.target()).and_to(prepared.target()).await.unwrap();
        assert_eq!(
            (new.ids("_sqlx_migrations"), prepared.ids("_sqlx_migrations"), summary.rows()),
            ("1".into(), "2".into(), 7)
        );
    }
}

#[tokio::test]
async fn columns_match_by_name_and_any_other_difference_is_refused() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        let with = |columns| engine.database(&SHOP.replace("(id integer PRIMARY KEY, country text)", columns));
        let target = with("(extra integer DEFAULT 5, country text, id integer PRIMARY KEY)");
        germans(&source).copy_to(target.target()).await.unwrap();
        assert_eq!(target.run("SELECT * FROM customer"), "5|DE|1");
        for (columns, words) in [
            ("(id integer PRIMARY KEY)", "no column country"),
            ("(id integer PRIMARY KEY, country integer)", "its column country is"),
            ("(id integer PRIMARY KEY, country text, extra integer NOT NULL)", "extra needs a value"),
        ] {
            let target = with(columns);
            assert_eq!(refused(germans(&source).copy_to(target.target()), words).await.table(), Some("customer"));
        }
        refused(germans(&source).copy_to(engine.database("CREATE TABLE other (id integer)").target()), "no table")
            .await;
    }
}

#[tokio::test]
async fn a_key_that_the_rows_break_fails_the_run_and_names_them() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.database(SHOP));
        let error = germans(&source).copy_to(target.target()).keep("product").await.unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::BrokenKey
                && message.contains("line")
                && message.contains("product_id")
                && message.contains("(100)"),
            "{error}"
        );
        assert_eq!((error.target_state(), shop_ids(&target).as_str()), (TargetState::RolledBack, NOBODY));
        assert_eq!(target.schema(), source.schema());
    }
}
