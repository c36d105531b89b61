//! A database that rows are put into, before a load changes it.

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_model::{Catalogue, Command, TableName};

use super::{BatchStream, Design, Format, LoadSession, Object, Recoder, Route, Transfer, drain, unsupported};
use crate::{Notice, Result};

/// An open target, for one load.
///
/// # Contract
/// - Only [`Target::begin_load`] and the session that it returns change the target.
/// - Without a session, the last call is [`Target::close`]. With one, the session's end closes the target.
/// - While a session is open, [`Target::count_rows`] sees what it has written, and every row that others have committed.
#[async_trait]
pub trait Target: Send + Sync {
    /// What the engine may ask of it.
    fn capabilities(&self) -> Capabilities;

    /// What the target holds now. A missing database holds nothing.
    async fn inspect(&self) -> Result<TargetMetadata>;

    /// Counts rows, also those that row security hides, but no further than `limit` for each request.
    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>>;

    /// Reads `columns` of all rows of a small table as text, with an empty string for NULL.
    async fn read_text_rows(&self, _table: &TableName, _columns: &[String]) -> Result<Vec<Vec<String>>> {
        Err(unsupported("read the rows of a target"))
    }

    /// For each table, whether it has rows that the load in the journal did not write.
    ///
    /// Only a target that selects [`LoadMode::Journaled`] needs it.
    async fn find_foreign_rows(&self, _tables: &[TableName]) -> Result<Vec<ForeignRows>> {
        Err(unsupported("identify the rows of a load"))
    }

    /// The objects that give an empty target the source's schema. It gets a design unless it [`Capabilities::is_alike`].
    ///
    /// If the target has a journal, it must ignore the objects that the unfinished load has created.
    async fn plan_schema(&self, _design: Option<&Design>) -> Result<SchemaPlan> {
        Err(unsupported("create a schema"))
    }

    /// Fails if the load could not work. Returns the attachments of its rows.
    async fn check(&self, _intent: Intent<'_>) -> Result<Vec<Object>> {
        Ok(Vec::new())
    }

    /// Reads rows that are not the source's own, and fails if their table would reject one. It changes nothing.
    async fn validate_rows(&self, _transfer: &Transfer, rows: BatchStream) -> Result<()> {
        drain(rows).await
    }

    /// The fastest way for these rows to come from the source that the target was opened with.
    ///
    /// It gives a stream for `Via::Stream`. For `Via::Direct` and `Via::Link`, a stream refuses the run.
    fn route(&self, _transfer: &Transfer) -> Route {
        Route::Stream(Format::Neutral)
    }

    /// What lets the engine mask some columns of a transfer in its native stream. Without it they come as neutral values.
    fn recoder(&self, _transfer: &Transfer, _columns: &[usize]) -> Option<Recoder> {
        None
    }

    /// The statements that a change would run, for a dry run. It is called in place of that change.
    async fn describe(&self, _change: Change<'_>) -> Result<String> {
        Ok(String::new())
    }

    /// How `request` is made atomic. It is the last check before a change, and fails if a script is malformed.
    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode>;

    /// Starts the load, and creates the database if it is missing. After an error, nothing of it remains.
    ///
    /// It is never cancelled, so whatever may take long belongs in [`LoadSession::acquire_locks`].
    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, mode: LoadMode) -> Result<Arc<dyn LoadSession>>;

    /// Closes a target that has no session.
    async fn close(&self);
}

/// How a load is made atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    /// [`LoadSession::rollback`], or a crash, undoes all of it, definitions included.
    Transaction,
    /// Each operation commits. The engine journals it first, keeps replaced rows in backups, and undoes it from those.
    Journaled,
}

/// What a session is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadKind {
    /// Creating the schema, and loading it.
    NewSchema,
    /// Loading tables that exist.
    PreparedSchema,
    /// Merging into tables that exist.
    Merge,
    /// Undoing the load in the journal.
    #[default]
    Recovery,
}

/// All that a session will be asked to do. It is a view of the engine's load plan.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadRequest<'a> {
    /// What the session is for.
    pub kind: LoadKind,
    /// Whether the user allows it to delete or overwrite what the target holds.
    pub replace: bool,
    /// Whether the load continues after a failed operation, which must then leave nothing of itself behind.
    pub permits_errors: bool,
    /// Whether the target's triggers fire on the rows.
    pub fires_triggers: bool,
    /// Each chunk that [`LoadSession::bulk_copy`] will get.
    pub chunks: Vec<&'a Transfer>,
    /// The tables whose rows it deletes.
    pub truncated: Vec<&'a TableName>,
    /// The objects that it switches off or on.
    pub toggled: Vec<&'a Object>,
    /// The scripts that it runs.
    pub commands: Vec<&'a Command>,
}

/// The rows of a table that the load in the journal did not write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForeignRows {
    /// There are none.
    Absent,
    /// There are some, and the load's own can be deleted without them.
    Separable,
    /// There may be some, and they cannot be distinguished from the load's own.
    Inseparable,
}

/// A change whose statements only the backend knows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Change<'a> {
    /// [`Target::begin_load`] and [`LoadSession::acquire_locks`].
    Begin(&'a LoadRequest<'a>, LoadMode),
    /// [`LoadSession::truncate_tables`].
    Truncate(&'a [TableName]),
    /// [`LoadSession::bulk_copy`], for one chunk.
    Write(&'a Transfer),
    /// [`LoadSession::merge_rows`], for one part.
    Merge(&'a Transfer),
}

/// What a target can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether it takes its source's names, types and values as they are. If not, the engine fits each value to its column.
    pub is_alike: bool,
    /// Whether keys are checked only by switching them on, which may be done at any time.
    pub ignores_keys: bool,
    /// Whether [`LoadSession::merge_rows`] can switch objects off for its own transaction alone. If not, they are off meanwhile.
    pub switches_in_merge: bool,
    /// Whether [`LoadSession::bulk_copy`] must get all chunks of a table in one call.
    pub copies_whole_tables: bool,
    /// Whether each table must come in one write, as neutral values, in the order of its primary key.
    pub is_ordered: bool,
    /// Whether its ordered output holds a table's hidden row numbers, which then give the order in place of the key.
    pub orders_by_row_number: bool,
    /// Whether it keeps decimal numbers of more than 15 digits, or 18 whole ones, as text.
    pub spells_wide_decimals: bool,
    /// Whether its text may hold NUL and invalid UTF-8.
    pub takes_raw_text: bool,
    /// Whether it stores empty text and empty bytes as NULL.
    pub empty_is_null: bool,
    /// Whether it has [`LoadSession::execute_script`]. If not, a set with a Command rule for it is refused.
    pub runs_commands: bool,
}

/// What a target holds.
#[derive(Clone, Debug, Default)]
pub struct TargetMetadata {
    /// Text that is equal for two targets only if they are the same database, even one that is still missing.
    pub identity: String,
    /// Its tables, in all schemas, without the journal, the backups and the tables of extensions.
    pub catalogue: Catalogue,
    /// The objects that are on and can be switched off.
    pub objects: Vec<Object>,
    /// The journal's entries, in any order.
    pub journal: Vec<String>,
    /// The schema in which a table without one is created; `None` if it has no schemas.
    pub home: Option<String>,
    /// Whether it is its source's database. The engine then touches only the schemas that others are mapped to.
    pub is_source: bool,
    /// What holds data now and will be gone after [`LoadSession::commit`]: the tables of a database to recreate, or a file.
    pub superseded: Vec<String>,
}

/// Rows to count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    /// Their table or partition.
    pub table: TableName,
    /// Only rows that have no NULL in these columns count.
    pub not_null: Vec<String>,
}

impl Count {
    /// A request for all rows of `table`.
    pub fn of_table(table: &TableName) -> Self {
        Self { table: table.clone(), not_null: Vec::new() }
    }
}

/// How to create the source's schema.
#[derive(Clone, Debug, Default)]
pub struct SchemaPlan {
    /// Everything to switch on. Switching the objects of kind `Schema` off again removes it all.
    pub objects: Vec<Object>,
    /// What does not come along, and anything else that the user should know.
    pub notices: Vec<Notice>,
}

/// What a load is about to do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Intent<'a> {
    /// The rows that it will write.
    pub transfers: &'a [Transfer],
    /// The tables that it will empty first.
    pub emptied: &'a [TableName],
    /// Whether the user allows it to overwrite what the target holds.
    pub replace: bool,
    /// Whether it masks values, so that nothing of the rows that it replaces may stay in the target's files.
    pub is_masked: bool,
}
