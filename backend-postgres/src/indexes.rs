//! What a table's indexes can look up, and what they keep unique.

use dbsubset_model::{Index, Table};
use serde::Deserialize;

use crate::types::Oid;

/// An index that can look keys up: each leading plain column, and the type that it compares.
pub(crate) type Lookup = Vec<(usize, Oid)>;

#[derive(Deserialize)]
pub(crate) struct IndexRow {
    pub(crate) relation: Oid,
    name: String,
    is_unique: bool,
    is_primary: bool,
    excludes: bool,
    predicate: Option<String>,
    expressions: Option<String>,
    columns: Vec<Option<(String, Oid, bool)>>,
}

impl IndexRow {
    /// The columns and expressions in which it forbids two rows to agree.
    pub(crate) fn kept_apart(&self) -> impl Iterator<Item = String> {
        let parts = self.columns.iter().flatten().map(|(name, ..)| name).chain(&self.expressions);
        parts.filter(|_| self.is_unique || self.excludes).cloned()
    }
}

pub(crate) fn lookup(index: &IndexRow, table: &Table) -> Lookup {
    let usable = |part: &Option<(String, Oid, bool)>| {
        let (name, compared, _) = part.as_ref().filter(|(.., own_collation)| *own_collation)?;
        Some((table.columns.iter().position(|column| column.name == *name)?, *compared))
    };
    // A key's lookup implies that its column is not NULL, and nothing else.
    let implied = |predicate: &String| {
        let first = index.columns.first().and_then(Option::as_ref);
        first.is_some_and(|(name, ..)| predicate.replace('"', "") == format!("({name} IS NOT NULL)"))
    };
    if index.predicate.as_ref().is_none_or(implied) && !index.excludes {
        index.columns.iter().map_while(usable).collect()
    } else {
        Lookup::new()
    }
}

pub(crate) fn add_index(index: &IndexRow, table: &mut Table) {
    let position = |part: &Option<(String, Oid, bool)>| {
        table.columns.iter().position(|it| part.as_ref().is_some_and(|part| it.name == part.0))
    };
    if let Some(columns) = index
        .columns
        .iter()
        .map(position)
        .collect::<Option<Vec<_>>>()
        .filter(|_| index.predicate.is_none() && !index.excludes)
    {
        if index.is_primary {
            table.primary_key.clone_from(&columns);
        }
        table.indexes.push(Index { name: index.name.clone(), columns, unique: index.is_unique });
    } else {
        table.unique_expressions.extend(index.kept_apart());
    }
}
