//! To and from PostgreSQL and SQLite.

use dbsubset::Subset;
use dbsubset_test_support::Engine;

use crate::server::Server;
use crate::shop::{FLASHBACK, READING, Shop};

const POSTGRES: &str = r"
CREATE TABLE team (code text PRIMARY KEY, lead_id bigint, active boolean NOT NULL DEFAULT true);
CREATE TABLE person (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, team text NOT NULL REFERENCES team ON UPDATE CASCADE,
  badge uuid UNIQUE, name varchar(20), story text, photo bytea, pay numeric(30, 5), ratio float8, born date,
  starts time, seen timestamptz, rest interval, tags int[], extra jsonb);
ALTER TABLE team ADD FOREIGN KEY (lead_id) REFERENCES person;
INSERT INTO team VALUES ('é', NULL, false), ('other', NULL, true);
INSERT INTO person (team) VALUES ('other');
INSERT INTO person VALUES (DEFAULT, 'é', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '', repeat('ü', 50000), '\x00ff',
  1234567890123456789012345.67891, 1e-300, '1999-12-31', '08:30:00.25', '2026-01-02 03:04:05.678901+02',
  '1 day 02:03:04.5', '{1,2}', '[1, null]');
UPDATE team SET lead_id = 2 WHERE code = 'é'";

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn the_shop_goes_to_postgres_and_to_sqlite() {
    let server = Server::shared();
    let shop = Shop::source(&server, 3, &[READING, FLASHBACK]);
    let (postgres, sqlite) = (Engine::Postgres.missing(), Engine::Sqlite.missing());
    let job = shop.zoe().copy_to(postgres.target()).and_to(sqlite.target());
    job.clone().await.unwrap();
    assert!(job.verify().await.unwrap().is_equal());
    for (db, crm, sales) in [(&postgres, shop.spell("{crm}."), shop.spell("{sales}.")), (&sqlite, "".into(), "".into())]
    {
        let customers = db.run(&format!("SELECT name, length(notes), length(photo) FROM {crm}customer ORDER BY id"));
        assert_eq!(customers, "Ada|0|0\nZoë|95000|100000\nBo||");
        assert_eq!(
            db.run(&format!("SELECT placed, total FROM {sales}orders WHERE id = 20")),
            "2026-02-03 04:05:06|99.95"
        );
        assert_eq!(db.run(&format!("SELECT sum(doubled) FROM {sales}item")), "18");
    }
    assert_eq!(postgres.run("SELECT count(*) FROM pg_constraint WHERE contype = 'f'"), "7");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn postgres_comes_to_oracle_and_goes_back_with_only_its_empty_text_changed() {
    let server = Server::shared();
    let (postgres, oracle) = (Engine::Postgres.database(POSTGRES), server.user("APP", &[]));
    let job = Subset::of(postgres.source()).seed("team", "code = 'é'").copy_to(oracle.url());
    let error = job.clone().await.unwrap_err();
    assert!(error.to_string().contains("--empty-as-null"), "{error}");
    job.empty_as_null(true).await.unwrap();
    let db = oracle.session();
    assert_eq!(
        db.list("SELECT id, team, name, pay, starts FROM person"),
        "2|é||1234567890123456789012345.67891|08:30:00.25"
    );

    let back = Engine::Postgres.database(POSTGRES);
    Subset::of(oracle.url()).schema(&oracle.name).all("person").copy_to(back.target()).replace(true).await.unwrap();
    postgres.run("UPDATE person SET name = NULL");
    assert!(back.rows("person", "true") == postgres.rows("person", "id = 2"));
    assert_eq!(back.rows("team", "true"), postgres.rows("team", "code = 'é'"));
    db.run("INSERT INTO team (code) VALUES ('new')\n/\nINSERT INTO person (team) VALUES ('new')");
    assert_eq!(db.list("SELECT id FROM person"), "2,3");
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn sqlite_comes_to_oracle() {
    let server = Server::shared();
    let sqlite = Engine::Sqlite.database(
        "CREATE TABLE author (id INTEGER PRIMARY KEY, name TEXT UNIQUE, score REAL);
         CREATE TABLE book (author_id INTEGER REFERENCES author, cover BLOB, printed DATETIME);
         INSERT INTO author VALUES (-9223372036854775808, 'Zoë', 0.1), (2, 'Bo', NULL);
         INSERT INTO book VALUES (-9223372036854775808, x'00ff', '2026-01-02 03:04:05'), (2, NULL, NULL)",
    );
    let oracle = server.user("APP", &[]);
    let job = Subset::of(sqlite.source()).seed("author", "id < 0").copy_to(oracle.url());
    job.clone().await.unwrap();
    let joined = "SELECT a.id, a.name, a.score, b.cover FROM author a JOIN book b ON b.author_id = a.id";
    assert_eq!(oracle.session().list(joined), "-9223372036854775808|Zoë|0.1|[0, 255]");
    assert!(job.verify().await.unwrap().is_equal());
}
