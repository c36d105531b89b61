//! Masks the values of a stream, and fits them to the target's columns.

use std::sync::Arc;

use dbsubset_model::{ForeignKey, TableId};
use futures_util::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::fit::Fit;
use super::{Field, Mapping};
use crate::backend::{Batch, BatchStream, Format, Output, Read, Recoder, Source, Value};
use crate::mask::ColumnMask;
use crate::{Error, ErrorKind, Result};

/// How many columns name a row that has no key.
const SHOWN: usize = 3;

struct Step {
    at: usize,
    name: String,
    mask: Option<Arc<ColumnMask>>,
    fit: Option<Fit>,
}

pub(crate) struct Conversion {
    steps: Vec<Step>,
    /// The fields that name a row in an error. None of them is masked.
    label: Vec<(usize, String)>,
}

impl Conversion {
    /// `masks` has an entry for each field, or none at all.
    pub(super) fn new(
        mapping: &Mapping,
        table: TableId,
        fields: &[Field],
        masks: Vec<Option<Arc<ColumnMask>>>,
    ) -> Option<Arc<Self>> {
        let mask = |at: usize| masks.get(at).cloned().flatten();
        let catalogue = mapping.catalogue();
        // The padding of a fixed length means nothing in the source, but would keep such a key from its parent.
        let needs_trim = |at: usize| {
            catalogue[table].columns[at].ignores_padding
                && catalogue.keys().any(|(_, ForeignKey { child, parent, .. })| {
                    let is_unpadded = |(&ours, &theirs): (&usize, &usize)| {
                        ours == at && !catalogue[parent.table()].columns[theirs].ignores_padding
                    };
                    child.table() == table && child.columns.iter().zip(&parent.columns).any(is_unpadded)
                })
        };
        let step = |(at, field): (usize, &Field)| Step {
            at,
            name: field.column.name.clone(),
            mask: mask(at),
            fit: (!mapping.capabilities.is_alike).then(|| {
                let fit = Fit::new(&field.given, &field.column);
                if matches!(field.output, Output::Column(_)) { fit } else { fit.of_expression() }.within(
                    mapping.capabilities,
                    mapping.empty_as_null,
                    field.origin.is_some_and(needs_trim),
                )
            }),
        };
        let steps =
            fields.iter().enumerate().map(step).filter(|it| it.mask.is_some() || it.fit.is_some()).collect_vec();
        let key = &mapping.catalogue()[table].primary_key;
        let is_key = |&at: &usize| matches!(fields[at].output, Output::Column(column) if key.contains(&column));
        let (keys, others): (Vec<_>, Vec<_>) = (0..fields.len()).filter(|&at| mask(at).is_none()).partition(is_key);
        let shown = if keys.is_empty() { others.into_iter().take(SHOWN).collect() } else { keys };
        let label = shown.into_iter().map(|at| (at, fields[at].column.name.clone())).collect();
        (!steps.is_empty()).then(|| Arc::new(Self { steps, label }))
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.steps.iter().any(|step| step.mask.is_some())
    }

    pub(crate) fn masks(&self, field: usize) -> bool {
        self.steps.iter().any(|step| step.at == field && step.mask.is_some())
    }

    fn apply(&self, rows: &mut [Vec<Value>]) -> Result<()> {
        for row in rows {
            for step in &self.steps {
                let value = &mut row[step.at];
                let masked = step.mask.as_ref().map_or(Ok(()), |mask| mask.apply(value));
                if let Err(cause) = masked.and_then(|()| step.fit.as_ref().map_or(Ok(()), |fit| fit.apply(value))) {
                    return Err(self.error(row, step, &cause));
                }
            }
        }
        Ok(())
    }

    fn error(&self, row: &[Value], step: &Step, cause: &str) -> Error {
        let part = |(at, name): &(usize, String)| format!("{name} = {}", row[*at].excerpt());
        let (kind, advice) = match step.mask {
            Some(_) => (ErrorKind::Refused, "Choose another mask for it."),
            None => (
                ErrorKind::Mismatch,
                "Give the target's column a type that holds it, or change it with `--replace-value`.",
            ),
        };
        Error::new(
            kind,
            format!("column {}, in the row ({}): {cause}", step.name, self.label.iter().map(part).join(", ")),
        )
        .advise(advice)
    }

    /// Reads rows as the target is to get them. Batches are converted on other threads, while the next are read.
    pub(crate) fn read(
        this: Option<&Arc<Self>>,
        source: &dyn Source,
        read: &Read,
        format: Format,
        recoder: Option<Recoder>,
    ) -> BatchStream {
        let Some(this) = this.cloned() else { return source.read(read, format) };
        let may_quote = this.is_masked() && read.outputs.iter().any(|it| matches!(it, Output::Expression(_)));
        let batches =
            source.read(read, format).map_err(move |error| if may_quote { error.without_row() } else { error });
        let convert = move |batch: Batch| {
            let (this, recoder) = (this.clone(), recoder.clone());
            let work = tokio::task::spawn_blocking(move || match (batch, recoder) {
                (Batch::Values(mut rows), _) => this.apply(&mut rows).map(|()| Batch::Values(rows)),
                (Batch::Native(bytes), Some(recoder)) => recoder(&bytes, &|rows| this.apply(rows)).map(Batch::Native),
                (Batch::Native(_), None) => Err(Error::failed("native rows cannot be converted")),
            });
            async { work.await? }
        };
        batches.map_ok(convert).try_buffered(2).boxed()
    }

    /// The fields that it looks at.
    pub(crate) fn columns(&self) -> Vec<usize> {
        self.steps.iter().map(|step| step.at).chain(self.label.iter().map(|it| it.0)).sorted().dedup().collect()
    }
}
