//! A schema in terms that no one database owns, for an empty target of another kind than its source.

use std::collections::{HashMap, HashSet};

use dbsubset_model::{Column, ColumnType, KeyId, TableId, TableName};

use super::{KeyFacts, Value};

/// What a column gets when a row brings no value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ColumnDefault {
    /// This value.
    Value(Value),
    /// The day and time of the insert.
    Now,
    /// The day of the insert.
    Today,
    /// The time of day of the insert.
    TimeOfDay,
    /// The next number.
    Serial,
}

/// What becomes of referencing rows when their parent goes or changes its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyAction {
    /// The change is refused.
    #[default]
    Refuse,
    /// The change is refused at once, even if the key is checked later.
    Restrict,
    /// They go, or change, too.
    Cascade,
    /// Their key becomes NULL.
    SetNull,
    /// Their key gets its default.
    SetDefault,
}

/// When a foreign key is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyTiming {
    /// After each statement.
    #[default]
    Immediate,
    /// After each statement, unless a transaction puts it off.
    Deferrable,
    /// At the commit.
    Deferred,
}

/// How a foreign key is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyRules {
    /// What it does when a parent goes.
    pub on_delete: KeyAction,
    /// What it does when a parent changes its key.
    pub on_update: KeyAction,
    /// When it is checked.
    pub timing: KeyTiming,
}

/// What a source knows of its schema beyond its catalogue.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// The defaults that any database can have, by table and column. The engine reports the others.
    pub defaults: HashMap<(TableId, usize), ColumnDefault>,
    /// What each column is declared as that may hold values of any type. It gets that type if its values allow.
    pub intended: HashMap<(TableId, usize), ColumnType>,
    /// How each key is enforced.
    pub key_rules: HashMap<KeyId, KeyRules>,
    /// What only this kind of database can have, such as `view big_orders` or `trigger audit on orders`.
    pub unportable: Vec<String>,
}

/// The tables to create, with the names that the target is to give them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Design {
    /// The tables.
    pub tables: Vec<TableDesign>,
}

/// One table of a [`Design`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableDesign {
    /// Its name. The schema may not exist yet.
    pub name: TableName,
    /// Its columns, of which only the name, the neutral type and `nullable` count.
    pub columns: Vec<(Column, Option<ColumnDefault>)>,
    /// The columns of its primary key, if it has one.
    pub primary_key: Vec<String>,
    /// Its other indexes.
    pub indexes: Vec<IndexDesign>,
    /// Its foreign keys. Each references a primary key or a unique index.
    pub keys: Vec<KeyDesign>,
}

/// One index of a [`TableDesign`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IndexDesign {
    /// A name that nothing else in the design has, short enough for any database.
    pub name: String,
    /// Its columns.
    pub columns: Vec<String>,
    /// Whether it forbids duplicates.
    pub unique: bool,
}

/// One foreign key of a [`TableDesign`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyDesign {
    /// A name that nothing else in the design has, short enough for any database.
    pub name: String,
    /// Its two tables, and the referencing columns.
    pub facts: KeyFacts,
    /// The referenced columns.
    pub parent_columns: Vec<String>,
    /// How it is enforced.
    pub rules: KeyRules,
}

/// `stem`, or else that with the first number which makes it new to `taken`, where names are kept in lower case.
pub fn free_name(stem: &str, taken: &mut HashSet<String>) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
}
