//! A load in progress: the only calls that change a target.

use async_trait::async_trait;
use dbsubset_model::{Command, Switch, TableName};

use super::{BatchStream, Counter, Format, Object, Rows, Transfer, Violation, unsupported};
use crate::{Notice, Result};

/// The start of the name of each backup table. A catalogue does not list them.
pub const BACKUP_TABLE_PREFIX: &str = "dbsubset_backup_";

/// One load of one target.
///
/// # Contract
/// - The first call is [`LoadSession::acquire_locks`]. Then calls overlap, up to [`LoadSession::max_concurrency`].
/// - It ends with `prepare_commit`, `commit` and `finish`. After an error or a dropped call, also one of
///   `prepare_commit` or `commit`, the next call is `rollback`.
/// - With [`LoadRequest::permits_errors`](super::LoadRequest::permits_errors) the load continues after an error, and
///   the failed call must leave nothing of itself behind.
#[async_trait]
pub trait LoadSession: Send + Sync {
    /// How many calls may overlap.
    fn max_concurrency(&self) -> usize;

    /// Keeps other writers out of the tables that the load changes, if its mode allows that.
    ///
    /// The engine then counts their rows again.
    async fn acquire_locks(&self) -> Result<()>;

    /// Switches objects of one kind, in the given order.
    ///
    /// Switching off an object of [`Target::plan_schema`](super::Target::plan_schema) or an attachment that was never on
    /// does nothing. A foreign key that rows break is put back unchecked, and reported in the result; so is a key
    /// that is not valid, and that rows break.
    async fn toggle_objects(&self, _switch: Switch, _objects: &[Object]) -> Result<Vec<Violation>> {
        Err(unsupported("switch objects"))
    }

    /// Deletes all rows of these tables, and of no other. Only a load in one transaction calls it.
    ///
    /// Referencing tables come before the tables that they reference, and a key to one of them is on only if that
    /// table is small.
    async fn truncate_tables(&self, _tables: &[TableName]) -> Result<()> {
        Err(unsupported("delete rows in a transaction"))
    }

    /// Appends chunks of one table, value for value, and returns the row count. Calls for one table may overlap.
    ///
    /// The rows come by the way that [`Target::route`](super::Target::route) gave, or as neutral values. If they break
    /// a foreign key that is on, the error's kind is [`ErrorKind::BrokenKey`](crate::ErrorKind::BrokenKey).
    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64>;

    /// Inserts rows, or updates those that have their primary key and other values, all or none, with keys on.
    async fn merge_rows(&self, _request: Merge<'_>) -> Result<()> {
        Err(unsupported("merge rows"))
    }

    /// Moves sequences past the keys in `tables` and past the source's `counters`, never back, and rebuilds what is
    /// derived from the rows. It returns what the user should know.
    async fn reset_sequences(&self, _tables: &[TableName], _counters: &[Counter]) -> Result<Vec<Notice>> {
        Ok(Vec::new())
    }

    /// Runs a user's script. The script's own transaction statements must not end the load's transaction.
    async fn execute_script(&self, _command: &Command) -> Result<()> {
        Err(unsupported("run a script"))
    }

    /// The calls of a [journaled](super::LoadMode::Journaled) load. A target that never selects that mode has none.
    fn as_journaled(&self) -> Option<&dyn JournaledSession> {
        None
    }

    /// Does all that can fail in a commit, and takes every lock that it needs. Nothing is visible yet.
    ///
    /// The commit replaces all entries of the journal by `journal`. With none, no trace of the journal remains.
    async fn prepare_commit(&self, journal: &[String]) -> Result<()>;

    /// Makes the load durable and visible, in one step.
    async fn commit(&self) -> Result<()>;

    /// After the commit, removes what is left of the replaced rows, and closes the target.
    async fn finish(&self) -> Result<()>;

    /// Stops whatever still runs, rolls back what can be, and closes the target.
    ///
    /// It removes a database that the load created, unless another client has used that. After a failed
    /// [`LoadSession::commit`] it asks the database whether the commit took effect, and fails if it cannot tell.
    async fn rollback(&self) -> Result<RollbackOutcome>;
}

/// What a load needs whose operations commit one by one.
///
/// Such a session records which rows it writes, in the transaction that writes them, for as long as the journal has
/// its entries. A merge and a recovery record nothing.
#[async_trait]
pub trait JournaledSession: Send + Sync {
    /// Stores journal entries, which must survive any crash that a later change survives.
    async fn write_journal(&self, write: JournalWrite<'_>) -> Result<()>;

    /// Moves all rows of each table into its new backup table, in one step for each.
    async fn back_up_tables(&self, backups: &[Backup]) -> Result<()>;

    /// Deletes the rows that the load in the journal wrote to `table`, and moves those of `backup` back, in one step.
    ///
    /// A missing backup has no rows, so a second call changes nothing. With `replace` it deletes all rows, unless
    /// `backup` is named and missing. Without, it fails if a key would cascade the deletion to a row that is not the load's.
    async fn restore_table(&self, table: &TableName, backup: Option<&str>, replace: bool) -> Result<()>;

    /// Drops tables that the load in the journal created. Without `replace`, it fails at one that has foreign rows.
    async fn drop_tables(&self, tables: &[TableName], replace: bool) -> Result<()>;

    /// Drops those of these backup tables that exist.
    async fn drop_backups(&self, names: &[String]) -> Result<()>;
}

/// A table, and the backup table that keeps its rows until the commit.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Backup {
    /// The table.
    pub table: TableName,
    /// The backup table's name: [`BACKUP_TABLE_PREFIX`], then lower-case letters, digits and underscores.
    pub name: String,
}

/// What is left of a load after [`LoadSession::rollback`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackOutcome {
    /// Nothing.
    Complete,
    /// Whatever the journal lists.
    Journaled {
        /// Whether a script may have committed changes, which the journal does not list.
        has_committed_script: bool,
    },
    /// All of it: the commit reported an error, but took effect.
    Committed,
}

/// What [`LoadSession::merge_rows`] is asked.
#[non_exhaustive]
pub struct Merge<'a> {
    /// The rows. There are several tables only if their keys form a cycle. A table may have several parts.
    pub parts: Vec<MergePart<'a>>,
    /// What must be off while they are written, if it has [`switches_in_merge`](super::Capabilities::switches_in_merge).
    pub off: &'a [Object],
}

/// Some rows of a [`Merge`].
#[non_exhaustive]
pub struct MergePart<'a> {
    /// Where they go.
    pub transfer: &'a Transfer,
    /// The positions in [`Transfer::columns`] of the primary key.
    pub key: &'a [usize],
    /// Their format: the one that [`Target::route`](super::Target::route) gave for a stream, or the neutral one.
    pub format: Format,
    /// The rows. Read each part to its end before the next.
    pub rows: BatchStream,
}

/// A change to the journal. An entry is one line of text, of any length.
#[derive(Clone, Copy, Debug)]
pub enum JournalWrite<'a> {
    /// Adds entries, all or none.
    Append(&'a [String]),
    /// Replaces all entries, in one step. With none, no trace of the journal remains.
    Replace(&'a [String]),
}
