//! What the next run, or a repair, does with the journal of a load that crashed.

use std::sync::Arc;

use dbsubset::{CopyJob, TargetState};
use dbsubset_test_support::Db;
use dbsubset_test_support::Engine::Postgres;

use crate::faulty::Fault;
use crate::{EVERYONE, GERMANS, NOBODY, SHOP, germans, notices, refused, shop_ids, shop_with};

fn build_job(source: &Db, target: &Db) -> CopyJob {
    germans(source).copy_to(target.target())
}

/// Leaves a journaled load whose rows are written, and not committed.
async fn crash_load(source: &Db<'_>, target: &Db<'_>) {
    let runner = Fault::crash_after("execute_script").build_runner(Arc::new(dbsubset::Postgres));
    let job = germans(source).runner(runner).copy_to(target.target()).replace(true).after("VACUUM");
    assert_eq!(job.await.unwrap_err().target_state(), TargetState::NeedsRepair);
}

#[tokio::test]
async fn a_recovery_keeps_the_rows_that_were_committed_after_the_crash() {
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(&shop_with("")));
    crash_load(&source, &target).await;
    target.run("INSERT INTO customer VALUES (500, 'local'); INSERT INTO orders VALUES (50, 500); VACUUM FULL");
    assert_eq!(dbsubset::runner().repair(target.target()).await.unwrap().restored_tables.len(), 5);
    assert_eq!(
        (shop_ids(&target), target.schema()),
        ("1,2,500 / 10,11,20,50 / 1,2,3,4 / 100,101,102".into(), source.schema())
    );

    let target = Postgres.database(SHOP);
    crash_load(&source, &target).await;
    target.run("INSERT INTO customer VALUES (500, 'local')");
    refused(build_job(&source, &target), "already holds rows, in customer\n").await;
    assert!(
        notices(&build_job(&source, &target).merge(true).await.unwrap()).contains("rolled back an unfinished load")
    );
    assert_eq!((target.ids("customer"), target.schema()), ("1,500".into(), source.schema()));
}

#[tokio::test]
async fn a_recovery_runs_only_after_every_check() {
    let source = Postgres.database(&shop_with("CREATE TYPE mood AS ENUM ('a')"));
    for target in [Postgres.database(&shop_with("")), Postgres.database("")] {
        crash_load(&source, &target).await;
        let crashed = (target.schema(), shop_ids(&target));
        refused(build_job(&source, &target).replace(true).mask_strict(true), "unmasked").await;
        let dry_run = germans(&source).runner(dbsubset::runner().dry_run(true)).copy_to(target.target()).replace(true);
        assert!(dry_run.await.unwrap().targets[0].operations[0].contains("roll back the unfinished load"));
        assert_eq!((target.schema(), shop_ids(&target)), crashed);
        let error = build_job(&source, &target).replace(true).after("SELECT typo").await.unwrap_err();
        assert!(error.target_state() == TargetState::Recovered && !target.schema().contains("dbsubset"), "{error}");
    }
}

#[tokio::test]
async fn a_row_that_is_in_the_way_of_an_earlier_one_goes_only_with_replace() {
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(&shop_with("")));
    crash_load(&source, &target).await;
    target.run("UPDATE customer SET country = 'local'");
    let error = dbsubset::runner().repair(target.target()).await.unwrap_err();
    assert!(
        error.to_string().contains("dbsubset_backup_") && error.to_string().contains("repair --replace"),
        "{error}"
    );
    assert_eq!(
        (error.target_state(), target.run("SELECT country FROM customer")),
        (TargetState::NeedsRepair, "local".into())
    );
    dbsubset::runner().repair_with_replace(target.target()).await.unwrap();
    assert_eq!((shop_ids(&target), target.schema()), (EVERYONE.into(), source.schema()));
}

#[tokio::test]
async fn a_half_created_schema_stays_while_others_have_rows_that_would_go_with_it() {
    let source = Postgres.database(&shop_with("CREATE TYPE mood AS ENUM ('a')"));
    for (script, table) in
        [("INSERT INTO setting VALUES (9)", "setting"), ("CREATE TABLE own AS SELECT 9 AS id, 'a'::mood", "own")]
    {
        let target = Postgres.database("");
        crash_load(&source, &target).await;
        target.run(&format!("SET ROLE app; {script}"));
        let crashed = target.schema();
        refused(build_job(&source, &target).replace(true), table).await;
        assert!(dbsubset::runner().repair(target.target()).await.unwrap_err().is_refusal());
        assert_eq!((target.ids(table), target.schema()), ("9".into(), crashed));
    }
}

#[tokio::test]
async fn a_recovery_does_not_cascade_to_another_role_s_rows_and_hides_its_backups() {
    let note = "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; RESET ROLE;
                CREATE TABLE note (id int, customer_id int REFERENCES customer ON DELETE CASCADE); GRANT SELECT ON note TO app";
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(&shop_with(note)));
    crash_load(&source, &target).await;
    assert_eq!(target.run("SELECT bool_or(has_table_privilege('reader', oid, 'SELECT')) FROM pg_class WHERE relname ~ '^dbsubset_backup'"), "f");
    target.run("INSERT INTO note VALUES (9, 1)");
    assert!(dbsubset::runner().repair(target.target()).await.unwrap_err().to_string().contains("cascade"));
    assert_eq!(target.run("DELETE FROM note RETURNING id"), "9");
    dbsubset::runner().repair(target.target()).await.unwrap();
    assert_eq!(shop_ids(&target), EVERYONE);
}

#[tokio::test]
async fn a_recovery_keeps_the_columns_and_large_objects_that_others_use() {
    let source = Postgres.database(&shop_with("CREATE TYPE mood AS ENUM ('a')"));
    let target = Postgres.database("CREATE SCHEMA z; CREATE TABLE z.own AS SELECT 9 AS id");
    let runner = Fault::crash_after("reset_sequences").build_runner(Arc::new(dbsubset::Postgres));
    germans(&source).schema("public").runner(runner).copy_to(target.target()).await.unwrap_err();
    target.run("ALTER TABLE z.own ADD m mood DEFAULT 'a'");
    assert_eq!(dbsubset::runner().repair(target.target()).await.unwrap_err().target_state(), TargetState::NeedsRepair);
    assert_eq!(target.run("TABLE z.own"), "9|a");

    let column = "ALTER TABLE customer ADD photo oid;";
    let source = Postgres.database(&shop_with(&format!("{column} UPDATE customer SET photo = lo_from_bytea(5000, 'x') WHERE id = 1; GRANT SELECT ON LARGE OBJECT 5000 TO reader")));
    let target = Postgres.database(&format!("{SHOP} {column}"));
    crash_load(&source, &target).await;
    target.run("UPDATE customer SET country = 'local'");
    assert_eq!(dbsubset::runner().repair(target.target()).await.unwrap().tables_with_foreign_rows, ["public.customer"]);
    assert_eq!(target.run("SELECT country, lo_get(photo) FROM customer"), "local|\\x78");
}

#[tokio::test]
async fn a_repair_with_replace_deletes_updated_rows_of_a_table_that_was_empty() {
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(SHOP));
    crash_load(&source, &target).await;
    target.run("UPDATE customer SET country = 'local'");
    dbsubset::runner().repair_with_replace(target.target()).await.unwrap();
    assert_eq!(shop_ids(&target), NOBODY);
}

/// Stores `entries` as the released version did.
fn write_version_1_journal(target: &Db, entries: &[serde_json::Value]) {
    target.run("SET ROLE app; CREATE TABLE dbsubset_journal (entry text NOT NULL)");
    for entry in entries {
        target.run(&format!(
            "INSERT INTO dbsubset_journal VALUES ($j${}$j$)",
            serde_json::json!({"version": 1, "entry": entry})
        ));
    }
}

fn describe_object(kind: &str, table: &str, on: &str, off: &str) -> serde_json::Value {
    serde_json::json!({
        "kind": kind, "table": {"schema": "public", "name": table}, "name": "public.orders_customer", "definition": {"on": on, "off": off},
        "stage": 0, "shares_table": true, "supports_keys": false, "key": null
    })
}

#[tokio::test]
async fn a_version_1_journal_costs_no_row() {
    let source = Postgres.database(&shop_with(""));
    let index = describe_object(
        "index",
        "orders",
        "CREATE INDEX orders_customer ON public.orders (customer_id);",
        "DROP INDEX public.orders_customer;",
    );
    let entries =
        [serde_json::json!({"off": index}), serde_json::json!({"changing": {"schema": "public", "name": "orders"}})];
    let [repaired, replaced] = [(); 2].map(|()| Postgres.database(&shop_with("DROP INDEX orders_customer")));
    write_version_1_journal(&repaired, &entries);
    let repair = dbsubset::runner().repair(repaired.target()).await.unwrap();
    assert_eq!((repair.restored, repair.partial_tables), (1, vec!["public.orders".to_owned()]));
    assert_eq!((shop_ids(&repaired), repaired.schema()), (EVERYONE.into(), source.schema()));

    write_version_1_journal(&replaced, &entries);
    refused(build_job(&source, &replaced), "already holds rows").await;
    assert!(
        notices(&build_job(&source, &replaced).replace(true).await.unwrap()).contains("partly loaded: public.orders")
    );
    assert_eq!((shop_ids(&replaced), replaced.schema()), (GERMANS.into(), source.schema()));

    let created = [
        serde_json::json!({"created": describe_object("schema", "setting", "", "DROP TABLE IF EXISTS public.setting CASCADE;")}),
    ];
    let [empty, filled] = ["", "INSERT INTO setting VALUES (9)"]
        .map(|rows| Postgres.database(&format!("CREATE TABLE setting (id int); {rows}")));
    [&empty, &filled].into_iter().for_each(|target| write_version_1_journal(target, &created));
    build_job(&source, &empty).await.unwrap();
    refused(build_job(&source, &filled).replace(true), "version 1").await;
    let repair = dbsubset::runner().repair(filled.target()).await.unwrap();
    assert!(repair.schema_incomplete && repair.partial_tables == ["public.setting"] && filled.ids("setting") == "9");
}
