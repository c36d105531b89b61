//! What only SQLite has.

use dbsubset::Subset;
use dbsubset::model::Via;
use dbsubset_test_support::Engine::Sqlite;

use crate::{GERMANS, germans, notices, shop_ids, shop_with};

#[tokio::test]
async fn rowids_header_and_encoding_arrive_by_either_route() {
    let source = Sqlite.database(
        "PRAGMA encoding = 'UTF-16le'; PRAGMA user_version = 7; CREATE TABLE t (name text CHECK (name <> 'bad'));
         PRAGMA ignore_check_constraints = ON;
         INSERT INTO t (rowid, name) VALUES (-9223372036854775808, 'é'), (0, 'no'), (5, 'bad'), (9223372036854775807, '🙂')",
    );
    for via in [Via::Fastest, Via::Neutral] {
        let target = Sqlite.missing();
        Subset::of(source.source()).seed("t", "name <> 'no'").copy_to(target.target()).via(via).await.unwrap();
        let expected = "7\nUTF-16le\n-9223372036854775808|é\n5|bad\n9223372036854775807|🙂";
        assert_eq!(target.run("PRAGMA user_version; PRAGMA encoding; SELECT rowid, name FROM t"), expected);
    }
}

#[tokio::test]
async fn orphans_of_the_source_are_copied_and_reported() {
    let (source, target) = (Sqlite.database(&shop_with("INSERT INTO line VALUES (5, 10, 404)")), Sqlite.missing());
    let summary = germans(&source).copy_to(target.target()).await.unwrap();
    assert_eq!(target.ids("line"), "1,2,5");
    assert!(notices(&summary).contains("line(product_id) references rows that the source itself lacks"));
}

#[tokio::test]
async fn keys_follow_the_parents_collation_and_need_not_be_unique() {
    let source = Sqlite.database(
        "CREATE TABLE p (id integer, code text COLLATE NOCASE); CREATE TABLE c (id integer, code text REFERENCES p (code));
         INSERT INTO p VALUES (1, 'a'), (2, 'A'), (3, 'b'); INSERT INTO c VALUES (1, 'A'), (2, 'B')",
    );
    let target = Sqlite.missing();
    Subset::of(source.source()).seed("p", "id = 1").copy_to(target.target()).await.unwrap();
    assert_eq!((target.ids("p"), target.ids("c")), ("1,2".into(), "1".into()));
}

#[tokio::test]
async fn replaced_rows_leave_no_bytes_and_no_words_behind() {
    let script = shop_with(
        "UPDATE customer SET country = 'confidential' WHERE id = 2;
         CREATE VIRTUAL TABLE own USING fts5 (body); INSERT INTO own (rowid, body) VALUES (4, 'wanted'), (9, 'confidential');
         CREATE VIRTUAL TABLE bare USING fts5 (body, content = ''); INSERT INTO bare (rowid, body) VALUES (1, 'confidential');
         CREATE VIRTUAL TABLE box USING rtree (id, low, high); INSERT INTO box VALUES (3, 1, 2), (8, 5, 6);",
    );
    let (source, new, full) = (Sqlite.database(&script), Sqlite.missing(), Sqlite.database(&script));
    let subset = germans(&source).seed("own", "own MATCH 'wanted'").seed("box", "low > 4");
    let summary = subset.copy_to(new.target()).and_to(full.target()).replace(true).await.unwrap();
    assert!(notices(&summary).contains("left out the entries of bare"));
    for target in [new, full] {
        assert_eq!(
            (shop_ids(&target), target.run("SELECT rowid FROM own('wanted')"), target.ids("box")),
            (GERMANS.into(), "4".into(), "8".into())
        );
        assert!(!String::from_utf8_lossy(&std::fs::read(target.path()).unwrap()).contains("onfidential"));
    }
}

#[tokio::test]
async fn full_text_options_language_ids_and_mathematical_functions_come_along() {
    let source = Sqlite.database(
        "CREATE VIRTUAL TABLE five USING fts5 (t); INSERT INTO five (five, rank) VALUES ('rank', 'bm25(10.0)');
         CREATE VIRTUAL TABLE four USING fts4 (t, languageid='lid'); INSERT INTO four (t, lid) VALUES ('x', 3);
         CREATE TABLE t (x real, y AS (sqrt(x)) STORED); INSERT INTO t VALUES (4)",
    );
    let target = Sqlite.missing();
    Subset::of(source.source()).all("*").copy_to(target.target()).await.unwrap();
    assert_eq!(
        target.run("SELECT v FROM five_config WHERE k = 'rank'; SELECT lid FROM four; SELECT y FROM t"),
        "bm25(10.0)\n3\n2"
    );
}
