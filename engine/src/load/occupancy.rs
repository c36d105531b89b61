//! Which tables of a prepared target have rows, and whether the load may delete those.

use std::collections::{HashMap, HashSet};

use dbsubset_model::{TableId, TableName, Task};
use itertools::Itertools;

use super::destination::Destination;
use super::marks::Marks;
use super::policy::FEW_ROWS;
use crate::backend::{Count, Target, TargetMetadata, listed};
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Occupancy {
    /// The tables that have rows to replace, with those counted a little past [`FEW_ROWS`].
    pub(super) replaced: Vec<(TableName, u64)>,
    /// The tables that have rows which no Truncate Manager is to delete.
    pub(super) retained: HashSet<TableName>,
}

/// What is needed to count a target's rows, before the search and again under the load's locks.
pub(super) struct OccupancyCheck<'a> {
    pub(super) destination: &'a Destination<'a>,
    pub(super) target: &'a dyn Target,
    pub(super) metadata: &'a TargetMetadata,
    pub(super) marks: &'a Marks,
    /// The target's tables that the load may empty or fill.
    pub(super) tables: &'a [TableId],
}

impl OccupancyCheck<'_> {
    /// Counts the tables that `known_counts` lacks, and fails if rows are in the way.
    pub(super) async fn run(&self, known_counts: &HashMap<TableName, u64>) -> Result<Occupancy> {
        let catalogue = &self.metadata.catalogue;
        let names = self.tables.iter().map(|&table| &catalogue[table].name);
        let requests = names.filter(|name| !known_counts.contains_key(name)).map(Count::of_table).collect_vec();
        let mut counts = self.target.count_rows(&requests, FEW_ROWS + 1).await?.into_iter();
        let (mut occupancy, mut protected) = (Occupancy::default(), Vec::new());
        for &table in self.tables {
            let name = &catalogue[table].name;
            let Some(row_count @ 1..) = known_counts.get(name).copied().or_else(|| counts.next()) else { continue };
            let managers = self.destination.managers().filter(|(rule, _)| self.marks.has_table(*rule, name));
            let may_replace = managers
                .filter_map(
                    |(_, manager)| if let Task::Truncate { replace } = manager.task { Some(replace) } else { None },
                )
                .min();
            match may_replace {
                None => _ = occupancy.retained.insert(name.clone()),
                Some(true) => occupancy.replaced.push((name.clone(), row_count)),
                Some(false) => protected.push(catalogue.label(table)),
            }
        }
        if !protected.is_empty() {
            return Err(Error::new(ErrorKind::Occupied, format!("it already holds rows, in {}", listed(&protected)))
                .advise("Add `--replace` to empty those tables first, or `--keep TABLE` to leave one as it is."));
        }
        self.check_references(&occupancy, known_counts).await.map(|()| occupancy)
    }

    /// A table that keeps its rows must not lose the rows that they reference.
    async fn check_references(&self, occupancy: &Occupancy, known_counts: &HashMap<TableName, u64>) -> Result<()> {
        let emptied: HashSet<&TableName> = occupancy.replaced.iter().map(|(table, _)| table).collect();
        let keeps_rows = |table: &TableName| !emptied.contains(table) && known_counts.get(table) != Some(&0);
        let objects = self.metadata.objects.iter().filter(|object| object.table.as_ref().is_some_and(keeps_rows));
        let keys = objects.filter_map(|key| key.key.as_ref()).filter(|key| emptied.contains(&key.parent)).collect_vec();
        let requests =
            keys.iter().map(|key| Count { table: key.child.clone(), not_null: key.columns.clone() }).collect_vec();
        match keys.iter().zip(self.target.count_rows(&requests, 1).await?).find(|(_, row_count)| *row_count > 0) {
            Some((key, _)) => {
                Err(Error::refused(format!("its rows stay, but they reference {}, which would be emptied", key.parent))
                    .in_table(&key.child)
                    .advise(format!("Add `--keep {}`, or delete those rows first.", key.parent)))
            }
            None => Ok(()),
        }
    }
}

impl Occupancy {
    /// Fails if a table that the load writes to keeps its rows.
    pub(super) fn check_loadable(&self, table: &TableName) -> Result<()> {
        match self.retained.contains(table) {
            true => Err(Error::refused("it holds rows, and no Truncate Manager is to remove them")
                .advise("Mark it for truncation, or unmark it for loading.")),
            false => Ok(()),
        }
    }
}
