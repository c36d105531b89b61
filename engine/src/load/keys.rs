//! Decides whether the rows that violate a foreign key of the target may stay.

use std::collections::HashSet;

use dbsubset_model::{KeyEnd, TableName};
use itertools::Itertools;

use super::preflight::Preflight;
use super::rows::RowFeed;
use crate::backend::{Direction, KeyFacts, Link, Output, RowSet, Violation};
use crate::extract::find_orphans;
use crate::{Error, ErrorKind, Notice, Result};

const EXAMPLE_COUNT: usize = 3;

pub(super) struct OrphanCheck<'a> {
    pub(super) feed: RowFeed<'a>,
    pub(super) preflight: &'a Preflight,
}

impl OrphanCheck<'_> {
    /// Lets a violation pass, with a notice, if the same rows are orphans in the source.
    ///
    /// A key that is valid in a prepared target stays valid, so it admits none.
    pub(super) async fn check_violation(&self, violation: &Violation) -> Result<()> {
        let (destination, key) = (self.feed.destination, &violation.key);
        let (source, progress) = (destination.source(), destination.context.progress);
        let (catalogue, is_new) = (source.catalogue(), self.preflight.is_new());
        let reference = self.find_declared_key(key).or_else(|| self.map_to_source(key));
        let Some((child, link)) = reference.filter(|_| is_new || !key.valid) else {
            return Err(describe_violation(violation));
        };
        let label = catalogue.key_label(&child);
        let chosen = self.feed.extraction.tables[destination.node(child.table())].intact(&child.columns);
        let orphans = find_orphans(source.as_ref(), &child, link.as_ref(), &chosen).await?;
        if orphans.len() >= violation.rows && self.has_same_values(violation, &child, &orphans).await? {
            progress.notice(Notice::SourceOrphans { key: label.clone(), rows: violation.rows });
            if key.valid {
                progress.notice(Notice::KeyNotValid { key: label });
            }
            return Ok(());
        }
        let ignores_case = link.is_some_and(|Link { parent, .. }| {
            parent.columns.iter().any(|&column| catalogue[parent.table()].columns[column].ignores_case)
        });
        if !(ignores_case && is_new && !self.feed.target.capabilities().is_alike) {
            return Err(describe_violation(violation));
        }
        let reason =
            format!("the source ignores case on it, and the target does not; rows that differ so: {}", violation.rows);
        progress.notice(Notice::LeftOut { object: format!("the check of {label}"), reason });
        Ok(())
    }

    /// The source's own key that `key` stands for. It has no link if its parent table is missing.
    fn find_declared_key(&self, key: &KeyFacts) -> Option<(KeyEnd, Option<Link>)> {
        let (catalogue, mapping) = (self.feed.destination.source().catalogue(), &self.preflight.mapping);
        let declared = catalogue.keys().map(|(id, key)| (&key.child, mapping.name(key.parent.table()), Some(id)));
        let dangling = catalogue.dangling_keys().iter().map(|key| (&key.child, Some(&key.parent), None));
        let is_named = |actual: Option<&TableName>, expected: &TableName| {
            actual.is_some_and(|actual| actual.name.eq_ignore_ascii_case(&expected.name))
        };
        let (child, _, id) = declared.chain(dangling).find(|(child, parent, _)| {
            let columns = catalogue.column_names(child);
            let partition = child.relation.partition.map(|_| mapping.moved(catalogue.name(child.relation)));
            let table = partition.as_ref().or(mapping.name(child.table()));
            is_named(table.filter(|table| table.schema == key.child.schema), &key.child)
                && is_named(*parent, &key.parent)
                && columns.len() == key.columns.len()
                && columns.iter().zip(&key.columns).all(|(left, right)| left.eq_ignore_ascii_case(right))
        })?;
        Some((child.clone(), id.map(|id| Link::along(catalogue, id, Direction::Up))))
    }

    /// The source's columns for a key that only the target declares, or declares under other names.
    fn map_to_source(&self, key: &KeyFacts) -> Option<(KeyEnd, Option<Link>)> {
        let (source, target) = (self.feed.destination.source().catalogue(), &self.preflight.metadata.catalogue);
        let (_, declared) = target.keys().find(|(_, declared)| {
            *target.name(declared.child.relation) == key.child
                && target[declared.parent.table()].name == key.parent
                && target.column_names(&declared.child) == key.columns
        })?;
        let map_end = |end: &KeyEnd| {
            let is_mapped =
                |table| self.preflight.mapping.name(table).and_then(|name| target.find(name)) == Some(end.relation);
            let (table, _) = source.tables().find(|(table, _)| is_mapped(*table))?;
            let index = self.feed.plan.transfers.iter().position(|transfer| transfer.read.table == table);
            let find_column = |name: &String| match index {
                Some(index) => {
                    self.feed.plan.shapes[index].fields.iter().find(|field| field.column.name == *name)?.origin
                }
                None => source.find_column(table, name),
            };
            let columns = target.column_names(end).iter().map(find_column).collect::<Option<_>>()?;
            Some(KeyEnd { relation: table.into(), columns })
        };
        let (child, parent) = (map_end(&declared.child)?, map_end(&declared.parent)?);
        Some((child.clone(), Some(Link { child, parent, key: None, direction: Direction::Up })))
    }

    /// Whether each value that violates the key is one of the source's `orphans`.
    async fn has_same_values(&self, violation: &Violation, child: &KeyEnd, orphans: &RowSet) -> Result<bool> {
        let RowFeed { destination, plan, .. } = self.feed;
        let is_replaced = plan.transfers.iter().zip(&plan.shapes).any(|(transfer, shape)| {
            let mut fields =
                shape.fields.iter().filter(|field| field.origin.is_some_and(|column| child.columns.contains(&column)));
            transfer.read.table == child.table() && fields.any(|field| !matches!(field.output, Output::Column(_)))
        });
        let has_source_parents = plan.transfers.iter().any(|transfer| transfer.table == violation.key.parent);
        // A target with the source's parents lacks each that the source lacks, so equal counts mean equal rows.
        if !is_replaced && (self.preflight.is_new() || has_source_parents && !self.preflight.is_merge()) {
            return Ok(true);
        }
        let mut source_values = HashSet::new();
        let collect = |_, row: Vec<_>| _ = source_values.insert(row.iter().join(", "));
        destination.context.sources.read(destination.node(child.table()), orphans, &child.columns, collect).await?;
        Ok(violation.values.len() < Violation::MAX_VALUES
            && violation.values.iter().all(|value| source_values.contains(value)))
    }
}

pub(super) fn describe_key(key: &KeyFacts) -> String {
    format!("{}({})", key.child, key.columns.join(", "))
}

pub(super) fn describe_violation(Violation { key, rows, values }: &Violation) -> Error {
    let examples = values.iter().take(EXAMPLE_COUNT).map(|value| format!("({value})")).join(", ");
    let message =
        format!("{} references rows that {} lacks; rows: {rows}, such as {examples}", describe_key(key), key.parent);
    let advice = "Load the parent rows too, or fix those rows in the source. \
                  A key that is NOT VALID in the target admits the orphans that the source has, and no others.";
    Error::new(ErrorKind::BrokenKey, message).advise(advice)
}

/// The violations of `after` by rows that were not in `before`.
pub(super) fn subtract_violations(after: Vec<Violation>, before: &[Violation]) -> Vec<Violation> {
    let subtract = |mut violation: Violation| {
        if let Some(earlier) = before.iter().find(|earlier| earlier.key == violation.key) {
            let earlier_values: HashSet<&String> = earlier.values.iter().collect();
            let new_values =
                violation.values.iter().filter(|value| !earlier_values.contains(value)).cloned().collect_vec();
            violation.rows = violation.rows.saturating_sub(earlier.rows).max(new_values.len() as u64);
            if !new_values.is_empty() {
                violation.values = new_values;
            }
        }
        (violation.rows > 0).then_some(violation)
    };
    after.into_iter().filter_map(subtract).collect()
}
