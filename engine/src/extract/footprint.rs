//! Estimates what chosen rows take on disk, from a sample of them.

use dbsubset_model::{ColumnType, Reach, Table};
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::search::Search;
use super::{Extractor, Node};
use crate::Result;
use crate::backend::{RowSet, Value};

/// How many rows of each table are read: for a plan's figures, and for a budget.
pub(super) const QUICK_SAMPLE: u64 = 8;
pub(super) const CAREFUL_SAMPLE: u64 = 200;
/// What a database adds to each row, and to each entry of an index.
const OVERHEAD: (u64, u64) = (24, 14);

pub(super) struct Footprint<'r> {
    extractor: &'r Extractor<'r>,
    sample: u64,
    /// By node: how many rows were read, and the bytes of an average one.
    averages: Vec<(u64, u64)>,
}

impl<'r> Footprint<'r> {
    pub(super) fn new(extractor: &'r Extractor, sample: u64) -> Self {
        Self { extractor, sample, averages: vec![(0, 0); extractor.sources.node_count()] }
    }

    pub(super) async fn by_table(&mut self, search: &Search<'_>) -> Result<Vec<u64>> {
        let rows = (0..self.averages.len()).map(|node| search.rows(Reach::Needed, node)).collect_vec();
        let unknown =
            (0..rows.len()).filter(|&node| self.averages[node].0 < rows[node].len().min(self.sample)).collect_vec();
        let averages = try_join_all(unknown.iter().map(|&node| self.average(node, &rows[node]))).await?;
        unknown.into_iter().zip(averages).for_each(|(node, average)| self.averages[node] = average);
        Ok(rows.iter().zip(&self.averages).map(|(rows, (_, bytes))| rows.len() * bytes).collect())
    }

    async fn average(&self, node: Node, rows: &RowSet) -> Result<(u64, u64)> {
        let (sources, sample) = (self.extractor.sources, rows.spread(self.sample));
        let (table, mut bytes) = (sources.table(node), 0);
        let columns = (0..table.columns.len()).collect_vec();
        self.extractor
            .ask(node, sources.read(node, &sample, &columns, |_, values| bytes += row_bytes(table, &values)))
            .await?;
        Ok((sample.len(), bytes.div_ceil(sample.len())))
    }
}

fn row_bytes(table: &Table, values: &[Value]) -> u64 {
    let bytes = |at: usize| match (&values[at], &table.columns[at].neutral_type) {
        (Value::Null, _) => 0,
        (_, ColumnType::Integer { bits } | ColumnType::Real { bits }) => u64::from(bits / 8),
        (_, ColumnType::Boolean) => 1,
        (_, ColumnType::Date) => 4,
        (_, ColumnType::Uuid | ColumnType::Interval) => 16,
        (Value::Integer(_) | Value::Real(_), _) | (_, ColumnType::Time | ColumnType::Timestamp { .. }) => 8,
        (value, _) => (value.size() - size_of::<Value>() + 1) as u64,
    };
    let entries = table.indexes.iter().map(|index| OVERHEAD.1 + index.columns.iter().copied().map(bytes).sum::<u64>());
    OVERHEAD.0 + (0..values.len()).map(bytes).chain(entries).sum::<u64>()
}
