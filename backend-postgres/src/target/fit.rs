//! Finds out, before anything is emptied, whether a prepared target has a place for every chosen row.

use dbsubset_backend_sql::{literal, qualified};
use dbsubset_engine::backend::{BatchStream, Format, Output, Transfer, drain};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::TableName;
use itertools::Itertools;
use serde::Deserialize;

use super::copy::{copy_in, copy_statement};
use super::tables;
use crate::catalogue::Schema;
use crate::ids;
use crate::session::Session;

pub(super) fn check(source: &Schema, target: &Schema, transfer: &Transfer) -> Result<()> {
    let Some(found) = target.catalogue.find(&transfer.table) else { return Ok(()) };
    let (theirs, ours) = (source.layout(transfer.read.table), target.layout(found.table));
    let refuse = |message: String| {
        Err(Error::new(ErrorKind::Mismatch, message)
            .in_table(&transfer.table)
            .advise("Bring the target's schema up to date, or copy to an empty database."))
    };
    for (output, name) in transfer.read.outputs.iter().zip(&transfer.columns) {
        if let (Output::Column(column), Some(own)) = (output, target.catalogue.find_column(found.table, name))
            && let Some(label) = theirs.labels[*column].iter().find(|label| !ours.labels[own].contains(label))
        {
            return refuse(format!("the type of its column {name} lacks the source's label {label}"));
        }
    }
    let takes_any = |bound: &str| bound == "DEFAULT" || bound.starts_with("FOR VALUES WITH");
    if !ours.is_partitioned()
        || !theirs.is_partitioned()
        || ours.leaves.iter().filter_map(|leaf| leaf.bound.as_deref()).any(takes_any)
    {
        return Ok(());
    }
    for (at, leaf) in theirs.leaves.iter().enumerate() {
        let has_twin = ours.family().any(|own| own.bound == leaf.bound);
        if !has_twin && !transfer.read.rows.within(ids::of_leaves(&(at..at + 1))).is_empty() {
            return refuse(format!("it has no partition with the bounds of the source's {}", leaf.table_name()));
        }
    }
    Ok(())
}

/// Copies rows into a temporary table that has the columns, checks, unique keys and bounds of their own.
pub(super) async fn validate_rows(
    session: &mut Session,
    schema: &Schema,
    transfer: &Transfer,
    rows: BatchStream,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Check {
        name: String,
    }
    let (table, mut trial) = (&schema.catalogue[tables::find(schema, &transfer.table)?.table], transfer.clone());
    trial.table = TableName::qualified("pg_temp", "dbsubset_trial");
    let unfed = table.columns.iter().filter(|it| !it.generated && !transfer.columns.contains(&it.name));
    let create = format!(
        "SELECT set_config('dbsubset.table', {}, true), set_config('dbsubset.unfed', ARRAY[{}]::text[]::text, true); {}",
        literal(&qualified(&table.name)),
        unfed.map(|it| literal(&it.name)).join(", "),
        include_str!("../sql/trial.sql")
    );
    match session.run(create).await {
        // Without the right to temporary tables, only our own checks of the values are left.
        Err(error) if error.kind() == ErrorKind::Denied => return drain(rows).await,
        outcome => outcome?,
    }
    let unsure = "SELECT conname AS name FROM pg_constraint k WHERE contypid <> 0 AND (NOT convalidated OR EXISTS (\
                  SELECT FROM pg_depend WHERE classid = k.tableoid AND objid = k.oid AND refclassid = 'pg_proc'::regclass))";
    let unsure = session.rows::<Check>(unsure).await?;
    match copy_in(session, &copy_statement(&trial, Format::Neutral), rows).await {
        // The checks that the trial leaves out cannot be taken off a domain for one table.
        Err(error) if unsure.iter().any(|it| error.to_string().contains(&format!("\"{}\"", it.name))) => Ok(()),
        Err(error) => Err(error),
        Ok(_) => session.run(format!("DROP TABLE {}", qualified(&trial.table))).await,
    }
}
