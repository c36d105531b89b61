//! Writes rows by COPY.

use dbsubset_backend_sql::{qualified, quoted_list};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Batch, BatchStream, Format, Transfer};
use futures_util::TryStreamExt;

use crate::copy_text;
use crate::session::Session;
use crate::source::BINARY;

pub(super) async fn copy_in(session: &mut Session, statement: &str, batches: BatchStream) -> Result<u64> {
    let data = batches.map_ok(|batch| match batch {
        Batch::Native(bytes) => bytes,
        Batch::Values(rows) => {
            let mut bytes = Vec::with_capacity(Batch::BYTES);
            copy_text::write_rows(&rows, &mut bytes);
            bytes.into()
        }
    });
    session.copy_in(statement, data).await
}

pub(crate) fn copy_statement(transfer: &Transfer, format: Format) -> String {
    let columns = quoted_list(&transfer.columns);
    let list = if columns.is_empty() { columns } else { format!("({columns})") };
    format!(
        "COPY {} {list} FROM STDIN (FORMAT {});",
        qualified(&transfer.table),
        if format == BINARY { "binary" } else { "text" }
    )
}
