//! A SQLite file as a target. A load is one transaction on one connection.

mod inspect;
mod merge;
mod session;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use dbsubset_engine::backend::{OpenTarget, Source, locked};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::TableName;
use rusqlite::{Connection, OpenFlags};

use crate::catalogue::Schema;
use crate::connections::{Connections, blocking};
use crate::error::Outcome;
use crate::file;
use crate::snapshot::Snapshot;
use merge::Merger;

/// How long to wait for another writer at the start.
const WRITER_TIMEOUT: Duration = Duration::from_secs(1);
/// Foreign keys must be off before BEGIN, or deleting would cascade. Deleted rows must not stay in the file.
const SETTINGS: &str =
    "PRAGMA foreign_keys = OFF; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000; PRAGMA threads = 2;";

/// A table, and the columns that are cut in some of its rows.
type MergedPart = (TableName, Vec<usize>);

pub(crate) struct SqliteTarget {
    path: PathBuf,
    identity: String,
    source: Option<Arc<Snapshot>>,
    /// Unset while the file is missing.
    connection: OnceLock<Arc<Connections>>,
    /// The schema that the file had, if it had one.
    prepared: Mutex<Option<Arc<Schema>>>,
    recreate: bool,
    /// What removes the schema that it had, if it is recreated.
    clearing: Mutex<String>,
    /// Whether the file is to be rewritten afterwards, so that no earlier row is left in a free page.
    is_masked: AtomicBool,
    emptied: Mutex<Vec<String>>,
    mergers: Mutex<HashMap<MergedPart, Arc<Merger>>>,
    created: AtomicBool,
    /// The identity of the file that the connection has open.
    opened_identity: OnceLock<String>,
    permits_errors: AtomicBool,
    is_committed: AtomicBool,
    /// Until the load begins, whether it may be.
    attached: AtomicBool,
    ignores_checks: AtomicBool,
}

fn snapshot_of(source: &Arc<dyn Source>) -> Option<&Arc<Snapshot>> {
    source.native()?.downcast_ref()
}

/// Opens the file and takes its write lock, so that what is inspected still holds when the load begins.
fn connect(path: &Path, source: Option<&Snapshot>) -> Outcome<Arc<Connections>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(WRITER_TIMEOUT)?;
    if db.is_readonly("main")? {
        return Err(Error::new(ErrorKind::Denied, "the file is read-only").advise("Check its rights.").into());
    }
    if let Some(source) = source.filter(|_| fs::metadata(path).is_ok_and(|file| file.len() == 0)) {
        db.execute_batch(&source.file_settings)?;
    }
    db.execute_batch(&format!("{SETTINGS} BEGIN IMMEDIATE"))?;
    Ok(Connections::new(db, 1, Box::new(|| None)))
}

impl SqliteTarget {
    pub(crate) async fn open(request: OpenTarget<'_>) -> Result<Self> {
        let path = file::path(request.url)?;
        let identity = file::identity(&path)
            .map_err(|error| Error::invalid(error.to_string()).advise("Check that its folder exists."))?;
        if request
            .sources
            .iter()
            .filter_map(snapshot_of)
            .any(|source| file::identity(&source.path).is_ok_and(|it| it == identity))
        {
            return Err(Error::refused("it is the source").advise("Name another file as the target."));
        }
        let target = Self {
            path,
            identity,
            source: request.feed.and_then(snapshot_of).cloned(),
            connection: OnceLock::new(),
            prepared: Mutex::default(),
            recreate: request.recreate,
            clearing: Mutex::default(),
            is_masked: AtomicBool::new(false),
            emptied: Mutex::default(),
            mergers: Mutex::default(),
            created: AtomicBool::new(false),
            opened_identity: OnceLock::new(),
            permits_errors: AtomicBool::new(false),
            is_committed: AtomicBool::new(false),
            attached: AtomicBool::new(request.feed.and_then(snapshot_of).is_some()),
            ignores_checks: AtomicBool::new(false),
        };
        if target.path.exists() {
            target.connect().await?;
        } else if request.url.scheme().is_none()
            && target.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("csv"))
        {
            return Err(Error::invalid("one CSV file cannot hold several tables").advise("Write `csv:DIR`."));
        } else if request.feed.is_none() {
            return Err(Error::invalid("there is no such file").advise("Check the path."));
        }
        Ok(target)
    }

    async fn connect(&self) -> Result<()> {
        let (path, source) = (self.path.clone(), self.source.clone());
        let connection = blocking(move || connect(&path, source.as_deref())).await?;
        self.connection.get_or_init(|| connection);
        self.opened_identity.get_or_init(|| file::identity(&self.path).unwrap_or_default());
        Ok(())
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static) -> Result<T> {
        self.connection.get().ok_or_else(|| Error::failed("the load has not begun"))?.run(work).await
    }

    fn source(&self) -> Result<Arc<Snapshot>> {
        self.source.clone().ok_or_else(|| Error::new(ErrorKind::Unsupported, "its source is not a SQLite file"))
    }

    fn schema_to_merge_into(&self) -> Result<Arc<Schema>> {
        locked(&self.prepared).clone().ok_or_else(|| Error::failed("it has no tables to merge into"))
    }
}
