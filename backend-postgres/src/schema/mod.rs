//! Works out how to give an empty target the source's schema, without anything that leads back to production.
//!
//! `pg_dump` writes the definitions. We read its archive ourselves, so that it never touches a disk with the
//! passwords that it may hold, and so that its entries can be filtered, batched and run on our own connections.

mod archive;
mod baggage;
mod dump;
mod objects;
mod room;
mod selection;

use std::collections::HashMap;

use dbsubset_engine::backend::{SchemaPlan, Transfer};
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;

use crate::session::Session;
use crate::source::Snapshot;
pub(crate) use baggage::find_install_obstacle;
pub(crate) use dump::Dump;
pub(crate) use room::DatabaseState;

/// The plan, and for each table of the source's catalogue that it leaves out, the reason.
///
/// `target` is a connection to the target, or to another database of its server if it is missing. A script has none.
pub(crate) async fn plan(
    source: &Snapshot,
    dump: Dump,
    mut target: Option<(&mut Session, DatabaseState)>,
) -> Result<(SchemaPlan, HashMap<TableName, String>)> {
    let room = match &mut target {
        Some((session, state)) => room::Room::survey(session, *state).await?,
        None => room::Room::default().of_new_database(),
    };
    let left_out = baggage::find(source, &room, target.map(|(session, _)| session)).await?;
    let (entries, notices) = selection::select(dump.entries(source).await?, source, &room, &left_out)?;
    let tables = source.schema.layouts.iter().filter_map(|layout| {
        let reason = layout.family().find_map(|class| left_out.reasons.get(&(archive::PG_CLASS, class.oid)))?;
        Some((layout.class.table_name(), reason.clone()))
    });
    Ok((SchemaPlan { objects: objects::from_entries(entries, &source.schema), notices }, tables.collect()))
}

/// Refuses rows of a table that the plan has left out.
pub(crate) fn check_created(left_out: &HashMap<TableName, String>, transfers: &[Transfer]) -> Result<()> {
    match transfers.iter().find_map(|transfer| left_out.get_key_value(&transfer.table)) {
        Some((table, reason)) => {
            Err(Error::refused(format!("the subset has rows of it, but it cannot be created: {reason}"))
                .in_table(table))
        }
        None => Ok(()),
    }
}
