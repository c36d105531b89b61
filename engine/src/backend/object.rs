//! The parts of a schema that a load switches off and on.

use dbsubset_model::TableName;
use serde::{Deserialize, Serialize};

/// What an [`Object`] is. Kinds are switched on in this order, and off in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ObjectKind {
    /// A bare table, or anything else that must exist before the rows.
    Schema,
    /// Data that rows name but do not hold, such as large objects. It goes with the rows.
    Attachment,
    /// An index, or a constraint that is one.
    Index,
    /// Another constraint that could reject the source's rows.
    Constraint,
    /// A foreign key.
    ForeignKey,
    /// A trigger, or anything else that must come after the keys.
    Trigger,
    /// What rewrites the statements on a table. It is off even where triggers may fire, since only some ways meet it.
    RewriteRule,
    /// What hides a table's rows from its owner. It is off while the table, or a key to or from it, is worked on.
    RowSecurity,
}

/// How to switch an object. Only the backend that wrote it reads it, and people in a dry run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// How to switch it on.
    pub on: String,
    /// How to switch it off.
    pub off: String,
}

/// What the engine must know of a foreign key in a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyFacts {
    /// The referencing table or partition.
    pub child: TableName,
    /// Its columns.
    pub columns: Vec<String>,
    /// The referenced table.
    pub parent: TableName,
    /// Whether the database vouches that every row meets the key. If it does not, the source's orphans may come.
    pub valid: bool,
}

/// A part of a target's schema that can be off or on. Its kind, table and name tell it from any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Object {
    /// What it is.
    pub kind: ObjectKind,
    /// Its table, never a partition; `None` if it has none.
    pub table: Option<TableName>,
    /// Its name.
    pub name: String,
    /// The name that a person knows it by, within its table.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// How to switch it.
    pub definition: Definition,
    /// Objects of one kind are switched on in ascending order of this, and those with the same side by side.
    pub stage: u32,
    /// Whether switching it lets others with this flag work on its table meanwhile.
    pub shares_table: bool,
    /// Whether foreign keys to its table may rest on it, so that it can be off only while they all are.
    pub supports_keys: bool,
    /// More about it, if it is a foreign key.
    pub key: Option<KeyFacts>,
    /// Why it could not be switched off and on again, and what to do about that.
    #[serde(skip)]
    pub obstacle: Option<String>,
}

impl Object {
    /// An object with nothing special about it.
    pub fn new(kind: ObjectKind, table: Option<TableName>, name: impl Into<String>, definition: Definition) -> Self {
        let name = name.into();
        Self {
            kind,
            table,
            label: name.clone(),
            name,
            definition,
            stage: 0,
            shares_table: false,
            supports_keys: false,
            key: None,
            obstacle: None,
        }
    }

    /// The tables that switching it locks.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.table.iter().chain(self.key.iter().map(|key| &key.parent))
    }

    pub(crate) fn identity(&self) -> (ObjectKind, Option<&TableName>, &str) {
        (self.kind, self.table.as_ref(), &self.name)
    }
}

/// Rows that broke a foreign key as it was switched on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The key.
    pub key: KeyFacts,
    /// How many rows.
    pub rows: u64,
    /// The distinct values of the key in them, up to [`Violation::MAX_VALUES`], as text with `, ` between columns.
    pub values: Vec<String>,
}

impl Violation {
    /// The most values that a backend reports.
    pub const MAX_VALUES: usize = 100_000;
}
