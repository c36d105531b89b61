//! The result of an extraction set.

use std::sync::Arc;

use dbsubset_model::KeyEnd;

use super::{Node, Sources};
use crate::TableSummary;
use crate::backend::{Output, RowSet, Size};
use crate::shape::{Field, Shape};

/// The chosen rows of one table.
#[derive(Default)]
pub(crate) struct Chosen {
    pub(crate) rows: Arc<RowSet>,
    pub(crate) seed: u64,
    /// Seeds included.
    pub(crate) owned: u64,
    /// Whether they are known to be all that the table has.
    pub(crate) is_whole: bool,
    /// Whether `rows` is a migration history, which is no part of the subset.
    pub(crate) history: bool,
    /// Columns that are written as NULL, and in which rows.
    pub(crate) cuts: Vec<(Vec<usize>, RowSet)>,
}

impl Chosen {
    /// The rows that keep their values in these columns.
    pub(crate) fn intact(&self, columns: &[usize]) -> RowSet {
        let cuts = self.cuts.iter().filter(|(cut, _)| cut.iter().any(|column| columns.contains(column)));
        cuts.fold(RowSet::clone(&self.rows), |rows, (_, cut)| rows.without(cut))
    }

    /// Divides the rows by which of a shape's outputs must be NULL in them.
    pub(crate) fn with_cuts(&self, shape: &Shape) -> Vec<(RowSet, Vec<Output>)> {
        let mut groups = vec![(RowSet::clone(&self.rows), shape.outputs())];
        for (columns, cut) in &self.cuts {
            let is_cut = |field: &Field| field.origin.is_some_and(|column| columns.contains(&column));
            let blank = |outputs: &[Output]| {
                outputs
                    .iter()
                    .zip(&shape.fields)
                    .map(|(it, field)| if is_cut(field) { Output::Null } else { it.clone() })
                    .collect()
            };
            let halves = groups
                .into_iter()
                .flat_map(|(rows, outputs)| [(rows.among(cut), blank(&outputs)), (rows.without(cut), outputs)]);
            groups = halves.filter(|(rows, _)| !rows.is_empty()).collect();
        }
        groups
    }
}

/// A column among those of all sources.
pub(crate) type Spot = (Node, usize);

/// The pairs of columns that a key between two tables joins.
pub(crate) fn joined([(near, ours), (far, theirs)]: [(Node, &KeyEnd); 2]) -> impl Iterator<Item = [Spot; 2]> {
    ours.columns.iter().zip(&theirs.columns).map(move |(&ours, &theirs)| [(near, ours), (far, theirs)])
}

/// The chosen rows of each table, by [`Node`].
pub(crate) struct Extraction {
    pub(crate) tables: Vec<Chosen>,
    /// Whether the set has rules for seeds, and they selected nothing.
    pub(crate) lacks_seeds: bool,
    /// The columns that the set's rules join, beyond the declared keys.
    pub(crate) joins: Vec<[Spot; 2]>,
    /// The columns that the sources have and the set's recorded structure lacks.
    pub(crate) gained: Vec<String>,
}

impl Extraction {
    pub(crate) fn is_empty(&self) -> bool {
        self.tables.iter().all(|table| table.history || table.rows.is_empty())
    }

    pub(crate) fn summarize(&self, sources: &Sources, sizes: &[Size]) -> Vec<TableSummary> {
        let table = |(node, chosen): (Node, &Chosen)| {
            let rows = if chosen.history { 0 } else { chosen.rows.len() };
            let source_rows = if chosen.is_whole { chosen.rows.len() } else { sizes[node].rows.max(chosen.rows.len()) };
            TableSummary {
                controller: sources.names[sources.locate(node).0].clone(),
                table: sources.label(node),
                seed: chosen.seed,
                owned: chosen.owned - chosen.seed,
                needed: rows - chosen.owned,
                rows,
                source_rows,
                estimated: !(sizes[node].exact || chosen.is_whole),
                share: rows as f64 / source_rows.max(1) as f64,
                bytes: None,
                migration_history: chosen.history,
            }
        };
        self.tables.iter().enumerate().map(table).collect()
    }
}
