//! Which rows go to which table of one target, and in which shape.

use std::cmp::Reverse;
use std::collections::HashMap;

use dbsubset_model::{TableId, TableName, Task, Via};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::destination::Destination;
use super::preflight::Preflight;
use crate::backend::{Format, ObjectKind, Output, Read, Route, RowSet, SchemaPlan, Target, Transfer, drain};
use crate::extract::Extraction;
use crate::mask::Masks;
use crate::shape::{Conversion, Draft, Field, Shape};
use crate::{Error, ErrorKind, Notice, Result};

/// The rows on which an expression is validated, where a later failure is rolled back.
const SAMPLE_ROWS: u64 = 100;
const ROWS_PER_VALIDATION_READ: u64 = 50_000;

pub(super) struct TransferPlan {
    /// How to create the schema, if the target is to get it.
    pub(super) schema: Option<SchemaPlan>,
    /// Largest first.
    pub(super) transfers: Vec<Transfer>,
    /// By transfer.
    pub(super) shapes: Vec<Shape>,
    /// By transfer, in a merge: the indexes of its key among its columns.
    pub(super) merge_keys: Option<Vec<Vec<usize>>>,
    pub(super) masks: Masks,
}

struct TransferPlanner<'a> {
    destination: &'a Destination<'a>,
    preflight: &'a Preflight,
    extraction: &'a Extraction,
    masks: Masks,
    /// The fields of each table, if the schema is made from a design.
    designed: Option<HashMap<TableId, Vec<Field>>>,
}

impl TransferPlan {
    pub(super) async fn new(
        destination: &Destination<'_>,
        preflight: &mut Preflight,
        extraction: &Extraction,
    ) -> Result<Self> {
        let Destination { context, feed, loading, .. } = destination;
        let needs_key = loading.merge.then_some("a merge");
        let prepared = (&preflight.mapping, &preflight.metadata.catalogue);
        let masks = Masks::resolve(context.masking, loading, context.sources, *feed, prepared, extraction, needs_key)?;
        let (mut schema, mut designed) = (preflight.schema.take(), None);
        if preflight.is_new() && !preflight.target.capabilities().is_alike {
            let Draft { design, fields, lost } = preflight
                .mapping
                .design(context.sources, *feed, extraction, context.scheduler, context.progress)
                .await?;
            let mut plan = preflight.target.plan_schema(Some(&design)).await?;
            plan.notices.extend(lost.into_iter().filter(|_| !plan.objects.is_empty()));
            (schema, designed) = (Some(plan), Some(fields));
        }
        if preflight.mapping.changes_shape() && schema.as_ref().is_some_and(|schema| !schema.objects.is_empty()) {
            return Err(Error::refused(
                "it would get the source's schema, but tables or columns are added, dropped or renamed",
            )
            .advise("Create its tables first, in the shape that you want."));
        }
        let planner = TransferPlanner { destination, preflight, extraction, masks, designed };
        let (transfers, shapes): (Vec<_>, Vec<_>) = planner.plan_transfers()?.into_iter().unzip();
        let merge_keys = planner.find_merge_keys(&transfers, &shapes)?;
        Ok(Self { schema, transfers, shapes, merge_keys, masks: planner.masks })
    }

    /// Offers the target the rows that are changed on their way, and keeps none.
    ///
    /// Unless `validates_all`, it only evaluates expressions on a sample.
    pub(super) async fn validate_rows(
        &self,
        destination: &Destination<'_>,
        preflight: &Preflight,
        extraction: &Extraction,
        validates_all: bool,
    ) -> Result<()> {
        let source = destination.source();
        let validate = async |(transfer, shape): (&Transfer, &Shape)| {
            let (read, chosen) = (&transfer.read, &extraction.tables[destination.node(transfer.read.table)]);
            let has_expression = read.outputs.iter().any(|output| matches!(output, Output::Expression(_)));
            if !(has_expression || validates_all && !(transfer.is_verbatim() && chosen.cuts.is_empty())) {
                return Ok(());
            }
            let split = |(rows, outputs): (RowSet, Vec<Output>)| {
                let parts =
                    if validates_all { rows.split(ROWS_PER_VALIDATION_READ) } else { vec![rows.spread(SAMPLE_ROWS)] };
                parts.into_iter().map(move |rows| transfer.chunk(rows, &outputs))
            };
            let chunks = chosen.with_cuts(shape).into_iter().flat_map(split);
            let read_chunk = |chunk: Transfer| {
                Conversion::read(shape.conversion.as_ref(), source.as_ref(), &chunk.read, Format::Neutral, None)
            };
            // All go in one stream, as a row may conflict with any other.
            let batches = stream::iter(chunks.map(read_chunk).collect_vec()).flatten().boxed();
            let mut objects = preflight.metadata.objects.iter().filter(|object| object.kind == ObjectKind::Trigger);
            // A trigger may change the rows before the table checks them.
            let may_change = destination.controller.fire_triggers
                && objects.any(|trigger| trigger.table.as_ref() == Some(&transfer.table));
            drop(objects);
            let offer = async {
                if may_change { drain(batches).await } else { preflight.target.validate_rows(transfer, batches).await }
            };
            let outcome = destination.context.scheduler.operation(offer).await;
            outcome.map_err(|error| error.in_table(source.catalogue().label(read.table)))
        };
        try_join_all(self.transfers.iter().zip(&self.shapes).map(validate).collect_vec()).await.map(drop)
    }
}

/// The way that a transfer's rows take, if it is one that the user allows.
pub(super) fn select_route(target: &dyn Target, transfer: &Transfer) -> Result<Route> {
    match if transfer.via == Via::Neutral { Route::Stream(Format::Neutral) } else { target.route(transfer) } {
        Route::Stream(_) if transfer.via.is_inside() => {
            let advice = "A direct copy needs two schemas of one database, whose target role may read the source's tables, or two \
                          SQLite files. A link needs two servers of one kind. Leave `--via` out to stream the rows.";
            Err(Error::refused(format!("its rows cannot come by `--via {}`", transfer.via))
                .in_table(&transfer.table)
                .advise(advice))
        }
        route => Ok(route),
    }
}

impl TransferPlanner<'_> {
    fn plan_transfers(&self) -> Result<Vec<(Transfer, Shape)>> {
        let (Self { destination, preflight, extraction, .. }, source) = (self, self.destination.source().catalogue());
        let loaders = destination.managers().filter(|(_, manager)| manager.task == Task::Load).collect_vec();
        let loader = |table: TableId| {
            let name = preflight.mapping.name(table).filter(|_| !preflight.kept.contains(&table))?;
            loaders
                .iter()
                .find(|(rule, _)| preflight.marks.has_table(*rule, name))
                .map(|(_, manager)| (name, &manager.loading.via))
        };
        let chosen = |table: TableId| &extraction.tables[destination.node(table)];
        let has_rows =
            |table: TableId| !chosen(table).rows.is_empty() && (!chosen(table).history || preflight.is_new());
        let mut transfers = Vec::new();
        for (table, _) in source.tables().filter(|(table, _)| has_rows(*table)) {
            if let Some((name, via)) = loader(table) {
                transfers
                    .push(self.plan_transfer(table, name, via).map_err(|error| error.in_table(source.label(table)))?);
            }
        }
        for (_, key) in source.keys() {
            let (child, parent) = (key.child.table(), key.parent.table());
            if has_rows(child)
                && loader(child).is_some()
                && loader(parent).is_none()
                && preflight.mapping.name(parent).is_some()
            {
                destination
                    .context
                    .progress
                    .notice(Notice::KeyAtRisk { key: source.key_label(&key.child), parent: source.label(parent) });
            }
        }
        transfers.sort_by_key(|(transfer, _)| Reverse(destination.estimate_bytes(&transfer.read)));
        Ok(transfers)
    }

    fn plan_transfer(&self, table: TableId, name: &TableName, via: &Via) -> Result<(Transfer, Shape)> {
        let (Preflight { mapping, occupancy, metadata, .. }, target) =
            (self.preflight, &self.preflight.metadata.catalogue);
        let (name, mut fields) = match (&self.designed, target.find(name).filter(|found| found.partition.is_none())) {
            (Some(designed), _) => {
                (name, designed.get(&table).cloned().ok_or_else(|| Error::refused("it has rows, but no columns"))?)
            }
            _ if self.preflight.is_new() => (name, mapping.copied(table)?),
            (_, Some(found)) => {
                occupancy.check_loadable(target.name(found))?;
                (target.name(found), mapping.matched(table, target, found.table)?)
            }
            (_, None) => {
                let advice =
                    "Bring the target's schema up to date, use `--rename-table`, or copy to an empty database.";
                let others = if metadata.is_source { "" } else { "other tables, but " };
                return Err(Error::new(ErrorKind::Mismatch, format!("it has {others}no table {name}")).advise(advice));
            }
        };
        // A row that is there already has a number of its own.
        fields.retain(|field| !(field.column.hidden && self.preflight.is_merge()));
        let shape = mapping.shape(table, fields, &self.masks)?;
        let via = match &shape.conversion {
            Some(conversion) if via.is_inside() && conversion.is_masked() => {
                return Err(Error::refused(format!("it is masked, which `--via {via}` would go around"))
                    .advise("Leave `--via` out."));
            }
            _ if via.is_inside() && self.preflight.is_merge() => {
                return Err(Error::invalid("a merge streams its rows").advise("Leave `--via` out."));
            }
            _ if via.is_inside() || *via == Via::Neutral => via.clone(),
            Some(_) => Via::Stream,
            None if self.preflight.is_merge() => Via::Stream,
            None => via.clone(),
        };
        let rows = self.extraction.tables[self.destination.node(table)].rows.as_ref().clone();
        let read = Read { table, rows, outputs: shape.outputs() };
        Ok((
            Transfer {
                read,
                table: name.clone(),
                columns: shape.names(),
                via,
                cut: Vec::new(),
                is_converted: shape.conversion.is_some(),
            },
            shape,
        ))
    }

    fn find_merge_keys(&self, transfers: &[Transfer], shapes: &[Shape]) -> Result<Option<Vec<Vec<usize>>>> {
        let target = &self.preflight.metadata.catalogue;
        let key = |(transfer, shape): (&Transfer, &Shape)| {
            let key = target.find(&transfer.table).and_then(|found| shape.key(&target[found.table]));
            // An unfinished load may have dropped the key, and the plan is made again after the recovery.
            key.or_else(|| self.preflight.recovery.as_ref().map(|_| Vec::new())).ok_or_else(|| {
                Error::refused("a merge finds rows by their primary key, and it has none that the source fills")
                    .in_table(&transfer.table)
                    .advise("Give it one, or leave it alone with `--keep`.")
            })
        };
        self.preflight.is_merge().then(|| transfers.iter().zip(shapes).map(key).collect()).transpose()
    }
}
