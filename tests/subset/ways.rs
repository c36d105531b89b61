//! Every case, and every public database, by each way that delivers rows. Each must give what a plain copy gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use dbsubset::{CopyJob, Subset, Via};
use dbsubset_test_support::{Db, Engine, Server, output};
use futures_util::FutureExt;
use itertools::Itertools;
use tempfile::TempDir;

use crate::cases::{Case, cases};

/// A table's rows by its name, as `schema.table` in PostgreSQL.
type Contents = BTreeMap<String, Vec<String>>;

fn contents(db: &Db, suffix: &str) -> Contents {
    let tables = match db {
        Db::Postgres(..) => db.run(&format!(
            "SELECT json_build_array(format('%I.%I', left(nspname, length(nspname) - {0}), relname), format('%I.%I', nspname, relname)) \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition AND right(nspname, {0}) = '{suffix}'",
            suffix.len()
        )),
        Db::Sqlite(_) => db.run(
            "SELECT json_array(name, '\"' || replace(name, '\"', '\"\"') || '\"') FROM pragma_table_list \
             WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite%'",
        ),
    };
    let table = |line| {
        serde_json::from_str::<[String; 2]>(line).map(|[name, written]| (name, db.rows(&written, "true"))).unwrap()
    };
    tables.lines().map(table).collect()
}

struct Trial<'t> {
    case: &'t Case,
    engine: Engine,
    source: Db<'static>,
    expected: Contents,
    folder: TempDir,
}

impl Trial<'_> {
    fn job(&self, target: &str) -> CopyJob {
        self.case.subset(self.source.source()).copy_to(target)
    }

    /// A database with the source's schema and no rows.
    fn prepared(&self) -> Db<'static> {
        self.engine.database(&self.case.schema)
    }

    #[track_caller]
    fn check_rows(&self, target: &Db) {
        let found = contents(target, "");
        for (table, rows) in &self.expected {
            assert_eq!(found[table].iter().find(|row| !rows.contains(row)), None, "{table}");
            assert_eq!(found[table].len(), rows.len(), "{table}");
        }
    }

    async fn check(&self, target: &Db<'_>) {
        self.check_rows(target);
        let verification = self.job(&target.url("postgres")).verify().await.unwrap();
        assert!(verification.is_equal(), "{verification:?}");
        self.case.check_after(target);
    }

    fn is_empty(&self) -> bool {
        self.expected.values().all(Vec::is_empty)
    }

    async fn recreate(&self) {
        let target = self.engine.database("CREATE TABLE outdated (id integer); INSERT INTO outdated VALUES (1)");
        let outcome = self.job(&target.target()).recreate(true).replace(true).await;
        if self.is_empty() {
            return assert!(outcome.unwrap_err().is_refusal() && target.ids("outdated") == "1");
        }
        outcome.unwrap();
        assert!(target.try_run("SELECT * FROM outdated").is_err());
        self.check(&target).await;
    }

    async fn direct(&self) {
        if self.engine == Engine::Sqlite {
            let target = self.prepared();
            self.job(&target.target()).via(Via::Direct).await.unwrap();
            return self.check(&target).await;
        }
        // The schema is made twice, and the first is moved aside.
        let both = self.prepared();
        let schemas =
            both.run("SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema|ext$)'");
        both.run(
            "SELECT format('ALTER SCHEMA %I RENAME TO %I', nspname, nspname || '_copy') FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema|ext$)' \\gexec
             CREATE SCHEMA public AUTHORIZATION app;
             SELECT format('ALTER EXTENSION %I SET SCHEMA public', extname) FROM pg_extension WHERE extnamespace = 'public_copy'::regnamespace \\gexec",
        );
        both.run(&format!(
            "SET ROLE app;\n{}",
            self.case
                .script(self.engine)
                .replace("CREATE SCHEMA ext;", "")
                .replace("CREATE EXTENSION", "CREATE EXTENSION IF NOT EXISTS")
        ));
        let before = contents(&both, "");
        let subset = schemas.lines().fold(self.case.subset(both.url("postgres")), Subset::schema);
        let copy =
            |name: &str| name.strip_suffix('"').map_or(format!("{name}_copy"), |start| format!("{start}_copy\""));
        let job =
            schemas.lines().fold(subset.copy_to(both.url("postgres")), |job, name| job.map_schema(name, copy(name)));
        job.clone().via(Via::Direct).await.unwrap();
        assert_eq!(contents(&both, "_copy"), self.expected);
        assert!(
            contents(&both, "")
                .iter()
                .all(|(table, rows)| !self.expected.contains_key(table) || before[table] == *rows)
        );
        assert!(job.verify().await.unwrap().is_equal());
    }

    async fn link(&self) {
        let target = self.engine.database("");
        target.add_link(&self.source, Server::shared().port);
        self.job(&target.target()).via(Via::Link("production".into())).await.unwrap();
        self.check(&target).await;
    }

    async fn work_tables(&self) {
        let (runner, target) = (dbsubset::runner(), self.engine.missing());
        let (extraction, loader) = self.job(&target.target()).into_sets();
        let schema = if self.engine == Engine::Postgres { "public" } else { "main" };
        let mut tables = runner.work_tables(self.source.url("postgres"), schema).await.unwrap();
        tables.save("kept", &runner.extract(extraction).await.unwrap().1, false).await.unwrap();
        runner.load(tables.open("kept").await.unwrap(), loader).await.unwrap();
        tables.remove("kept").await.unwrap();
        assert_eq!(contents(&target, "").keys().collect_vec(), self.expected.keys().collect_vec());
        self.check(&target).await;
    }

    async fn merge(&self) {
        let target = self.prepared();
        for _ in 0..2 {
            match self.job(&target.target()).merge(true).batch(if self.case.expect.is_empty() { 500 } else { 2 }).await
            {
                Err(error) if error.is_refusal() && error.to_string().contains("primary key") => {
                    return assert!(contents(&target, "").values().all(Vec::is_empty));
                }
                // A merge leaves constraints on, and these rows break one.
                Err(error) if self.case.name == "not-valid-foreign-key" => {
                    return assert!(error.to_string().contains("violates"), "{error}");
                }
                outcome => drop(outcome.unwrap()),
            }
        }
        self.check(&target).await;
    }

    async fn script(&self) {
        let (path, target) = (self.folder.path().join("subset.sql"), self.engine.database(""));
        self.job(path.to_str().unwrap()).await.unwrap();
        target.restore(&path);
        self.check(&target).await;
    }

    async fn csv(&self) {
        let (path, target) = (self.folder.path().join("csv"), self.prepared());
        self.job(&format!("csv:{}", path.display())).await.unwrap();
        target.restore(&path.join("load-postgres.sql"));
        self.check_rows(&target);
    }

    /// To the other engine and back again.
    async fn across(&self) {
        let (other, back) = (
            if self.engine == Engine::Postgres { Engine::Sqlite } else { Engine::Postgres }.missing(),
            self.prepared(),
        );
        let job = self.job(&other.target());
        if let Some((_, words)) = STOPS_ACROSS.iter().find(|it| it.0 == self.case.name) {
            let error = job.await.unwrap_err();
            return assert!(error.to_string().contains(words) && !other.exists(), "{error}");
        }
        job.clone().await.unwrap();
        let verification = job.verify().await.unwrap();
        assert!(verification.is_equal(), "{:?}", verification.tables.iter().filter(|it| !it.is_equal()).collect_vec());
        if !ONE_WAY.contains(&self.case.name.as_str()) {
            Subset::of(other.target()).everything().copy_to(back.target()).await.unwrap();
            // SQLite keeps no sign on a zero.
            back.try_run("UPDATE sample SET f4 = '-0', f8 = '-0' WHERE id = 3").ok();
            self.check_rows(&back);
        }
    }
}

/// Cases with values that the other engine cannot hold, and what the run then says.
const STOPS_ACROSS: [(&str, &str); 2] =
    [("mixed-storage-classes", "in the row"), ("generated-and-strict", "column extra, in the row (id = 3)")];
/// Cases that arrive, but whose way back would need options or gives the same values in another spelling.
const ONE_WAY: [&str; 7] = [
    "sakila.sqlite.sql.gz",
    "affinity-mismatch",
    "awkward-identifiers",
    "cross-type-keys",
    "missing-parents",
    "northwind.sqlite.sql.gz",
    "adventureworks-lt.sqlite.sql.gz",
];

async fn check_all(engine: Engine, cases: Vec<Case>) {
    let mut failures = Vec::new();
    for case in &cases {
        let (source, plain) = (engine.database(&case.script(engine)), engine.missing());
        case.subset(source.source()).copy_to(plain.target()).await.unwrap();
        let trial = Trial { case, engine, source, expected: contents(&plain, ""), folder: TempDir::new().unwrap() };
        let mut ways = vec![
            ("recreate", trial.recreate().boxed_local()),
            ("direct", trial.direct().boxed_local()),
            ("work tables", trial.work_tables().boxed_local()),
            ("merge", trial.merge().boxed_local()),
            ("script", trial.script().boxed_local()),
            ("across", trial.across().boxed_local()),
        ];
        if engine == Engine::Postgres {
            ways.extend([("link", trial.link().boxed_local()), ("csv", trial.csv().boxed_local())]);
        }
        for (way, work) in ways {
            if std::panic::AssertUnwindSafe(work).catch_unwind().await.is_err() {
                failures.push(format!("{}: {way}", case.name));
            }
        }
    }
    assert_eq!(failures, [""; 0]);
}

#[tokio::test]
async fn postgres_cases_arrive_by_every_way() {
    check_all(Engine::Postgres, cases("pg")).await;
}

#[tokio::test]
async fn sqlite_cases_arrive_by_every_way() {
    check_all(Engine::Sqlite, cases("sqlite")).await;
}

/// The databases of one engine in the folder `$PUBLIC_DATA`, which lists them in `datasets.json`.
pub(crate) fn public(engine: Engine) -> Vec<Case> {
    let folder = std::env::var("PUBLIC_DATA").expect("PUBLIC_DATA names no folder");
    let index: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(Path::new(&folder).join("datasets.json")).unwrap()).unwrap();
    let case = |entry: &serde_json::Value| {
        let name = entry["file"].as_str().unwrap().to_owned();
        let data = output(Command::new("gzip").arg("-dc").arg(Path::new(&folder).join(&name)), b"").unwrap();
        let seeds = vec![serde_json::from_value(entry["seed"].clone()).unwrap()];
        let data = if engine == Engine::Sqlite && !data.contains("BEGIN TRANSACTION") {
            format!("PRAGMA synchronous = OFF;\n{data}")
        } else {
            data
        };
        let mut case = Case { name, seeds, data, ..Case::default() };
        case.schema = engine.database(&case.script(engine)).schema_script();
        case
    };
    let engine_name = if engine == Engine::Postgres { "pg" } else { "sqlite" };
    index.iter().filter(|entry| entry["engine"] == engine_name).map(case).collect()
}

#[tokio::test]
#[ignore = "needs the public sample databases, in the folder PUBLIC_DATA"]
async fn public_databases_arrive_by_every_way() {
    for engine in Engine::ALL {
        check_all(engine, public(engine)).await;
    }
}
