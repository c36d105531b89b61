//! A load of a SQLite file: one transaction, which began when the file was opened.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use dbsubset_engine::backend::{
    BatchStream, Counter, LoadSession, Merge, MergePart, Object, ObjectKind, RollbackOutcome, Rows, Target, Transfer,
    Value, Violation, locked,
};
use dbsubset_engine::{Error, ErrorKind, Notice, Result};
use dbsubset_model::{Command, Switch, TableName};
use futures_util::TryStreamExt;
use futures_util::future::join;
use rusqlite::Connection;
use tokio::sync::mpsc;

use super::SqliteTarget;
use super::merge::Merger;
use crate::catalogue::JOURNAL;
use crate::connections::run_nested_script;
use crate::error::{Fault, Outcome};
use crate::objects::check_keys;
use crate::snapshot::setting;
use crate::{file, write};

/// How long to wait for readers, once the load has begun.
const READER_TIMEOUT: Duration = Duration::from_secs(10);
const BATCHES_AHEAD: usize = 8;

impl SqliteTarget {
    /// SQLite rolls a transaction back by itself after some errors. What followed would then commit at once.
    async fn run_in_transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let ended = || Error::new(ErrorKind::Connection, "SQLite has rolled the load's transaction back");
        self.run(move |db| if db.is_autocommit() { Err(ended().into()) } else { work(db) }).await
    }

    /// Lets `work` leave nothing behind if it fails, where the load continues after that.
    async fn run_atomically<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.permits_errors.load(Ordering::Relaxed) {
            return work.await;
        }
        self.run_in_transaction(|db| Ok(db.execute_batch("SAVEPOINT dbsubset")?)).await?;
        let outcome = work.await;
        let end = if outcome.is_ok() { "RELEASE dbsubset" } else { "ROLLBACK TO dbsubset; RELEASE dbsubset" };
        self.run_in_transaction(move |db| Ok(db.execute_batch(end)?)).await.and(outcome)
    }

    /// Writes each batch while the next is read, and adds up what `each` gives.
    async fn write_batches(
        &self,
        mut batches: BatchStream,
        mut each: impl FnMut(&Connection, Vec<Vec<Value>>) -> Outcome<u64> + Send + 'static,
    ) -> Result<u64> {
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let reader = async move {
            while let Some(batch) = batches.try_next().await? {
                if sender.send(batch.into_values()).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let writer = self.run_in_transaction(move |db| {
            std::iter::from_fn(|| receiver.blocking_recv()).map(|rows| each(db, rows)).sum()
        });
        // Dropping the writer would interrupt its statement, and SQLite would roll the whole transaction back.
        let (row_count, read): (_, Result<()>) = join(writer, reader).await;
        read.and(row_count)
    }

    /// Rows that break a CHECK in the source may break the same CHECK here, but no other.
    fn has_source_checks(&self, transfer: &Transfer) -> bool {
        let (Some(source), prepared) = (&self.source, locked(&self.prepared)) else { return false };
        let own = prepared
            .as_ref()
            .and_then(|schema| Some(&schema.layout(schema.catalogue.find(&transfer.table)?.table).sql));
        transfer.is_verbatim() && own.is_none_or(|own| *own == source.schema.layout(transfer.read.table).sql)
    }

    async fn ignore_checks(&self, ignore: bool) -> Result<()> {
        if self.ignores_checks.swap(ignore, Ordering::Relaxed) != ignore {
            self.run_in_transaction(move |db| Ok(db.pragma_update(None, "ignore_check_constraints", ignore)?)).await?;
        }
        Ok(())
    }

    async fn write_chunk(&self, transfer: &Transfer, rows: Rows) -> Result<u64> {
        self.ignore_checks(self.has_source_checks(transfer)).await?;
        let Rows::Stream(_, batches) = rows else {
            let (source, transfer) = (self.source()?, transfer.clone());
            return self.run_in_transaction(move |db| write::pull(db, &source, &transfer)).await;
        };
        let statement = write::insert_statement(transfer);
        self.write_batches(batches, move |db, rows| write::insert(db, &statement, rows)).await
    }

    async fn merge_parts(&self, parts: Vec<MergePart<'_>>) -> Result<()> {
        for MergePart { transfer, key, rows, .. } in parts {
            self.ignore_checks(self.has_source_checks(transfer)).await?;
            let schema = self.schema_to_merge_into()?;
            let new = || Arc::new(Merger::new(&schema, transfer, key));
            let merger =
                locked(&self.mergers).entry((transfer.table.clone(), transfer.cut.clone())).or_insert_with(new).clone();
            let ongoing = merger.clone();
            self.write_batches(rows, move |db, rows| ongoing.merge(db, rows).map(|()| 0)).await?;
            self.run_in_transaction(move |db| merger.finish(db)).await?;
        }
        Ok(())
    }

    /// Removes the file that the load created, under its write lock, unless another client has loaded it.
    async fn remove_unused_file(&self) -> Result<()> {
        let path = self.path.clone();
        self.run(move |db| {
            db.busy_timeout(Duration::ZERO)?;
            let is_unused = db.execute_batch("BEGIN IMMEDIATE").is_ok()
                && !db.prepare("SELECT 1 FROM main.sqlite_schema")?.exists([])?;
            if is_unused {
                fs::remove_file(path)
                    .map_err(|error| Error::failed(format!("cannot remove the empty file: {error}")))?;
            }
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl LoadSession for SqliteTarget {
    fn max_concurrency(&self) -> usize {
        1
    }

    async fn acquire_locks(&self) -> Result<()> {
        let (source, clearing) = (self.source.clone(), locked(&self.clearing).clone());
        let attach = move |db: &Connection| {
            db.execute_batch(&clearing)?;
            // A writer of the source that waits for our lock would keep this reader waiting too.
            db.busy_timeout(Duration::ZERO)?;
            let attached = source.is_some_and(|source| source.attach(db, write::ATTACHED));
            db.busy_timeout(READER_TIMEOUT)?;
            Ok(attached)
        };
        self.attached.store(self.run_in_transaction(attach).await?, Ordering::Relaxed);
        Ok(())
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        let objects = objects.to_vec();
        self.run_in_transaction(move |db| {
            if switch == Switch::On && objects.iter().all(|object| object.kind == ObjectKind::ForeignKey) {
                return check_keys(db, &objects);
            }
            for object in &objects {
                let sql = if switch == Switch::On { &object.definition.on } else { &object.definition.off };
                db.execute_batch(sql).map_err(|error| Fault::from(error).0.during(&object.name))?;
            }
            Ok(Vec::new())
        })
        .await
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        locked(&self.emptied).extend(tables.iter().map(|table| table.name.clone()));
        let script = write::delete_statements(tables);
        self.run_in_transaction(move |db| Ok(db.execute_batch(&script)?)).await
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let mut row_count = 0;
        for (transfer, rows) in chunks {
            row_count += self.run_atomically(self.write_chunk(transfer, rows)).await?;
        }
        Ok(row_count)
    }

    async fn merge_rows(&self, request: Merge<'_>) -> Result<()> {
        self.run_atomically(self.merge_parts(request.parts)).await
    }

    async fn reset_sequences(&self, _: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        let (counters, emptied, source) = (counters.to_vec(), locked(&self.emptied).clone(), self.source.clone());
        let prepared = locked(&self.prepared).clone().filter(|schema| !schema.layouts.is_empty());
        self.run_in_transaction(move |db| {
            let source = source.as_ref().map(|source| &source.schema);
            // A file that had no tables now has the source's.
            if let Some(schema) = prepared.as_deref().or(source) {
                db.execute_batch(
                    &(write::counter_statements(schema, &counters)
                        + &write::full_text_statements(schema, source, &emptied)),
                )?;
            }
            write::refresh_statistics(db).map(|()| Vec::new())
        })
        .await
    }

    async fn execute_script(&self, command: &Command) -> Result<()> {
        self.ignore_checks(false).await?;
        let command = command.clone();
        self.run_in_transaction(move |db| run_nested_script(db, &command)).await
    }

    async fn prepare_commit(&self, journal: &[String]) -> Result<()> {
        let (entries, path, identity) = (journal.to_vec(), self.path.clone(), self.opened_identity.get().cloned());
        self.run_in_transaction(move |db| {
            db.execute_batch(&format!("DROP TABLE IF EXISTS main.{JOURNAL}"))?;
            for entry in entries {
                db.execute_batch(&format!("CREATE TABLE IF NOT EXISTS main.{JOURNAL} (entry TEXT NOT NULL)"))?;
                db.execute(&format!("INSERT INTO main.{JOURNAL} VALUES (?1)"), [entry])?;
            }
            // Writing the changed pages takes the exclusive lock, and needs the disk space, that COMMIT would.
            db.cache_flush()?;
            if file::identity(&path).ok() != identity {
                return Err(Error::failed("the file was removed or replaced during the load")
                    .advise("Run again.")
                    .into());
            }
            Ok(())
        })
        .await
    }

    async fn commit(&self) -> Result<()> {
        self.run_in_transaction(|db| Ok(db.execute_batch("COMMIT")?)).await?;
        self.is_committed.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        let is_masked = self.is_masked.load(Ordering::Relaxed);
        let outcome = self.run(move |db| {
            if is_masked {
                db.execute_batch("VACUUM main").map_err(|error| {
                    Fault::from(error)
                        .0
                        .during("the rows are loaded, but earlier ones may be left in the file's free pages")
                })?;
            }
            if setting::<String>(db, "journal_mode")? == "wal" {
                // The load is safe by now. This only clears replaced rows out of the log, if no reader is in the way.
                let _ = db.execute_batch("PRAGMA main.wal_checkpoint(TRUNCATE)");
            }
            Ok(())
        });
        let outcome = outcome.await;
        self.close().await;
        outcome
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        if self.is_committed.load(Ordering::Relaxed) {
            return self.finish().await.map(|()| RollbackOutcome::Committed);
        }
        let mut outcome = self.run(|db| Ok(db.execute_batch(if db.is_autocommit() { "" } else { "ROLLBACK" })?)).await;
        if self.created.load(Ordering::Relaxed) {
            outcome = outcome.and(self.remove_unused_file().await);
        }
        self.close().await;
        outcome.map(|()| RollbackOutcome::Complete)
    }
}
