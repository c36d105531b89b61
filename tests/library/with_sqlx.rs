//! sqlx's pools, options, connections and test macro.

use std::process::Command;

use dbsubset::fixtures::Fixture;
use dbsubset::{Database, Subset};
use dbsubset_test_support::{Engine, Server, output};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, Executor, PgConnection, PgPool, SqliteConnection, SqlitePool};
use tempfile::TempDir;

use crate::{ORDERS, ROWS, SCHEMA, assert_passes, assert_refused, child, fixture, germans, shop};

async fn orders(connection: &mut SqliteConnection) -> Vec<String> {
    sqlx::query_scalar(ORDERS).fetch_all(connection).await.unwrap()
}

async fn memory(script: &'static str) -> SqliteConnection {
    let mut connection = SqliteConnection::connect_with(&SqliteConnectOptions::new()).await.unwrap();
    connection.execute(script).await.unwrap();
    connection
}

#[tokio::test]
async fn pools_and_options_are_sources_and_targets() {
    let (source, file, back) = (shop(Engine::Postgres), Engine::Sqlite.missing(), Engine::Postgres.database(SCHEMA));
    let options = SqliteConnectOptions::new().filename(file.path()).journal_mode(SqliteJournalMode::Wal);
    let from = PgPool::connect(&source.source()).await.unwrap();
    Subset::of(&from).seed("customer", "id = 1").copy_to(&options).await.unwrap();
    let (from, to) = (SqlitePool::connect_with(options).await.unwrap(), PgPool::connect(&back.target()).await.unwrap());
    Subset::of(&from).everything().copy_to(&to).await.unwrap();
    assert_eq!(back.ids("orders"), "10,11");
    assert_refused(Subset::of(&to).everything().copy_to(&to).replace(true).await, "source");
}

#[tokio::test]
async fn in_memory_pools_are_sources_and_targets() {
    let connect = async || SqlitePool::connect("sqlite::memory:").await.unwrap();
    let (from, to) = (connect().await, connect().await);
    from.execute(SCHEMA).await.unwrap();
    from.execute(ROWS).await.unwrap();
    let subset = Subset::of(&from).seed("customer", "id = 2");
    assert_eq!(subset.clone().plan().await.unwrap().rows(), 2);
    let mut open_before = to.acquire().await.unwrap();
    assert_eq!(subset.clone().copy_to(&to).await.unwrap().targets[0].url, "sqlite::memory:");
    assert_eq!(orders(&mut open_before).await, ["20"]);
    assert_refused(subset.clone().copy_to(&from).replace(true).await, "it is the source");
    assert_refused(subset.copy_to(&*to.connect_options()).await, "names no file");
}

#[tokio::test]
async fn a_private_connection_is_filled_whether_empty_or_migrated() {
    for engine in Engine::ALL {
        let source = shop(engine);
        let mut migrated = memory("PRAGMA page_size = 1024").await;
        sqlx::migrate!("tests/library/migrations").run(&mut migrated).await.unwrap();
        assert!(orders(&mut migrated).await.is_empty());
        for mut connection in [memory("").await, memory("PRAGMA page_size = 16384").await, migrated] {
            let subset = germans(&source);
            let filling = tokio::spawn(async move { subset.fill(&mut connection).await.map(|_| connection) });
            let mut connection = filling.await.unwrap().unwrap();
            assert_eq!(orders(&mut connection).await, ["10", "11"]);
            assert!(connection.execute("INSERT INTO orders VALUES (30, 3)").await.is_err(), "its keys stay on");
        }
    }
}

#[tokio::test]
async fn a_connection_is_unchanged_after_a_failure() {
    let (source, mut connection) = (shop(Engine::Sqlite), memory(SCHEMA).await);
    connection.execute(ROWS).await.unwrap();
    assert_refused(germans(&source).fill(&mut connection).await, "already holds rows");
    let job = germans(&source).into_job().replace(true);
    job.clone().after("SELECT no_such_column").fill(&mut connection).await.unwrap_err();
    let mut transaction = connection.begin().await.unwrap();
    assert_refused(job.clone().fill(&mut *transaction).await, "inside a transaction");
    transaction.rollback().await.unwrap();
    assert_eq!(orders(&mut connection).await, ["10", "11", "20"]);
    job.fill(&mut connection).await.unwrap();
    assert_eq!(orders(&mut connection).await, ["10", "11"]);
}

#[tokio::test]
async fn options_keep_their_password_socket_certificates_and_settings() {
    const PASSWORD: &str = "s3cret @/#%";
    let mut data = std::path::PathBuf::new();
    let server = Server::start_configured(&["ssl=on", "ssl_ca_file=root.crt", "fsync=off"], |folder| {
        let script = "new() { name=$1; shift; openssl req -x509 -newkey rsa:2048 -nodes -keyout $name.key -out $name.crt \"$@\"; }
            signed='-CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost'
            new root -subj /CN=root; new server -subj /CN=localhost $signed; new client -subj /CN=app $signed
            printf 'local all postgres trust\\nlocal all all scram-sha-256\\n' > pg_hba.conf
            printf 'hostssl all all all scram-sha-256 clientcert=verify-full\\n' >> pg_hba.conf
            chown --reference=. *.key *.crt";
        output(Command::new("sh").args(["-ec", script]).current_dir(folder), b"").unwrap();
        data = folder.to_owned();
    });
    server.run("postgres", &format!("ALTER ROLE app PASSWORD '{PASSWORD}'"));
    let source = server.database(&format!("CREATE SCHEMA shop; SET search_path = shop; {SCHEMA}{ROWS}"));
    let name = source.run("SELECT current_database()");
    let base = PgConnectOptions::new_without_pgpass().port(server.port).username("app").password(PASSWORD);
    let (base, read) = (base.options([("search_path", "shop")]), |name| std::fs::read(data.join(name)).unwrap());
    let by_socket = base.clone().socket(data.parent().unwrap());
    let by_tls = base.host("localhost").ssl_mode(PgSslMode::VerifyFull).ssl_root_cert_from_pem(read("root.crt"));
    let by_tls = by_tls.ssl_client_cert_from_pem(read("client.crt")).ssl_client_key_from_pem(read("client.key"));
    for (options, target) in [(by_socket, "by_socket"), (by_tls, "by_tls")] {
        let subset = Subset::of(&options.clone().database(&name)).seed("customer", "id IN (SELECT id FROM setting)");
        // A missing target takes pg_dump, which must get in too.
        let job = subset.clone().copy_to(&options.clone().database(target));
        let (summary, error) = (job.clone().await.unwrap(), job.clone().await.unwrap_err());
        assert_eq!(server.run(target, "SELECT count(*) FROM shop.orders"), "2\n");

        let cache = TempDir::new().unwrap();
        let database = fixture(&cache, subset).postgres(&options.clone().database("postgres")).await.unwrap();
        let mut connection = PgConnection::connect_with(&database.pg_options().unwrap()).await.unwrap();
        assert_eq!(connection.fetch_all(ORDERS).await.unwrap().len(), 2);

        let files = format!("{} {}", job.clone().into_sets().0.to_xml(), (&options).into_url().for_file());
        let shown = format!("{job:?} {summary:?} {error} {error:?} {database:?} {files}");
        assert!(!shown.contains("s3cret") && !shown.contains("PRIVATE"), "{shown}");
    }
}

#[sqlx::test(migrations = "tests/library/migrations")]
async fn a_subset_goes_into_the_sqlite_database_of_the_macro(pool: SqlitePool) {
    germans(&shop(Engine::Sqlite)).copy_to(&pool).await.unwrap();
    assert_eq!(orders(&mut pool.acquire().await.unwrap()).await, ["10", "11"]);
}

#[sqlx::test(migrations = "tests/library/migrations")]
#[ignore = "the next test runs it, with DATABASE_URL set"]
async fn inside_the_macro(pool: PgPool) {
    let (source, cache) = (std::env::var("DATABASE_URL").unwrap(), TempDir::new().unwrap());
    let subset = Subset::of(source).schema("public");
    subset.clone().seed("customer", "id = 1").copy_to(&pool).await.unwrap();
    assert_eq!(sqlx::query_scalar::<_, String>(ORDERS).fetch_all(&pool).await.unwrap(), ["10", "11"]);
    let french = Fixture::new("french", subset.seed("customer", "id = 2")).cache_in(cache.path());
    french.replace(true).load_into(&pool).await.unwrap();
    assert_eq!(sqlx::query_scalar::<_, String>(ORDERS).fetch_all(&pool).await.unwrap(), ["20"]);
    sqlx::migrate!("tests/library/migrations").run(&pool).await.unwrap();
}

#[test]
fn a_subset_goes_into_the_postgres_database_of_the_macro() {
    let source = shop(Engine::Postgres);
    assert_passes(child("with_sqlx::inside_the_macro").env("DATABASE_URL", source.target()).spawn().unwrap());
}

#[tokio::test]
async fn a_busy_in_memory_target_does_not_hide_that_another_was_loaded() {
    let (source, file) = (shop(Engine::Sqlite), Engine::Sqlite.missing());
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    let mut reader = pool.begin().await.unwrap();
    reader.execute("SELECT * FROM sqlite_schema").await.unwrap();
    let error = germans(&source).copy_to(&pool).and_to(file.target()).await.unwrap_err();
    assert!(error.to_string().contains("another connection"), "{error}");
    assert_eq!((error.target_state(), file.ids("orders")), (dbsubset::TargetState::Loaded, "10,11".into()));
}
