//! A link's pairs of rows, held in memory.

use crate::backend::RowId;

pub(super) type Pair = (RowId, RowId);

/// For each first row of some pairs, their second rows. It takes 16 bytes a pair.
pub(super) struct PairMap(Vec<Pair>);

impl PairMap {
    pub(super) fn new(mut pairs: Vec<Pair>) -> Self {
        pairs.sort_unstable();
        Self(pairs)
    }

    /// The map from the second rows to the first.
    pub(super) fn backwards(mut pairs: Vec<Pair>) -> Self {
        pairs.iter_mut().for_each(|pair| *pair = (pair.1, pair.0));
        Self::new(pairs)
    }

    pub(super) fn from(&self, first: RowId) -> impl Iterator<Item = RowId> {
        let start = self.0.partition_point(|pair| pair.0 < first);
        self.0[start..].iter().take_while(move |pair| pair.0 == first).map(|pair| pair.1)
    }
}
