//! Gives a table's fields their masks, and refuses what would leak around them.

use std::sync::Arc;

use dbsubset_model::{Catalogue, ColumnType, MaskKind, TableId, mentions};
use itertools::Itertools;

use super::column::ColumnMask;
use super::rules::{Masks, label};
use crate::backend::Output;
use crate::extract::is_migration_history;
use crate::shape::Field;
use crate::{Error, Result};

impl Masks {
    /// The mask of each field, if the table has any. A value that becomes NULL is not even read.
    pub(crate) fn apply_to(
        &self,
        catalogue: &Catalogue,
        table: TableId,
        fields: &mut [Field],
    ) -> Result<Vec<Option<Arc<ColumnMask>>>> {
        if self.columns.is_empty() && !self.is_strict {
            return Ok(Vec::new());
        }
        let (columns, mask) = (&catalogue[table].columns, |field: &Field| self.columns.get(&(table, field.origin?)));
        let masked = (0..columns.len()).filter(|&at| self.columns.contains_key(&(table, at))).collect_vec();
        let is_written = |at: usize| fields.iter().any(|field| field.origin == Some(at));
        let is_allowed = |at: usize| self.unmasked.contains(&(table, at));
        if let Some(&at) = masked.iter().find(|&&at| columns[at].generated && !is_written(at) && !is_allowed(at)) {
            return Err(Error::refused(format!("the target computes {} itself, so it cannot be masked", label(catalogue, (table, at))))
                .advise("Mask the columns that it is computed from. If a pattern or a key gives it a mask, then name it with `--unmasked`."));
        }
        let is_exposed = |at: usize| self.is_strict && !is_allowed(at) && may_hold_text(&columns[at].neutral_type);
        let mut exposed = Vec::new();
        for field in fields.iter().filter(|field| mask(field).is_none()) {
            let name = field.origin.map_or_else(|| field.column.name.clone(), |at| label(catalogue, (table, at)));
            let leak = |how: String| {
                let advice = "Mask it too, or drop it. If it gives nothing away, say so with `--unmasked`.";
                Err(Error::refused(format!("{name} {how}")).advise(advice))
            };
            match field.output {
                _ if field.origin.is_some_and(is_allowed) => {}
                Output::Column(at)
                    if catalogue[table].is_search_index && !self.columns.is_empty() && !columns[at].hidden =>
                {
                    return leak("is in a full-text index that keeps its own copy of the text, which other columns' masks do not reach".to_owned());
                }
                Output::Expression(ref sql) => {
                    if let Some(&at) = masked.iter().find(|&&at| mentions(sql, &columns[at].name, true)) {
                        return leak(format!("is computed from the original values of {}", columns[at].name));
                    }
                    let read =
                        (0..columns.len()).filter(|&at| is_exposed(at) && mentions(sql, &columns[at].name, true));
                    exposed.extend(read.map(|at| label(catalogue, (table, at))));
                }
                Output::Column(at) if !masked.is_empty() && (columns[at].generated || columns[at].derived) => {
                    return leak("is made from other columns of its row, and would be copied with what it holds of their original values".to_owned());
                }
                Output::Column(at) if is_exposed(at) => exposed.push(name),
                _ => {}
            }
        }
        if !exposed.is_empty() && !is_migration_history(catalogue, table) {
            return Err(Error::refused(format!(
                "these columns are neither masked nor allowed: {}",
                exposed.iter().unique().join(", ")
            ))
            .advise("Add `--mask COLUMN KIND`, or `--unmasked COLUMN`, for each."));
        }
        for field in fields.iter_mut() {
            if mask(field).is_some_and(|it| {
                it.places.iter().any(|place| place.path.is_none() && place.masker.kind == MaskKind::Null)
            }) {
                field.output = Output::Null;
            }
        }
        Ok(fields.iter().map(|field| mask(field).cloned()).collect())
    }
}

pub(super) fn may_hold_text(kind: &ColumnType) -> bool {
    match kind {
        ColumnType::Array(element) => may_hold_text(element),
        _ => matches!(
            kind,
            ColumnType::Text { .. } | ColumnType::Bytes | ColumnType::Json | ColumnType::Any { .. } | ColumnType::Other
        ),
    }
}
