//! Files as targets of dbsubset: a SQL script, a folder of CSV files, or a folder for SQL*Loader.
//!
//! An output is written under a temporary name, and renamed once it is whole. The same rows give the same bytes.

mod csv;
mod folder;
mod script;
mod sqlldr;
mod staging;
mod target;

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_engine::backend::{Backend, OpenSource, OpenTarget, Source, Target};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::DatabaseUrl;

use target::{FileTarget, Layout};

/// The backend for `FILE.sql`, `FILE.sql.gz`, `csv:DIR` and `sqlldr:DIR`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Files;

#[async_trait]
impl Backend for Files {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        let is_script = || [".sql", ".sql.gz"].iter().any(|end| url.expose().to_ascii_lowercase().ends_with(end));
        url.scheme().map_or_else(is_script, |scheme| scheme == "csv" || scheme == "sqlldr")
    }

    async fn source(&self, _: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        Err(Error::new(ErrorKind::Unsupported, "a script or a folder of files cannot be read")
            .advise("Load it into a database first."))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        let source =
            request.feed.ok_or_else(|| Error::invalid("files are written whole or not at all, and need no repair"))?;
        let (scheme, text) = (request.url.scheme(), request.url.expose());
        let layout: Arc<dyn Layout> = match scheme.as_deref() {
            Some("csv") => Arc::new(csv::Csv { source: source.clone(), with_end_marks: Default::default() }),
            Some(_) => Arc::new(sqlldr::SqlLoader::default()),
            None if !request.schemas.is_empty() => {
                return Err(Error::invalid("a script has the source's schemas").advise("Leave `--map-schema` out."));
            }
            None => Arc::new(script::Script::new(source.as_ref(), text.to_ascii_lowercase().ends_with(".gz"))?),
        };
        let path = &text[scheme.map_or(0, |scheme| scheme.len() + 1)..];
        Ok(Arc::new(FileTarget::open(path, layout, source.clone(), request.threads)?))
    }
}
