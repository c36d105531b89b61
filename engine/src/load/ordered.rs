//! Reads a table in the order of its primary key, so that the same rows always give the same file.

use dbsubset_model::Table;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::destination::Destination;
use crate::backend::{Batch, BatchStream, Format, Read, RowId, RowSet, Value};
use crate::extract::Chosen;
use crate::shape::{Conversion, Shape};
use crate::{Error, Result};

/// A run of rows is put in order in memory. It has at most this many rows, and about this many bytes.
const RUN: (u64, u64) = (5_000, 1 << 20);

pub(super) async fn read_ordered(
    destination: &Destination<'_>,
    read: &Read,
    shape: &Shape,
    chosen: &Chosen,
    orders_by_row_number: bool,
) -> Result<BatchStream> {
    let source = destination.source().clone();
    let Table { primary_key, columns, .. } = &source.catalogue()[read.table];
    let is_numbered = orders_by_row_number && columns.iter().any(|it| it.hidden);
    let ids: Vec<RowId> = match primary_key.is_empty() || is_numbered {
        true => read.rows.iter().collect(),
        false => {
            source
                .sort(read.table, &read.rows, &primary_key.iter().map(|&column| (column, false)).collect_vec())
                .await?
        }
    };
    let length = destination.fit_row_count(read, RUN.0, RUN.1);
    let groups = chosen.with_cuts(shape);
    let (table, conversion, length) = (read.table, shape.conversion.clone(), usize::try_from(length).unwrap_or(1));
    let run = move |start: usize| {
        let ids = ids[start..ids.len().min(start + length)].to_vec();
        let selected: RowSet = ids.iter().copied().collect();
        let reads =
            groups.iter().map(|(rows, outputs)| Read { table, rows: rows.among(&selected), outputs: outputs.clone() });
        let parts = reads.filter(|read| !read.rows.is_empty()).map(|read| {
            (Conversion::read(conversion.as_ref(), source.as_ref(), &read, Format::Neutral, None), read.rows)
        });
        in_order(ids, parts.collect())
    };
    let starts = (0..usize::try_from(read.rows.len()).unwrap_or(usize::MAX)).step_by(length);
    Ok(stream::iter(starts).map(run).buffered(2).boxed())
}

async fn in_order(ids: Vec<RowId>, parts: Vec<(BatchStream, RowSet)>) -> Result<Batch> {
    let gather = async |(batches, rows): (BatchStream, RowSet)| {
        let values: Vec<Vec<Value>> = batches.map_ok(Batch::into_values).try_concat().await?;
        Ok::<_, Error>(rows.iter().zip(values).collect_vec())
    };
    let mut rows = try_join_all(parts.into_iter().map(gather)).await?.into_iter().flatten().collect_vec();
    rows.sort_by_key(|(id, _)| *id);
    let mut take =
        |id: &RowId| rows.binary_search_by_key(id, |(id, _)| *id).ok().map(|at| std::mem::take(&mut rows[at].1));
    Ok(Batch::Values(ids.iter().filter_map(&mut take).collect()))
}
