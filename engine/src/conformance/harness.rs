//! What the suite needs from a backend's author.

use async_trait::async_trait;
use dbsubset_model::{Column, ColumnType, DatabaseUrl};

use crate::Result;
use crate::backend::Value;

/// Makes databases for the suite, by other means than the backend under test.
///
/// Names are plain words in lower case. Write them without quotes, and let the database fold them as it does.
#[async_trait]
pub trait Harness: Send + Sync {
    /// Makes a new database, or a new schema, that has these tables and no rows. Parents come before children.
    ///
    /// It must last as long as the harness.
    async fn create(&self, tables: &[TableSpec]) -> Result<Place>;

    /// Adds rows in the given order, and commits them. It must also work while a source has the table pinned.
    async fn insert(&self, place: &Place, table: &TableSpec, rows: &[Vec<Value>]) -> Result<()>;

    /// The predicate that a user would write for "this column holds this number".
    fn equals(&self, column: &str, number: i64) -> String;

    /// Whether the database has a type. Asked of `Boolean`, `Decimal`, `Date` and `Timestamp`; all have the others.
    fn has_type(&self, _neutral: &ColumnType) -> bool {
        true
    }

    /// Gives a table a trigger that fails every insert. `false` means that the database has no triggers.
    async fn forbid_inserts(&self, _place: &Place, _table: &TableSpec) -> Result<bool> {
        Ok(false)
    }

    /// A predicate, for any table, that keeps the database busy for at least a minute.
    fn slow_predicate(&self) -> Option<String> {
        None
    }
}

/// Where a [`Harness`] has put a set of tables.
#[derive(Clone, Debug)]
pub struct Place {
    /// The database, for a user who may read and load those tables.
    pub url: DatabaseUrl,
    /// The stored name of their schema, if places share a database. The suite then maps one schema to the other.
    pub schema: Option<String>,
}

/// A table to create.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableSpec {
    /// Its name.
    pub name: &'static str,
    /// Its columns, of which only the name, the neutral type and `nullable` count.
    pub columns: Vec<Column>,
    /// The columns of its primary key, if it has one.
    pub primary_key: &'static [&'static str],
    /// Columns that each get an index that is not unique.
    pub indexed: &'static [&'static str],
    /// Its foreign keys.
    pub keys: &'static [KeySpec],
}

impl TableSpec {
    /// The positions of those of the named columns that it has.
    pub fn positions(&self, names: &[&str]) -> Vec<usize> {
        names.iter().filter_map(|name| self.columns.iter().position(|column| column.name == *name)).collect()
    }
}

/// A foreign key to create.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeySpec {
    /// The referencing columns.
    pub columns: &'static [&'static str],
    /// The referenced table: an earlier one, or the key's own.
    pub parent: &'static str,
    /// The referenced columns, which are its primary key.
    pub parent_columns: &'static [&'static str],
}
