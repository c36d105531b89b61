//! The rows of a source table on their way to a target.

use dbsubset_model::{Catalogue, TableName, Via};

use super::{BatchStream, Format, Output, Read, RowSet};

/// Rows of a source table, and where they go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// What is read from the source.
    pub read: Read,
    /// The target's table.
    pub table: TableName,
    /// The target's column for each output of the read.
    pub columns: Vec<String>,
    /// The way that the rows must take.
    pub via: Via,
    /// Whether masks or conversions change its values on their way.
    pub is_converted: bool,
    /// In a merge: the positions of columns that are NULL only because their key is cut, and are not to be updated.
    pub cut: Vec<usize>,
}

impl Transfer {
    /// Whether its rows arrive just as the source has them.
    pub fn is_verbatim(&self) -> bool {
        !self.is_converted && self.read.outputs.iter().all(|output| matches!(output, Output::Column(_)))
    }

    /// The same transfer, of other rows and outputs.
    pub(crate) fn chunk(&self, rows: RowSet, outputs: &[Output]) -> Self {
        let read = Read { table: self.read.table, rows, outputs: outputs.to_vec() };
        Self {
            read,
            cut: Vec::new(),
            table: self.table.clone(),
            columns: self.columns.clone(),
            via: self.via.clone(),
            ..*self
        }
    }

    /// The positions among its columns of the primary key that its table has in a target's catalogue.
    pub fn key_in(&self, target: &Catalogue) -> Vec<usize> {
        let table = target.find(&self.table).map(|found| &target[found.table]);
        let names = table.into_iter().flat_map(|table| table.primary_key.iter().map(|&at| &table.columns[at].name));
        names.filter_map(|name| self.columns.iter().position(|column| column == name)).collect()
    }
}

/// A way for rows to reach a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The target fetches them itself, at the source's snapshot.
    Inside,
    /// They pass through this process.
    Stream(Format),
}

/// The rows of one write.
pub enum Rows {
    /// The target fetches what the transfer's read names.
    Inside,
    /// They come in this format.
    Stream(Format, BatchStream),
}
