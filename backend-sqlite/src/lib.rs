//! SQLite as a source and a target of dbsubset, on a bundled SQLite.
//!
//! A row's id is its `rowid`, or a number given to its primary key in a table that has none. Between two files the
//! rows stay inside SQLite, by `ATTACH`.

mod catalogue;
mod connections;
mod design;
mod dialect;
mod error;
mod file;
mod follow;
mod ids;
mod keys;
mod location;
mod lookup;
mod objects;
mod scribe;
mod shelf;
mod size;
mod snapshot;
mod source;
mod target;
mod value;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Backend, OpenSource, OpenTarget, Shelf, Source, Target};
use dbsubset_model::{Case, DatabaseUrl};

pub use location::path_of;

/// The backend for `sqlite:PATH` and bare paths.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sqlite;

#[async_trait]
impl Backend for Sqlite {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        // libpq's `host=... dbname=...` is not a path, and must not become the name of a new file.
        let is_conninfo = || ["host=", "dbname=", "password="].iter().any(|key| url.expose().contains(key));
        url.scheme().map_or_else(|| !is_conninfo(), |scheme| scheme == "sqlite")
    }

    fn case(&self) -> Case {
        Case::Ignored
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(source::SqliteSource::open(request).await?))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        Ok(Arc::new(target::SqliteTarget::open(request).await?))
    }

    async fn shelf(&self, url: &DatabaseUrl, schema: &str) -> Result<Box<dyn Shelf>> {
        Ok(Box::new(shelf::SqliteShelf::open(url, schema)?))
    }
}
