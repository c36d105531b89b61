//! The structure of a database as a set records it: for checks without a connection, and to report drift.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::{Catalogue, Column, ColumnType, ForeignKey, KeyEnd, Naming, Partition, Table, TableName};

/// One thing that is known of a table. Lists of columns and keys are written as in rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fact {
    /// A column's name, its type, and whether it is nullable.
    Column(String, String, bool),
    /// A partition.
    Partition(TableName),
    /// The primary key's columns.
    PrimaryKey(String),
    /// An index's name and columns.
    Index(String, String),
    /// A foreign key's referencing and referenced side.
    ForeignKey(String, String),
}

/// The tables, columns, indexes and keys that a database had when its set was written or refreshed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Structure {
    /// How the database reads names.
    pub naming: Naming,
    /// Its tables.
    pub tables: Vec<(TableName, Vec<Fact>)>,
}

impl Structure {
    /// Records a catalogue.
    pub fn of(catalogue: &Catalogue) -> Self {
        let key = |key: &ForeignKey| {
            (key.child.table(), Fact::ForeignKey(catalogue.key_label(&key.child), catalogue.key_label(&key.parent)))
        };
        let mut keys = catalogue.keys().map(|(_, it)| key(it)).into_group_map();
        let mut tables = Vec::new();
        for (id, table) in catalogue.tables() {
            let list = |columns: &[usize]| {
                columns.iter().map(|&at| catalogue.naming().write(&table.columns[at].name)).join(", ")
            };
            let mut facts = table
                .columns
                .iter()
                .map(|it| Fact::Column(it.name.clone(), it.native_type.clone(), it.nullable))
                .collect_vec();
            facts.extend(table.partitions.iter().map(|partition| Fact::Partition(partition.name.clone())));
            facts.extend((!table.primary_key.is_empty()).then(|| Fact::PrimaryKey(list(&table.primary_key))));
            facts.extend(table.indexes.iter().map(|index| Fact::Index(index.name.clone(), list(&index.columns))));
            facts.extend(keys.remove(&id).into_iter().flatten());
            tables.push((table.name.clone(), facts));
        }
        Self { naming: catalogue.naming().clone(), tables }
    }

    /// A catalogue that resolves names as the database did.
    pub fn catalogue(&self) -> Catalogue {
        let table = |(name, facts): &(TableName, Vec<Fact>)| {
            let mut table = Table::new(name.clone(), Vec::new());
            for fact in facts {
                match fact {
                    Fact::Column(name, spelling, nullable) => table
                        .columns
                        .push(Column { nullable: *nullable, ..Column::new(name, ColumnType::Other, spelling) }),
                    Fact::Partition(name) => table.partitions.push(Partition { name: name.clone(), ids: 0..=0 }),
                    _ => {}
                }
            }
            let written = facts.iter().filter_map(|fact| {
                if let Fact::PrimaryKey(list) = fact { Some(self.naming.split(list, ',')) } else { None }
            });
            table.primary_key = written
                .flatten()
                .filter_map(|word| table.columns.iter().position(|it| self.naming.means(word, &it.name)))
                .collect();
            table
        };
        let mut catalogue = Catalogue::new(self.naming.clone(), self.tables.iter().map(table).collect());
        for fact in self.tables.iter().flat_map(|(_, facts)| facts) {
            let end = |written: &str| -> Option<KeyEnd> { catalogue.resolve_columns(written).ok()?.pop() };
            if let Fact::ForeignKey(from, to) = fact
                && let Some((child, parent)) = end(from).zip(end(to))
            {
                catalogue.add_key(ForeignKey { name: String::new(), child, parent, not_valid: false });
            }
        }
        catalogue
    }

    /// The columns of a catalogue that are not recorded, as `table.column`.
    pub fn gained(&self, now: &Catalogue) -> Vec<String> {
        let columns = self.tables.iter().flat_map(|(table, facts)| {
            facts
                .iter()
                .filter_map(move |fact| if let Fact::Column(name, ..) = fact { Some((table, name)) } else { None })
        });
        let known: HashSet<_> = columns.collect();
        let all = now
            .tables()
            .flat_map(|(id, table)| table.columns.iter().map(move |column| (id, &table.name, &column.name)));
        all.filter(|&(_, table, name)| !known.contains(&(table, name)))
            .map(|(id, _, name)| format!("{}.{name}", now.label(id)))
            .collect()
    }

    /// The tables that only one of the two has, or that differ.
    pub fn differences<'s>(&'s self, other: &'s Self) -> Vec<&'s TableName> {
        let index = |it: &'s Self| {
            it.tables.iter().map(|(name, facts)| (name, facts.iter().collect())).collect::<HashMap<_, HashSet<_>>>()
        };
        let (ours, theirs) = (index(self), index(other));
        ours.keys()
            .chain(theirs.keys())
            .copied()
            .filter(|name| ours.get(name) != theirs.get(name))
            .sorted()
            .dedup()
            .collect()
    }
}
