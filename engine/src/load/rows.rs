//! The streams of rows that a load gives its target, and the count of what has arrived.

use std::sync::Mutex;
use std::time::Duration;

use super::destination::Destination;
use super::ordered::read_ordered;
use super::transfers::{TransferPlan, select_route};
use crate::backend::{Format, Route, Rows, Target, Transfer, locked};
use crate::extract::Extraction;
use crate::shape::Conversion;
use crate::{Event, Result, TableLoad};

#[derive(Clone, Copy)]
pub(super) struct RowFeed<'a> {
    pub(super) destination: &'a Destination<'a>,
    pub(super) extraction: &'a Extraction,
    pub(super) target: &'a dyn Target,
    pub(super) plan: &'a TransferPlan,
    /// By transfer: the rows that are in the target, and the time that their writes took.
    pub(super) totals: &'a Mutex<Vec<TableLoad>>,
}

impl RowFeed<'_> {
    /// The rows of a chunk, by the fastest way that their conversion allows. A stream starts when it is polled.
    pub(super) async fn open_rows(&self, transfer_index: usize, chunk: &Transfer) -> Result<Rows> {
        let (shape, capabilities) = (&self.plan.shapes[transfer_index], self.target.capabilities());
        if capabilities.is_ordered && !self.destination.context.is_dry_run {
            let chosen = &self.extraction.tables[self.destination.node(chunk.read.table)];
            let batches = read_ordered(self.destination, &chunk.read, shape, chosen, capabilities.orders_by_row_number);
            return Ok(Rows::Stream(Format::Neutral, batches.await?));
        }
        let conversion = shape.conversion.as_ref();
        let (format, recoder) = match (select_route(self.target, chunk)?, conversion) {
            (Route::Inside, None) => return Ok(Rows::Inside),
            (Route::Stream(format), None) => (format, None),
            (Route::Stream(format @ Format::Native(_)), Some(conversion)) => {
                let recoder = self.target.recoder(chunk, &conversion.columns());
                (if recoder.is_some() { format } else { Format::Neutral }, recoder)
            }
            (_, Some(_)) => (Format::Neutral, None),
        };
        let source = self.destination.source().as_ref();
        Ok(Rows::Stream(format, Conversion::read(conversion, source, &chunk.read, format, recoder)))
    }

    /// The name by which messages know the source's table of a transfer.
    pub(super) fn get_label(&self, transfer_index: usize) -> String {
        locked(self.totals)[transfer_index].table.clone()
    }

    pub(super) fn record_write(&self, transfer_index: usize, rows: u64, time: Duration) {
        let table = {
            let total = &mut locked(self.totals)[transfer_index];
            (total.rows, total.time) = (total.rows + rows, total.time + time);
            total.table.clone()
        };
        self.destination.context.progress.emit(Event::RowsLoaded { table, rows });
    }

    pub(super) fn sum_rows(&self, transfer_indexes: impl Iterator<Item = usize>) -> u64 {
        let totals = locked(self.totals);
        transfer_indexes.map(|index| totals[index].rows).sum()
    }
}
