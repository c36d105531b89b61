//! Ranks rows by a hash of their keys, so that a sample repeats and a larger one contains a smaller.

use std::collections::BinaryHeap;
use std::io::Write;

use dbsubset_model::Sample;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Extractor, Node};
use crate::Result;
use crate::backend::{RowId, RowSet};

impl Extractor<'_> {
    /// Gives `each` the rank of each row. It depends on the row's primary key, or else on all its values.
    pub(super) async fn rank(&self, node: Node, rows: &RowSet, mut each: impl FnMut(u64, RowId) + Send) -> Result<()> {
        let table = self.sources.table(node);
        let columns = if table.primary_key.is_empty() {
            table.columns.iter().positions(|column| !column.hidden).collect()
        } else {
            table.primary_key.clone()
        };
        let mut text = Vec::new();
        let reading = self.sources.read(node, rows, &columns, |id, values| {
            text.clear();
            // Writing to memory cannot fail.
            values.iter().for_each(|value| _ = write!(text, "{value}\0"));
            each(xxh3_64_with_seed(&text, self.set.seed), id);
        });
        self.ask(node, reading).await
    }

    pub(super) async fn sample(&self, node: Node, rows: &RowSet, sample: Sample) -> Result<RowSet> {
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a share of a count")]
        let wanted = match sample {
            // The small amount keeps an exact share, such as 7% of 100, from being rounded up.
            Sample::Percent(percent) => (rows.len() as f64 * percent / 100.0 - 1e-9).ceil() as u64,
            Sample::Rows(most) => most,
        };
        if wanted >= rows.len() {
            return Ok(rows.clone());
        }
        let mut lowest = BinaryHeap::new();
        let keep = |rank, id| match (lowest.len() as u64) < wanted {
            true => lowest.push((rank, id)),
            false => lowest
                .peek_mut()
                .into_iter()
                .filter(|highest| (rank, id) < **highest)
                .for_each(|mut highest| *highest = (rank, id)),
        };
        self.rank(node, rows, keep).await?;
        Ok(lowest.into_iter().map(|(_, id)| id).collect())
    }
}
