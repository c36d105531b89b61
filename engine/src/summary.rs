//! What a run reports when it has ended.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use dbsubset_model::RuleLabel;
use serde::{Serialize, Serializer};

use crate::{Advice, Notice};

pub(crate) fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

/// The result of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Every table of the sources, with or without chosen rows.
    pub tables: Vec<TableSummary>,
    /// The rules that ran: those of the extraction set, then those of the loader set.
    pub rules: Vec<RuleSummary>,
    /// The targets that were loaded.
    pub targets: Vec<TargetSummary>,
    /// What the user should know.
    pub notices: Vec<Notice>,
    /// Changes to the selection that may be wanted.
    pub advice: Vec<Advice>,
    /// How long it all took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
}

impl Summary {
    /// The number of rows in the subset.
    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).sum()
    }

    /// The name of one of its tables, with the controller in front if there are several.
    pub fn label(&self, table: &TableSummary) -> String {
        let is_alone = self.tables.first().map(|it| &it.controller) == self.tables.last().map(|it| &it.controller);
        if is_alone { table.table.clone() } else { format!("{}: {}", table.controller, table.table) }
    }

    /// The figures of one table, by its name in [`TableSummary::table`].
    pub fn table(&self, name: &str) -> Option<&TableSummary> {
        self.tables.iter().find(|table| table.table == name)
    }
}

/// The chosen rows of one table. Each row counts as one of seed, owned and needed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableSummary {
    /// The controller of its database.
    pub controller: String,
    /// Its name, as short as it can be written.
    pub table: String,
    /// Rows that a selection gave.
    pub seed: u64,
    /// Other rows that descend from a seed.
    pub owned: u64,
    /// Other rows that are referenced, or were asked for as needed rows.
    pub needed: u64,
    /// All of them.
    pub rows: u64,
    /// The rows that the source has.
    pub source_rows: u64,
    /// Whether those were estimated, and not counted.
    pub estimated: bool,
    /// The part of them that is chosen, from 0 to 1.
    pub share: f64,
    /// Roughly what the chosen rows and their index entries take. Only a plan works it out.
    pub bytes: Option<u64>,
    /// Whether it is a migration tool's history, which goes whole with a schema and is no part of the subset.
    pub migration_history: bool,
}

/// What one rule did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleSummary {
    /// The rule.
    pub rule: RuleLabel,
    /// What it does.
    pub description: String,
    /// For a Table-To-Table rule, the positions in [`Summary::tables`] of the tables that it leads from and to.
    pub link: Option<[usize; 2]>,
    /// Whether it leads from rows to those that they reference.
    pub is_ascent: bool,
    /// The rows that it reached or wrote.
    pub rows: u64,
    /// How long it took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
}

/// What one target got.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetSummary {
    /// Its URL, without the password.
    pub url: String,
    /// Whether it was given the source's schema.
    pub schema_created: bool,
    /// The tables that rows were written to.
    pub tables: Vec<TableLoad>,
    /// After a dry run, and only then, what would have been done: statements, and remarks that start with `--`.
    pub operations: Vec<String>,
}

/// The rows written to one table of one target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableLoad {
    /// The table.
    pub table: String,
    /// How many.
    pub rows: u64,
    /// How long its writes took, added up.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
}

/// Why some rows are in a subset, or that they are not.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// How many rows of the source were asked about.
    pub matched: u64,
    /// How many of those are in the subset.
    pub chosen: u64,
    /// A shortest chain from a selected row to one of them. It is empty if none is in the subset.
    pub chain: Vec<ChainLink>,
    /// How many rows are missing from the middle of a very long chain.
    pub omitted: usize,
}

impl Explanation {
    /// A chain holds at most this many of its first rows, and as many of its last.
    pub const ROWS_AT_EACH_END: usize = 500;
}

/// One row of a chain, and the rule that led to it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChainLink {
    /// The row's table.
    pub table: String,
    /// Its primary key, or else its first columns, as `column = value`.
    pub key: String,
    /// The rule.
    pub rule: RuleLabel,
    /// How the rule led to it.
    pub reason: Arc<str>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_AT_EACH_END: usize = 10;
        let hidden = SHOWN_AT_EACH_END..self.chain.len().saturating_sub(SHOWN_AT_EACH_END);
        for (at, ChainLink { table, key, rule, reason }) in self.chain.iter().enumerate() {
            match at {
                0 => write!(f, "   {table} ({key}): {reason} [{rule}]")?,
                _ if !hidden.contains(&at) => write!(f, "\n-> {table} ({key}): {reason} [{rule}]")?,
                SHOWN_AT_EACH_END => write!(f, "\n   ... {} more rows", hidden.len() + self.omitted)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// What a repair did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// Whether the target had a journal. If not, nothing was done.
    pub needed: bool,
    /// The tables that have their earlier rows again, and none of the load's.
    pub restored_tables: Vec<String>,
    /// Those of them that also keep rows which others have written or updated since the load began.
    pub tables_with_foreign_rows: Vec<String>,
    /// The tables that may be partly loaded. A version 1 journal does not identify a load's rows, so they stay.
    pub partial_tables: Vec<String>,
    /// How many keys, indexes and triggers were put back.
    pub restored: usize,
    /// The foreign keys that were valid, and came back unchecked because remaining rows break them.
    pub unvalidated_keys: Vec<String>,
    /// Whether a half-created schema was removed.
    pub schema_removed: bool,
    /// Whether a half-created schema stays because it has rows. It may lack keys, indexes and triggers.
    pub schema_incomplete: bool,
}
