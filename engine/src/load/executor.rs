//! Journals, batches and schedules the operations of one session.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use dbsubset_model::{Lock, Scheduler, Switch, TableName};
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::{Mutex, Semaphore};

use super::journal::{Entry, encode_entries};
use crate::Result;
use crate::backend::{JournalWrite, JournaledSession, LoadMode, LoadSession, Object, Violation, unsupported};

/// An object on a table with this many rows is an operation of its own.
const HEAVY_ROWS: u64 = 5_000;
/// Lighter objects share round trips and commits. The upper bound keeps a transaction's locks few.
const BATCH: (usize, usize) = (4, 40);

pub(super) struct TargetExecutor<'r> {
    pub(super) session: Arc<dyn LoadSession>,
    pub(super) mode: LoadMode,
    pub(super) worker_count: usize,
    controller: usize,
    scheduler: &'r Scheduler,
    slots: Semaphore,
    /// The rows that each table gets, to start the longest work first.
    pub(super) row_counts: HashMap<TableName, u64>,
    /// The entries that the first journal write keeps. It removes all others, and with them any record of rows.
    pub(super) initial_entries: Mutex<Option<Vec<Entry>>>,
}

impl<'r> TargetExecutor<'r> {
    pub(super) fn new(
        session: Arc<dyn LoadSession>,
        mode: LoadMode,
        controller: usize,
        scheduler: &'r Scheduler,
    ) -> Self {
        let worker_count = session.max_concurrency().clamp(1, scheduler.threads());
        Self {
            session,
            mode,
            worker_count,
            controller,
            scheduler,
            slots: Semaphore::new(worker_count),
            row_counts: HashMap::new(),
            initial_entries: Mutex::default(),
        }
    }

    pub(super) fn as_journaled(&self) -> Result<&dyn JournaledSession> {
        self.session.as_journaled().ok_or_else(|| unsupported("keep a journal"))
    }

    pub(super) fn describe_lock(&self, table: &TableName, shared: bool) -> Lock {
        Lock { controller: self.controller, table: table.clone(), shared }
    }

    pub(super) async fn run_operation<T>(&self, locks: Vec<Lock>, work: impl Future<Output = T>) -> T {
        if self.worker_count == self.scheduler.threads() {
            return self.scheduler.locking(locks, work).await;
        }
        let _slot = self.slots.acquire().await;
        self.scheduler.locking(locks, work).await
    }

    /// Records changes that are about to be made, unless a rollback would undo them anyway.
    pub(super) async fn append_journal(&self, entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() || self.mode == LoadMode::Transaction {
            return Ok(());
        }
        let (session, mut initial_entries) = (self.as_journaled()?, self.initial_entries.lock().await);
        match initial_entries.clone() {
            Some(kept) => {
                session.write_journal(JournalWrite::Replace(&encode_entries([kept, entries].concat())?)).await?
            }
            None => session.write_journal(JournalWrite::Append(&encode_entries(entries)?)).await?,
        }
        *initial_entries = None;
        Ok(())
    }

    pub(super) async fn create_objects(&self, objects: &[Object]) -> Result<()> {
        self.append_journal(objects.iter().map(Entry::created).collect()).await?;
        self.toggle_objects(Switch::On, objects.to_vec()).await.map(drop)
    }

    /// Switches objects of any kinds, kind by kind and stage by stage.
    pub(super) async fn toggle_objects(&self, switch: Switch, objects: Vec<Object>) -> Result<Vec<Violation>> {
        let stages = objects.into_iter().into_group_map_by(|object| (object.kind, object.stage));
        let mut stages =
            stages.into_iter().sorted_by_key(|(stage, _)| *stage).map(|(_, objects)| objects).collect_vec();
        if switch == Switch::Off {
            stages.reverse();
        }
        let mut violations = Vec::new();
        for stage in stages {
            let batches = self.split_into_batches(switch, stage);
            violations
                .extend(try_join_all(batches.iter().map(|batch| self.toggle_batch(switch, batch))).await?.concat());
        }
        Ok(violations)
    }

    async fn toggle_batch(&self, switch: Switch, batch: &[Object]) -> Result<Vec<Violation>> {
        let mut locks = Vec::new();
        for object in batch {
            // Sharing is for one object: two batches that each hold several tables could deadlock on an upgrade.
            let shared = object.shares_table && switch == Switch::On && batch.len() == 1;
            locks.extend(object.tables().map(|table| self.describe_lock(table, shared)));
        }
        let result = self.run_operation(locks, self.session.toggle_objects(switch, batch)).await;
        result.map_err(|error| match batch.iter().map(|object| &object.table).all_equal_value() {
            Ok(Some(table)) => error.in_table(table),
            _ => error,
        })
    }

    fn split_into_batches(&self, switch: Switch, mut objects: Vec<Object>) -> Vec<Vec<Object>> {
        if self.mode == LoadMode::Transaction && self.worker_count == 1 {
            return vec![objects];
        }
        let weight = |object: &Object| match switch {
            Switch::On => object.table.as_ref().and_then(|table| self.row_counts.get(table)).copied().unwrap_or(0),
            Switch::Off => 0,
        };
        let mut batches =
            objects.extract_if(.., |object| weight(object) >= HEAVY_ROWS).map(|object| vec![object]).collect_vec();
        batches.sort_by_key(|batch| Reverse(weight(&batch[0])));
        // Objects that lock the same table go together, so that other batches need not wait for it.
        objects.sort_by(|a, b| (a.tables().last(), &a.table).cmp(&(b.tables().last(), &b.table)));
        let length = objects.len().div_ceil(self.worker_count).clamp(BATCH.0, BATCH.1);
        let mut light: Vec<Vec<Object>> = Vec::new();
        for object in objects {
            let has_room = |batch: &&mut Vec<Object>| {
                batch.len() < length
                    || batch.last().is_some_and(|last| {
                        last.table.is_some() && last.table == object.table && batch.len() < 2 * BATCH.1
                    })
            };
            match light.last_mut().filter(has_room) {
                Some(batch) => batch.push(object),
                None => light.push(vec![object]),
            }
        }
        batches.extend(light);
        batches
    }
}
