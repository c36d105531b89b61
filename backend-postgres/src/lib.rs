//! PostgreSQL 13 to 18 as a source and a target of dbsubset.
//!
//! A row's id is its partition and `ctid`. Several connections read one exported snapshot, and rows travel by COPY.
//! An empty target's schema comes from `pg_dump`, which must be installed for that.

mod address;
mod capacity;
mod catalogue;
mod copy_binary;
mod copy_text;
mod dialect;
mod error;
mod fingerprint;
mod ids;
mod indexes;
mod options;
mod pool;
mod pooler;
mod schema;
mod scribe;
mod session;
mod shelf;
mod source;
mod spare;
mod target;
mod template;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Backend, OpenSource, OpenTarget, Shelf, Source, Target};
use dbsubset_model::DatabaseUrl;

pub use fingerprint::schema_fingerprint;
pub use options::url_of;
pub use template::{Scratch, Template};

/// The backend for `postgres://` and `postgresql://` URLs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Postgres;

#[async_trait]
impl Backend for Postgres {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        matches!(url.scheme().as_deref(), Some("postgres" | "postgresql"))
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(source::PgSource::open(request).await?))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        Ok(Arc::new(target::PgTarget::open(request).await?))
    }

    async fn shelf(&self, url: &DatabaseUrl, schema: &str) -> Result<Box<dyn Shelf>> {
        Ok(Box::new(shelf::PgShelf::open(url, schema).await?))
    }
}
