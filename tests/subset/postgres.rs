//! What only PostgreSQL has.

use std::process::Command;

use dbsubset::{ErrorKind, Subset};
use dbsubset_test_support::Engine::Postgres;
use dbsubset_test_support::{Server, output};

use crate::{GERMANS, SHOP, germans, notices, refused, shop_ids, shop_with};

#[tokio::test]
async fn schemas_can_be_chosen_and_a_key_that_leaves_them_is_named() {
    let source = Postgres.database(
        "CREATE SCHEMA a; CREATE SCHEMA b; CREATE TYPE b.mood AS ENUM ('ok'); CREATE FUNCTION b.unused() RETURNS int LANGUAGE sql AS 'SELECT 1';
         CREATE TABLE b.t (id int PRIMARY KEY); CREATE TABLE a.t (id int PRIMARY KEY, mood b.mood, other int REFERENCES b.t);
         CREATE VIEW a.across AS SELECT * FROM b.t;
         CREATE TABLE a.parts (id int PRIMARY KEY, t int REFERENCES a.t) PARTITION BY LIST (id); CREATE TABLE b.part PARTITION OF a.parts DEFAULT;
         INSERT INTO b.t VALUES (1), (2); INSERT INTO a.t VALUES (5, 'ok', 1); INSERT INTO a.parts VALUES (9, 5)",
    );
    let (whole, only, without) = (Postgres.missing(), Postgres.missing(), Postgres.missing());
    refused(Subset::of(source.source()).seed("t", "true").copy_to(whole.target()), "could be a.t or b.t").await;
    Subset::of(source.source()).seed("a.t", "true").copy_to(whole.target()).await.unwrap();
    assert_eq!(whole.ids("b.t"), "1");
    for (subset, target) in
        [(Subset::of(source.source()).schema("A"), &only), (Subset::of(source.source()).exclude_schema("b"), &without)]
    {
        let notices = notices(&subset.seed("t", "true").copy_to(target.target()).await.unwrap());
        assert!(
            notices.contains("a.t(other) is not followed") && notices.contains("left out view across"),
            "{notices}"
        );
        assert_eq!(
            target.run("SELECT * FROM a.t; SELECT * FROM b.part; SELECT to_regclass('b.t'), to_regproc('b.unused')"),
            "5|ok|1\n9|5\n|"
        );
        assert_eq!(target.run("SELECT bool_and(indisvalid) FROM pg_index"), "t");
    }
}

#[tokio::test]
async fn a_key_on_one_partition_binds_only_its_rows() {
    let script = shop_with(
        "CREATE TABLE pay (id int, customer_id int) PARTITION BY LIST (id);
         CREATE TABLE pay_a PARTITION OF pay FOR VALUES IN (1, 2); CREATE TABLE pay_b PARTITION OF pay DEFAULT;
         ALTER TABLE pay_a ADD FOREIGN KEY (customer_id) REFERENCES customer, ADD PRIMARY KEY (id);
         CREATE TABLE receipt (id int REFERENCES pay_a);
         INSERT INTO pay VALUES (1, 1), (2, 2), (3, 1), (4, 2); INSERT INTO receipt VALUES (1), (2);",
    );
    let (source, target) = (Postgres.database(&script), Postgres.missing());
    germans(&source).seed("pay_b", "pay_b.id = 4").copy_to(target.target()).await.unwrap();
    assert_eq!(
        (target.ids("pay"), target.ids("receipt"), target.ids("customer")),
        ("1,4".into(), "1".into(), "1".into())
    );
}

#[tokio::test]
async fn large_objects_come_with_the_rows_that_name_them() {
    let script = "CREATE TABLE doc (id int, gone int, body oid, just_a_number oid); ALTER TABLE doc DROP gone;
                  INSERT INTO doc VALUES (1, lo_from_bytea(50001, convert_to(repeat('x', 2500000), 'UTF8')), 77), (2, lo_from_bytea(50002, 'b'), NULL);";
    let (source, new, full) = (Postgres.database(script), Postgres.missing(), Postgres.database(script));
    let job =
        Subset::of(source.source()).seed("doc", "id = 1").copy_to(new.target()).and_to(full.target()).replace(true);
    assert_eq!(refused(job.clone(), "large object 50001").await.kind(), ErrorKind::Denied);
    source.run("GRANT SELECT ON LARGE OBJECT 50001 TO reader");
    job.await.unwrap();
    let query = "SELECT oid, md5(lo_get(oid)) FROM pg_largeobject_metadata";
    for target in [new, full] {
        assert_eq!(target.run(query), source.run(&format!("{query} WHERE oid = 50001")));
    }
}

#[tokio::test]
async fn marks_and_unchecked_constraints_survive_a_large_load() {
    let schema = "CREATE DOMAIN small AS int;
        CREATE TABLE p (id int PRIMARY KEY, a int, b int NOT NULL, c small, d int, UNIQUE (d) WITH (fillfactor = 50));
        CREATE INDEX plain ON p (a); CREATE INDEX noted ON p (a, b); COMMENT ON INDEX noted IS 'kept'; ALTER TABLE p CLUSTER ON noted;
        CREATE UNIQUE INDEX ident ON p (b); ALTER TABLE p REPLICA IDENTITY USING INDEX ident;
        CREATE INDEX expr ON p ((a + 1)); ALTER INDEX expr ALTER COLUMN 1 SET STATISTICS 50;
        CREATE TABLE c (id int, p int) PARTITION BY HASH (id); CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE INDEX ON c (p); ALTER TABLE c0 ADD CONSTRAINT own_name FOREIGN KEY (p) REFERENCES p DEFERRABLE;
        ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p DEFERRABLE;";
    let rows =
        "INSERT INTO p SELECT n, n, n, n, n FROM generate_series(1, 2000) n; INSERT INTO c SELECT id, id FROM p;";
    let unchecked = "ALTER TABLE p ADD CHECK (a < 5) NOT VALID; ALTER DOMAIN small ADD CHECK (VALUE < 5) NOT VALID;";
    let source = Postgres.database(&[schema, rows, unchecked].concat());
    let (new, full) = (Postgres.missing(), Postgres.database(&[schema, rows, unchecked].concat()));
    Subset::of(source.source())
        .seed("p", "id > 1000")
        .copy_to(new.target())
        .and_to(full.target())
        .replace(true)
        .await
        .unwrap();
    for target in [&new, &full] {
        assert_eq!((target.schema(), target.run("SELECT count(*) FROM c")), (source.schema(), "1000".into()));
    }
    assert_eq!(full.run("SELECT conname FROM pg_constraint WHERE conrelid = 'c0'::regclass"), "own_name");
}

#[tokio::test]
async fn a_sequence_that_may_not_be_read_still_passes_the_loaded_keys() {
    let source = Postgres.database("CREATE TABLE t (id serial); INSERT INTO t SELECT FROM generate_series(1, 9)");
    let (readable, hidden) = (Postgres.missing(), Postgres.missing());
    let subset = Subset::of(source.source()).seed("t", "id <= 3");
    subset.clone().copy_to(readable.target()).await.unwrap();
    source.run("REVOKE ALL ON t_id_seq FROM reader");
    assert!(notices(&subset.copy_to(hidden.target()).await.unwrap()).contains("public.t_id_seq"));
    assert_eq!([readable, hidden].map(|target| target.run("SELECT nextval('t_id_seq')")), ["10", "4"]);
}

#[tokio::test]
async fn tls_and_a_password_reach_both_us_and_pg_dump() {
    let mut certificate = std::path::PathBuf::new();
    let server = Server::start_configured(&["ssl=on", "fsync=off", "password_encryption=scram-sha-256"], |data| {
        let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout root.key -out root.crt
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -CA root.crt -CAkey root.key -keyout server.key -out server.crt \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
            printf 'local all all trust\\nhostssl all all all scram-sha-256\\n' > pg_hba.conf
            chmod 600 server.key; chown $(ls -nd . | awk '{print $3}') server.key";
        output(Command::new("sh").arg("-e").current_dir(data), script.as_bytes()).unwrap();
        certificate = data.join("root.crt");
    });
    server.run("postgres", "ALTER ROLE reader PASSWORD 's3cret/@'; ALTER ROLE app PASSWORD 's3cret/@'");
    let (source, target) = (server.database(&shop_with("")), server.missing());
    let url = |url: String, host: &str| {
        format!("{}?sslmode=verify-full&sslrootcert={}", url.replace("@127.0.0.1", host), certificate.display())
    };
    let job =
        |host| Subset::of(url(source.source(), host)).seed("customer", "id = 1").copy_to(url(target.target(), host));
    for wrong in [":s3cret%2F%40@127.0.0.1", ":s3cret@localhost"] {
        let error = job(wrong).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Connection && !format!("{error} {error:?}").contains("s3cret"), "{error:?}");
    }
    let summary = job(":s3cret%2F%40@localhost").await.unwrap();
    assert!(shop_ids(&target) == GERMANS && !format!("{summary:?}").contains("s3cret"));
}

#[tokio::test]
async fn an_empty_target_with_a_clashing_name_is_refused() {
    let mood = "CREATE TYPE mood AS ENUM ('ok');";
    let (source, target) = (Postgres.database(&format!("{mood}{SHOP}")), Postgres.database(mood));
    refused(germans(&source).copy_to(target.target()), "it has public.mood").await;
}

#[tokio::test]
async fn the_databases_time_zone_and_search_path_apply_and_come_along() {
    let source = Postgres.database(
        "CREATE SCHEMA app; SET search_path = app; SET timezone = 'Europe/Berlin';
         SELECT format('ALTER DATABASE %1$I SET timezone FROM CURRENT; ALTER DATABASE %1$I SET search_path FROM CURRENT', current_database()) \\gexec
         CREATE TABLE z (id int PRIMARY KEY); INSERT INTO z VALUES (1);
         CREATE FUNCTION known(int) RETURNS bool LANGUAGE plpgsql STABLE AS 'BEGIN RETURN EXISTS (SELECT FROM z WHERE id = $1); END';
         CREATE TABLE a (id int REFERENCES z CHECK (known(id)), at timestamptz, day date, CHECK (at::date = day));
         INSERT INTO a SELECT 1, '2020-02-01 00:30', '2020-02-01' FROM generate_series(1, 9);
         CREATE MATERIALIZED VIEW y AS SELECT at::date FROM a;
         CREATE FUNCTION seen() RETURNS bigint LANGUAGE plpgsql SET search_path = app AS 'BEGIN RETURN (SELECT count(*) FROM y); END';
         CREATE MATERIALIZED VIEW b AS SELECT seen();
         RESET ROLE; CREATE CAST (text AS int) WITH INOUT; CREATE FUNCTION quiet() RETURNS int LANGUAGE sql SET log_min_messages = panic AS 'SELECT 1'",
    );
    let target = Postgres.missing();
    let summary =
        Subset::of(source.source()).seed("a", "at >= '2020-02-01'").threads(1).copy_to(target.target()).await.unwrap();
    assert_eq!(target.run("SELECT DISTINCT * FROM y; TABLE b; SHOW timezone"), "2020-02-01\n9\nEurope/Berlin");
    assert!(notices(&summary).contains("left out function quiet") && notices(&summary).contains("left out cast"));
}

#[tokio::test]
async fn a_target_that_is_a_migration_behind_is_refused_before_it_is_emptied() {
    let schema = "CREATE TYPE mood AS ENUM ('a', 'b'); CREATE TABLE t (id int, moods mood[]) PARTITION BY LIST (id);
                  CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1);";
    let source = Postgres.database(&format!("{schema} INSERT INTO t VALUES (2, '{{b}}')"));
    for (behind, words) in
        [(schema.replace(", 'b'", ""), "label b"), (format!("{schema} DROP TABLE t2"), "source's public.t2")]
    {
        let target = Postgres.database(&behind);
        refused(Subset::of(source.source()).all("t").copy_to(target.target()).replace(true), words).await;
        assert_eq!(target.ids("t"), "1");
    }
}

#[tokio::test]
async fn an_inherited_unchecked_constraint_lets_its_old_rows_in() {
    let script = "CREATE TABLE b (id int); CREATE TABLE c () INHERITS (b); INSERT INTO c VALUES (-1); ALTER TABLE b ADD CHECK (id > 0) NOT VALID";
    let (source, target) = (Postgres.database(script), Postgres.database(script));
    Subset::of(source.source()).all("c").copy_to(target.target()).replace(true).await.unwrap();
    assert_eq!((target.ids("c"), target.schema()), ("-1".into(), source.schema()));
}

#[tokio::test]
async fn nothing_that_leads_back_comes_along() {
    let source = Postgres.database(&shop_with(
        "RESET ROLE; CREATE EXTENSION postgres_fdw; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw;
         CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (password 's3cret'); CREATE FOREIGN TABLE remote (id int) SERVER far;
         CREATE MATERIALIZED VIEW over_remote AS TABLE remote WITH NO DATA; CREATE PUBLICATION news FOR ALL TABLES;
         CREATE FUNCTION noop() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER watch ON sql_drop EXECUTE FUNCTION noop();
         CREATE SCHEMA private; CREATE TABLE private.keys (id int)",
    ));
    source.run("REVOKE ALL ON SCHEMA private FROM reader");
    for role in ["app", "postgres"] {
        let target = Postgres.missing();
        let notices = notices(&germans(&source).copy_to(target.url(role)).await.unwrap());
        let schema = target.schema();
        assert!(
            shop_ids(&target) == GERMANS
                && !["s3cret", "SERVER", "public.remote", "PUBLICATION", "EVENT TRIGGER"]
                    .iter()
                    .any(|word| schema.contains(word)),
            "{schema}"
        );
        assert!(
            ["server far", "publication news", "over_remote", "event trigger watch", "private.keys"]
                .iter()
                .all(|it| notices.contains(it)),
            "{notices}"
        );
    }
}

#[tokio::test]
async fn hidden_rows_and_missing_grants_are_errors_and_a_predicate_cannot_write() {
    let (source, target) = (
        Postgres.database(&shop_with("ALTER TABLE line ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")),
        Postgres.missing(),
    );
    let as_owner = |predicate: &str| Subset::of(source.target()).seed("customer", predicate).copy_to(target.target());
    refused(as_owner("true"), "row security").await;
    for predicate in
        ["true); COMMIT; DELETE FROM setting; --", "true) UNION SELECT NULL WHERE (true", "true; DELETE FROM setting"]
    {
        refused(as_owner(predicate), "not valid").await;
    }
    source.run("REVOKE SELECT ON orders FROM reader");
    assert_eq!(refused(germans(&source).copy_to(target.target()), "may not read").await.table(), Some("orders"));
    assert!(source.ids("setting") == "1,2" && !target.exists());
}

#[tokio::test]
async fn a_standby_is_a_source_but_its_primary_no_target() {
    let primary = Server::start(&["fsync=off"]);
    let (shop, other) = (primary.database(&shop_with("")), primary.missing());
    let standby = primary.copy(true, &[]);
    let subset = Subset::of(shop.source().replace(&primary.port.to_string(), &standby.port.to_string()))
        .seed("customer", "id = 1");
    refused(subset.clone().copy_to(shop.target()).replace(true), "may be its primary").await;
    subset.copy_to(other.target()).await.unwrap();
    assert_eq!(shop_ids(&other), GERMANS);
}
