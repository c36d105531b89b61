//! A load of an Oracle database. Each operation commits, and the journal and backup tables make the whole atomic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use dbsubset_engine::backend::{
    Backup, Counter, ForeignRows, JournalWrite, JournaledSession, LoadKind, LoadSession, Merge, Object,
    RollbackOutcome, Rows, Target, Transfer, Violation, locked,
};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::{Command, Switch, TableName};
use futures_util::TryStreamExt;
use itertools::Itertools;
use tokio::sync::{Mutex, MutexGuard};

use super::toggle::toggle;
use super::{OracleTarget, backup, merge, settle};
use crate::dictionary::TableDef;
use crate::pool::{Lease, Pool};
use crate::script::run_script;
use crate::session::Session;
use crate::source::Among;

/// How long to keep asking whether a commit took effect.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct OracleLoad {
    target: Arc<OracleTarget>,
    kind: LoadKind,
    /// Two transactions that write to one bitmap index deadlock, as each entry covers many rows.
    bitmap_writer: Mutex<()>,
    has_committed_script: AtomicBool,
    /// The session that has replaced the journal's entries, and not committed yet.
    pending_commit: Mutex<Option<Lease>>,
    /// What the journal holds if the commit took effect, sorted.
    final_entries: OnceLock<Vec<String>>,
    has_sent_commit: AtomicBool,
}

impl OracleLoad {
    pub(super) fn new(target: Arc<OracleTarget>, kind: LoadKind) -> Self {
        Self {
            target,
            kind,
            bitmap_writer: Mutex::default(),
            has_committed_script: AtomicBool::new(false),
            pending_commit: Mutex::default(),
            final_entries: OnceLock::new(),
            has_sent_commit: AtomicBool::new(false),
        }
    }

    async fn lock_bitmap_writer(&self, tables: &[Arc<TableDef>]) -> Option<MutexGuard<'_, ()>> {
        let has_bitmap = |table: &Arc<TableDef>| table.indexes.iter().any(|index| index.kind.contains("BITMAP"));
        if tables.iter().any(has_bitmap) { Some(self.bitmap_writer.lock().await) } else { None }
    }

    /// Backups belong to the user that loads, like the journal.
    fn qualify_backup(&self, name: &str) -> TableName {
        TableName::qualified(&self.target.site.user, name.to_uppercase())
    }

    async fn has_committed(&self) -> Result<bool> {
        let start = Instant::now();
        loop {
            let (pool, journal) = (Pool::new(self.target.pool.address.clone(), &[]), self.target.journal.clone());
            let entries = pool.run(move |db| journal.check_settled(db).and_then(|()| journal.read_entries(db))).await;
            pool.close().await;
            match entries {
                Ok(entries) => return Ok(Some(&entries.into_iter().sorted().collect_vec()) == self.final_entries.get()),
                Err(error) if start.elapsed() > STATUS_TIMEOUT => return Err(error),
                Err(_) => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }
}

#[async_trait]
impl LoadSession for OracleLoad {
    fn max_concurrency(&self) -> usize {
        self.target.threads
    }

    async fn acquire_locks(&self) -> Result<()> {
        let target = &self.target;
        target.lock.take().await?;
        if self.kind == LoadKind::NewSchema {
            let tables = target.dictionary().await?.tables;
            if let Some(table) = tables.iter().find(|table| locked(&target.planned).contains(&table.name)) {
                return Err(Error::refused("another client has created it during the search").in_table(&table.name));
            }
        }
        Ok(())
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        let mut violations = Vec::new();
        for object in objects {
            let object = object.clone();
            violations.extend(self.target.pool.run(move |db| toggle(db, switch, &object)).await?);
        }
        Ok(violations)
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let (target, Some(first)) = (&self.target, chunks.first().map(|(transfer, _)| *transfer)) else { return Ok(0) };
        let shape = Arc::new(target.shape(first).await?);
        let (mut lease, mut row_count) = (target.pool.lease().await?, 0);
        for (transfer, rows) in chunks {
            match rows {
                Rows::Inside => {
                    let puller = target.puller_for(transfer)?;
                    for rows in puller.portions(transfer) {
                        let Among { sql, binds } = puller.statement(transfer, &rows)?;
                        row_count += lease.run(move |db| db.change(&sql, &binds)).await?;
                    }
                }
                Rows::Stream(_, mut batches) => {
                    while let Some(batch) = batches.try_next().await? {
                        let shape = shape.clone();
                        row_count += lease.run(move |db| shape.insert(db, shape.rows(batch)?)).await?;
                    }
                }
            }
        }
        let (journal, table) = (target.journal.clone(), first.table.clone());
        lease.run(move |db| backup::record_rows(db, &journal, &table, row_count).and_then(|()| db.commit())).await?;
        Ok(row_count)
    }

    async fn merge_rows(&self, request: Merge<'_>) -> Result<()> {
        let mut parts = Vec::new();
        for mut part in request.parts {
            let (shape, mut rows) = (self.target.shape(part.transfer).await?, Vec::new());
            while let Some(batch) = part.rows.try_next().await? {
                rows.extend(shape.rows(batch)?);
            }
            parts.push(merge::Part {
                table: self.target.table(&shape.table).await?,
                shape,
                key: part.key.to_vec(),
                cut: part.transfer.cut.clone(),
                rows,
            });
        }
        let _guard = self.lock_bitmap_writer(&parts.iter().map(|part| part.table.clone()).collect_vec()).await;
        let mut lease = self.target.pool.lease().await?;
        lease.run(move |db| merge::merge(db, parts)).await?;
        lease.run(Session::commit).await
    }

    async fn reset_sequences(&self, tables: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        let (site, tables, counters) = (self.target.site.clone(), tables.to_vec(), counters.to_vec());
        self.target.pool.run(move |db| settle::settle(db, &site, &tables, &counters)).await
    }

    async fn execute_script(&self, command: &Command) -> Result<()> {
        run_script(&self.target.pool, command, || self.has_committed_script.store(true, Ordering::Relaxed)).await
    }

    fn as_journaled(&self) -> Option<&dyn JournaledSession> {
        Some(self)
    }

    async fn prepare_commit(&self, journal: &[String]) -> Result<()> {
        let entries = self.final_entries.get_or_init(|| journal.iter().cloned().sorted().collect()).clone();
        let (mut lease, journal) = (self.target.pool.lease().await?, self.target.journal.clone());
        lease.run(move |db| journal.stage_write(db, &entries, true)).await?;
        *self.pending_commit.lock().await = Some(lease);
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        let mut lease =
            self.pending_commit.lock().await.take().ok_or_else(|| Error::failed("the commit is not prepared"))?;
        self.has_sent_commit.store(true, Ordering::Relaxed);
        lease.run(Session::commit).await
    }

    async fn finish(&self) -> Result<()> {
        let journal = self.target.journal.clone();
        // An empty journal means nothing, and the next load drops it.
        let _ = self.target.pool.run(move |db| journal.drop_if_empty(db)).await;
        self.target.close().await;
        Ok(())
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        self.pending_commit.lock().await.take();
        self.target.pool.drain().await;
        let has_committed =
            if self.has_sent_commit.load(Ordering::Relaxed) { self.has_committed().await } else { Ok(false) };
        self.target.close().await;
        let has_committed_script = self.has_committed_script.load(Ordering::Relaxed);
        Ok(if has_committed? {
            RollbackOutcome::Committed
        } else {
            RollbackOutcome::Journaled { has_committed_script }
        })
    }
}

#[async_trait]
impl JournaledSession for OracleLoad {
    async fn write_journal(&self, write: JournalWrite<'_>) -> Result<()> {
        let (JournalWrite::Append(entries) | JournalWrite::Replace(entries)) = write;
        let (journal, entries, replaces) =
            (self.target.journal.clone(), entries.to_vec(), matches!(write, JournalWrite::Replace(_)));
        self.target.pool.run(move |db| journal.stage_write(db, &entries, replaces).and_then(|()| db.commit())).await
    }

    async fn back_up_tables(&self, backups: &[Backup]) -> Result<()> {
        for Backup { table, name } in backups {
            let (definition, name) = (self.target.table(table).await?, self.qualify_backup(name));
            let outcome = self.target.pool.run(move |db| backup::back_up_table(db, &definition, &name)).await;
            outcome.map_err(|error| error.in_table(table))?;
        }
        Ok(())
    }

    async fn restore_table(&self, table: &TableName, backup: Option<&str>, replace: bool) -> Result<()> {
        let (definition, journal) = (locked(&self.target.tables).get(table).cloned(), self.target.journal.clone());
        let name = backup.map(|name| self.qualify_backup(name));
        self.target
            .pool
            .run(move |db| backup::restore_table(db, &journal, definition.as_deref(), name.as_ref(), replace))
            .await
    }

    async fn drop_tables(&self, tables: &[TableName], replace: bool) -> Result<()> {
        let (journal, tables) = (self.target.journal.clone(), tables.to_vec());
        let drop_table = move |db: &Session, table: &TableName| {
            if !replace && backup::find_foreign_rows(db, &journal, table)? != ForeignRows::Absent {
                return Err(Error::failed("another client has written rows to it")
                    .in_table(table)
                    .advise("Run `dbsubset repair`."));
            }
            backup::drop_table(db, table)
        };
        self.target.pool.run(move |db| tables.iter().try_for_each(|table| drop_table(db, table))).await
    }

    async fn drop_backups(&self, names: &[String]) -> Result<()> {
        let tables = names.iter().map(|name| self.qualify_backup(name)).collect_vec();
        self.target.pool.run(move |db| tables.iter().try_for_each(|table| backup::drop_table(db, table))).await
    }
}
