//! The trait of a database that rows are taken from.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_model::{Catalogue, Command, KeyEnd, KeyId, Relation, TableId, TableName};

use super::{BatchStream, Details, Format, RowId, RowSet, RowSetBuilder, Scribe, Value, unsupported};
use crate::Result;

/// An open source database.
///
/// # Contract
/// - [`Source::pin`] is called once, before any rows are asked for. From then until [`Source::release`] every call
///   sees the same moment, and a row keeps its id.
/// - Calls overlap, up to the thread count. A backend that has fewer connections makes them wait.
/// - Only [`Source::execute`] may write.
/// - A row that exists but cannot be seen is an error, never a smaller answer.
/// - After an error or a dropped call, only `release` need work.
#[async_trait]
pub trait Source: Send + Sync {
    /// The tables and keys, as they were when the source was opened.
    fn catalogue(&self) -> &Catalogue;

    /// Opens the snapshot for these tables, the only ones whose rows will be asked for.
    ///
    /// Fails if their structure is no longer that of the catalogue. Gives a quick estimate for every table.
    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>>;

    /// The rows of a relation that pass a filter.
    async fn select(&self, request: Select<'_>) -> Result<RowSet>;

    /// Gives `sink` the position of each tuple of values with each row that it matches.
    async fn lookup(&self, _request: Lookup<'_>, _sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        Err(unsupported("look rows up by value"))
    }

    /// The names of the placeholders in a predicate, each once.
    fn placeholders(&self, _predicate: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Puts rows in the order of some columns, `true` for descending, with NULL last and ties by id.
    async fn sort(&self, _table: TableId, _rows: &RowSet, _order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        Err(unsupported("rank rows"))
    }

    /// Up to `limit` of the different values of a column, as text and without NULL.
    async fn distinct(&self, _relation: Relation, _column: usize, _limit: u64) -> Result<Vec<String>> {
        Err(unsupported("list a column's values"))
    }

    /// A better size for each table than [`Source::pin`] gave, exact where that is cheap; or none at all.
    async fn measure(&self) -> Result<Option<Vec<Size>>> {
        Ok(None)
    }

    /// A statement that would create an index on some columns, to show to the user.
    fn index_statement(&self, _columns: &KeyEnd) -> Option<String> {
        None
    }

    /// For each step, the rows that its link leads to from its rows.
    ///
    /// By default it gathers them from [`Source::pairs`]. A database that can join does it faster itself.
    async fn follow(&self, request: Follow<'_>) -> Result<Vec<RowSet>> {
        let mut answers = Vec::new();
        for step in request.steps {
            let mut reached = RowSetBuilder::default();
            if matches!(request.method, Method::Probe | Method::Scan { share: 0, .. }) {
                self.pairs(step.link, Some(step.rows), &mut |_, far| reached.push(far)).await?;
            }
            answers.push(reached.finish());
        }
        Ok(answers)
    }

    /// Gives `sink` each row that a link starts from with each row that it leads to, in any order.
    ///
    /// It starts from the rows of `from`, or from every row if that is `None`.
    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()>;

    /// Up to how many starting rows it is cheaper to [`Method::Probe`] a link than to [`Method::Scan`] it.
    ///
    /// It is 0 if, and only if, no index serves the link.
    fn probe_limit(&self, _link: &Link) -> u64 {
        0
    }

    /// Follows indexed links that form cycles, from each step's rows and then from every row reached, until no new
    /// row appears. Gives the rows that each link led to. A step may start from no rows.
    ///
    /// With `None` the engine goes round by round, and then through [`Source::pairs`].
    async fn follow_cycle(&self, _steps: &[Step<'_>]) -> Result<Option<Vec<RowSet>>> {
        Ok(None)
    }

    /// Streams the given columns of the given rows, each row once, in the order of their ids.
    fn read(&self, request: &Read, format: Format) -> BatchStream;

    /// A sum over the rows of a read that is equal, for two sources of one backend, only if their values are.
    ///
    /// It is a short cut for `verify`, which compares neutral values where there is none or the sums differ.
    async fn digest(&self, _request: &Read) -> Result<Option<u128>> {
        Ok(None)
    }

    /// What a target of another kind can use of the schema, beyond the catalogue, and what it cannot.
    async fn details(&self) -> Result<Details> {
        Ok(Details::default())
    }

    /// What writes a subset of it as a script, if it has a client that restores one.
    fn scribe(&self) -> Option<Arc<dyn Scribe>> {
        None
    }

    /// Whether a row of this table has the same id in a later run, unless it changes or moves.
    ///
    /// If not, a saved extraction holds its primary key instead.
    fn has_lasting_ids(&self, _table: TableId) -> bool {
        true
    }

    /// Where the database's sequences stand, as far as they may be read.
    async fn counters(&self) -> Result<Vec<Counter>> {
        Ok(Vec::new())
    }

    /// Runs a user's script, with the right to write. It is called only before `pin` or after `release`.
    async fn execute(&self, _command: &Command) -> Result<()> {
        Err(unsupported("run a script"))
    }

    /// Ends the snapshot, stops whatever still runs, and closes the connections. It may be called twice.
    async fn release(&self) {}

    /// What a target of the same backend downcasts to reach the source directly. A wrapper passes this through.
    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        None
    }
}

/// How big a table is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Its rows.
    pub rows: u64,
    /// Whether they were counted.
    pub exact: bool,
    /// The bytes that they take, without indexes; 0 if that is not known.
    pub bytes: u64,
}

/// Which way a link is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From a parent to the rows that reference it.
    Down,
    /// From a child to the rows that it references.
    Up,
}

/// A reference between two relations, and a way to follow it.
///
/// A child references a parent when the database's own foreign key check would say so. A NULL references nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Link {
    /// The referencing side.
    pub child: KeyEnd,
    /// The referenced side.
    pub parent: KeyEnd,
    /// The foreign key, if the schema declares one.
    pub key: Option<KeyId>,
    /// Which way it is followed.
    pub direction: Direction,
}

impl Link {
    /// The link along a declared key.
    pub fn along(catalogue: &Catalogue, key: KeyId, direction: Direction) -> Self {
        Self { child: catalogue[key].child.clone(), parent: catalogue[key].parent.clone(), key: Some(key), direction }
    }

    /// The same reference, followed the other way.
    pub fn reversed(&self) -> Self {
        Self { direction: self.orient(Direction::Up, Direction::Down).0, ..self.clone() }
    }

    /// The side that it is followed from.
    pub fn near(&self) -> &KeyEnd {
        if self.direction == Direction::Down { &self.parent } else { &self.child }
    }

    /// The side that it leads to.
    pub fn far(&self) -> &KeyEnd {
        if self.direction == Direction::Down { &self.child } else { &self.parent }
    }

    /// Puts something of the parent's and something of the child's in the order near, far; or the other way round.
    pub fn orient<T>(&self, parent: T, child: T) -> (T, T) {
        if self.direction == Direction::Down { (parent, child) } else { (child, parent) }
    }
}

/// A link, and the rows of its near side to follow it from.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// The link.
    pub link: &'a Link,
    /// The rows. They all lie in the near relation.
    pub rows: &'a RowSet,
}

/// How to find the far rows. It is a hint: either way gives the same rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Look each key up in an index.
    Probe,
    /// Read the far relation once for all steps.
    ///
    /// The engine makes `of` calls that differ only in `share`, and joins their answers. A backend that cannot
    /// divide a table answers in full for share 0 and gives no rows for the others.
    Scan {
        /// Which part of the relation to read, counted from 0.
        share: u64,
        /// How many parts there are.
        of: u64,
    },
}

/// What [`Source::follow`] is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Follow<'a> {
    /// One step for a probe; for a scan, up to [`Follow::MAX_STEPS`] that lead to the same relation. None is empty.
    pub steps: &'a [Step<'a>],
    /// How to find the rows.
    pub method: Method,
}

impl Follow<'_> {
    /// The most steps that share a scan.
    pub const MAX_STEPS: usize = 30;
}

/// Which rows a selection takes.
#[derive(Clone, Copy, Debug)]
pub enum Filter<'a> {
    /// Every row.
    All,
    /// Rows that meet a user's condition. It must be run as one expression, with no right to write.
    Predicate(&'a str),
    /// Rows that have no NULL in these columns.
    NotNull(&'a [usize]),
    /// Rows in which a column holds this text, as [`Source::distinct`] gave it.
    Equals(usize, &'a str),
}

/// What [`Source::select`] is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Select<'a> {
    /// The table or partition.
    pub relation: Relation,
    /// Which rows to take.
    pub filter: Filter<'a>,
    /// The only rows to consider, if not all.
    pub within: Option<&'a RowSet>,
    /// Stops after this many, whichever they are. It does not come with `within`.
    pub limit: Option<u64>,
}

impl<'a> Select<'a> {
    /// A selection among all rows of a relation.
    pub fn new(relation: impl Into<Relation>, filter: Filter<'a>) -> Self {
        Self { relation: relation.into(), filter, within: None, limit: None }
    }
}

/// How a tuple of values matches a row.
#[derive(Clone, Copy, Debug)]
pub enum Matcher<'a> {
    /// The row has those values in these columns.
    Columns(&'a [usize]),
    /// The row meets a user's predicate once its [`Source::placeholders`] are bound to them, as values.
    Predicate(&'a str),
}

/// What [`Source::lookup`] is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Lookup<'a> {
    /// The table or partition.
    pub relation: Relation,
    /// How the values are used.
    pub matcher: Matcher<'a>,
    /// The values. There is at least one tuple.
    pub tuples: &'a [Vec<Value>],
}

/// One value of each row that is read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// The column at this position.
    Column(usize),
    /// NULL.
    Null,
    /// This text, which is never SQL.
    Text(String),
    /// A user's expression over the row's columns. Like a predicate, it must run as one, with no right to write.
    Expression(String),
}

/// What [`Source::read`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Read {
    /// The table.
    pub table: TableId,
    /// Its rows. There is at least one.
    pub rows: RowSet,
    /// What to give of each. There may be nothing, for a table with no column to write.
    pub outputs: Vec<Output>,
}

/// Where a sequence stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// The sequence; or its table, where a table has its own counter.
    pub name: TableName,
    /// Its value, or `None` if that may not be read.
    pub value: Option<i64>,
    /// Whether that value has been handed out, and is not merely the next.
    pub used: bool,
    /// Whether the user wants the target's sequence of this name left as it is.
    pub frozen: bool,
}
