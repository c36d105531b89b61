//! Work tables, which keep saved extractions in a schema of the source.

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_backend_sql::qualified;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Shelf, WORK_TABLE_PREFIX};
use dbsubset_model::{DatabaseUrl, SchemaScope, TableName};
use itertools::Itertools;

use crate::address::Address;
use crate::error::{NAME_TAKEN, unless};
use crate::pool::Pool;
use crate::site::Site;
use crate::value::Bind;

pub(crate) struct OracleShelf {
    pool: Arc<Pool>,
    schema: String,
}

/// The name of the extraction that a table holds, if it is a work table.
pub(crate) fn work_name(table: &str) -> Option<String> {
    table.strip_prefix(&WORK_TABLE_PREFIX.to_uppercase()).map(str::to_lowercase)
}

impl OracleShelf {
    pub(crate) async fn open(url: &DatabaseUrl, written: &str) -> Result<Self> {
        let pool = Pool::new(Address::parse(url)?, &[]);
        let site = pool.run(Site::read).await?;
        // The name may be given as it is stored, or as in SQL.
        if site.schemas.iter().any(|schema| schema == written) {
            return Ok(Self { pool, schema: written.to_owned() });
        }
        let (naming, scope) = (site.naming(), SchemaScope { include: vec![written.to_owned()], exclude: Vec::new() });
        scope.check(&naming, &site.schemas)?;
        let schema = site.schemas.into_iter().find(|schema| scope.admits(&naming, schema)).unwrap_or_default();
        Ok(Self { pool, schema })
    }

    fn table(&self, name: &str) -> String {
        qualified(&TableName::qualified(&self.schema, format!("{WORK_TABLE_PREFIX}{name}").to_uppercase()))
    }
}

#[async_trait]
impl Shelf for OracleShelf {
    async fn list(&mut self) -> Result<Vec<String>> {
        let (schema, sql) = (self.schema.clone(), "SELECT table_name FROM all_tables WHERE owner = :1 ORDER BY 1");
        let tables = self.pool.run(move |db| db.list(sql, &[&schema])).await?;
        Ok(tables.iter().filter_map(|table| work_name(table)).collect())
    }

    async fn read(&mut self, name: &str) -> Result<Vec<String>> {
        let sql = format!("SELECT part_text FROM {} ORDER BY part_number", self.table(name));
        self.pool.run(move |db| db.list(&sql, &[])).await
    }

    async fn write(&mut self, name: &str, parts: &[&str]) -> Result<()> {
        let table = self.table(name);
        let rows = (0..).zip(parts).map(|(number, part)| vec![Bind::whole(number), Bind::text(part)]).collect_vec();
        let write = move |db: &crate::session::Session| {
            let columns = "part_number NUMBER(10) NOT NULL, part_text VARCHAR2(1000 CHAR)";
            unless(NAME_TAKEN, db.run(&format!("CREATE TABLE {table} ({columns})")))?;
            db.change(&format!("DELETE FROM {table}"), &[])?;
            let insert = format!("INSERT INTO {table} (part_number, part_text) VALUES (:1, :2)");
            rows.chunks(1_000).try_for_each(|rows| db.change_each(&insert, rows).map(drop))?;
            db.commit()
        };
        self.pool.run(write).await
    }

    async fn remove(&mut self, name: &str) -> Result<()> {
        let sql = format!("DROP TABLE {} PURGE", self.table(name));
        self.pool.run(move |db| db.run(&sql)).await
    }
}
