//! What a database must provide to be a source or a target.
//!
//! A [`Backend`] turns a URL into a [`Source`] to read from or a [`Target`] to load. It supplies primitives; the
//! engine decides what to ask for and in which order. Every call may be cancelled by dropping its future, and a
//! backend should then stop the work inside the database too.

mod design;
mod object;
mod rows;
mod scribe;
mod session;
mod shelf;
mod source;
mod target;
mod transfer;
mod value;

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_model::{Case, DatabaseUrl, SchemaScope};

pub use crate::event::{listed, locked};
pub use crate::graph::parents_first;
pub use crate::shape::fit::holds;
pub use crate::shape::moment::in_utc;
pub use crate::shape::number::Scientific;
use crate::{Error, ErrorKind, Result};
pub use design::{
    ColumnDefault, Design, Details, IndexDesign, KeyAction, KeyDesign, KeyRules, KeyTiming, TableDesign, free_name,
};
pub use object::{Definition, KeyFacts, Object, ObjectKind, Violation};
pub use rows::{RowId, RowSet, RowSetBuilder};
pub use scribe::Scribe;
pub use session::{
    BACKUP_TABLE_PREFIX, Backup, JournalWrite, JournaledSession, LoadSession, Merge, MergePart, RollbackOutcome,
};
pub use shelf::{Shelf, WORK_TABLE_PREFIX};
pub use source::{
    Counter, Direction, Filter, Follow, Link, Lookup, Matcher, Method, Output, Read, Select, Size, Source, Step,
};
pub use target::{
    Capabilities, Change, Count, ForeignRows, Intent, LoadKind, LoadMode, LoadRequest, SchemaPlan, Target,
    TargetMetadata,
};
pub use transfer::{Route, Rows, Transfer};
pub use value::{Batch, BatchStream, Edit, Format, Recoder, Text, Value, drain};

/// One kind of database.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Whether this backend is the one for a URL.
    fn accepts(&self, url: &DatabaseUrl) -> bool;

    /// What it does with the case of a name, for a schema that is named before a target is open.
    fn case(&self) -> Case {
        Case::Lower
    }

    /// Connects to a source and reads its catalogue. No snapshot is open yet.
    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>>;

    /// Connects to a target without changing it, or creating it if it is missing.
    ///
    /// It must refuse a target that another load is working on, and one that is a source, unless schemas are mapped
    /// and it sets [`TargetMetadata::is_source`].
    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>>;

    /// Connects, with the right to write, to the work tables in a schema of a source.
    async fn shelf(&self, _url: &DatabaseUrl, _schema: &str) -> Result<Box<dyn Shelf>> {
        Err(unsupported("keep work tables"))
    }
}

/// The backends of a run.
#[derive(Clone, Default)]
pub(crate) struct Backends(pub(crate) Vec<Arc<dyn Backend>>);

impl Backends {
    pub(crate) fn for_url(&self, url: &DatabaseUrl) -> Result<Arc<dyn Backend>> {
        self.0.iter().rev().find(|backend| backend.accepts(url)).cloned().ok_or_else(|| {
            Error::invalid(format!("no backend takes {url}"))
                .advise("Write postgres://USER@HOST/DATABASE, oracle://USER@HOST/SERVICE or sqlite:PATH. A target may also be FILE.sql, csv:DIR or sqlldr:DIR.")
        })
    }
}

/// What [`Backend::source`] is asked.
#[non_exhaustive]
pub struct OpenSource<'a> {
    /// Where the database is.
    pub url: &'a DatabaseUrl,
    /// The schemas whose tables the catalogue holds.
    pub schemas: &'a SchemaScope,
    /// A snapshot to read in place of a new one. A backend that cannot must refuse.
    pub snapshot: Option<&'a str>,
    /// The most calls that will overlap, and so the most connections worth having.
    pub threads: usize,
    /// A source whose values its own will be compared with. If that is of its kind, it must spell them alike.
    pub compared_with: Option<&'a Arc<dyn Source>>,
}

/// What [`Backend::target`] is asked.
#[non_exhaustive]
pub struct OpenTarget<'a> {
    /// Where the database is.
    pub url: &'a DatabaseUrl,
    /// The source whose rows it will get, with its snapshot open; `None` for a repair.
    pub feed: Option<&'a Arc<dyn Source>>,
    /// All sources of the run, the feed among them.
    pub sources: &'a [Arc<dyn Source>],
    /// Whether the user has declared it a clone, where the databases cannot tell.
    pub is_clone: bool,
    /// Whether to load a new database, which replaces this one at [`LoadSession::commit`]. A backend that cannot must refuse.
    pub recreate: bool,
    /// The stored names of the feed's schemas that the user has mapped, each with the target's.
    pub schemas: &'a [(String, String)],
    /// The most calls that will overlap.
    pub threads: usize,
}

impl<'a> OpenTarget<'a> {
    /// A request with no source, as for a repair.
    pub(crate) fn alone(url: &'a DatabaseUrl, threads: usize) -> Self {
        Self { url, feed: None, sources: &[], is_clone: false, recreate: false, schemas: &[], threads }
    }
}

/// The error of a backend that cannot do something, such as `rank rows`.
pub fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this kind of database cannot {what}"))
}
