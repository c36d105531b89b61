//! Decides which objects must be off for a load, and in which order tables go.

use std::collections::{HashMap, HashSet};

use dbsubset_model::{Catalogue, ForeignKey, Relation, Table, TableName};
use itertools::Itertools;

use crate::backend::{Object, ObjectKind};
use crate::graph::Components;
use crate::{Error, ErrorKind, Result};

/// Up to this many rows, keeping a key or an index up to date is cheaper than making it anew.
pub(super) const FEW_ROWS: u64 = 500;

/// The rows that each table gains and loses. Those that it loses are counted only a little past [`FEW_ROWS`].
pub(super) struct Changes<'t> {
    pub(super) added: HashMap<&'t TableName, u64>,
    pub(super) removed: HashMap<&'t TableName, u64>,
    /// Whether only the load changes rows, in the order of the keys, and stops at its first error. Only then does a key
    /// that stays on give the same result.
    pub(super) follows_key_order: bool,
}

impl Changes<'_> {
    fn touch(&self, table: &TableName) -> bool {
        self.added.contains_key(table) || self.removed.contains_key(table)
    }

    /// The rows that a key would have to check if it stayed on.
    fn checks(&self, key: &Object) -> u64 {
        let added = key.table.as_ref().and_then(|child| self.added.get(child));
        added.into_iter().chain(key.key.as_ref().and_then(|key| self.removed.get(&key.parent))).sum()
    }
}

/// Groups `tables` by the keys between them. Parents come before their children.
pub(super) fn parents_first<'o>(tables: &[&TableName], keys: impl Iterator<Item = &'o Object>) -> Components {
    let position: HashMap<&TableName, usize> = tables.iter().copied().zip(0..).collect();
    let edge = |key: &Object| Some((*position.get(&key.key.as_ref()?.parent)?, *position.get(key.table.as_ref()?)?));
    Components::new(tables.len(), &keys.filter_map(edge).collect_vec())
}

pub(super) fn children_first<'o>(tables: &[TableName], keys: impl Iterator<Item = &'o Object>) -> Vec<TableName> {
    let components = parents_first(&tables.iter().collect_vec(), keys);
    components.members.iter().rev().flatten().map(|&at| tables[at].clone()).collect()
}

/// The tables to which keys may cascade an update of `table` that at most respells its primary key.
pub(super) fn cascades(target: &Catalogue, table: &TableName) -> Vec<TableName> {
    let Some(Relation { table, .. }) = target.find(table) else { return Vec::new() };
    let Table { columns, primary_key, .. } = &target[table];
    let stays = |at: &usize| primary_key.contains(at) && columns[*at].has_one_spelling();
    let columns = (0..columns.len()).filter(|at| !stays(at)).collect_vec();
    let (mut changed, mut next) = (vec![(table, &columns)], 0);
    while let Some(&(table, columns)) = changed.get(next) {
        for (_, ForeignKey { child, parent, .. }) in target.keys() {
            let is_hit = parent.table() == table && parent.columns.iter().any(|at| columns.contains(at));
            if is_hit && !changed.contains(&(child.table(), &child.columns)) {
                changed.push((child.table(), &child.columns));
            }
        }
        next += 1;
    }
    changed[1..].iter().map(|(table, _)| target[*table].name.clone()).collect()
}

/// The objects to switch off. Those that are cheaper to leave on, and give the same result, are left on.
pub(super) fn to_switch_off<'o>(
    objects: impl Iterator<Item = &'o Object> + Clone,
    changes: &Changes,
) -> Result<Vec<Object>> {
    let busy_keys = objects.clone().filter(|object| object.key.is_some() && changes.checks(object) > 0).collect_vec();
    let tables = busy_keys.iter().flat_map(|key| key.tables()).unique().collect_vec();
    let component: HashMap<&TableName, usize> =
        tables.iter().copied().zip(parents_first(&tables, busy_keys.iter().copied()).of).collect();
    let mut off = Vec::new();
    for object in objects {
        let added = object
            .table
            .as_ref()
            .map_or(changes.added.len() as u64, |table| changes.added.get(table).copied().unwrap_or(0));
        let (required, worthwhile) = match (object.kind, &object.key) {
            (_, Some(_)) if changes.checks(object) == 0 => (false, false),
            (_, Some(key)) => {
                let on_cycle = object.tables().map(|table| component[table]).all_equal();
                (on_cycle || !key.valid, changes.checks(object) > FEW_ROWS || !changes.follows_key_order)
            }
            (ObjectKind::Index, _) => (false, added > FEW_ROWS),
            (ObjectKind::Constraint, _) => (added > 0 && object.table.is_some(), added > 0),
            (ObjectKind::RowSecurity, _) => {
                (object.tables().any(|t| changes.touch(t) || component.contains_key(t)), false)
            }
            _ => (object.tables().any(|table| changes.touch(table)), false),
        };
        match &object.obstacle {
            None if required || worthwhile => off.push(object.clone()),
            Some(obstacle) if required => {
                let error = Error::new(
                    ErrorKind::Denied,
                    format!("{} must be off during the load, but {obstacle}", object.name),
                );
                return Err(object.table.iter().fold(error, Error::in_table));
            }
            _ => {}
        }
    }
    Ok(off)
}

/// The objects of `all` that are not among `these`.
pub(super) fn except<'o>(all: &'o [Object], these: &[Object]) -> Vec<&'o Object> {
    let excluded: HashSet<_> = these.iter().map(Object::identity).collect();
    all.iter().filter(|object| !excluded.contains(&object.identity())).collect()
}
