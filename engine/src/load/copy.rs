//! The Load Manager: copies each table's rows, in chunks that workers share.

use std::sync::Mutex;
use std::time::Instant;

use dbsubset_model::run_graph;
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use tokio::sync::Semaphore;

use super::budget::ErrorBudget;
use super::executor::TargetExecutor;
use super::journal::Entry;
use super::plan::TableCopy;
use super::rows::RowFeed;
use crate::backend::{LoadMode, Rows, Transfer, locked};
use crate::{Error, ErrorKind, Result};

/// The chunk that a single writer has, and the next.
const PREFETCHED_CHUNKS: usize = 2;

struct Copier<'a> {
    feed: RowFeed<'a>,
    executor: &'a TargetExecutor<'a>,
    budget: &'a ErrorBudget<'a>,
    prefetch_slots: Semaphore,
    /// Chunks that a check rejected, with the index of their transfer, to be retried after the others.
    rejected: Mutex<Vec<(usize, &'a [Transfer], Error)>>,
}

/// Returns the number of rows that were written.
pub(super) async fn copy_tables(
    feed: RowFeed<'_>,
    executor: &TargetExecutor<'_>,
    budget: &ErrorBudget<'_>,
    tables: &[TableCopy],
) -> Result<u64> {
    if feed.plan.schema.is_none() {
        let to_entry = |table: &TableCopy| Entry::Loading(feed.plan.transfers[table.transfer_index].table.clone());
        executor.append_journal(tables.iter().map(to_entry).collect()).await?;
    }
    let prefetch_slots = Semaphore::new(PREFETCHED_CHUNKS);
    let copier = Copier { feed, executor, budget, prefetch_slots, rejected: Mutex::default() };
    let prerequisites = tables.iter().map(|table| table.prerequisites.clone()).collect_vec();
    run_graph(&prerequisites, |index| copier.copy_table(&tables[index])).await?;
    copier.retry_rejected().await?;
    Ok(feed.sum_rows(tables.iter().map(|table| table.transfer_index)))
}

impl<'a> Copier<'a> {
    async fn copy_table(&self, table: &'a TableCopy) -> Result<()> {
        let index = table.transfer_index;
        let chunks_per_call = if self.feed.target.capabilities().copies_whole_tables { usize::MAX } else { 1 };
        let writes = table.chunks.chunks(chunks_per_call).map(|chunks| self.copy_chunks(index, chunks)).collect_vec();
        // A table that is emptied again after an error must have no chunk still on its way.
        let outcome = match self.budget.permits_errors() {
            true => join_all(writes).await.into_iter().collect(),
            false => try_join_all(writes).await,
        };
        if self.budget.permit_error(outcome)?.is_some() {
            return Ok(());
        }
        let name = &self.feed.plan.transfers[index].table;
        let delete_rows = async {
            match self.executor.mode {
                LoadMode::Transaction => self.executor.session.truncate_tables(std::slice::from_ref(name)).await,
                LoadMode::Journaled => self.executor.as_journaled()?.restore_table(name, None, false).await,
            }
        };
        self.executor.run_operation(vec![self.executor.describe_lock(name, false)], delete_rows).await?;
        locked(self.feed.totals)[index].rows = 0;
        Ok(())
    }

    /// A check may read a table that had not been loaded yet.
    async fn retry_rejected(&self) -> Result<()> {
        loop {
            let rejected = std::mem::take(&mut *locked(&self.rejected));
            let count = rejected.len();
            for (index, chunks, _) in rejected {
                self.copy_chunks(index, chunks).await?;
            }
            let mut remaining = locked(&self.rejected);
            if remaining.len() == count {
                return remaining.pop().map_or(Ok(()), |(.., error)| Err(error));
            }
        }
    }

    async fn copy_chunks(&self, index: usize, chunks: &'a [Transfer]) -> Result<()> {
        // Where keys are on, tables go parents first already, and children must not overtake this one.
        let may_retry = self.feed.plan.schema.is_some() && !self.budget.permits_errors();
        match self.write_chunks(index, chunks).await.map_err(|error| error.in_table(self.feed.get_label(index))) {
            Err(error) if error.kind() == ErrorKind::BrokenCheck && may_retry => {
                locked(&self.rejected).push((index, chunks, error));
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn write_chunks(&self, index: usize, chunks: &[Transfer]) -> Result<()> {
        let (mut prefetched, mut _slot) = (None, None);
        if let [chunk] = chunks
            && self.may_prefetch()
            && let Rows::Stream(format, batches) = self.feed.open_rows(index, chunk).await?
        {
            _slot = self.prefetch_slots.acquire().await.ok();
            let mut batches = batches.fuse();
            let first = batches.next().await;
            prefetched = Some(Rows::Stream(format, stream::iter(first).chain(batches).boxed()));
        }
        let write = async {
            let (start, mut parts) = (Instant::now(), Vec::new());
            for chunk in chunks {
                let rows = match prefetched.take() {
                    Some(rows) => rows,
                    None => self.feed.open_rows(index, chunk).await?,
                };
                parts.push((chunk, rows));
            }
            self.executor.session.bulk_copy(parts).await.map(|row_count| (row_count, start.elapsed()))
        };
        let lock = self.executor.describe_lock(&self.feed.plan.transfers[index].table, true);
        let (row_count, time) = self.executor.run_operation(vec![lock], write).await?;
        let expected: u64 = chunks.iter().map(|chunk| chunk.read.rows.len()).sum();
        if row_count != expected {
            return Err(Error::failed(format!("{row_count} rows were written for {expected} chosen")));
        }
        self.feed.record_write(index, row_count, time);
        Ok(())
    }

    /// A target with one writer should not wait for each query to start, so the next chunk's starts meanwhile.
    ///
    /// With another target, a chunk that waits could keep the source's only connection from that one's operation.
    fn may_prefetch(&self) -> bool {
        let destination = self.feed.destination;
        self.executor.session.max_concurrency() == 1
            && !self.feed.target.capabilities().is_ordered
            && destination.is_alone
            && !destination.context.is_dry_run
    }
}
