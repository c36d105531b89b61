//! Rolls a journaled load back. A failure, a rerun after a crash and a repair all come here.
//!
//! It deletes only rows that the load wrote. Every step is journaled or idempotent, so it may itself be interrupted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dbsubset_model::{Catalogue, DatabaseUrl, Scheduler, Switch, TableName};
use itertools::Itertools;

use super::executor::TargetExecutor;
use super::journal::{Entry, Journal, encode_entries};
use super::keys::describe_key;
use super::policy::{Changes, FEW_ROWS, children_first, except, to_switch_off};
use crate::backend::{
    Backend, Count, ForeignRows, LoadMode, LoadRequest, Object, ObjectKind, OpenTarget, RollbackOutcome, Target,
    TargetMetadata, listed,
};
use crate::{Error, ErrorKind, Notice, Repair, Result, TargetState};

const REPLACE_ADVICE: &str = "`dbsubset repair --replace` restores the state before the load, and deletes those rows.";

#[derive(Clone, Default)]
pub(super) struct RecoveryOptions {
    /// Whether the user has asked for it. It then also switches on what an earlier set left off.
    pub(super) is_repair: bool,
    /// Whether it may delete rows that the load did not write.
    pub(super) replace: bool,
    /// Tables that keep merged rows, past which their sequences must move.
    pub(super) merged_tables: Vec<TableName>,
}

/// A recovery that has been checked, and has changed nothing yet.
pub(super) struct Recovery {
    target: Arc<dyn Target>,
    metadata: TargetMetadata,
    journal: Journal,
    options: RecoveryOptions,
    /// The tables of a half-created schema.
    dropped_tables: Vec<TableName>,
    /// Each table to restore, its backup, and whether it has foreign rows.
    restored_tables: Vec<(TableName, Option<String>, bool)>,
    /// Whether a version 1 load has half created a schema, which stays because it has rows.
    keeps_schema: bool,
}

pub(crate) async fn repair(
    backend: &dyn Backend,
    url: &DatabaseUrl,
    scheduler: &Scheduler,
    replace: bool,
) -> Result<Repair> {
    let options = RecoveryOptions { is_repair: true, replace, ..RecoveryOptions::default() };
    recover_target(backend, url, scheduler, options).await.map_err(|error| error.during(format_args!("target {url}")))
}

pub(super) async fn recover_target(
    backend: &dyn Backend,
    url: &DatabaseUrl,
    scheduler: &Scheduler,
    options: RecoveryOptions,
) -> Result<Repair> {
    let plan = async {
        let target = backend.target(OpenTarget::alone(url, scheduler.threads())).await?;
        let metadata = target.inspect().await?;
        if metadata.journal.is_empty() && options.merged_tables.is_empty() {
            target.close().await;
            return Ok(None);
        }
        let journal = Journal::parse(&metadata.journal)?;
        Recovery::plan(target, metadata, journal, options).await.map(Some)
    };
    match scheduler.cancellable(plan).await? {
        Some(recovery) => recovery.execute(scheduler).await,
        None => Ok(Repair::default()),
    }
}

impl Recovery {
    /// Fails if the load cannot be rolled back without deleting a row that it may not have written.
    pub(super) async fn plan(
        target: Arc<dyn Target>,
        metadata: TargetMetadata,
        journal: Journal,
        options: RecoveryOptions,
    ) -> Result<Self> {
        let (dropped_tables, restored_tables) = (Vec::new(), Vec::new());
        let mut recovery =
            Self { target, metadata, journal, options, dropped_tables, restored_tables, keeps_schema: false };
        recovery.plan_schema_removal().await?;
        recovery.plan_restoration().await?;
        Ok(recovery)
    }

    async fn plan_schema_removal(&mut self) -> Result<()> {
        let Some(creation) = &self.journal.schema_creation else { return self.plan_version_1_schema_removal().await };
        let tables = self.metadata.catalogue.tables().map(|(_, table)| &table.name);
        let [existing, created] = [&creation.existing_tables, &creation.new_tables].map(HashSet::<_>::from_iter);
        // Dropping a schema or a type would cascade to tables that others have created since.
        let new_tables = tables.filter(|table| !existing.contains(table)).cloned().collect_vec();
        if !self.options.replace {
            let foreign_rows = new_tables.iter().zip(self.target.find_foreign_rows(&new_tables).await?);
            let used =
                foreign_rows.filter(|(_, rows)| *rows != ForeignRows::Absent).map(|(table, _)| table).collect_vec();
            if !used.is_empty() {
                let message = format!(
                    "an unfinished load has half created the schema, and did not write all rows of {}",
                    listed(&used)
                );
                return Err(Error::refused(message).advise(format!("Save the rows that you need. {REPLACE_ADVICE}")));
            }
        }
        self.dropped_tables = new_tables.into_iter().filter(|table| created.contains(table)).collect();
        Ok(())
    }

    /// A version 1 journal does not identify rows, so its schema goes only if there are none.
    async fn plan_version_1_schema_removal(&mut self) -> Result<()> {
        if !self.journal.created.iter().any(|object| object.kind == ObjectKind::Schema) {
            return Ok(());
        }
        let tables = self.metadata.catalogue.tables().filter(|(_, table)| table.obstacle.is_none());
        let requests = tables.map(|(_, table)| Count::of_table(&table.name)).collect_vec();
        let has_rows = self.target.count_rows(&requests, 1).await?.contains(&1);
        let is_created = |table: &TableName| {
            let is_dropped_by =
                |object: &Object| object.table.as_ref() == Some(table) || object.definition.off.contains(&table.name);
            self.journal.created.iter().any(is_dropped_by)
        };
        let created_tables = requests.into_iter().map(|request| request.table).filter(is_created).collect_vec();
        if !has_rows || self.options.replace {
            self.dropped_tables = created_tables;
        } else if self.options.is_repair {
            self.journal.created.clear();
            (self.journal.partial_tables, self.keeps_schema) = (created_tables, true);
        } else {
            let message = "an unfinished load has half created the schema, and its version 1 journal does not say which rows it wrote";
            return Err(Error::refused(message).advise(format!("Save the rows that you need. {REPLACE_ADVICE}")));
        }
        Ok(())
    }

    async fn plan_restoration(&mut self) -> Result<()> {
        let (changed, dropped): (Vec<_>, Vec<_>) = self
            .journal
            .list_changed_tables()
            .into_iter()
            .partition(|(table, _)| self.metadata.catalogue.find(table).is_some());
        let tables = changed.iter().map(|(table, _)| (*table).clone()).collect_vec();
        let foreign_rows = if tables.is_empty() { Vec::new() } else { self.target.find_foreign_rows(&tables).await? };
        for ((table, backup), rows) in changed.into_iter().zip(foreign_rows) {
            if rows == ForeignRows::Inseparable && !self.options.replace {
                let error = Error::refused(
                    "rows have changed since an unfinished load, and cannot be distinguished from its own",
                );
                return Err(error.in_table(table).advise(format!("{} {REPLACE_ADVICE}", describe_backup(backup))));
            }
            self.restored_tables.push((table.clone(), backup.map(str::to_owned), rows != ForeignRows::Absent));
        }
        // The backend fails for a backup whose table is gone, as that may be the only copy of its rows.
        let orphaned =
            dropped.into_iter().filter_map(|(table, backup)| Some((table.clone(), Some(backup?.to_owned()), false)));
        self.restored_tables.extend(orphaned);
        Ok(())
    }

    /// The target as the recovery will leave it, and a row count for each table that it changes.
    pub(super) fn predict_result(&self) -> (TargetMetadata, HashMap<TableName, u64>) {
        let (mut metadata, dropped) = (self.metadata.clone(), HashSet::<_>::from_iter(&self.dropped_tables));
        if !dropped.is_empty() {
            let tables =
                metadata.catalogue.tables().map(|(_, table)| table).filter(|table| !dropped.contains(&table.name));
            metadata.catalogue = Catalogue::new(metadata.catalogue.naming().clone(), tables.cloned().collect());
            metadata.objects.retain(|object| !object.tables().any(|table| dropped.contains(table)));
        }
        metadata.objects.extend(except(&self.journal.off, &self.metadata.objects).into_iter().cloned());
        let predict_count = |(table, backup, has_foreign_rows): &(TableName, Option<String>, bool)| {
            (table.clone(), if backup.is_some() || *has_foreign_rows { FEW_ROWS + 1 } else { 0 })
        };
        (metadata, self.restored_tables.iter().map(predict_count).collect())
    }

    pub(super) async fn execute(&self, scheduler: &Scheduler) -> Result<Repair> {
        let request = LoadRequest { replace: self.options.replace, ..LoadRequest::default() };
        let mode = self.target.select_mode(&request).await?;
        let session = self.target.clone().begin_load(&request, mode).await?;
        let executor = TargetExecutor::new(session.clone(), mode, 0, scheduler);
        let (repair, error) = match scheduler.cancellable(self.prepare(&executor)).await {
            Ok(repair) => match session.commit().await {
                Ok(()) => {
                    return session
                        .finish()
                        .await
                        .map(|()| repair)
                        .map_err(|error| error.leaving(TargetState::Recovered));
                }
                Err(error) => (Some(repair), error),
            },
            Err(error) => (None, error),
        };
        match (session.rollback().await, repair) {
            (Ok(RollbackOutcome::Committed), Some(repair)) => Ok(repair),
            _ if mode == LoadMode::Transaction => Err(error.leaving(TargetState::RolledBack)),
            _ => Err(error.leaving(TargetState::NeedsRepair)),
        }
    }

    /// Does everything but commit the end of the journal.
    async fn prepare(&self, executor: &TargetExecutor<'_>) -> Result<Repair> {
        let Self { journal, metadata, options, .. } = self;
        executor.session.acquire_locks().await?;
        if !self.dropped_tables.is_empty() {
            // Without a record of the rows, the plan has found that there are none.
            let replace = options.replace || journal.schema_creation.is_none();
            executor.as_journaled()?.drop_tables(&self.dropped_tables, replace).await?;
        }
        let disabled = self.restore_rows(executor).await?;
        executor.toggle_objects(Switch::Off, journal.created.clone()).await?;

        let parked = except(&journal.parked, &metadata.objects).into_iter().cloned().collect_vec();
        let (enabled_parked, kept_parked) = if options.is_repair { (parked, Vec::new()) } else { (Vec::new(), parked) };
        // The journal has each object as it was before the load, which may have put it back unchecked since.
        let still_enabled = except(&metadata.objects, &disabled).into_iter().cloned().collect_vec();
        let originals = except(&journal.off, &still_enabled).into_iter().chain(&disabled).chain(&enabled_parked);
        let to_enable = originals.unique_by(|object| object.identity()).cloned().collect_vec();
        let restored = to_enable.len();
        let violations = executor.toggle_objects(Switch::On, to_enable).await?;

        let restored_tables = self.restored_tables.iter().map(|(table, ..)| table);
        let changed = restored_tables.clone().chain(&journal.partial_tables).chain(&options.merged_tables);
        let changed = changed.filter(|table| metadata.catalogue.find(table).is_some()).cloned().collect_vec();
        if !changed.is_empty() {
            executor.session.reset_sequences(&changed, &[]).await?;
        }
        if !journal.obsolete_backups.is_empty() {
            executor.as_journaled()?.drop_backups(&journal.obsolete_backups).await?;
        }
        executor.session.prepare_commit(&encode_entries(kept_parked.into_iter().map(Entry::Parked))?).await?;
        // A table whose backup was never made has only its earlier rows, which are foreign to the load too.
        let loaded: HashSet<&TableName> = journal.loading.iter().collect();
        let with_foreign_rows = self
            .restored_tables
            .iter()
            .filter(|(table, _, has_foreign_rows)| *has_foreign_rows && !options.replace && loaded.contains(table));
        Ok(Repair {
            needed: true,
            restored_tables: restored_tables.map(ToString::to_string).collect(),
            tables_with_foreign_rows: with_foreign_rows.map(|(table, ..)| table.to_string()).collect(),
            partial_tables: journal.partial_tables.iter().map(ToString::to_string).collect(),
            restored,
            unvalidated_keys: violations.iter().filter(|it| it.key.valid).map(|it| describe_key(&it.key)).collect(),
            schema_removed: journal.created.iter().any(|object| object.kind == ObjectKind::Schema),
            schema_incomplete: self.keeps_schema,
        })
    }

    /// Returns the objects that it has switched off for that.
    async fn restore_rows(&self, executor: &TargetExecutor<'_>) -> Result<Vec<Object>> {
        if self.restored_tables.is_empty() {
            return Ok(Vec::new());
        }
        let row_counts: HashMap<_, _> = self.restored_tables.iter().map(|(table, ..)| (table, 1)).collect();
        let changes = Changes { added: row_counts.clone(), removed: row_counts, follows_key_order: false };
        // What this role cannot switch off was on during the load too.
        let switchable = self.metadata.objects.iter().filter(|object| object.obstacle.is_none());
        let disabled = to_switch_off(switchable, &changes)?;
        executor
            .append_journal(except(&disabled, &self.journal.off).into_iter().cloned().map(Entry::Off).collect())
            .await?;
        executor.toggle_objects(Switch::Off, disabled.clone()).await?;

        let backups: HashMap<_, _> =
            self.restored_tables.iter().map(|(table, backup, _)| (table, backup.as_deref())).collect();
        let tables = self.restored_tables.iter().map(|(table, ..)| table.clone()).collect_vec();
        let (session, replace) = (executor.as_journaled()?, self.options.replace);
        let ordered = children_first(&tables, except(&self.metadata.objects, &disabled).into_iter());
        // A key that stays on needs the load's rows deleted children first, and the backups restored parents first.
        let has_enabled_keys = except(&self.metadata.objects, &disabled)
            .iter()
            .any(|object| object.key.is_some() && object.tables().all(|table| backups.contains_key(table)));
        let deletions = ordered.iter().filter(|_| has_enabled_keys).map(|table| (table, None, false));
        for (table, backup, replace) in
            deletions.chain(ordered.iter().rev().map(|table| (table, backups[table], replace))).collect_vec()
        {
            session.restore_table(table, backup, replace).await.map_err(|error| match error.kind() {
                ErrorKind::Connection | ErrorKind::Denied => error.in_table(table),
                _ => error.in_table(table).advise(format!(
                    "{} Remove the cause, such as a newer row with the same key or a constraint that an earlier row violates, \
                     and run `dbsubset repair`. `repair --replace` also deletes the rows that were written since the load.",
                    describe_backup(backup)
                )),
            })?;
        }
        Ok(disabled)
    }
}

/// What the user should know of a recovery that was part of a run.
pub(super) fn list_notices(Repair { unvalidated_keys, tables_with_foreign_rows: tables, .. }: Repair) -> Vec<Notice> {
    let keys = unvalidated_keys.into_iter().map(|key| Notice::KeyNotValid { key });
    keys.chain((!tables.is_empty()).then_some(Notice::ForeignRowsKept { tables })).collect()
}

fn describe_backup(backup: Option<&str>) -> String {
    backup.map_or_else(
        || "The table was empty before.".to_owned(),
        |name| format!("The earlier rows are in table {name}."),
    )
}
