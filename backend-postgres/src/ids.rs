//! Row ids: a leaf partition's position, a block and an offset, packed so that ids follow the order on disk.

use std::ops::{Range, RangeInclusive};

use dbsubset_engine::backend::{RowId, RowSet};
use itertools::Itertools;

use crate::catalogue::Layout;
use crate::copy_binary::SIGNATURE;

/// Enough for the 1,169 rows of a 32 KiB block.
const OFFSET_BITS: u32 = 11;
const LEAF_SHIFT: u32 = OFFSET_BITS + 32;

pub(crate) fn of_leaves(leaves: &Range<usize>) -> RangeInclusive<RowId> {
    // No row has offset 0, so the end may reach into the next leaf, and an empty range needs no special case.
    ((leaves.start as u64) << LEAF_SHIFT)..=((leaves.end as u64) << LEAF_SHIFT)
}

/// The ids of each leaf as the text of a `tid[]`.
pub(crate) fn tid_arrays(rows: &RowSet) -> Vec<(usize, String)> {
    let mut digits = itoa::Buffer::new();
    let mut arrays = Vec::new();
    for (leaf, ids) in &rows.iter().chunk_by(|id| id >> LEAF_SHIFT) {
        let mut text = String::from("{");
        for id in ids {
            text.push_str("\"(");
            text.push_str(digits.format((id >> OFFSET_BITS) & u64::from(u32::MAX)));
            text.push(',');
            text.push_str(digits.format(id & ((1 << OFFSET_BITS) - 1)));
            text.push_str(")\",");
        }
        text.pop();
        text.push('}');
        arrays.push((usize::try_from(leaf).unwrap_or_default(), text));
    }
    arrays
}

/// The fields of one row of a binary COPY.
pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// The row in one message, after the header if this is the first. The last message holds none.
    pub(crate) fn of(message: &'a [u8]) -> Option<Self> {
        let row = message.strip_prefix(SIGNATURE).map_or(Some(message), |rest| rest.get(8..))?;
        row.get(2..).filter(|fields| !fields.is_empty()).map(Self)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0
    }

    pub(crate) fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.next()?.try_into().ok()?))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.0.split_off(..4)?.try_into().ok()?);
        self.0.split_off(..length as usize)
    }
}

impl Layout {
    /// Reads the fields of a `row_id`. A partition that was attached after our snapshot gives `None`.
    pub(crate) fn read_id<'a>(&self, fields: &mut impl Iterator<Item = &'a [u8]>) -> Option<RowId> {
        let leaf = match self.is_partitioned() {
            true => self.leaf_positions.get(&u32::from_be_bytes(fields.next()?.try_into().ok()?)).copied(),
            false => Some(0),
        };
        let &[b0, b1, b2, b3, o0, o1] = fields.next()? else { return None };
        let (block, offset) = (u32::from_be_bytes([b0, b1, b2, b3]), u16::from_be_bytes([o0, o1]));
        Some((leaf? as u64) << LEAF_SHIFT | u64::from(block) << OFFSET_BITS | u64::from(offset))
    }
}
