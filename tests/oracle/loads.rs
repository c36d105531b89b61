//! Each way of loading.

use dbsubset::model::{MaskKind, NewValue, Via};

use crate::server::Server;
use crate::shop::{FLASHBACK, READING, Shop};

/// More than one IN list holds.
const MANY: u32 = 1_100;

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn another_database_gets_the_same_schemas_from_a_source_without_flashback() {
    let (server, second) = (Server::shared(), Server::second());
    let source = Shop::source(&server, MANY, &[READING]);
    let target = source.namesake(&second);
    for _ in ["empty", "filled"] {
        source.zoe().copy_to(target.user.url()).replace(true).await.unwrap();
        target.assert_has_zoe_of(&source);
        assert_eq!(target.definitions(), source.definitions());
    }
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn each_way_gives_the_same_rows_and_puts_every_definition_back() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, MANY, &[READING, FLASHBACK]), Shop::empty(&server).with_tables());
    target.user.link_to("production", &source.user);
    target.run(
        "CREATE TRIGGER {sales}.spoil BEFORE INSERT ON {sales}.orders FOR EACH ROW BEGIN :new.total := 0; END;\n/\n\
         CREATE TRIGGER {sales}.asleep BEFORE INSERT ON {sales}.item FOR EACH ROW BEGIN :new.amount := 0; END;\n/\n\
         ALTER TRIGGER {sales}.asleep DISABLE\n/\n\
         ALTER TABLE {crm}.customer MODIFY CONSTRAINT customer_region DISABLE",
    );
    let before = target.definitions();
    for via in [Via::Direct, Via::Link("production".into()), Via::Stream, Via::Neutral] {
        target.job(&source, source.zoe()).via(via.clone()).replace(true).await.unwrap();
        target.assert_has_zoe_of(&source);
        assert_eq!(target.definitions(), before, "{via}");
    }
    assert!(target.job(&source, source.zoe()).verify().await.unwrap().is_equal());
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_created_schema_has_sequences_of_its_own_that_stand_past_the_source_s() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server));
    source.run("INSERT INTO {sales}.orders (customer_id) VALUES (4)");
    target.job(&source, source.zoe()).await.unwrap();
    target.assert_has_zoe_of(&source);
    assert_eq!(target.definitions(), source.definitions());
    target.run(
        "INSERT INTO {crm}.customer (region_id) VALUES (1)\n/\nINSERT INTO {sales}.orders (customer_id) VALUES (1)",
    );
    assert_eq!(target.list("SELECT name FROM {crm}.customer WHERE id > 4"), "nobody");
    assert_eq!(target.list("SELECT id FROM {sales}.orders WHERE customer_id = 1"), "501");
    assert_eq!(source.list("SELECT {sales}.order_numbers.NEXTVAL FROM dual"), "501");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_merge_inserts_a_cycle_with_its_keys_on_and_mends_changed_rows() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server).with_tables());
    target.run("ALTER TABLE {sales}.parcel ADD CONSTRAINT parcel_pk PRIMARY KEY (order_id, n)");
    let before = target.definitions();
    let rehearsal = target.job(&source, source.zoe().runner(dbsubset::runner().dry_run(true))).merge(true);
    assert!(rehearsal.await.unwrap().targets[0].operations.concat().contains("MERGE INTO"));
    for _ in ["empty", "changed"] {
        target.job(&source, source.zoe()).merge(true).await.unwrap();
        target.assert_has_zoe_of(&source);
        assert_eq!(target.definitions(), before);
        target.run("UPDATE {sales}.orders SET placed = SYSDATE\n/\nUPDATE {crm}.customer SET notes = 'x', best_order_id = NULL");
    }
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn values_are_cut_replaced_and_masked_on_the_way() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server).with_tables());
    let job = target.job(&source, source.zoe().cut("customer(referrer_id)"));
    job.replace_value("orders.total", NewValue::Expression("total * 2".into()))
        .replace_value("region.code", NewValue::Constant("it's".into()))
        .mask("customer.name", MaskKind::Redact)
        .after("BEGIN\n  UPDATE {sales}.item SET amount = 7;\n  DELETE FROM {sales}.tag;\nEND;\n/\nDELETE FROM {sales}.parcel;"
            .replace("{sales}", &target.sales.name).as_str())
        .await
        .unwrap();
    assert_eq!(target.list("SELECT id, name, referrer_id FROM {crm}.customer"), "2|***|");
    assert_eq!(target.list("SELECT code FROM {crm}.region"), "it's");
    assert_eq!(target.list("SELECT total FROM {sales}.orders"), "199.9,200");
    assert_eq!(target.list("SELECT DISTINCT amount FROM {sales}.item UNION ALL SELECT n FROM {sales}.parcel"), "7");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_dry_run_shows_the_statements_and_changes_nothing() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, MANY, &[READING, FLASHBACK]), Shop::empty(&server));
    let subset = source.zoe().runner(dbsubset::runner().dry_run(true));
    let script = target.job(&source, subset).await.unwrap().targets[0].operations.join("\n");
    for part in ["CREATE TABLE", "SELECT /*+ ROWID(t) */", " AS OF SCN ", "GRANT REFERENCES", "ENABLE NOVALIDATE;"] {
        assert!(script.contains(part), "{part}");
    }
    assert_eq!(target.definitions(), [""; 0]);
}
