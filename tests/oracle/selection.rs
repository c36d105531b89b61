//! Which rows an Oracle source gives.

use std::sync::Mutex;

use dbsubset::model::{Command, ExtractionRule, KeyList, Limits, Stage};
use dbsubset::{ErrorKind, Event, Subset};

use crate::server::Server;
use crate::shop::{FLASHBACK, READING, Shop};

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn seeds_come_from_placeholders_key_lists_and_samples() {
    let server = Server::shared();
    let shop = Shop::source(&server, 5, &[READING, FLASHBACK]);
    let count = async |subset: Subset, table: &str| {
        let tables = subset.plan().await.unwrap().tables;
        tables.iter().find(|it| it.table.ends_with(table)).unwrap().rows
    };
    let since = shop.subset().seed("orders", "placed >= :since OR id IN (:id, :id + 1) -- :not");
    assert_eq!(count(since.param("since", "2026-04-01").param("id", 20), "PARCEL").await, 4);
    let file = tempfile::NamedTempFile::new().unwrap();
    for (table, lines, expected) in
        [("region", "code\nW\nX\n", 1), ("tag", "order_id,word\n20,rush\n20,gift\n9,gift\n", 2)]
    {
        std::fs::write(&file, lines).unwrap();
        assert_eq!(count(shop.subset().keys(table, KeyList::from(file.path())), &table.to_uppercase()).await, expected);
    }
    assert_eq!(count(shop.subset().limit("item", 4), "ITEM").await, 4);
    assert_eq!(count(shop.zoe().all_small(3), "REGION").await, 3);
    let latest = shop.zoe().descend("orders(customer_id)", Limits::matching("total > 0").first(1, "placed DESC"));
    assert_eq!(count(latest, "ITEM").await, 5);
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_predicate_is_one_condition_and_its_error_has_oracle_s_code() {
    let server = Server::shared();
    let shop = Shop::source(&server, 3, &[READING]);
    for predicate in ["/* wrong */ 1 = 0) OR (1 = 1", "/* wrong */ 1 = 1 FOR UPDATE", "name = 'open"] {
        assert!(shop.subset().seed("customer", predicate).plan().await.is_err(), "{predicate}");
    }
    let error = shop.subset().seed("customer", "nam = 'Zoë'").plan().await.unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Invalid, Some("ORA-00904")), "{error}");
    let error = shop.zoe().snapshot("yesterday").plan().await.unwrap_err();
    assert!(error.to_string().contains("not an SCN"), "{error}");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn rows_that_change_during_the_run_come_as_they_were() {
    let server = Server::shared();
    for privileges in [&[READING][..], &[READING, &["SELECT ANY DICTIONARY"]], &[READING, FLASHBACK]] {
        let (source, target) = (Shop::source(&server, 3, privileges), Shop::empty(&server));
        let (writer, change) =
            (Mutex::new(server.administrator()), source.spell("UPDATE {sales}.orders SET total = 7"));
        let runner = dbsubset::runner().on_event(move |event| {
            if let Event::LoadStarted { .. } = event {
                writer.lock().unwrap().run(&change);
            }
        });
        target.job(&source, source.zoe().runner(runner)).via(dbsubset::model::Via::Stream).await.unwrap();
        assert_eq!(source.list("SELECT DISTINCT total FROM {sales}.orders"), "7");
        assert_eq!(target.list("SELECT total FROM {sales}.orders"), "100,3,99.95");
    }
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_command_s_change_is_seen_unless_an_earlier_scn_is_read() {
    let server = Server::shared();
    let owner = server.user("OWNER", FLASHBACK);
    let db = owner.session();
    db.run("CREATE TABLE note (id NUMBER(5))\n/\nINSERT INTO note VALUES (1)");
    let notes = async |subset: Subset| subset.seed("note", "id > 0").plan().await.unwrap().tables[0].rows;
    let subset = || Subset::of(owner.url()).schema(&owner.name);
    assert_eq!(notes(subset()).await, 1);
    let scn = db.list("SELECT current_scn FROM v$database");

    let mut command = Command::from("DROP TABLE missing;\nBEGIN\n  INSERT INTO note VALUES (2);\nEND;\n/");
    command.ignore.push("ORA-00942".into());
    let mut set = subset().into_set();
    set.controllers[0] = set.controllers[0].clone().rule(0, ExtractionRule::Command(Stage::First, command));
    let extraction = Subset::from(set).seed("note", "id > 0").into_set();
    assert_eq!(dbsubset::runner().extract(extraction).await.unwrap().0.tables[0].rows, 2);
    assert_eq!(notes(subset().snapshot(scn)).await, 1);
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn an_extraction_waits_in_a_work_table_until_a_row_changes() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server));
    let (runner, (extraction, loader)) =
        (dbsubset::runner(), target.job(&source, source.zoe()).replace(true).into_sets());
    let (_, saved) = runner.extract(extraction).await.unwrap();
    let mut work = runner.work_tables(source.user.url(), &source.user.name.to_lowercase()).await.unwrap();
    for _ in ["new", "again"] {
        work.save("zoe", &saved, true).await.unwrap();
    }
    assert_eq!(work.list().await.unwrap(), ["zoe"]);
    runner.load(work.open("zoe").await.unwrap(), loader.clone()).await.unwrap();
    target.assert_has_zoe_of(&source);
    source.run("UPDATE {sales}.parcel SET n = 1 WHERE order_id = 21");
    let error = runner.load(work.open("zoe").await.unwrap(), loader).await.unwrap_err();
    assert!(error.to_string().contains("stale"), "{error}");
    work.remove("zoe").await.unwrap();
    assert_eq!(work.list().await.unwrap(), [""; 0]);
}
