//! Oracle Database, 19c and later, as a source and a target of dbsubset. It needs no Oracle client.

mod address;
mod dictionary;
mod error;
mod pool;
mod script;
mod session;
mod shelf;
mod site;
#[cfg(test)]
mod snapshots;
mod source;
mod target;
mod types;
mod value;

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Backend, OpenSource, OpenTarget, Shelf, Source, Target};
use dbsubset_model::{Case, DatabaseUrl};

/// The backend for `oracle://USER:PASSWORD@HOST:PORT/SERVICE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Oracle;

#[async_trait]
impl Backend for Oracle {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        url.scheme().as_deref() == Some("oracle")
    }

    fn case(&self) -> Case {
        Case::Upper
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(source::OracleSource::open(request).await?))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        Ok(Arc::new(target::OracleTarget::open(request).await?))
    }

    async fn shelf(&self, url: &DatabaseUrl, schema: &str) -> Result<Box<dyn Shelf>> {
        Ok(Box::new(shelf::OracleShelf::open(url, schema).await?))
    }
}
