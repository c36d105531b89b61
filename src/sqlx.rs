//! sqlx's pools, options and connections as sources and targets.

use std::sync::Arc;

use dbsubset_engine::{Error, ErrorKind, Result, Summary};
use dbsubset_model::{DatabaseUrl, ExtractionSet, LoaderSet};
use sqlx::pool::PoolConnection;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Sqlite, SqlitePool};

use crate::Database;
use crate::connection::{Lend, Reach};
use crate::driver::sqlite_error;

#[cfg(feature = "postgres")]
impl Database for &sqlx::postgres::PgConnectOptions {
    fn into_url(self) -> DatabaseUrl {
        dbsubset_backend_postgres::url_of(self)
    }
}

#[cfg(feature = "postgres")]
impl Database for &sqlx::PgPool {
    fn into_url(self) -> DatabaseUrl {
        self.connect_options().as_ref().into_url()
    }
}

/// Whether the options name something other than a plain file, so that only a connection can tell where it is.
fn needs_connection(options: &SqliteConnectOptions) -> bool {
    // sqlx has no getter for the mode, and panics on making a URL of some file names.
    let is_memory = options.clone().filename("x").to_url_lossy().query_pairs().any(|(_, value)| value == "memory");
    let name = options.get_filename().to_string_lossy();
    is_memory || name.is_empty() || name == ":memory:" || name.starts_with("file:")
}

/// The options must name a file. For an in-memory database, give its pool or fill its connection.
impl Database for &SqliteConnectOptions {
    fn into_url(self) -> DatabaseUrl {
        match needs_connection(self) {
            true => "sqlite::memory:".into(),
            false => format!("sqlite:{}", self.get_filename().display()).into(),
        }
    }
}

/// An in-memory database passes through a temporary file, for which the pool must have a connection free.
impl Database for &SqlitePool {
    fn into_url(self) -> DatabaseUrl {
        let options = self.connect_options();
        let url = options.as_ref().into_url();
        if needs_connection(&options) { url.attach(self.clone()) } else { url }
    }
}

fn unavailable(error: sqlx::Error) -> Error {
    Error::new(ErrorKind::Connection, format!("cannot use the SQLite connection: {error}")).caused_by(error)
}

impl Lend for sqlx::SqliteConnection {
    async fn lend<T: Send>(&mut self, work: impl FnOnce(&mut rusqlite::Connection) -> Result<T> + Send) -> Result<T> {
        let mut locked = self.lock_handle().await.map_err(unavailable)?;
        #[expect(unsafe_code, reason = "the backup API is the only way into a private in-memory database")]
        // SAFETY: the lock keeps the handle open and sqlx's worker away from it until after the borrower is dropped,
        // and a borrower does not close it.
        let borrower = unsafe { rusqlite::Connection::from_handle(locked.as_raw_handle().as_ptr()) };
        work(&mut borrower.map_err(sqlite_error)?)
    }
}

impl Lend for PoolConnection<Sqlite> {
    async fn lend<T: Send>(&mut self, work: impl FnOnce(&mut rusqlite::Connection) -> Result<T> + Send) -> Result<T> {
        (**self).lend(work).await
    }
}

/// The in-memory pools of one run, each with the file that stands in for it.
#[derive(Default)]
pub(crate) struct StagedPools {
    seen: Vec<(Arc<SqliteConnectOptions>, Reach)>,
    /// Positions in `seen`. Each connection is held, as its database may be its own.
    targets: Vec<(usize, PoolConnection<Sqlite>)>,
}

impl StagedPools {
    pub(crate) async fn begin(extraction: &mut ExtractionSet, loader: &mut LoaderSet) -> Result<Self> {
        let mut pools = Self::default();
        for source in &mut extraction.controllers {
            pools.stage(&mut source.url).await?;
        }
        for target in &mut loader.controllers {
            let connection = pools.stage(&mut target.url).await?;
            pools.targets.extend(connection.map(|connection| (pools.seen.len() - 1, connection)));
        }
        Ok(pools)
    }

    async fn stage(&mut self, url: &mut DatabaseUrl) -> Result<Option<PoolConnection<Sqlite>>> {
        let Some(pool) = url.attachment::<SqlitePool>().cloned() else { return Ok(None) };
        let options = pool.connect_options();
        let is_shared = options.get_filename().to_string_lossy().starts_with("file:");
        let is_same = |other: &Arc<SqliteConnectOptions>| {
            Arc::ptr_eq(other, &options) || is_shared && other.get_filename() == options.get_filename()
        };
        // One database has one stand-in, so that a target that is the source is refused as any other is.
        if let Some((_, reach)) = self.seen.iter().find(|(other, _)| is_same(other)) {
            *url = reach.url();
            return Ok(None);
        }
        let mut connection = pool.acquire().await.map_err(unavailable)?;
        let reach = Reach::of(&mut connection).await?;
        *url = reach.url();
        self.seen.push((options, reach));
        Ok(Some(connection))
    }

    pub(crate) async fn finish(self, mut summary: Summary) -> Result<Summary> {
        for (at, mut connection) in self.targets {
            self.seen[at].1.hand_over(&mut connection, &mut summary).await?;
        }
        Ok(summary)
    }
}
