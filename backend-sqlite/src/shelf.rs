//! Work tables: in the source's own file, or in another beside it.

use std::path::PathBuf;

use async_trait::async_trait;
use dbsubset_backend_sql::quote;
use dbsubset_engine::backend::{Shelf, WORK_TABLE_PREFIX};
use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;
use rusqlite::Connection;

use crate::connections::blocking;
use crate::error::Outcome;
use crate::file;

pub(crate) struct SqliteShelf(PathBuf);

fn table(name: &str) -> String {
    quote(&format!("{WORK_TABLE_PREFIX}{name}"))
}

impl SqliteShelf {
    /// The schema `main` is the source's file. Any other is the file `SOURCE.SCHEMA`.
    pub(crate) fn open(url: &DatabaseUrl, schema: &str) -> Result<Self> {
        let path = file::path(url)?;
        match schema.to_ascii_lowercase() {
            _ if !path.is_file() => Err(Error::invalid("there is no such file").advise("Check the path.")),
            name if name == "main" => Ok(Self(path)),
            name if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                Ok(Self(file::side_file(&path, &format!(".{name}"))))
            }
            _ => {
                Err(Error::invalid("it cannot be part of a file's name").advise("Use letters, digits and underscores."))
            }
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.clone();
        blocking(move || work(&mut Connection::open(path)?)).await
    }

    async fn texts(&self, query: String) -> Result<Vec<String>> {
        self.run(move |db| Ok(db.prepare(&query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)).await
    }
}

#[async_trait]
impl Shelf for SqliteShelf {
    async fn list(&mut self) -> Result<Vec<String>> {
        let tables = if self.0.exists() {
            self.texts("SELECT name FROM sqlite_schema WHERE type = 'table'".to_owned()).await?
        } else {
            Vec::new()
        };
        Ok(tables.iter().filter_map(|name| name.strip_prefix(WORK_TABLE_PREFIX)).map(str::to_owned).collect())
    }

    async fn read(&mut self, name: &str) -> Result<Vec<String>> {
        self.texts(format!("SELECT content FROM {} ORDER BY part", table(name))).await
    }

    async fn write(&mut self, name: &str, parts: &[&str]) -> Result<()> {
        let (table, parts): (_, Vec<String>) = (table(name), parts.iter().map(|&part| part.to_owned()).collect());
        self.run(move |db| {
            let db = db.transaction()?;
            db.execute_batch(&format!(
                "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (part INTEGER PRIMARY KEY, content TEXT)"
            ))?;
            for part in parts {
                db.prepare_cached(&format!("INSERT INTO {table} (content) VALUES (?1)"))?.execute([part])?;
            }
            Ok(db.commit()?)
        })
        .await
    }

    async fn remove(&mut self, name: &str) -> Result<()> {
        let sql = format!("DROP TABLE {}", table(name));
        self.run(move |db| Ok(db.execute_batch(&sql)?)).await
    }
}
