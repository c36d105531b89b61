//! The structure of one database: its tables and the keys between them.

use std::collections::HashMap;
use std::ops::{self, RangeInclusive};

use itertools::Itertools;

use crate::{Column, Naming, TableName, mentions};

/// A table's position in its [`Catalogue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId(pub usize);

/// A foreign key's position in its [`Catalogue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyId(pub usize);

/// A table. A partitioned table is one table; a table that inherits from another is a table of its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// Its exact name.
    pub name: TableName,
    /// Its columns. Everything else refers to a column by its position here.
    pub columns: Vec<Column>,
    /// The columns of the primary key; none if it has none.
    pub primary_key: Vec<usize>,
    /// The indexes that cover plain columns of every row.
    pub indexes: Vec<Index>,
    /// The SQL of whatever else must differ between rows: by an index on expressions, on some rows or on one partition,
    /// by an exclusion constraint, or through a generated column that is unique.
    pub unique_expressions: Vec<String>,
    /// Whether it is a full-text index that keeps its own copy of the text.
    pub is_search_index: bool,
    /// Its partitions, at every level.
    pub partitions: Vec<Partition>,
    /// The tables whose columns it inherits.
    pub inherits: Vec<TableName>,
    /// Why this connection cannot read it as a source or write it as a target, and what to do about that.
    pub obstacle: Option<String>,
}

impl Table {
    /// A table with no key, index or partition.
    pub fn new(name: TableName, columns: Vec<Column>) -> Self {
        Self {
            name,
            columns,
            primary_key: Vec::new(),
            indexes: Vec::new(),
            unique_expressions: Vec::new(),
            is_search_index: false,
            partitions: Vec::new(),
            inherits: Vec::new(),
            obstacle: None,
        }
    }

    /// Whether a column, or with `inner` that key of its JSON, is part of anything that must differ between rows.
    pub fn keeps_apart(&self, column: usize, inner: Option<&str>) -> bool {
        let mut keys = self.indexes.iter().filter(|it| it.unique).map(|it| &it.columns).chain([&self.primary_key]);
        let names = |sql: &String| {
            mentions(sql, &self.columns[column].name, true) && inner.is_none_or(|key| mentions(sql, key, false))
        };
        inner.is_none() && keys.any(|columns| columns.contains(&column)) || self.unique_expressions.iter().any(names)
    }

    /// Whether no two rows can agree in these columns.
    pub fn is_unique(&self, columns: &[usize]) -> bool {
        let covered = |key: &[usize]| !key.is_empty() && key.iter().all(|column| columns.contains(column));
        covered(&self.primary_key) || self.indexes.iter().any(|index| index.unique && covered(&index.columns))
    }
}

/// An index over plain columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    /// Its exact name.
    pub name: String,
    /// Its columns, in order.
    pub columns: Vec<usize>,
    /// Whether it forbids duplicates.
    pub unique: bool,
}

/// A part of a table that has a name of its own, and may have keys of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// Its exact name.
    pub name: TableName,
    /// The row ids that lie in it.
    pub ids: RangeInclusive<u64>,
}

/// A table, or one of its partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Relation {
    /// The table.
    pub table: TableId,
    /// A position in [`Table::partitions`], or `None` for the whole table.
    pub partition: Option<usize>,
}

impl From<TableId> for Relation {
    fn from(table: TableId) -> Self {
        Self { table, partition: None }
    }
}

/// One side of a key: some columns of a relation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyEnd {
    /// The table or partition.
    pub relation: Relation,
    /// The columns, in the order in which they pair with the other side's.
    pub columns: Vec<usize>,
}

impl KeyEnd {
    /// The table that this side lies in.
    pub fn table(&self) -> TableId {
        self.relation.table
    }
}

/// A declared foreign key.
#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    /// Its name; empty where keys have none.
    pub name: String,
    /// The referencing side.
    pub child: KeyEnd,
    /// The referenced side.
    pub parent: KeyEnd,
    /// Whether the database admits that some rows may break it.
    pub not_valid: bool,
}

/// A foreign key to a table that does not exist, or is not in the catalogue.
#[derive(Clone, Debug, PartialEq)]
pub struct DanglingKey {
    /// The referencing side.
    pub child: KeyEnd,
    /// The table that it names.
    pub parent: TableName,
}

/// The tables and foreign keys of one database.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// Schemas that it knows of although they may have no table.
    pub schemas: Vec<String>,
    naming: Naming,
    tables: Vec<Table>,
    keys: Vec<ForeignKey>,
    dangling: Vec<DanglingKey>,
    by_name: HashMap<String, Vec<Relation>>,
}

impl Catalogue {
    /// A catalogue of these tables, with no keys yet.
    pub fn new(naming: Naming, tables: Vec<Table>) -> Self {
        let mut catalogue = Self { naming, tables, ..Self::default() };
        catalogue.by_name =
            catalogue.relations().map(|r| (catalogue.naming.canonical(&catalogue.name(r).name), r)).into_group_map();
        catalogue
    }

    /// Adds a key between two of its tables.
    pub fn add_key(&mut self, key: ForeignKey) {
        self.keys.push(key);
    }

    /// Adds a key that leads out of the catalogue.
    pub fn add_dangling_key(&mut self, key: DanglingKey) {
        self.dangling.push(key);
    }

    /// How this database reads names.
    pub fn naming(&self) -> &Naming {
        &self.naming
    }

    /// Every table.
    pub fn tables(&self) -> impl ExactSizeIterator<Item = (TableId, &Table)> + Clone {
        self.tables.iter().enumerate().map(|(at, table)| (TableId(at), table))
    }

    /// Every key between two of the tables.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = (KeyId, &ForeignKey)> + Clone {
        self.keys.iter().enumerate().map(|(at, key)| (KeyId(at), key))
    }

    /// Every key that leads out of the catalogue.
    pub fn dangling_keys(&self) -> &[DanglingKey] {
        &self.dangling
    }

    /// Every table and every partition.
    pub fn relations(&self) -> impl Iterator<Item = Relation> {
        self.tables().flat_map(|(table, it)| {
            let partitions = (0..it.partitions.len()).map(Some);
            [None].into_iter().chain(partitions).map(move |partition| Relation { table, partition })
        })
    }

    /// The exact name of a table or partition.
    pub fn name(&self, relation: impl Into<Relation>) -> &TableName {
        let Relation { table, partition } = relation.into();
        partition.map_or(&self[table].name, |at| &self[table].partitions[at].name)
    }

    /// The ids that lie in a table or partition.
    pub fn ids(&self, relation: Relation) -> RangeInclusive<u64> {
        relation.partition.map_or(0..=u64::MAX, |at| self[relation.table].partitions[at].ids.clone())
    }

    /// The table or partition that has this stored name.
    pub fn find(&self, name: &TableName) -> Option<Relation> {
        self.named(&self.naming.canonical(&name.name)).iter().copied().find(|&r| self.name(r).schema == name.schema)
    }

    /// The position of the column that has this stored name.
    pub fn find_column(&self, table: TableId, name: &str) -> Option<usize> {
        let columns = &self[table].columns;
        columns.iter().position(|column| column.name == name).or_else(|| {
            let wanted = self.naming.canonical(name);
            columns.iter().position(|column| self.naming.canonical(&column.name) == wanted)
        })
    }

    /// The column that has this stored name.
    pub fn column(&self, table: TableId, name: &str) -> Option<&Column> {
        self.find_column(table, name).map(|at| &self[table].columns[at])
    }

    /// The stored names of a key's columns.
    pub fn column_names(&self, end: &KeyEnd) -> Vec<String> {
        end.columns.iter().map(|&column| self[end.table()].columns[column].name.clone()).collect()
    }

    pub(crate) fn named(&self, canonical: &str) -> &[Relation] {
        self.by_name.get(canonical).map_or(&[], Vec::as_slice)
    }
}

impl ops::Index<TableId> for Catalogue {
    type Output = Table;

    fn index(&self, id: TableId) -> &Table {
        &self.tables[id.0]
    }
}

impl ops::Index<KeyId> for Catalogue {
    type Output = ForeignKey;

    fn index(&self, id: KeyId) -> &ForeignKey {
        &self.keys[id.0]
    }
}
