//! The safety rules, on servers that are busy, locked down, set up oddly, or the wrong ones.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use dbsubset::{ErrorKind, Event, Subset, TargetState};
use dbsubset_test_support::Engine::{self, Postgres, Sqlite};
use dbsubset_test_support::{Db, Proxy, Server};

use crate::{EVERYONE, GERMANS, NOBODY, SHOP, at_first, germans, notices, refused, shop_ids, shop_with};

fn name(db: &Db) -> String {
    db.run("SELECT current_database()")
}

/// Waits until a query gives true.
async fn until(db: &Db<'_>, query: &str) {
    for _ in 0..1000 {
        if db.run(query) == "t" {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never true: {query}");
}

fn sleepers(count: u32) -> String {
    format!(
        "SELECT count(*) = {count} FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )
}

fn on_port(url: String, port: u16) -> String {
    url.replace(&format!(":{}/", Server::shared().port), &format!(":{port}/"))
}

#[tokio::test]
async fn ddl_that_queues_behind_our_lock_neither_deadlocks_nor_changes_the_subset() {
    for ddl in ["VACUUM FULL line", "TRUNCATE line", "ALTER TABLE line ALTER id TYPE bigint"] {
        let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(SHOP));
        let slow =
            germans(&source).seed("orders", "id = 10 AND (SELECT true FROM pg_sleep(0.7))").copy_to(target.target());
        let run = tokio::spawn(slow.into_future());
        until(&source, &sleepers(1)).await;
        let mut other =
            Server::shared().psql("postgres", &name(&source)).args(["-c", "VACUUM orders", "-c", ddl]).spawn().unwrap();
        run.await.unwrap().unwrap();
        assert!(other.wait().unwrap().success() && shop_ids(&target) == GERMANS, "{ddl}");
    }
}

#[tokio::test]
async fn a_table_that_a_predicate_reads_cannot_pass_for_empty() {
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(SHOP));
    let mut other = source.session();
    let runner = at_first(
        |event| matches!(event, Event::RuleStarted { .. }),
        move || other.run("ALTER TABLE setting ALTER id TYPE bigint"),
    );
    let error = Subset::of(source.source())
        .seed("customer", "id IN (TABLE setting)")
        .runner(runner)
        .copy_to(target.target())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("setting was created, truncated or rewritten"), "{error}");
}

#[tokio::test]
async fn replay_that_ends_our_read_on_a_standby_is_named() {
    let primary = Server::start(&["fsync=off"]);
    let (shop, target) = (primary.database(&shop_with("")), Postgres.missing());
    let standby = primary.copy(true, &["max_standby_streaming_delay=0"]);
    let replica = std::mem::ManuallyDrop::new(Db::Postgres(&standby, name(&shop)));
    let run = tokio::spawn(
        Subset::of(replica.source())
            .seed("customer", "(SELECT true FROM pg_sleep(60))")
            .copy_to(target.target())
            .into_future(),
    );
    until(&replica, &sleepers(1)).await;
    shop.run("ALTER TABLE line ADD COLUMN x int");
    let error = run.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("max_standby_streaming_delay") && !target.exists(), "{error}");
}

#[tokio::test]
async fn select_on_the_subsets_tables_is_enough_and_a_missing_right_in_the_target_is_named() {
    let source =
        Postgres.database(&shop_with("RESET ROLE; ALTER TABLE line OWNER TO postgres; GRANT INSERT ON line TO PUBLIC"));
    source.run("REVOKE ALL ON setting FROM reader");
    let empty = Postgres.database("");
    assert!(
        notices(&germans(&source).copy_to(empty.target()).await.unwrap()).contains("left out table public.setting")
    );
    assert_eq!(empty.run("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'public'"), "app");
    for (change, words) in [
        ("ALTER TABLE line OWNER TO postgres", "may not read"),
        ("ALTER TABLE line OWNER TO postgres; GRANT SELECT, INSERT ON line TO app", "may not load"),
        (
            "ALTER TABLE product OWNER TO postgres; GRANT SELECT, INSERT, DELETE ON product TO app; ALTER TABLE line ADD FOREIGN KEY (id) REFERENCES product NOT VALID",
            "lacks REFERENCES",
        ),
    ] {
        let target = Postgres.database(&shop_with(&format!("RESET ROLE; {change}")));
        refused(germans(&source).copy_to(target.target()).replace(true), words).await;
        assert_eq!(shop_ids(&target), EVERYONE);
    }
}

#[tokio::test]
async fn storage_without_row_ids_and_a_missing_extension_are_refused_by_name() {
    let source = Postgres.database(
        "RESET ROLE; CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
         CREATE TABLE far (id int) PARTITION BY LIST (id); CREATE FOREIGN TABLE away PARTITION OF far DEFAULT SERVER files OPTIONS (filename '/dev/null');
         CREATE SCHEMA _timescaledb_internal; CREATE TABLE hyper (id int); CREATE TABLE _timescaledb_internal.chunk () INHERITS (hyper);
         CREATE EXTENSION earthdistance CASCADE; CREATE TABLE place (at earth); INSERT INTO place VALUES (NULL);
         CREATE SUBSCRIPTION feed CONNECTION 'password=s3cret' PUBLICATION p WITH (connect = false, slot_name = NONE);
         CREATE TABLE plain (id int); INSERT INTO plain VALUES (1)",
    );
    let target = Postgres.missing();
    for (table, words) in
        [("far", "public.away is a foreign table"), ("hyper", "hypertable"), ("place", "extension earthdistance")]
    {
        refused(Subset::of(source.source()).all(table).copy_to(target.target()), words).await;
    }
    let summary = Subset::of(source.url("postgres")).all("plain").copy_to(target.url("postgres")).await.unwrap();
    assert!(notices(&summary).contains("left out subscription feed") && !target.schema().contains("s3cret"));
    source.run("DROP SUBSCRIPTION feed");
}

#[tokio::test]
async fn the_source_is_known_by_any_way_to_it_and_a_clone_is_not_taken_for_it() {
    let source = Postgres.database(&shop_with(""));
    refused(
        germans(&source).copy_to(Proxy::start(Server::shared().port).redirect(&source.target())).replace(true),
        "it is the source",
    )
    .await;
    let file = Sqlite.database(&shop_with(""));
    let [soft, hard] = ["soft", "hard"].map(|name| file.path().with_extension(name));
    std::os::unix::fs::symlink(file.path(), &soft).and_then(|()| std::fs::hard_link(file.path(), &hard)).unwrap();
    for link in [soft, hard] {
        refused(germans(&file).copy_to(&link).replace(true), "it is the source").await;
    }
    let primary = Server::start(&["fsync=off"]);
    let shop = primary.database(&shop_with(""));
    let (clone, standby) = (primary.copy(false, &[]), primary.copy(true, &[]));
    let twin = Db::Postgres(&clone, name(&shop));
    germans(&shop).copy_to(twin.target()).replace(true).await.unwrap();
    let from_standby = Subset::of(standby.url("reader", &name(&shop))).seed("customer", "id = 1");
    from_standby.copy_to(twin.target()).replace(true).target_is_clone(true).await.unwrap();
    assert_eq!([shop_ids(&twin), shop_ids(&shop)], [GERMANS, EVERYONE]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_second_load_into_one_target_is_refused() {
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.database(SHOP));
        let second = germans(&source).copy_to(target.target()).replace(true);
        let meanwhile = move || {
            let refusal =
                thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(refused(second, "given twice")));
            refusal.join().unwrap();
        };
        germans(&source)
            .runner(at_first(|event| matches!(event, Event::LoadStarted { .. }), meanwhile))
            .copy_to(target.target())
            .await
            .unwrap();
        assert_eq!(shop_ids(&target), GERMANS);
    }
}

#[tokio::test]
async fn a_cut_connection_and_a_killed_session_are_taken_back() {
    let source = Postgres.database(&shop_with(""));
    for cut in [true, false] {
        let (target, proxy) = (Postgres.database(&shop_with("")), Proxy::start(Server::shared().port));
        let url = proxy.redirect(&target.target());
        let mut admin = target.session();
        let fault = move || {
            match cut {
            true => proxy.cut_connections(),
            false => admin.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND usename = 'app'; SELECT pg_sleep(0.2)"),
        }
        };
        let runner = at_first(|event| matches!(event, Event::RowsLoaded { .. }), fault);
        let error = germans(&source).runner(runner).copy_to(url).replace(true).await.unwrap_err();
        assert_eq!((error.kind(), error.target_state()), (ErrorKind::Connection, TargetState::RolledBack), "{error}");
        assert_eq!((shop_ids(&target).as_str(), target.schema()), (EVERYONE, source.schema()));
    }
}

#[tokio::test]
async fn dropping_the_future_cancels_the_servers_work_and_puts_the_target_back() {
    let (source, target) = (Postgres.database(&shop_with("")), Postgres.database(SHOP));
    let reading = germans(&source).seed("orders", "(SELECT true FROM pg_sleep(600))").copy_to(target.target());
    let writing = germans(&source).copy_to(target.target()).after("SELECT pg_sleep(600)");
    for (job, busy) in [(reading, &source), (writing, &target)] {
        let run = tokio::spawn(job.into_future());
        until(busy, &sleepers(1)).await;
        run.abort();
        until(busy, &sleepers(0)).await;
        // The rollback needs the runtime, which a query that waits for its locks would block.
        until(
            &target,
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND usename = 'app'",
        )
        .await;
        assert_eq!((shop_ids(&target).as_str(), target.schema()), (NOBODY, source.schema()));
    }
}

#[tokio::test]
async fn settings_that_differ_or_get_in_the_way_change_nothing() {
    let schema = "CREATE TYPE pair AS (at timestamptz, gap interval, x float8, raw bytea); CREATE TABLE t (id int, day date, p pair, word text);";
    let rows = "INSERT INTO t VALUES (1, '2020-02-03', ('2020-02-03 04:05+06', '-1 year +2 days -3 hours', 0.1::float8 + 0.2, '\\x00ff'), E'caf\\351')";
    let odd = "datestyle = 'SQL, DMY'; intervalstyle = sql_standard; extra_float_digits = -9; timezone = 'Asia/Kolkata'; bytea_output = escape;
               search_path = ''; statement_timeout = 200; idle_in_transaction_session_timeout = 50; standard_conforming_strings = off";
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let [source, prepared] = [(); 2].map(|()| Postgres.missing());
        for (db, settings) in
            [(&source, odd), (&prepared, "datestyle = German; timezone = 'America/Lima'; statement_timeout = 200")]
        {
            let Db::Postgres(server, name) = db else { unreachable!() };
            let role = if settings == odd { "reader" } else { "app" };
            let settings: String =
                settings.split(';').map(|it| format!("ALTER ROLE {role} IN DATABASE {name} SET {it};")).collect();
            server.run(
                "postgres",
                &format!("CREATE DATABASE {name} OWNER app ENCODING {encoding} TEMPLATE template0; {settings}"),
            );
            db.run(&format!("SET ROLE app; {schema} GRANT SELECT ON t TO reader"));
        }
        source.run(rows);
        let (missing, query) = (Postgres.missing(), "SELECT day, p, encode(textsend(word), 'hex') FROM public.t");
        let slow = "day = '03/02/2020' AND (SELECT true FROM pg_sleep(0.3))";
        Subset::of(source.source()).seed("t", slow).copy_to(prepared.target()).and_to(missing.target()).await.unwrap();
        let exact = |db: &Db| db.run(&format!("SET timezone = UTC; SET client_encoding = {encoding}; {query}"));
        assert!(
            exact(&prepared) == exact(&source)
                && exact(&missing) == exact(&source)
                && exact(&source).ends_with("636166e9")
        );
    }
}

#[tokio::test]
async fn few_free_connections_are_enough() {
    let server = Server::start(&["fsync=off"]);
    let source = server.database(&shop_with(""));
    for (limit, target) in [(2, server.missing()), (2, server.database("")), (1, server.database(SHOP))] {
        server.run(
            "postgres",
            &format!("ALTER ROLE reader CONNECTION LIMIT {limit}; ALTER ROLE app CONNECTION LIMIT {limit}"),
        );
        until(&source, "SELECT count(*) = 0 FROM pg_stat_activity WHERE usename IN ('reader', 'app')").await;
        germans(&source).all("setting").seed("orders", "id = 10").threads(8).copy_to(target.target()).await.unwrap();
        assert_eq!(shop_ids(&target), GERMANS);
    }
}

#[tokio::test]
async fn a_host_that_never_answers_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = Subset::of(format!("postgres://me@{}/db?connect_timeout=1", silent.local_addr().unwrap()))
        .all("t")
        .plan()
        .await
        .unwrap_err();
    assert!(error.kind() == ErrorKind::Connection && error.to_string().contains("no answer in 1 s"), "{error}");
}

#[tokio::test]
async fn names_and_values_are_never_sql() {
    let pieces = [
        "\"", "'", "\\", "\n", "$$", "$1", ";", "--", "/*", "*", ".", " ", "%s", ":x", "?", "(", ")", "|", "é", "]",
        "`", "A",
    ];
    for (seed, engine) in (0..12).flat_map(|seed| Engine::ALL.map(|engine| (seed, engine))) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut word =
            |letter: char| format!("{letter}{}", (0..6).map(|_| *rng.choice(&pieces).unwrap()).collect::<String>());
        let [parent, child, id, link, key, index, hidden] =
            ['p', 'c', 'i', 'l', 'k', 'x', 'h'].map(|letter| format!("\"{}\"", word(letter).replace('"', "\"\"")));
        let (value, serial) = (word('v'), if engine == Postgres { "serial" } else { "integer" });
        let script = format!(
            "CREATE TABLE {parent} ({id} {serial} PRIMARY KEY, v text); CREATE TABLE {hidden} (id integer);
             CREATE TABLE {child} (id integer PRIMARY KEY, {link} integer CONSTRAINT {key} REFERENCES {parent}, up integer REFERENCES {child});
             CREATE INDEX {index} ON {child} ({link});
             INSERT INTO {parent} VALUES (1, '{}'), (2, 'other'); INSERT INTO {child} VALUES (5, 1, NULL), (6, 2, NULL)",
            value.replace('\'', "''")
        );
        let (source, new, full) = (engine.database(&script), engine.missing(), engine.database(&script));
        source.try_run(&format!("REVOKE ALL ON {hidden} FROM reader")).ok();
        let subset =
            Subset::of(source.source()).seed(&parent, "v = :v").param("v", &value).follow(format!("{child}({link})"));
        subset
            .copy_to(new.target())
            .and_to(full.target())
            .replace(true)
            .await
            .unwrap_or_else(|error| panic!("{script}\n{error}"));
        assert_eq!(
            [new.ids(&child), full.ids(&child), full.schema()],
            ["5".to_owned(), "5".to_owned(), source.schema()],
            "{script}"
        );
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_statements_and_changes_nothing() {
    for engine in Engine::ALL {
        let (source, missing, full) =
            (engine.database(&shop_with("")), engine.missing(), engine.database(&shop_with("")));
        let job =
            germans(&source).runner(dbsubset::runner().dry_run(true)).copy_to(missing.target()).and_to(full.target());
        refused(job.clone(), "already holds rows").await;
        let summary = job.replace(true).after("DROP TABLE setting").await.unwrap();
        let [new, replaced] = [0, 1].map(|at| summary.targets[at].operations.join("\n"));
        assert!(
            new.contains("CREATE TABLE") && new.contains("orders_customer") && new.contains("-- 30-0006 Load Manager"),
            "{new}"
        );
        assert!(
            replaced.contains("DELETE FROM")
                && replaced.contains(r#""line" ("id", "order_id", "product_id")"#)
                && replaced.ends_with("DROP TABLE setting"),
            "{replaced}"
        );
        assert!(!missing.exists() && shop_ids(&full) == EVERYONE && full.schema() == source.schema());
    }
}

#[tokio::test]
#[ignore = "needs PostGIS; .ci/run installs it and runs this"]
async fn a_target_with_postgis_is_empty_and_geometry_arrives_whole() {
    let postgis = "RESET ROLE; CREATE EXTENSION postgis; SET ROLE app;";
    let source = Postgres.database(&format!(
        "{postgis} CREATE TABLE place (id int, at geometry(PointZ, 4326)); CREATE INDEX ON place USING gist (at);
         INSERT INTO place VALUES (1, 'SRID=4326;POINT(0.1 0.30000000000000004 3)'), (2, NULL)"
    ));
    let (target, systems) = (Postgres.database(postgis), "SELECT count(*) FROM spatial_ref_sys");
    Subset::of(source.source()).seed("place", "ST_X(at) > 0").copy_to(target.target()).replace(true).await.unwrap();
    assert_eq!(
        (target.rows("place", "true"), target.run(systems), target.schema()),
        (source.rows("place", "id = 1"), source.run(systems), source.schema())
    );
}

#[tokio::test]
#[ignore = "needs PgBouncer; .ci/run installs it and runs this"]
async fn pgbouncer_works_in_session_mode_and_is_named_in_transaction_mode() {
    let (source, folder) = (Postgres.database(&shop_with("")), tempfile::tempdir().unwrap());
    for mode in ["session", "transaction"] {
        let (target, port) =
            (Postgres.database(""), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let (users, settings) = (folder.path().join("users"), folder.path().join("ini"));
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {}\npool_mode = {mode}\n",
            Server::shared().port,
            users.display()
        );
        std::fs::write(&users, "\"app\" \"\"\n\"reader\" \"\"\n")
            .and_then(|()| std::fs::write(&settings, text))
            .unwrap();
        let as_root = std::os::unix::fs::MetadataExt::uid(&users.metadata().unwrap()) == 0;
        let mut command = tokio::process::Command::from(Command::new("pgbouncer"));
        let _pooler = command
            .args(as_root.then_some("--user=nobody"))
            .arg(settings)
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        (0..500)
            .find(|_| {
                TcpStream::connect(("127.0.0.1", port))
                    .inspect_err(|_| thread::sleep(Duration::from_millis(20)))
                    .is_ok()
            })
            .unwrap();
        let pooled = Subset::of(on_port(source.source(), port)).seed("customer", "id = 1");
        if mode == "session" {
            pooled.copy_to(on_port(target.target(), port)).await.unwrap();
        } else {
            refused(germans(&source).copy_to(on_port(target.target(), port)), "session mode").await;
            refused(pooled.clone().copy_to(target.target()), "session mode").await;
            target.run(&format!("SET ROLE app; {SHOP}"));
            pooled.copy_to(target.target()).await.unwrap();
        }
        assert_eq!(shop_ids(&target), GERMANS);
    }
}

#[tokio::test]
#[ignore = "needs two versions of PostgreSQL; .ci/run installs them and runs this"]
async fn rows_go_to_a_newer_server_but_not_to_an_older_one() {
    let start = |variable| {
        Server::start_with(&PathBuf::from(std::env::var_os(variable).expect(variable)), &["fsync=off"], |_| {})
    };
    let (oldest, newest) = (start("OLDEST_PG_BIN"), start("NEWEST_PG_BIN"));
    let (old, new, target) = (oldest.database(&shop_with("")), newest.missing(), oldest.database(SHOP));
    germans(&old).copy_to(new.target()).await.unwrap();
    refused(Subset::of(new.target()).all("line").copy_to(target.target()), "no older than the source").await;
    assert_eq!([shop_ids(&new), shop_ids(&target)], [GERMANS, NOBODY]);
}

#[tokio::test]
#[ignore = "needs root to mount a small disk; .ci/run runs this"]
async fn a_full_disk_is_named_and_the_load_taken_back() {
    let disk = tempfile::tempdir().unwrap();
    let shell =
        |script: &str| assert!(Command::new("sh").args(["-ec", script]).arg(disk.path()).status().unwrap().success());
    shell(r#"mount -t tmpfs -o size=12m tmpfs "$0"; mkdir "$0/pg"; chown nobody "$0/pg""#);
    let outcome = tokio::spawn(fill(disk.path().to_owned())).await;
    shell(r#"umount -l "$0""#);
    outcome.unwrap();
}

async fn fill(disk: PathBuf) {
    let script = format!(
        "CREATE TABLE t (id integer PRIMARY KEY, body text); INSERT INTO t SELECT n, '{}' FROM {}",
        "x".repeat(500),
        crate::selection::numbers(40_000)
    );
    let (server, file) = (Server::start(&["fsync=off"]), disk.join("small.db"));
    server.run(
        "postgres",
        &format!(
            "CREATE TABLESPACE small LOCATION '{}/pg'; CREATE DATABASE tight OWNER app TABLESPACE small",
            disk.display()
        ),
    );
    let (source, tight) = (server.database(&script), Db::Postgres(&server, "tight".to_owned()));
    let before = tight.schema();
    for (source, target) in [(Sqlite.database(&script), format!("sqlite:{}", file.display())), (source, tight.target())]
    {
        let error = Subset::of(source.source()).all("t").copy_to(target).await.unwrap_err();
        assert!(
            error.to_string().contains("Free some space") && error.target_state() == TargetState::RolledBack,
            "{error}"
        );
    }
    assert!(!file.exists() && tight.schema() == before);
}
