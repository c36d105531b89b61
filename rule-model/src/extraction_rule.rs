//! The rules of an extraction set.

use std::fmt;

use crate::{Command, KeyList};

/// What a rule of an extraction set does.
///
/// Tables are written as in SQL, and keys as `table(column, ...)` on the referencing side. Where a rule can apply to
/// several, names may hold `*`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ExtractionRule {
    /// Takes whole tables, as needed rows.
    AllRows(String),
    /// Takes each table of at most this many rows that no descent can reach, as needed rows.
    AllSmall(u64),
    /// Selects rows.
    WhereClause(Selector),
    /// Keeps only a sample of a table's seeds, or makes a sample of its rows seeds if no rule selects any.
    Sample(String, Sample),
    /// Lets no row become owned by descent into a table, or along a key.
    Skip(String),
    /// Makes needed rows too bring their children on a key, as needed rows.
    Follow(String),
    /// Does not fetch a nullable key's parent, and writes NULL where that is not chosen anyway.
    Cut(String),
    /// Limits the children that come along a key.
    Limit(String, Limits),
    /// A foreign key that the schema does not declare.
    Reference {
        /// The referencing columns.
        key: String,
        /// The referenced ones, as `table(column, ...)`, or as `table` for its primary key.
        parent: String,
    },
    /// A key whose first column names the table that its second references, as `table(type, id)`.
    Polymorphic(String),
    /// Says which table a polymorphic key's type name means, where its spelling does not.
    TypeName {
        /// The name as it is stored.
        name: String,
        /// The table.
        table: String,
    },
    /// Leads from rows of one table to rows of another, one way.
    TableToTable(TableToTable),
    /// Refuses the run if any row of these tables would be copied.
    Never(String),
    /// Refuses the run if these tables do not get the rows that are expected.
    Expect(String, Expectation),
    /// Runs a script. It is the only rule that can write to a source.
    Command(Stage, Command),
}

/// When a selection or a command runs, relative to the Table-To-Table rules of stage 2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Stage 1. The rows that a selection gives are seeds.
    #[default]
    First,
    /// Stage 3. The rows that a selection gives are needed rows, and commands run once the snapshot is released.
    Third,
}

/// Picks rows of one table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Selector {
    /// The table or partition.
    pub table: String,
    /// A condition in the database's own SQL. It may hold placeholders such as `:since`.
    pub predicate: Option<String>,
    /// Keys to take. With a predicate, each line gives values to its placeholders instead.
    pub keys: Option<KeyList>,
    /// Takes only a sample of the rows.
    pub sample: Option<Sample>,
    /// Whether the rows are tenants: no other row of the table may come, nor be descended to by way of others' rows.
    pub tenant: bool,
    /// Whether the rows are seeds or needed rows.
    pub stage: Stage,
}

impl Selector {
    /// Every row of a table, as seeds.
    pub fn of(table: impl Into<String>) -> Self {
        Self { table: table.into(), predicate: None, keys: None, sample: None, tenant: false, stage: Stage::First }
    }

    /// Only the rows that meet a condition.
    pub fn matching(mut self, predicate: impl Into<String>) -> Self {
        self.predicate = Some(predicate.into());
        self
    }

    /// Only the rows that a key list names.
    pub fn with_keys(mut self, keys: impl Into<KeyList>) -> Self {
        self.keys = Some(keys.into());
        self
    }

    /// Only a sample.
    pub fn sampled(mut self, sample: Sample) -> Self {
        self.sample = Some(sample);
        self
    }

    /// Fences the rows in as tenants.
    pub fn as_tenants(mut self) -> Self {
        self.tenant = true;
        self
    }

    /// Runs it in another stage.
    pub fn in_stage(mut self, stage: Stage) -> Self {
        self.stage = stage;
        self
    }
}

/// How many rows a repeatable sample takes. A larger sample contains a smaller one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    /// This share of them, from 0 to 100, rounded up to a whole row.
    Percent(f64),
    /// At most this many.
    Rows(u64),
}

/// Limits the rows that one link leads to. A row that is reached another way still comes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// A condition on those rows, in the database's own SQL.
    pub condition: Option<String>,
    /// How many of them each starting row brings.
    pub cap: Option<Cap>,
}

impl Limits {
    /// Only the rows that meet a condition.
    pub fn matching(condition: impl Into<String>) -> Self {
        Self { condition: Some(condition.into()), cap: None }
    }

    /// Only the first `rows` of each parent, in an order such as `placed DESC`.
    pub fn first(mut self, rows: u64, order: impl Into<String>) -> Self {
        self.cap = Some(Cap { rows, order: Some(order.into()) });
        self
    }
}

/// The most rows that each parent brings. It ranks all of a parent's children that meet the link's condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Cap {
    /// How many.
    pub rows: u64,
    /// Columns, each with ASC or DESC if wanted. NULL comes last, and the primary key breaks ties.
    pub order: Option<String>,
}

/// Which rows a written link starts from, and what the rows that it leads to become.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// From owned rows to owned rows, like a descent.
    #[default]
    Owned,
    /// From any chosen rows to needed rows, like a reference.
    Needed,
}

/// A one-way link over any columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableToTable {
    /// The table that it starts from, in the rule's controller.
    pub from: String,
    /// The table that it leads to.
    pub to: String,
    /// The controller of that table, if it is another.
    pub to_controller: Option<String>,
    /// The columns of `from` and of `to` that must be equal.
    pub on: Vec<(String, String)>,
    /// What it starts from and gives.
    pub reach: Reach,
    /// Limits on the rows of `to`.
    pub limits: Limits,
}

impl TableToTable {
    /// A link from owned rows to owned rows, with no columns yet.
    pub fn new(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            to_controller: None,
            on: Vec::new(),
            reach: Reach::Owned,
            limits: Limits::default(),
        }
    }

    /// Adds a pair of columns that must be equal.
    pub fn on(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.on.push((from.into(), to.into()));
        self
    }

    /// Looks for the table that it leads to in another controller.
    pub fn in_controller(mut self, name: impl Into<String>) -> Self {
        self.to_controller = Some(name.into());
        self
    }

    /// Sets what it starts from and gives.
    pub fn reaching(mut self, reach: Reach) -> Self {
        self.reach = reach;
        self
    }

    /// Limits the rows that it leads to.
    pub fn limited(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }
}

/// What a table should get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// Every row that the source has.
    All,
    /// No row.
    None,
    /// At least one row, but not all.
    Subset,
    /// At least and at most this many.
    Between(u64, u64),
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all rows"),
            Self::None => f.write_str("no rows"),
            Self::Subset => f.write_str("some rows but not all"),
            Self::Between(least, u64::MAX) => write!(f, "at least {least} rows"),
            Self::Between(least, most) => write!(f, "{least} to {most} rows"),
        }
    }
}
