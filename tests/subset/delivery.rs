//! Direct copies, links, work tables, and the initial load of a replica.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dbsubset::{Subset, Via};
use dbsubset_test_support::{Engine, Proxy, Server, program};

use crate::{EVERYONE, GERMANS, SHOP, germans, refused, shop_ids, shop_with};

const BULK: &str = "CREATE TABLE bulk (id integer PRIMARY KEY, body text); INSERT INTO bulk SELECT n, repeat(md5(n::text), 100) FROM generate_series(1, 2000) n;";
const BULK_BYTES: u64 = 2000 * 3200;

#[tokio::test]
async fn no_row_passes_through_us_by_a_link_or_a_direct_copy() {
    let source = Engine::Postgres.database(&format!("{BULK} CREATE SCHEMA dev; CREATE TABLE dev.bulk (LIKE bulk)"));
    let (target, proxy) = (Engine::Postgres.database(""), Proxy::start(Server::shared().port));
    target.add_link(&source, Server::shared().port);
    let counted = |url: String| proxy.redirect(&url);
    let subset = || Subset::of(counted(source.source())).schema("public").everything();
    for (job, is_inside) in [
        (subset().copy_to(counted(target.target())).via(Via::Link("production".into())), true),
        (subset().copy_to(counted(source.target())).map_schema("public", "dev"), true),
        (subset().copy_to(counted(source.target())).map_schema("public", "dev").replace(true).via(Via::Stream), false),
    ] {
        proxy.take_byte_count();
        job.await.unwrap();
        let passed = proxy.take_byte_count();
        assert!(if is_inside { passed < BULK_BYTES / 5 } else { passed > 2 * BULK_BYTES }, "{passed}");
    }
    assert_eq!(
        (target.rows("bulk", "true"), source.rows("dev.bulk", "true")),
        (source.rows("bulk", "true"), source.rows("bulk", "true"))
    );
}

#[tokio::test]
async fn a_link_gives_the_snapshots_rows_or_none() {
    let (source, other) = (Engine::Postgres.database(&shop_with("")), Engine::Postgres.database(&shop_with("")));
    let (target, astray) = (Engine::Postgres.database(SHOP), Engine::Postgres.database(&shop_with("")));
    target.add_link(&source, Server::shared().port);
    astray.add_link(&other, Server::shared().port);
    let via = |name: &str| Via::Link(name.into());
    refused(germans(&source).copy_to(astray.target()).replace(true).via(via("production")), "snapshot").await;
    refused(germans(&source).copy_to(target.target()).via(via("dbname=postgres")), "no foreign server").await;
    refused(germans(&source).copy_to(target.target()).via(Via::Direct), "--via direct").await;
    assert_eq!(shop_ids(&astray), EVERYONE);

    let writer = std::sync::Mutex::new(source.session());
    let runner = dbsubset::runner().on_event(move |event| {
        if matches!(event, dbsubset::Event::LoadStarted { .. }) {
            writer.lock().unwrap().run("UPDATE product SET name = 'new'; DELETE FROM line");
        }
    });
    germans(&source).runner(runner).copy_to(target.target()).via(via("production")).await.unwrap();
    assert_eq!((shop_ids(&target), target.run("SELECT min(name) FROM product")), (GERMANS.into(), "a".into()));
}

#[tokio::test]
async fn a_link_whose_role_may_not_read_is_refused_before_anything_is_emptied() {
    let (source, target) = (Engine::Postgres.database(&shop_with("")), Engine::Postgres.database(&shop_with("")));
    target.add_link(&source, Server::shared().port);
    let job = Subset::of(source.url("postgres")).everything().copy_to(target.target()).replace(true);
    source.run("REVOKE ALL ON line FROM reader");
    refused(job.via(Via::Link("production".into())), "cannot read the subset").await;
    assert_eq!(shop_ids(&target), EVERYONE);
}

#[tokio::test]
async fn a_direct_copy_leaves_the_sources_schema_and_sequences_alone() {
    let db = Engine::Postgres.database(
        "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE own (id serial PRIMARY KEY); INSERT INTO t VALUES (50); INSERT INTO own VALUES (60);
         CREATE MATERIALIZED VIEW stale AS SELECT count(*) FROM t; INSERT INTO t VALUES (51);
         CREATE SCHEMA dev; CREATE TABLE dev.t (LIKE t INCLUDING ALL); CREATE TABLE dev.own (id serial PRIMARY KEY)",
    );
    let subset = || Subset::of(db.source()).seed("t", "true").all("own");
    refused(subset().copy_to(db.target()).replace(true), "it is the source").await;
    refused(subset().copy_to(db.target()).map_schema("public", "public").replace(true), "both read and loaded").await;
    refused(subset().copy_to(db.target()).map_schema("public", "absent"), "no tables").await;
    refused(subset().copy_to(db.target()).map_schema("public", "dev").drop_column("t.id"), "which the source uses")
        .await;
    refused(subset().copy_to(db.target()).map_schema("pubic", "dev"), "did you mean public").await;
    for _ in 0..2 {
        subset().copy_to(db.target()).map_schema("public", "dev").replace(true).await.unwrap();
    }
    assert_eq!((db.ids("dev.t"), db.ids("t")), ("50,51".into(), "50,51".into()));
    assert_eq!(
        db.run("SELECT nextval('t_id_seq'), nextval('own_id_seq'), nextval('dev.own_id_seq'), (TABLE stale)"),
        "1|1|61|1"
    );
    refused(
        Subset::of(db.source()).everything().copy_to(db.target()).map_schema("public", "dev").replace(true),
        "--schema",
    )
    .await;
}

#[tokio::test]
async fn work_tables_are_listed_checked_for_staleness_and_dropped() {
    for engine in Engine::ALL {
        let proxy =
            if engine == Engine::Postgres { "CREATE SCHEMA proxy; GRANT CREATE ON SCHEMA proxy TO reader" } else { "" };
        let (source, target, runner) = (engine.database(&shop_with(proxy)), engine.missing(), dbsubset::runner());
        let (extraction, loader) = germans(&source).copy_to(target.target()).replace(true).into_sets();
        let (saved, mut tables) =
            (runner.extract(extraction).await.unwrap().1, runner.work_tables(source.source(), "proxy").await.unwrap());
        tables.save("Nightly", &saved, false).await.unwrap();
        assert!(tables.save("nightly", &saved, false).await.unwrap_err().is_refusal());
        assert!(tables.save("a\"b", &saved, true).await.unwrap_err().is_refusal());
        assert_eq!(tables.list().await.unwrap(), ["nightly"]);
        runner.load(tables.open("nightly").await.unwrap(), loader.clone()).await.unwrap();
        assert_eq!(shop_ids(&target), GERMANS);
        source.run("UPDATE product SET name = 'changed'");
        assert!(
            runner.load(tables.open("nightly").await.unwrap(), loader).await.unwrap_err().to_string().contains("stale")
        );
        tables.remove("nightly").await.unwrap();
        assert!(tables.list().await.unwrap().is_empty() && tables.open("nightly").await.is_err());
    }
}

#[tokio::test]
async fn a_slots_snapshot_and_its_changes_hold_every_row_once() {
    let (source, target) =
        (Engine::Postgres.database("CREATE TABLE event (id serial PRIMARY KEY); CREATE TABLE gone (id serial PRIMARY KEY, e int REFERENCES event)"), Engine::Postgres.missing());
    let (stop, mut session) = (Arc::new(AtomicBool::new(false)), source.session());
    session.run("INSERT INTO event SELECT FROM generate_series(1, 100)");
    let stopped = stop.clone();
    let writer = std::thread::spawn(move || {
        std::iter::repeat_with(|| session.run("INSERT INTO event DEFAULT VALUES"))
            .take_while(|()| !stopped.load(Ordering::Relaxed))
            .count()
    });
    let url = source.url("postgres") + "?replication=database";
    let mut slot = program("psql").args(["-XqAt", &url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(slot.stdin.as_mut().unwrap(), "CREATE_REPLICATION_SLOT replica LOGICAL test_decoding EXPORT_SNAPSHOT;")
        .unwrap();
    let answer = BufReader::new(slot.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    source.run("INSERT INTO event DEFAULT VALUES");
    let everything = || Subset::of(source.source()).everything().snapshot(answer.split('|').nth(2).unwrap());
    everything().copy_to(target.target()).await.unwrap();
    stop.store(true, Ordering::Relaxed);
    assert!(writer.join().unwrap() > 0);
    let all = source.ids("event");
    source.run("DROP TABLE gone");
    assert!(everything().plan().await.unwrap().tables.iter().all(|it| it.table == "event"));
    source.run("TRUNCATE event");
    let error = everything().copy_to(target.target()).replace(true).await.unwrap_err();
    assert!(error.to_string().contains("truncated or rewritten"), "{error}");
    drop(slot.stdin.take());
    slot.wait().unwrap();
    refused(everything().copy_to(target.target()).replace(true), "no snapshot").await;

    let changes = source.run(
        "SELECT split_part(data, ':', 4) FROM pg_logical_slot_get_changes('replica', NULL, NULL) WHERE data LIKE '%INSERT%';
         DO 'BEGIN PERFORM pg_drop_replication_slot(''replica''); END'",
    );
    assert!(!changes.is_empty());
    target.run(&format!("INSERT INTO event VALUES ({})", changes.trim().replace('\n', "), (")));
    assert_eq!(target.ids("event"), all);
}
