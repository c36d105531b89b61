//! Fills a SQLite connection that a caller has open.
//!
//! No other connection can reach a private in-memory database. So it is saved to a temporary file, that is loaded like
//! any other, and the result is put back in one transaction.

use std::path::PathBuf;

use dbsubset_engine::{Error, Result, Summary, TargetState};
use dbsubset_model::DatabaseUrl;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode};
use tempfile::TempDir;

use crate::driver::{sqlite_error, temporary_folder};
use crate::{CopyJob, Subset};

/// An open connection to SQLite: sqlx's, one from its pool, or diesel's. It cannot be implemented outside this crate.
pub trait SqliteConnection: Lend {}

impl<C: Lend> SqliteConnection for C {}

mod sealed {
    pub trait Lend: Send {
        /// Lets `work` use the connection, which it must leave with no statement or transaction of its own.
        fn lend<T: Send>(
            &mut self,
            work: impl FnOnce(&mut rusqlite::Connection) -> crate::Result<T> + Send,
        ) -> impl Future<Output = crate::Result<T>> + Send;
    }
}

pub(crate) use sealed::Lend;

/// The file by which a run reaches the database of a connection.
pub(crate) enum Reach {
    OwnFile(PathBuf),
    StandIn(TempDir),
}

fn copy_whole(from: &Connection, to: &mut Connection) -> Result<()> {
    match Backup::new(from, to).and_then(|backup| backup.step(-1)) {
        Ok(StepResult::Done) => Ok(()),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseLocked) => Err(sqlite_error(error)),
        _ => Err(Error::refused("another connection is using the in-memory database")
            .advise("End its transaction or its query, then run again.")),
    }
}

impl Reach {
    pub(crate) async fn of(connection: &mut impl Lend) -> Result<Self> {
        connection
            .lend(|db| {
                if !db.is_autocommit() {
                    return Err(Error::refused("the connection is inside a transaction")
                        .advise("Fill it before the transaction begins."));
                }
                if db.is_readonly("main").map_err(sqlite_error)? {
                    return Err(Error::refused("the connection is read-only").advise("Open it for writing."));
                }
                if let Some(path) = db.path().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()) {
                    return Ok(Self::OwnFile(path));
                }
                let reach = Self::StandIn(temporary_folder()?);
                copy_whole(db, &mut Connection::open(reach.path()).map_err(sqlite_error)?)?;
                Ok(reach)
            })
            .await
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::OwnFile(path) => path.clone(),
            Self::StandIn(folder) => folder.path().join("in-memory.db"),
        }
    }

    pub(crate) fn url(&self) -> DatabaseUrl {
        self.path().as_path().into()
    }

    /// Gives the connection what its stand-in has been loaded with.
    pub(crate) async fn hand_over(&self, connection: &mut impl Lend, summary: &mut Summary) -> Result<()> {
        let (Self::StandIn(_), url) = (self, self.url().to_string()) else { return Ok(()) };
        let Some(target) = summary.targets.iter_mut().find(|target| target.url == url) else { return Ok(()) };
        target.url = "sqlite::memory:".to_owned();
        let outcome = connection.lend(|db| copy_whole(&Connection::open(self.path()).map_err(sqlite_error)?, db)).await;
        match outcome {
            Err(error) if summary.targets.len() > 1 => Err(error
                .during("an in-memory target is unchanged, though others are loaded")
                .leaving(TargetState::Loaded)),
            outcome => outcome,
        }
    }
}

impl CopyJob {
    /// Runs the job with an open SQLite connection as a target, besides any that it has.
    ///
    /// An empty database gets the source's schema, and a migrated one keeps its own. After a failure it is unchanged.
    /// The connection must be outside a transaction. An in-memory database passes through a temporary file, and loses
    /// what other connections write to it meanwhile.
    pub async fn fill(self, connection: &mut impl SqliteConnection) -> Result<Summary> {
        let reach = Reach::of(connection).await?;
        let mut summary = self.and_to(reach.url()).await?;
        reach.hand_over(connection, &mut summary).await?;
        Ok(summary)
    }
}

impl Subset {
    /// Copies the subset into an open SQLite connection, as [`CopyJob::fill`] does.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let shop = folder.path().join("shop.db");
    /// # dbsubset::demo::create_shop(&shop).await?;
    /// use sqlx::{Connection, SqliteConnection};
    ///
    /// let mut connection = SqliteConnection::connect("sqlite::memory:").await?;
    /// dbsubset::Subset::of(&shop).limit("customer", 5).fill(&mut connection).await?;
    /// let customers: i64 = sqlx::query_scalar("SELECT count(*) FROM customer").fetch_one(&mut connection).await?;
    /// assert_eq!(customers, 5);
    /// # Ok(()) }
    /// ```
    pub async fn fill(self, connection: &mut impl SqliteConnection) -> Result<Summary> {
        self.into_job().fill(connection).await
    }
}
