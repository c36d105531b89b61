//! The Load Manager in a merge: inserts or updates rows, parents first, with the target's keys on.

use std::time::Instant;

use dbsubset_model::run_graph;
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::budget::ErrorBudget;
use super::executor::TargetExecutor;
use super::plan::{MergeBatch, MergeGroup};
use super::rows::RowFeed;
use crate::Result;
use crate::backend::{Merge, MergePart, Rows, unsupported};

/// Returns the number of rows that were merged.
pub(super) async fn merge_groups(
    feed: RowFeed<'_>,
    executor: &TargetExecutor<'_>,
    budget: &ErrorBudget<'_>,
    groups: &[MergeGroup],
) -> Result<u64> {
    let merge_within_budget = async |batch: &MergeBatch| {
        let outcome = merge_batch(feed, executor, batch).await;
        budget.permit_error(outcome.map_err(|error| error.in_table(&batch.chunks[0].1.table)))
    };
    let prerequisites = groups.iter().map(|group| group.prerequisites.clone()).collect_vec();
    let merge_group = |index: usize| {
        let merges = groups[index].batches.iter().map(merge_within_budget).collect_vec();
        async move { try_join_all(merges).await.map(drop) }
    };
    run_graph(&prerequisites, merge_group).await?;
    let chunks = groups.iter().flat_map(|group| &group.batches).flat_map(|batch| &batch.chunks);
    Ok(feed.sum_rows(chunks.map(|(index, _)| *index).unique()))
}

async fn merge_batch(feed: RowFeed<'_>, executor: &TargetExecutor<'_>, batch: &MergeBatch) -> Result<()> {
    let (keys, mut parts) = (feed.plan.merge_keys.as_deref().unwrap_or_default(), Vec::new());
    for (index, transfer) in &batch.chunks {
        let Rows::Stream(format, rows) = feed.open_rows(*index, transfer).await? else {
            return Err(unsupported("merge rows that it fetches itself"));
        };
        parts.push(MergePart { transfer, key: &keys[*index], format, rows });
    }
    let locks = batch.tables.iter().map(|table| executor.describe_lock(table, batch.suppressed.is_empty())).collect();
    let merge = async {
        let start = Instant::now();
        executor.session.merge_rows(Merge { parts, off: &batch.suppressed }).await.map(|()| start.elapsed())
    };
    let time = executor.run_operation(locks, merge).await? / u32::try_from(batch.chunks.len()).unwrap_or(1);
    batch.chunks.iter().for_each(|(index, chunk)| feed.record_write(*index, chunk.read.rows.len(), time));
    Ok(())
}
