//! Streams chosen rows out by COPY.

use std::sync::Arc;

use bytes::BytesMut;
use dbsubset_backend_sql::Dialect;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Batch, BatchStream, Format, Output, Read, Value};
use dbsubset_model::ColumnType;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Snapshot;
use super::snapshot::END_SAVEPOINT;
use crate::copy_text;
use crate::error::in_users_sql;
use crate::ids::Fields;
use crate::types::is_range_of_moments;

pub(crate) const BINARY: Format = Format::Native("postgres binary COPY");
pub(crate) const TEXT: Format = Format::Native("postgres text COPY");

/// The reading is a task of its own, so that it goes on while the last batch is being written.
pub(super) fn stream(snapshot: Arc<Snapshot>, read: Read, format: Format) -> BatchStream {
    let start = async move {
        let (sender, mut receiver) = mpsc::channel(2);
        let task = AbortOnDropHandle::new(tokio::spawn(async move { produce(&snapshot, &read, format, sender).await }));
        let failure =
            stream::once(async { task.await? }).filter_map(|outcome| std::future::ready(outcome.err().map(Err)));
        stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(failure)
    };
    stream::once(start).flatten().boxed()
}

/// Hashes the rows as they are sent in binary, which no setting changes.
pub(super) async fn digest(snapshot: Arc<Snapshot>, read: Read) -> Result<Option<u128>> {
    let layout = snapshot.schema.layout(read.table);
    if !read
        .outputs
        .iter()
        .all(|it| matches!(it, Output::Column(at) if layout.types[*at].1.is_some()) || *it == Output::Null)
    {
        return Ok(None);
    }
    let work = async move {
        let query = snapshot.schema.by_ids(
            read.table,
            &read.rows,
            &snapshot.schema.projection(read.table, &read.outputs, "t")?,
        );
        let mut sum = 0_u128;
        let add = |fields: Fields| {
            sum = sum.wrapping_add(xxhash_rust::xxh3::xxh3_128(fields.bytes()));
            Some(())
        };
        snapshot.copy_rows(query, add).await.map(|()| Some(sum))
    };
    AbortOnDropHandle::new(tokio::spawn(work)).await?
}

async fn produce(snapshot: &Snapshot, read: &Read, format: Format, batches: mpsc::Sender<Batch>) -> Result<()> {
    let schema = &snapshot.schema;
    let query = schema.by_ids(read.table, &read.rows, &schema.projection(read.table, &read.outputs, "t")?);
    let statement = format!("COPY ({query}) TO STDOUT (FORMAT {})", if format == BINARY { "binary" } else { "text" });
    let kind = |output: &Output| match output {
        Output::Column(column) if is_range_of_moments(schema.layout(read.table).types[*column].0) => {
            ColumnType::Array(ColumnType::Timestamp { zoned: true }.into())
        }
        Output::Column(column) => schema.catalogue[read.table].columns[*column].neutral_type.clone(),
        _ => ColumnType::Other,
    };
    let types = read.outputs.iter().map(kind).collect_vec();

    let mut session = snapshot.pool.lease().await?;
    // An expression may enter COPY only once the server has shown it to be one, and leaves no setting behind.
    let checks = schema.expression_checks(read.table, &read.outputs, "t");
    if !checks.is_empty() {
        session.run("SAVEPOINT dbsubset").await?;
    }
    for check in &checks {
        session.parse(check.clone()).await.map_err(|error| in_users_sql(error, "expression"))?;
    }
    let mut rows = session.copy_out(&statement).await?;
    let (mut bytes, mut values, mut size) = (BytesMut::new(), Vec::new(), 0);
    loop {
        let row = rows.try_next().await?;
        match &row {
            Some(row) if format == Format::Neutral => {
                size += row.len() + types.len() * size_of::<Value>();
                values.push(copy_text::parse_row(row, &types)?);
            }
            // The server sends each row on its own, and so would we if we passed them on as they come.
            Some(row) => {
                size += row.len();
                bytes.extend_from_slice(row);
            }
            None => {}
        }
        if size >= Batch::BYTES || row.is_none() {
            let batch = if format == Format::Neutral {
                Batch::Values(std::mem::take(&mut values))
            } else {
                Batch::Native(bytes.split().freeze())
            };
            size = 0;
            if batches.send(batch).await.is_err() {
                return Ok(());
            }
        }
        if row.is_none() {
            break;
        }
    }
    drop(rows);
    session.copied();
    if checks.is_empty() { Ok(()) } else { session.run(END_SAVEPOINT).await }
}
