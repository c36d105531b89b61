//! The builder that says which rows to take from one database.

use std::fmt;
use std::path::Path;

use dbsubset_engine::{Explanation, Finding, Result, Runner, Summary};
use dbsubset_model::{
    Budget, ExtractionRule, ExtractionSet, KeyList, Limits, LoaderSet, Sample, Selector, SetFile, SourceController,
};

use crate::staging::Staging;
use crate::{CopyJob, Database};

/// Which rows to take from one database.
///
/// A subset holds its seeds, every row that descends from them, and every row that those reference. Tables are
/// written as in the database's SQL, and keys as `table(column, ...)` on the referencing side.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let shop = folder.path().join("shop.db");
/// # dbsubset::demo::create_shop(&shop).await?;
/// use dbsubset::{KeyList, Subset};
///
/// let subset = Subset::of(&shop).keys("customer", KeyList::of("id", [7, 8])).skip("order_line").all("setting");
/// let plan = subset.clone().plan().await?;
/// assert_eq!(plan.table("orders").map(|table| table.rows), Some(8));
/// assert_eq!(subset.why("orders", "customer_id = 7").await?.chain[0].table, "customer");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Subset {
    set: ExtractionSet,
    runner: Runner,
}

impl Subset {
    /// An empty subset of a database.
    pub fn of(source: impl Database) -> Self {
        ExtractionSet::new(SourceController::new("source", source.into_url())).into()
    }

    /// The subset that an extraction set's XML file describes. Further rules go to its last controller.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(SetFile::open(path)?.extraction()?.into())
    }

    fn controller(mut self, change: impl FnOnce(SourceController) -> SourceController) -> Self {
        let last = self.set.controllers.pop();
        self.set.controllers.extend(last.map(change));
        self
    }

    /// Adds any rule, in block 01.
    pub fn rule(self, rule: ExtractionRule) -> Self {
        self.controller(|controller| controller.rule(1, rule))
    }

    /// Takes the rows of `table` that meet `predicate`, a condition in the database's own SQL, as seeds.
    pub fn seed(self, table: impl Into<String>, predicate: impl Into<String>) -> Self {
        self.rule(ExtractionRule::WhereClause(Selector::of(table).matching(predicate)))
    }

    /// Takes the rows that a key list names as seeds: a CSV file's path, or a [`KeyList`].
    ///
    /// If a seed predicate of the same table has placeholders with no value, the list's lines bind those instead.
    pub fn keys(self, table: impl Into<String>, keys: impl Into<KeyList>) -> Self {
        self.rule(ExtractionRule::WhereClause(Selector::of(table).with_keys(keys)))
    }

    /// Binds the placeholder `:name` in the seeds' predicates to a value, in place of any earlier one.
    pub fn param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        let name = name.into();
        self.set.parameters.retain(|(given, _)| *given != name);
        self.set.parameters.push((name, value.to_string()));
        self
    }

    /// Takes seeds with a fence: no other row of `table` comes, or else the run is refused.
    pub fn tenant(self, table: impl Into<String>, predicate: impl Into<String>) -> Self {
        self.rule(ExtractionRule::WhereClause(Selector::of(table).matching(predicate).as_tenants()))
    }

    /// Keeps a repeatable share, from 0 to 100, of a table's seeds, or of all its rows if it has none.
    pub fn percent(self, table: impl Into<String>, percent: f64) -> Self {
        self.rule(ExtractionRule::Sample(table.into(), Sample::Percent(percent)))
    }

    /// Keeps a repeatable number of a table's seeds, or of all its rows if it has none.
    pub fn limit(self, table: impl Into<String>, rows: u64) -> Self {
        self.rule(ExtractionRule::Sample(table.into(), Sample::Rows(rows)))
    }

    /// Makes samples and budgets take other rows.
    pub fn sample_seed(mut self, seed: u64) -> Self {
        self.set.seed = seed;
        self
    }

    /// Leaves seeds out until the subset fits.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.set.budget = Some(budget);
        self
    }

    /// Takes each table of at most this many rows that no descent can reach.
    pub fn all_small(self, rows: u64) -> Self {
        self.rule(ExtractionRule::AllSmall(rows))
    }

    /// Makes needed rows too bring their children on this key, as an invoice brings all its lines.
    pub fn follow(self, key: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Follow(key.into()))
    }

    /// Does not fetch this nullable key's parent, and writes NULL where that is not chosen anyway.
    pub fn cut(self, key: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Cut(key.into()))
    }

    /// Limits the descent along a key by a condition, a cap per parent, or both.
    ///
    /// ```
    /// # use dbsubset::{Limits, Subset};
    /// # let subset = Subset::of("shop.db");
    /// let subset = subset.descend("orders(customer_id)", Limits::matching("placed >= '2026-01-01'").first(5, "placed DESC"));
    /// ```
    pub fn descend(self, key: impl Into<String>, limits: Limits) -> Self {
        self.rule(ExtractionRule::Limit(key.into(), limits))
    }

    /// Adds a foreign key that the schema does not declare. `parent` is `table(column, ...)`, or a table alone.
    pub fn reference(self, key: impl Into<String>, parent: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Reference { key: key.into(), parent: parent.into() })
    }

    /// Adds a key, `table(type, id)`, whose type column names the parent's table as Rails and Laravel do.
    pub fn polymorphic(self, key: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Polymorphic(key.into()))
    }

    /// Says which table a polymorphic type name means, where its spelling does not.
    pub fn polymorphic_type(self, name: impl Into<String>, table: impl Into<String>) -> Self {
        self.rule(ExtractionRule::TypeName { name: name.into(), table: table.into() })
    }

    /// Refuses the run if any row of this table would be copied.
    pub fn never(self, table: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Never(table.into()))
    }

    /// Takes a whole table, with what it references but without its children.
    pub fn all(self, table: impl Into<String>) -> Self {
        self.rule(ExtractionRule::AllRows(table.into()))
    }

    /// Takes every row of every table, with no search.
    pub fn everything(self) -> Self {
        self.all("*")
    }

    /// Reads at a snapshot that another session holds open, such as a replication slot's. In Oracle it is an SCN.
    pub fn snapshot(self, name: impl Into<String>) -> Self {
        self.controller(|mut controller| {
            controller.snapshot = Some(name.into());
            controller
        })
    }

    /// Stops descent into a table, or along a key. Its seeds, and rows that others reference, still come.
    pub fn skip(self, table_or_key: impl Into<String>) -> Self {
        self.rule(ExtractionRule::Skip(table_or_key.into()))
    }

    /// Looks only at this schema, and at any other that is named this way.
    pub fn schema(self, name: impl Into<String>) -> Self {
        self.controller(|mut controller| {
            controller.schemas.include.push(name.into());
            controller
        })
    }

    /// Does not look at this schema.
    pub fn exclude_schema(self, name: impl Into<String>) -> Self {
        self.controller(|mut controller| {
            controller.schemas.exclude.push(name.into());
            controller
        })
    }

    /// Runs at most this many operations at once, on at most as many connections to each database.
    pub fn threads(mut self, threads: usize) -> Self {
        self.set.threads = Some(threads);
        self
    }

    /// Runs on this runner, for its progress events, cancellation or backends. Start from [`crate::runner`].
    pub fn runner(mut self, runner: Runner) -> Self {
        self.runner = runner;
        self
    }

    /// The extraction set that has been built.
    pub fn into_set(self) -> ExtractionSet {
        self.set
    }

    /// Finds the rows without loading them, and gives their figures and advice.
    pub async fn plan(mut self) -> Result<Summary> {
        let _staging = Staging::begin(&mut self.set, &mut LoaderSet::default()).await?;
        self.runner.plan(self.set).await
    }

    /// Explains why the rows of `table` that meet `predicate` are in the subset, or says that they are not.
    pub async fn why(mut self, table: impl Into<String>, predicate: impl Into<String>) -> Result<Explanation> {
        let _staging = Staging::begin(&mut self.set, &mut LoaderSet::default()).await?;
        self.runner.why(self.set, table, predicate).await
    }

    /// Lists the source's columns that look personal or secret, each with a mask for it.
    pub async fn scan(mut self) -> Result<Vec<Finding>> {
        let _staging = Staging::begin(&mut self.set, &mut LoaderSet::default()).await?;
        self.runner.scan(self.set).await
    }

    /// A job that copies the subset to a database. Await it to run it.
    pub fn copy_to(self, target: impl Database) -> CopyJob {
        self.into_job().and_to(target)
    }

    /// A job that loads the subset as a loader set's XML file says.
    pub fn load_with(self, loader_set: impl AsRef<Path>) -> Result<CopyJob> {
        Ok(CopyJob::new(self.runner, self.set, SetFile::open(loader_set)?.loader()?))
    }

    /// A job with no target yet, to give masks or other options to a fixture or to a connection's rows.
    pub fn into_job(self) -> CopyJob {
        CopyJob::new(self.runner, self.set, LoaderSet::default())
    }
}

impl fmt::Debug for Subset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subset").field("set", &self.set).finish_non_exhaustive()
    }
}

impl From<Subset> for CopyJob {
    fn from(subset: Subset) -> Self {
        subset.into_job()
    }
}

impl From<ExtractionSet> for Subset {
    /// Further rules go to the set's last controller.
    fn from(set: ExtractionSet) -> Self {
        Self { set, runner: crate::runner() }
    }
}
