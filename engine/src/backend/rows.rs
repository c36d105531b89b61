//! Sets of row ids.

use std::ops::RangeInclusive;

use roaring::RoaringTreemap;

/// Names one row of one table for as long as a snapshot is open. Each backend defines its own.
///
/// Ids that follow the rows' order on disk make both the sets and the reads cheapest.
pub type RowId = u64;

/// A set of rows of one table, at a few bytes a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSet(RoaringTreemap);

impl RowSet {
    /// How many rows it holds.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds this row.
    pub fn contains(&self, id: RowId) -> bool {
        self.0.contains(id)
    }

    /// Adds a row, and says whether it is new. Many rows are added faster by a [`RowSetBuilder`].
    pub fn insert(&mut self, id: RowId) -> bool {
        self.0.insert(id)
    }

    /// The ids, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = RowId> + Send {
        self.0.iter()
    }

    /// Adds all rows of another set.
    pub fn add(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    /// The rows that are not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// The rows that are in `other` too.
    pub fn among(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// The rows whose ids lie in a range.
    pub fn within(&self, ids: RangeInclusive<RowId>) -> Self {
        if ids == (0..=RowId::MAX) {
            return self.clone();
        }
        let mut rest = self.0.iter();
        rest.advance_to(*ids.start());
        rest.skip_while(|id| id < ids.start()).take_while(|id| id <= ids.end()).collect()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // Writing to memory cannot fail.
        let _ = self.0.serialize_into(&mut bytes);
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        RoaringTreemap::deserialize_from(bytes).ok().map(Self)
    }

    /// At most `most` of the rows, evenly spaced.
    pub fn spread(&self, most: u64) -> Self {
        let length = self.len();
        if length <= most {
            self.clone()
        } else {
            (0..most).filter_map(|at| self.0.select(at * length / most)).collect()
        }
    }

    /// Cuts the set into runs of nearly equal length, none longer than `most`.
    pub fn split(&self, most: u64) -> Vec<Self> {
        let runs = self.len().div_ceil(most.max(1));
        if runs == 1 {
            return vec![self.clone()];
        }
        let length = usize::try_from(self.len().div_ceil(runs.max(1))).unwrap_or(usize::MAX);
        let mut ids = self.iter();
        std::iter::repeat_with(|| ids.by_ref().take(length).collect::<Self>())
            .take_while(|run| !run.is_empty())
            .collect()
    }
}

impl FromIterator<RowId> for RowSet {
    fn from_iter<I: IntoIterator<Item = RowId>>(ids: I) -> Self {
        let mut builder = RowSetBuilder::default();
        ids.into_iter().for_each(|id| builder.push(id));
        builder.finish()
    }
}

/// Gathers ids that come in any order, and may repeat.
#[derive(Debug, Default)]
pub struct RowSetBuilder {
    set: RowSet,
    unsorted: Vec<RowId>,
}

impl RowSetBuilder {
    const BUFFER: usize = 1 << 16;

    /// Adds one id.
    pub fn push(&mut self, id: RowId) {
        self.unsorted.push(id);
        if self.unsorted.len() == Self::BUFFER {
            self.flush();
        }
    }

    /// The set of all ids that were added.
    pub fn finish(mut self) -> RowSet {
        self.flush();
        self.set
    }

    // A bitmap takes a sorted run far faster than scattered ids.
    fn flush(&mut self) {
        self.unsorted.sort_unstable();
        self.unsorted.dedup();
        let mut run = RoaringTreemap::from_sorted_iter(self.unsorted.drain(..)).unwrap_or_default();
        // Neighbours become ranges, so that a whole table takes next to no memory.
        run.optimize();
        self.set.0 |= run;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_and_ranges_lose_no_row() {
        let ids = || (0..200_000u64).map(|n| n.wrapping_mul(0x9e37_79b9) % (1 << 36));
        let set: RowSet = ids().collect();
        let runs = set.split(70_000);
        assert_eq!(runs.len(), 3);
        assert!(runs.iter().flat_map(RowSet::iter).eq(set.iter()));
        for range in [0..=5, 1 << 33..=1 << 34, 12_345_678_901..=RowId::MAX, 1 << 40..=1 << 41] {
            assert_eq!(set.within(range.clone()), ids().filter(|id| range.contains(id)).collect());
        }
        assert!(RowSet::default().split(10).is_empty());
    }
}
