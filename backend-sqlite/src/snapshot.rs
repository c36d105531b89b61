//! Makes several connections read a file at one moment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dbsubset_engine::backend::locked;
use dbsubset_engine::{Error, ErrorKind};
use dbsubset_model::TableId;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use url::Url;

use crate::catalogue::Schema;
use crate::error::Outcome;
use crate::file::side_file;
use crate::ids::Ids;

/// How long to wait for a writer that is committing.
const PATIENCE: Duration = Duration::from_secs(10);

/// We read in the file's order, so few pages are read twice, and reusing a few is cheaper than touching new memory.
const CACHED_PAGES: i64 = 64;

/// A source file, and what every connection to it shares.
pub(crate) struct Snapshot {
    pub(crate) path: PathBuf,
    uri: String,
    pub(crate) schema: Schema,
    pub(crate) ids: Arc<Ids>,
    schema_version: i64,
    /// The settings that a new file must be given before its first write.
    pub(crate) file_settings: String,
    /// The header fields that applications and migration tools read.
    pub(crate) header: String,
    /// For each virtual table, what sets it up after its creation.
    pub(crate) table_options: HashMap<String, String>,
    /// In WAL mode each connection has a moment of its own. This one is outside any transaction, and holds the
    /// data version from before ours began: while that stands, every reader sees the same.
    witness: Mutex<Option<(Connection, i64)>>,
    pub(crate) rowids: Mutex<Vec<Option<(i64, i64)>>>,
}

pub(crate) fn setting<T: rusqlite::types::FromSql>(db: &Connection, name: &str) -> rusqlite::Result<T> {
    db.pragma_query_value(Some("main"), name, |row| row.get(0))
}

fn connect(uri: &str, patience: Duration) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(uri, flags)?;
    db.busy_timeout(patience)?;
    Ok(db)
}

/// BEGIN alone pins nothing: it takes a read.
fn begin(db: &Connection) -> rusqlite::Result<i64> {
    db.execute_batch("BEGIN")?;
    setting(db, "schema_version")
}

fn prepare_for_reading(db: &Connection, database: &str, ids: &Arc<Ids>) -> rusqlite::Result<()> {
    db.pragma_update(Some(database), "cache_size", CACHED_PAGES)?;
    ids.install(db)
}

fn first_connection(path: &Path) -> Outcome<(String, Connection)> {
    if !path.is_file() {
        return Err(Error::invalid("there is no such file").advise("Check the path.").into());
    }
    let location = Url::from_file_path(path).map_err(|()| Error::invalid("the path cannot be opened"))?;
    let open =
        |uri: String| connect(&uri, PATIENCE).and_then(|db| setting::<i64>(&db, "schema_version").map(|_| (uri, db)));
    let is_filled = |suffix| side_file(path, suffix).metadata().is_ok_and(|file| file.len() > 0);
    match open(format!("{location}?mode=ro")) {
        // A WAL database in a folder where its side files cannot be made. No writer is at work, or they would exist.
        Err(error) if matches!(error.sqlite_error_code(), Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)) => {
            if is_filled("-wal") || is_filled("-journal") {
                let error = Error::new(
                    ErrorKind::Denied,
                    "its side file holds changes, which cannot be read from a read-only folder",
                );
                return Err(error
                    .advise("Copy the database and its -wal or -journal file to a writable folder.")
                    .into());
            }
            Ok(open(format!("{location}?mode=ro&immutable=1"))?)
        }
        opened => Ok(opened?),
    }
}

impl Snapshot {
    /// Reads the schema, and gives the connection that will hold the snapshot.
    pub(crate) fn open(path: PathBuf) -> Outcome<(Self, Connection)> {
        let (uri, db) = first_connection(&path)?;
        let schema_version = begin(&db)?;
        let schema = Schema::read(&db)?;
        let number = |name| setting::<i64>(&db, name).map(|value| format!("PRAGMA main.{name} = {value};"));
        let encoding = format!("PRAGMA encoding = '{}';", setting::<String>(&db, "encoding")?);
        let file_settings = encoding + &number("page_size")? + &number("auto_vacuum")?;
        let header = number("user_version")? + &number("application_id")?;
        let table_options =
            schema.modules.keys().map(|name| (name.clone(), Schema::full_text_options(&db, name))).collect();
        db.execute_batch("COMMIT")?;
        let (ids, rowids) = (Ids::new(&schema), Mutex::new(vec![None; schema.layouts.len()]));
        prepare_for_reading(&db, "main", &ids)?;

        Ok((
            Self {
                path,
                uri,
                schema,
                ids,
                schema_version,
                file_settings,
                header,
                table_options,
                witness: Mutex::default(),
                rowids,
            },
            db,
        ))
    }

    pub(crate) fn pin(&self, db: &Connection, tables: &[TableId]) -> Outcome<()> {
        if setting::<String>(db, "journal_mode")? == "wal" {
            let witness = connect(&self.uri, Duration::ZERO)?;
            let version = setting(&witness, "data_version")?;
            *locked(&self.witness) = Some((witness, version));
        }
        if begin(db)? != self.schema_version {
            // A Command may have added a helper table, which changes none of ours.
            let now = Schema::read(db)?;
            for &table in tables {
                let name = &self.schema.catalogue[table].name;
                if now.catalogue.find(name).is_none_or(|it| now.layout(it.table).sql != self.schema.layout(table).sql) {
                    return Err(Error::failed("it was altered while the run was starting")
                        .in_table(name)
                        .advise("Run again.")
                        .into());
                }
            }
        }
        Ok(())
    }

    /// Whether a reader that has just begun sees our moment. With a rollback journal, our lock keeps writers out.
    fn is_current(&self) -> bool {
        locked(&self.witness).as_ref().is_none_or(|(witness, version)| setting(witness, "data_version") == Ok(*version))
    }

    /// Another connection at our moment, if there can be one.
    pub(crate) fn join(&self) -> Option<Connection> {
        let db = connect(&self.uri, Duration::ZERO).ok()?;
        begin(&db).and_then(|_| prepare_for_reading(&db, "main", &self.ids)).ok()?;
        self.is_current().then_some(db)
    }

    /// Attaches the source to a target's transaction, and says whether that now sees our moment.
    pub(crate) fn attach(&self, db: &Connection, name: &str) -> bool {
        let attached = db.execute(&format!("ATTACH ?1 AS {name}"), [&self.uri]).and_then(|_| {
            prepare_for_reading(db, name, &self.ids)?;
            db.query_row(&format!("SELECT EXISTS (SELECT 1 FROM {name}.sqlite_schema)"), [], |_| Ok(()))
        });
        attached.is_ok() && self.is_current()
    }

    pub(crate) fn release(&self) {
        if let Some(witness) = &mut *locked(&self.witness) {
            // No version is negative, so no later reader passes for current.
            witness.1 = -1;
        }
    }
}
