//! What a verification finds.

use std::time::Duration;

use serde::Serialize;

/// How targets differ from their subset.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Every table that was compared, in every target.
    pub tables: Vec<TableCheck>,
    /// The keys that rows of a target break. Those that only the source's own orphans break are not listed.
    pub orphans: Vec<Orphans>,
    /// How long it all took.
    #[serde(rename = "seconds", serialize_with = "crate::summary::seconds")]
    pub time: Duration,
}

impl Verification {
    /// Whether every target holds exactly the subset.
    pub fn is_equal(&self) -> bool {
        self.orphans.is_empty() && self.tables.iter().all(TableCheck::is_equal)
    }
}

/// One table of one target. Without a primary key, a changed row counts as one missing and one extra.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TableCheck {
    /// The target's URL, without the password.
    pub target: String,
    /// The source's table.
    pub table: String,
    /// The rows that the subset has.
    pub rows: u64,
    /// Those that the target lacks.
    pub missing: Difference,
    /// Rows that only the target has.
    pub extra: Difference,
    /// Rows that have other values in the target.
    pub changed: Difference,
    /// Why its rows could not be compared.
    pub fault: Option<String>,
}

impl TableCheck {
    pub(super) fn new(target: String, table: String, rows: u64) -> Self {
        Self { target, table, rows, ..Self::default() }
    }

    /// Whether it holds exactly the subset's rows.
    pub fn is_equal(&self) -> bool {
        self.fault.is_none() && self.missing.rows + self.extra.rows + self.changed.rows == 0
    }
}

/// The rows that differ in one way.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// How many.
    pub rows: u64,
    /// The keys of a few, as `column = value`. A masked column's value is not shown.
    pub keys: Vec<String>,
}

/// Rows of a target that reference nothing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Orphans {
    /// The target's URL, without the password.
    pub target: String,
    /// The key, as `table(column, ...)`.
    pub key: String,
    /// How many rows.
    pub rows: u64,
}
