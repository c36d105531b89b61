//! Work tables in a schema of a source.

use async_trait::async_trait;
use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::backend::{Shelf, WORK_TABLE_PREFIX};
use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;
use itertools::Itertools;
use serde::Deserialize;

use crate::address::Address;
use crate::catalogue::naming;
use crate::session::{Session, json, settings};

#[derive(Deserialize)]
struct Line {
    text: String,
}

pub(crate) struct PgShelf {
    session: Session,
    schema: String,
}

impl PgShelf {
    pub(crate) async fn open(url: &DatabaseUrl, schema: &str) -> Result<Self> {
        let mut shelf =
            Self { session: Session::connect(&Address::parse(url)?).await?, schema: naming(Vec::new()).stored(schema) };
        match shelf
            .lines(&format!("SELECT nspname AS text FROM pg_namespace WHERE nspname = {}", literal(&shelf.schema)))
            .await?[..]
        {
            [] => Err(Error::invalid("there is no such schema")
                .advise("Create it, and grant this role CREATE and USAGE on it.")),
            _ => Ok(shelf),
        }
    }

    async fn lines(&mut self, query: &str) -> Result<Vec<String>> {
        Ok(self
            .session
            .ask(settings(true) + &json(query))
            .await?
            .many::<Line>()?
            .into_iter()
            .map(|line| line.text)
            .collect())
    }

    fn table(&self, name: &str) -> String {
        format!("{}.{}", quote(&self.schema), quote(&format!("{WORK_TABLE_PREFIX}{name}")))
    }

    /// A role that is read-only by default may still have been granted this one schema.
    async fn change(&mut self, script: String) -> Result<()> {
        self.session.run(format!("SET TRANSACTION READ WRITE; {} {script}", settings(true))).await
    }
}

#[async_trait]
impl Shelf for PgShelf {
    async fn list(&mut self) -> Result<Vec<String>> {
        let tables = self
            .lines(&format!("SELECT tablename AS text FROM pg_tables WHERE schemaname = {}", literal(&self.schema)))
            .await?;
        Ok(tables.iter().filter_map(|name| name.strip_prefix(WORK_TABLE_PREFIX)).map(str::to_owned).collect())
    }

    async fn read(&mut self, name: &str) -> Result<Vec<String>> {
        self.lines(&format!("SELECT content AS text FROM {} ORDER BY part", self.table(name))).await
    }

    async fn write(&mut self, name: &str, parts: &[&str]) -> Result<()> {
        let (table, rows) = (
            self.table(name),
            parts.iter().enumerate().map(|(at, part)| format!("({at}, {})", literal(part))).join(","),
        );
        self.change(format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (part, content) AS VALUES {rows}"))
            .await
    }

    async fn remove(&mut self, name: &str) -> Result<()> {
        self.change(format!("DROP TABLE {}", self.table(name))).await
    }
}
