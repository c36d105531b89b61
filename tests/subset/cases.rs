//! Small schemas of the kinds that break subsetters, by each route and into each kind of target.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use dbsubset::Subset;
use dbsubset::model::Via;
use dbsubset_test_support::{Db, Engine};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) schema: String,
    /// The rows. A public database, of which nothing is expected, has its schema here too.
    pub(crate) data: String,
    pub(crate) seeds: Vec<BTreeMap<String, String>>,
    /// For each table that gets rows, a condition that picks them in the source.
    pub(crate) expect: BTreeMap<String, String>,
    pub(crate) after: Vec<Check>,
}

#[derive(Deserialize)]
pub(crate) struct Check {
    sql: String,
    returns: Option<String>,
}

impl Case {
    /// What builds the source.
    pub(crate) fn script(&self, engine: Engine) -> String {
        match engine {
            _ if self.name.ends_with(".gz") => self.data.clone(),
            Engine::Postgres => format!("{}\nRESET ROLE;\n{}", self.schema, self.data),
            Engine::Sqlite => format!("{}\n{}", self.schema, self.data),
        }
    }

    pub(crate) fn subset(&self, source: String) -> Subset {
        self.seeds.iter().fold(Subset::of(source), |subset, seed| subset.seed(&seed["table"], &seed["where"]))
    }

    #[track_caller]
    pub(crate) fn check_after(&self, target: &Db) {
        for Check { sql, returns } in &self.after {
            let value = target.run(sql);
            assert!(returns.as_ref().is_none_or(|expected| *expected == value), "{}: {sql} gave {value}", self.name);
        }
    }
}

pub(crate) fn cases(folder: &str) -> Vec<Case> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(folder)).unwrap();
    let case = |folder: fs::DirEntry| {
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        let name = folder.file_name().into_string().unwrap();
        Case {
            name,
            schema: read("schema.sql"),
            data: read("data.sql"),
            ..serde_json::from_str(&read("case.json")).unwrap()
        }
    };
    folders.map(|folder| case(folder.unwrap())).collect()
}

async fn check_all(engine: Engine, folder: &str, via: Via, prepared: bool) {
    for case in cases(folder) {
        let (source, name) = (engine.database(&case.script(engine)), &case.name);
        let target = if prepared { engine.database(&case.schema) } else { engine.missing() };
        let job = case.subset(source.source()).copy_to(target.target()).via(via.clone());
        let summary = job.await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(target.schema(), source.schema(), "{name}");
        for (table, condition) in &case.expect {
            assert_eq!(target.rows(table, "true"), source.rows(table, condition), "{name}: {table}");
        }
        assert!(summary.tables.iter().filter(|table| table.rows > 0).count() <= case.expect.len(), "{name}");
        case.check_after(&target);
    }
}

#[tokio::test]
async fn postgres_by_native_bytes() {
    check_all(Engine::Postgres, "pg", Via::Fastest, true).await;
}

#[tokio::test]
async fn postgres_by_neutral_values() {
    check_all(Engine::Postgres, "pg", Via::Neutral, false).await;
}

#[tokio::test]
async fn sqlite_by_attaching() {
    check_all(Engine::Sqlite, "sqlite", Via::Fastest, true).await;
}

#[tokio::test]
async fn sqlite_by_neutral_values() {
    check_all(Engine::Sqlite, "sqlite", Via::Neutral, false).await;
}
