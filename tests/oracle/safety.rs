//! What is refused, and what a failure leaves behind.

use dbsubset::model::Via;
use dbsubset::{CopyJob, ErrorKind, Subset, TargetState};
use dbsubset_test_support::Engine;

use crate::server::Server;
use crate::shop::{FLASHBACK, READING, Shop};

async fn assert_refused(job: CopyJob, words: &str) {
    let error = job.await.unwrap_err();
    assert!(error.is_refusal() && error.to_string().contains(words), "{error}");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_load_that_cannot_be_right_is_refused_before_any_change() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server));
    let job = || target.job(&source, source.zoe());
    assert_refused(source.zoe().copy_to(target.user.url()).replace(true), "it is the source").await;
    assert_refused(job().recreate(true), "recreated").await;
    assert_refused(job().via(Via::Link("nowhere".into())), "ORA-02019").await;
    assert_refused(job().via(Via::Link("a b".into())), "a link's name").await;
    let as_owner = source.zoe().copy_to(target.crm.url()).map_schema(&source.crm.name, &target.crm.name);
    assert_refused(as_owner.clone().map_schema(&source.sales.name, &target.sales.name), "CREATE ANY TABLE").await;
    assert_refused(as_owner.map_schema(&source.sales.name, "nobody"), "no user NOBODY").await;
    let without_scn = server.user("PLAIN", READING);
    let subset = Subset::of(without_scn.url()).schema(&source.crm.name).schema(&source.sales.name).all("region");
    assert_refused(target.job(&source, subset).via(Via::Direct), "no SCN").await;

    let other = target.user.session();
    other.run("CREATE TABLE dbsubset_lock (held NUMBER(1))");
    other.0.execute("LOCK TABLE dbsubset_lock IN EXCLUSIVE MODE NOWAIT", &[]).unwrap();
    assert_refused(job(), "another load").await;
    other.run("DROP TABLE dbsubset_lock PURGE");
    assert_eq!(target.definitions(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_table_that_an_unseen_one_may_reference_is_not_emptied() {
    let (server, table) = (Server::shared(), "CREATE TABLE t (id integer PRIMARY KEY)");
    let source = Engine::Sqlite.database(&format!("{table}; INSERT INTO t VALUES (1)"));
    let [owner, other] = ["OWNER", "OTHER"].map(|name| server.user(name, &[]));
    let job = || Subset::of(source.source()).everything().copy_to(owner.url()).replace(true);
    for _ in 0..2 {
        job().await.unwrap();
    }
    owner.session().run(&format!("GRANT SELECT, REFERENCES ON t TO {}", other.name));
    assert_refused(job(), "cannot see").await;
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_failed_load_is_taken_back() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 600, &[READING, FLASHBACK]), Shop::empty(&server));
    let failing = |target: &Shop| target.job(&source, source.zoe()).after("\nDELETE FROM no_such_table");
    let error = failing(&target).await.unwrap_err();
    assert!(error.code() == Some("ORA-00942") && error.to_string().contains("line 2"), "{error}");
    assert_eq!((error.target_state(), target.definitions()), (TargetState::RolledBack, Vec::new()));

    let target = target.with_tables();
    target.run("ALTER TABLE {sales}.item ADD CONSTRAINT item_few CHECK (n < 600)");
    let before = target.definitions();
    let error = failing(&target).await.unwrap_err();
    assert_eq!((error.kind(), error.target_state()), (ErrorKind::BrokenCheck, TargetState::RolledBack), "{error}");
    assert_eq!(target.definitions(), before);
    assert_eq!(target.list("SELECT id FROM {crm}.customer UNION ALL SELECT n FROM {sales}.item"), "");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_key_that_rows_break_fails_the_load_and_stays_validated() {
    let server = Server::shared();
    let (source, target) = (Shop::source(&server, 3, &[READING, FLASHBACK]), Shop::empty(&server).with_tables());
    let before = target.definitions();
    let error = target.job(&source, source.zoe()).keep("region").await.unwrap_err();
    assert!(error.kind() == ErrorKind::BrokenKey && error.to_string().contains("rows: 3"), "{error}");
    assert_eq!((error.target_state(), target.definitions()), (TargetState::RolledBack, before));
    assert_eq!(target.list("SELECT id FROM {crm}.customer"), "");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn a_wrong_password_is_not_shown() {
    let server = Server::shared();
    let user = server.user("USER", &[]);
    let url = user.url().replacen('@', "s3cret@", 1);
    let error = Subset::of(url).all("dual").plan().await.unwrap_err();
    assert!(error.code() == Some("ORA-01017") && !format!("{error} {error:?}").contains("s3cret"), "{error}");
}
