//! A load of a PostgreSQL database: one transaction on one connection, or journaled operations on several.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use async_trait::async_trait;
use dbsubset_engine::backend::{
    Backup, Counter, ForeignRows, JournalWrite, JournaledSession, LoadKind, LoadMode, LoadRequest, LoadSession, Merge,
    Object, ObjectKind, RollbackOutcome, RowId, Rows, Target, Transfer, Violation, locked,
};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::{Command, SchemaScope, Switch, TableName};
use itertools::Itertools;

use super::commit::{PendingCommit, drop_unused_database};
use super::copy::{copy_in, copy_statement};
use super::script::{RESET_SETTINGS, Script, ScriptRunner, Segment};
use super::{PgTarget, backup, database, inside, large_objects, locks, merge, objects, sequences, tables, views};
use crate::catalogue::{JOURNAL, Role, Schema};
use crate::pool::Pool;
use crate::session::Session;
use crate::types::Oid;

/// Each statement checks its constraints, as it would with a commit of its own. One connection leaves the server's
/// cores to its parallel workers. The check of a key that stays on is planned once, and not for each of its first rows.
const TRANSACTION_SETTINGS: &str =
    "SET CONSTRAINTS ALL IMMEDIATE; RESET min_parallel_table_scan_size; SET plan_cache_mode = force_generic_plan;";

pub(super) struct PgLoad {
    target: Arc<PgTarget>,
    kind: LoadKind,
    mode: LoadMode,
    replace: bool,
    permits_errors: bool,
    /// Whether anything but the load's own last step may move a sequence.
    draws_from_sequences: bool,
    lock_statement: String,
    /// The chunks that a load in one transaction copies directly, and must read before that begins.
    direct_chunks: Vec<Transfer>,
    /// For each of those, by its table and first row: the statement that inserts its staged rows.
    staged_inserts: Mutex<HashMap<(TableName, Option<RowId>), String>>,
    /// The tables from which a recovery would delete the load's rows.
    loaded_tables: Mutex<HashSet<TableName>>,
    /// The large objects that replaced rows named.
    replaced_large_objects: Mutex<BTreeSet<Oid>>,
    has_committed_script: AtomicBool,
    pending_commit: OnceLock<PendingCommit>,
    has_sent_commit: AtomicBool,
}

fn identify_chunk(chunk: &Transfer) -> (TableName, Option<RowId>) {
    (chunk.table.clone(), chunk.read.rows.iter().next())
}

impl PgLoad {
    pub(super) fn new(target: Arc<PgTarget>, request: &LoadRequest<'_>, mode: LoadMode) -> Self {
        let schema = target.prepared().filter(|_| mode == LoadMode::Transaction);
        let fills_defaults = |schema: &Schema, chunk: &Transfer| {
            let mut columns =
                schema.catalogue.find(&chunk.table).into_iter().flat_map(|it| &schema.catalogue[it.table].columns);
            columns.any(|column| !column.generated && !chunk.columns.contains(&column.name))
        };
        let direct_chunks = request.chunks.iter().filter(|chunk| schema.is_some() && target.is_direct(chunk));
        Self {
            kind: request.kind,
            mode,
            replace: request.replace,
            permits_errors: request.permits_errors,
            draws_from_sequences: request.fires_triggers
                || !request.commands.is_empty()
                || schema
                    .as_ref()
                    .is_some_and(|schema| request.chunks.iter().any(|chunk| fills_defaults(schema, chunk))),
            lock_statement: schema
                .as_ref()
                .map(|schema| locks::build_lock_statement(schema, request))
                .unwrap_or_default(),
            direct_chunks: direct_chunks.map(|&chunk| chunk.clone()).collect(),
            staged_inserts: Mutex::default(),
            loaded_tables: Mutex::default(),
            replaced_large_objects: Mutex::default(),
            has_committed_script: AtomicBool::new(false),
            pending_commit: OnceLock::new(),
            has_sent_commit: AtomicBool::new(false),
            target,
        }
    }

    fn is_one_transaction(&self) -> bool {
        self.mode == LoadMode::Transaction
    }

    /// Whether a recovery must be able to identify the rows that the load writes.
    fn records_rows(&self) -> bool {
        !self.is_one_transaction()
            && matches!(self.kind, LoadKind::NewSchema | LoadKind::PreparedSchema)
            && self.target.superseded.is_none()
    }

    fn build_marker(&self) -> String {
        if self.records_rows() { self.target.get_journal().build_marker() } else { String::new() }
    }

    fn get_prepared(&self) -> Result<Arc<Schema>> {
        self.target.prepared().ok_or_else(|| Error::failed("the target has no tables"))
    }

    /// Makes one connection the only one that later calls use.
    async fn dedicate_connection(&self) -> Result<&Arc<Pool>> {
        let (pool, session) = (self.target.pool()?, self.target.lease().await?.detach());
        Ok(self.target.transaction.get_or_init(|| pool.dedicate(self.target.address.clone(), session)))
    }

    async fn write_chunk(&self, session: &mut Session, chunk: &Transfer, rows: Rows) -> Result<u64> {
        let (target, marker) = (&self.target, self.build_marker());
        let staged_insert = locked(&self.staged_inserts).remove(&identify_chunk(chunk));
        match (matches!(rows, Rows::Inside), target.link(chunk)) {
            (true, Some(link)) => {
                return link.run(session, target.source()?, &(marker + &target.inside_statement(chunk)?)).await;
            }
            (true, None) if staged_insert.is_none() => {
                return inside::copy_directly(session, target.source()?, target.prepared().as_deref(), chunk, &marker)
                    .await;
            }
            _ => {}
        }
        let is_nested = !marker.is_empty() || self.permits_errors;
        if is_nested {
            session.begin(&marker).await?;
        }
        let outcome = match rows {
            Rows::Stream(format, batches) => copy_in(session, &copy_statement(chunk, format), batches).await,
            Rows::Inside => session.count(staged_insert.unwrap_or_default()).await,
        };
        if is_nested { session.end(outcome).await } else { outcome }
    }

    /// Notes the large objects that `tables` name. Those that no row names at the end go then.
    async fn collect_large_objects(&self, session: &mut Session, schema: &Schema, tables: &[TableName]) -> Result<()> {
        // They belong to the database, so in the source's own they may be the source's.
        let oids =
            large_objects::find_replaced(session, schema, if self.target.is_source { &[] } else { tables }).await?;
        locked(&self.replaced_large_objects).extend(oids);
        Ok(())
    }

    async fn unlink_large_objects(&self) -> Result<()> {
        let oids = std::mem::take(&mut *locked(&self.replaced_large_objects));
        if oids.is_empty() {
            Ok(())
        } else {
            large_objects::unlink_unreferenced(&mut *self.target.lease().await?, &oids).await
        }
    }

    /// Begins a transaction for a part of a script in a journaled load, and returns the marker for its rows.
    ///
    /// There is none if the script could update another client's row, which a recovery would then delete.
    async fn begin_script_transaction(&self, session: &mut Session) -> Result<String> {
        let marker = self.build_marker();
        if marker.is_empty() {
            return session.begin("").await.map(|()| marker);
        }
        // The script may have set another role, and must keep it.
        let as_own_role = |sql: &str| {
            format!(
                "SELECT FROM set_config('dbsubset.role', current_setting('role'), true); SET LOCAL role TO DEFAULT; {sql} \
                 SELECT FROM set_config('role', current_setting('dbsubset.role'), true);"
            )
        };
        // The script sees no row that this check does not.
        session.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
        session.begin("SET LOCAL role TO DEFAULT; SET LOCAL row_security = off").await?;
        let schema = Schema::parse(&mut session.ask(Schema::queries()).await?, &SchemaScope::default(), Role::Target)?;
        let prepared = self.target.prepared();
        let is_recoverable = |name: &&TableName| match self.kind {
            LoadKind::NewSchema => prepared.as_ref().is_none_or(|prepared| prepared.catalogue.find(name).is_none()),
            _ => locked(&self.loaded_tables).contains(*name),
        };
        let tables =
            schema.catalogue.tables().map(|(_, table)| &table.name).filter(is_recoverable).cloned().collect_vec();
        let foreign_rows = backup::find_foreign_rows(session, &schema, &self.target.get_journal(), &tables).await?;
        session.roll_back().await?;
        if foreign_rows.iter().any(|rows| *rows != ForeignRows::Absent) {
            return Ok(String::new());
        }
        let marker = as_own_role(&marker);
        session.run(&marker).await.map(|()| marker)
    }

    async fn run_segment(&self, runner: &mut ScriptRunner<'_>, segment: &Segment<'_>) -> Result<()> {
        let note_commit = || _ = self.has_committed_script.fetch_or(segment.may_change_data(), Ordering::Relaxed);
        match segment {
            Segment::Transactional(transactions) if self.is_one_transaction() => {
                runner.run_nested(transactions, "").await
            }
            Segment::Transactional(transactions) => {
                let marker = self.begin_script_transaction(runner.session).await?;
                runner.run_nested(transactions, &marker).await?;
                note_commit();
                runner.session.end(Ok(())).await
            }
            Segment::Autocommit(statement) => {
                note_commit();
                runner.run_autocommit(statement).await
            }
        }
    }

    /// Finishes the new database, and renames both in a transaction on another database of the server.
    async fn prepare_swap(&self, journal_script: &str) -> Result<PendingCommit> {
        let (target, Some(old)) = (&self.target, &self.target.superseded) else {
            return Err(Error::failed("it is not recreated"));
        };
        let mut session = target.lease().await?;
        old.apply_inheritance(&mut session).await?;
        session.run(journal_script).await?;
        drop(session);
        target.pool()?.close().await;
        let outside = Pool::new(target.address.sibling("postgres"), database::connect_beside(&target.address).await?);
        let mut session = target.transaction.get_or_init(|| outside).lease().await?;
        session.begin("").await?;
        old.swap(&mut session, self.replace).await?;
        PendingCommit::prepare(&mut session, "").await
    }
}

#[async_trait]
impl LoadSession for PgLoad {
    fn max_concurrency(&self) -> usize {
        if self.is_one_transaction() { 1 } else { self.target.threads }
    }

    async fn acquire_locks(&self) -> Result<()> {
        let target = &self.target;
        if !self.is_one_transaction() {
            return if self.kind == LoadKind::NewSchema { target.check_no_new_tables().await } else { Ok(()) };
        }
        let (mut session, schema) = (self.dedicate_connection().await?.lease().await?, self.get_prepared()?);
        // The load's transaction cannot take the source's snapshot: it must see rows that were committed since.
        for (index, chunk) in self.direct_chunks.iter().enumerate() {
            let stage = format!("{}_{index}", inside::STAGE);
            let insert = inside::stage_rows(&mut session, target.source()?, Some(&schema), chunk, &stage).await;
            locked(&self.staged_inserts)
                .insert(identify_chunk(chunk), insert.map_err(|error| error.in_table(&chunk.table))?);
        }
        locks::begin_with_locks(&mut session, &self.lock_statement, TRANSACTION_SETTINGS).await?;
        if self.draws_from_sequences && schema.classes.iter().any(|class| class.kind == 'S') {
            let schemas = target.is_source.then(|| target.mapped.iter().map(String::as_str).collect());
            sequences::make_transactional(&mut session, schemas.as_ref()).await?;
        }
        Ok(())
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        let mut session = self.target.lease().await?;
        if switch == Switch::Off && !self.replace && objects.iter().all(|object| object.kind == ObjectKind::Schema) {
            let script = objects.iter().map(|object| &object.definition.off).join("\n");
            return backup::drop_unused_objects(&mut session, &script).await.map(|()| Vec::new());
        }
        if objects.iter().any(|object| object.kind != ObjectKind::Attachment) {
            return objects::toggle(&mut session, switch, objects).await;
        }
        let journal = self.target.get_journal().qualify(JOURNAL);
        for object in objects {
            match switch {
                Switch::On => {
                    let journal = self.records_rows().then_some(journal.as_str());
                    large_objects::copy(self.target.source()?, &mut session, object, journal).await?;
                }
                Switch::Off => large_objects::restore(&mut session, object, &journal).await?,
            }
        }
        Ok(Vec::new())
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        let (mut session, schema) = (self.target.lease().await?, self.get_prepared()?);
        self.collect_large_objects(&mut session, &schema, tables).await?;
        let script = tables::truncate_statements(&mut session, &schema, tables).await?.concat();
        session.run_atomically(&script).await
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let (mut session, mut row_count) = (self.target.lease().await?, 0);
        for (chunk, rows) in chunks {
            locked(&self.loaded_tables).insert(chunk.table.clone());
            row_count += self.write_chunk(&mut session, chunk, rows).await?;
        }
        Ok(row_count)
    }

    async fn merge_rows(&self, request: Merge<'_>) -> Result<()> {
        merge::merge(&mut *self.target.lease().await?, &*self.get_prepared()?, request).await
    }

    async fn reset_sequences(&self, tables: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        let (target, mut session) = (&self.target, self.target.lease().await?);
        let (source, prepared) = (target.source.as_ref().map(|source| &source.schema), target.prepared());
        let has_class = |kind| {
            let mut classes = source.into_iter().chain(prepared.as_deref()).flat_map(|schema| &schema.classes);
            source.is_none() || classes.any(|class| class.kind == kind)
        };
        // In the source's own database, all else is the source's. A repair cannot tell, and assumes so.
        let schemas: Option<HashSet<&str>> = (target.is_source || !target.has_feed)
            .then(|| tables.iter().filter_map(|table| table.schema.as_deref()).collect());
        let is_nested = self.permits_errors && self.is_one_transaction();
        if is_nested {
            session.begin("").await?;
        }
        let reset = async {
            let mut notices = std::mem::take(&mut *locked(&target.notices));
            if target.is_masked.load(Ordering::Relaxed) && prepared.as_ref().is_some_and(|it| !it.layouts.is_empty()) {
                notices.extend(tables::forget_statistics(&mut session, tables).await?);
            }
            if has_class('S') {
                let makes_transactional = self.is_one_transaction() && !self.draws_from_sequences;
                notices.extend(
                    sequences::advance(&mut session, tables, counters, schemas.as_ref(), makes_transactional).await?,
                );
            }
            if has_class('m') {
                notices.extend(views::refresh(&mut session, source, schemas.as_ref()).await?);
            }
            // Later scripts may use or change what a recreated database inherits.
            if let Some(old) = &target.superseded {
                old.apply_inheritance(&mut session).await?;
            }
            Ok(notices)
        };
        let outcome = reset.await;
        if is_nested { session.end(outcome).await } else { outcome }
    }

    async fn execute_script(&self, command: &Command) -> Result<()> {
        let mut session = self.target.lease().await?;
        let script = Script::parse(command, Some(&mut session)).await?;
        let mut runner = ScriptRunner::start(&mut session, &self.target.address, &script).await?;
        for segment in script.split_segments(self.is_one_transaction()) {
            self.run_segment(&mut runner, &segment).await?;
        }
        let settings = if self.is_one_transaction() { TRANSACTION_SETTINGS } else { "" };
        // The staged rows of a direct copy are temporary tables too.
        let discard = if locked(&self.staged_inserts).is_empty() { "DISCARD TEMP;" } else { "" };
        session.run(format!("{RESET_SETTINGS} {discard} {} {settings}", self.target.greeting)).await
    }

    fn as_journaled(&self) -> Option<&dyn JournaledSession> {
        Some(self)
    }

    async fn prepare_commit(&self, entries: &[String]) -> Result<()> {
        let (script, journal) = self.target.get_journal().build_write(JournalWrite::Replace(entries));
        let pending = if self.target.superseded.is_some() {
            self.prepare_swap(&script).await?
        } else if self.is_one_transaction() {
            self.unlink_large_objects().await?;
            PendingCommit::prepare(&mut *self.target.lease().await?, &script).await?
        } else {
            let mut session = self.dedicate_connection().await?.lease().await?;
            session.begin("").await?;
            PendingCommit::prepare(&mut session, &script).await?
        };
        *locked(&self.target.journal) = journal;
        self.pending_commit.get_or_init(|| pending);
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        let mut session = self.target.lease().await?;
        self.has_sent_commit.store(true, Ordering::Relaxed);
        session.end(Ok(())).await
    }

    async fn finish(&self) -> Result<()> {
        let unlinked = self.unlink_large_objects().await;
        self.target.close().await;
        match &self.target.superseded {
            Some(old) => old.discard().await,
            None => unlinked,
        }
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        let target = &self.target;
        // An explicit ROLLBACK has released the locks by the time it returns. A closed connection does so soon after.
        if let Some(pool) = target.transaction.get()
            && let Ok(mut session) = pool.lease().await
        {
            let _ = session.run("ROLLBACK").await;
        }
        target.close().await;
        if let Some(pending) = self.pending_commit.get().filter(|_| self.has_sent_commit.load(Ordering::Relaxed)) {
            // A swap locks the names of both databases until it ends.
            let address =
                if target.superseded.is_some() { target.address.sibling("postgres") } else { target.address.clone() };
            if pending.has_committed(&address).await? {
                if let Some(old) = &target.superseded {
                    // The next run tries again.
                    let _ = old.discard().await;
                }
                return Ok(RollbackOutcome::Committed);
            }
        }
        let is_created = target.created.load(Ordering::Relaxed);
        if target.superseded.is_some() {
            // Nobody uses the new database under its temporary name, and the next run removes it too.
            let _ = database::remove(&target.address).await;
            return Ok(RollbackOutcome::Complete);
        }
        if self.is_one_transaction()
            || is_created && drop_unused_database(&target.address, &target.greeting).await.is_ok()
        {
            return Ok(RollbackOutcome::Complete);
        }
        Ok(RollbackOutcome::Journaled { has_committed_script: self.has_committed_script.load(Ordering::Relaxed) })
    }
}

#[async_trait]
impl JournaledSession for PgLoad {
    async fn write_journal(&self, write: JournalWrite<'_>) -> Result<()> {
        let (script, journal) = self.target.get_journal().build_write(write);
        self.target.lease().await?.run(script).await?;
        *locked(&self.target.journal) = journal;
        Ok(())
    }

    async fn back_up_tables(&self, backups: &[Backup]) -> Result<()> {
        let (mut session, schema) = (self.target.lease().await?, self.get_prepared()?);
        let tables = backups.iter().map(|backup| backup.table.clone()).collect_vec();
        self.collect_large_objects(&mut session, &schema, &tables).await?;
        locked(&self.loaded_tables).extend(tables);
        backup::back_up_tables(&mut session, &schema, &self.target.get_journal(), backups).await
    }

    async fn restore_table(&self, table: &TableName, backup: Option<&str>, replace: bool) -> Result<()> {
        backup::restore_table(&mut *self.target.lease().await?, &self.target.get_journal(), table, backup, replace)
            .await
    }

    async fn drop_tables(&self, tables: &[TableName], replace: bool) -> Result<()> {
        let (mut session, schema) = (self.target.lease().await?, self.get_prepared()?);
        backup::drop_tables(&mut session, &schema, &self.target.get_journal(), tables, replace).await
    }

    async fn drop_backups(&self, names: &[String]) -> Result<()> {
        backup::drop_backups(&mut *self.target.lease().await?, &self.target.get_journal(), names).await
    }
}
