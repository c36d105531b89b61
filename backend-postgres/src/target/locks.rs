//! The locks of a load in one transaction: whether the server has room for them, and taking them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use dbsubset_engine::Result;
use dbsubset_engine::backend::{LoadRequest, ObjectKind};
use dbsubset_model::TableId;
use itertools::Itertools;
use serde::Deserialize;

use crate::catalogue::Schema;
use crate::dialect::only;
use crate::error::{DEADLOCK, LOCK_TIMEOUT};
use crate::session::{Session, json};

/// Any server has room for this many locks.
const ALWAYS_AVAILABLE: usize = 200;
/// A TOAST table and its index.
const LOCKS_PER_TOAST: usize = 2;
/// The constraint and its four triggers.
const LOCKS_PER_KEY: usize = 5;
/// A temporary table, or the transient one of a refresh, with its types and TOAST table.
const LOCKS_PER_NEW_TABLE: usize = 10;
/// Below the server's default `deadlock_timeout`, so that an attempt gives way before anyone is aborted.
const ATTEMPT_TIMEOUT: Duration = Duration::from_millis(700);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(30);

/// The tables whose rows or objects the load changes.
fn list_changed_tables(schema: &Schema, request: &LoadRequest) -> Vec<TableId> {
    let written = request.chunks.iter().map(|chunk| &chunk.table).chain(request.truncated.iter().copied());
    let names = written.chain(request.toggled.iter().flat_map(|object| object.tables()));
    names.filter_map(|name| Some(schema.catalogue.find(name)?.table)).sorted().dedup().collect()
}

/// An upper bound on the entries that the load takes in the server's lock table, but for large objects.
pub(super) fn estimate_count(schema: &Schema, request: &LoadRequest, staged_count: usize, analyzes: bool) -> usize {
    let changed: HashSet<TableId> = list_changed_tables(schema, request).into_iter().collect();
    let pairs = schema.catalogue.keys().map(|(_, key)| [key.child.table(), key.parent.table()]);
    let neighbours = pairs.filter(|pair| pair.iter().any(|table| changed.contains(table))).flatten();
    let analyzed = schema.catalogue.tables().map(|(table, _)| table).filter(|_| analyzes);
    let count_table = |table: TableId| {
        let layout = schema.layout(table);
        layout.family().count() + layout.lookups.iter().map(|indexes| indexes.len() + LOCKS_PER_TOAST).sum::<usize>()
    };
    let table_locks: usize = changed.iter().copied().chain(neighbours).chain(analyzed).unique().map(count_table).sum();
    let object_locks = request.toggled.iter().map(|object| {
        let relations = object.tables().filter_map(|name| schema.catalogue.find(name));
        let partition_count: usize = relations.map(|relation| schema.layout(relation.table).partitions.len()).sum();
        // Each is listed twice: when it goes off, and when it comes on.
        (1 + partition_count) * if object.kind == ObjectKind::ForeignKey { LOCKS_PER_KEY.div_ceil(2) } else { 1 }
    });
    let count_classes = |kind| schema.classes.iter().filter(|class| class.kind == kind).count();
    table_locks
        + object_locks.sum::<usize>()
        + count_classes('S')
        + (count_classes('m') + staged_count) * LOCKS_PER_NEW_TABLE
}

pub(super) async fn has_capacity(session: &mut Session, schema: &Schema, needed: usize) -> Result<bool> {
    #[derive(Deserialize)]
    struct LockTable {
        capacity: usize,
        used: usize,
        large_objects: usize,
    }
    let may_unlink = schema.layouts.iter().any(|layout| layout.oid_columns().next().is_some());
    if needed <= ALWAYS_AVAILABLE && !may_unlink {
        return Ok(true);
    }
    let LockTable { capacity, used, large_objects } =
        session.ask(json(include_str!("../sql/locks.sql"))).await?.one()?;
    // The table grows past its nominal size, into the server's spare shared memory.
    Ok(needed + used + if may_unlink { large_objects } else { 0 } <= capacity + capacity / 4)
}

/// Locks the changed tables that this role may write. Changing a key to any other takes that lock itself.
pub(super) fn build_lock_statement(schema: &Schema, request: &LoadRequest) -> String {
    let tables =
        list_changed_tables(schema, request).into_iter().filter(|&table| schema.catalogue[table].obstacle.is_none());
    match tables.map(|table| only(&schema.layout(table).class)).join(", ") {
        list if list.is_empty() => list,
        list => format!("LOCK {list} IN ACCESS EXCLUSIVE MODE;"),
    }
}

/// Begins a transaction that holds the locks of `lock_statement`, and then runs `prologue` in it.
///
/// An attempt that cannot get all locks gives them up, so that it neither deadlocks with the application nor holds it up.
pub(super) async fn begin_with_locks(session: &mut Session, lock_statement: &str, prologue: &str) -> Result<()> {
    let (start, attempt_ms, total_ms) = (Instant::now(), ATTEMPT_TIMEOUT.as_millis(), TOTAL_TIMEOUT.as_millis());
    let script = format!(
        "SET LOCAL lock_timeout = {attempt_ms}; {lock_statement} SET LOCAL lock_timeout = {total_ms}; {prologue}"
    );
    loop {
        match session.begin(&script).await {
            Err(error) if matches!(error.code(), Some(LOCK_TIMEOUT | DEADLOCK)) && start.elapsed() < TOTAL_TIMEOUT => {}
            outcome => return outcome,
        }
    }
}
