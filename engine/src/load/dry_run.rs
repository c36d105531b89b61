//! A session that writes each operation of a plan down in place of executing it.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset_model::{Command, Switch, TableName};
use itertools::Itertools;

use crate::backend::{
    Backup, Change, Counter, JournalWrite, JournaledSession, LoadSession, Merge, Object, RollbackOutcome, Rows, Target,
    Transfer, Violation, locked, unsupported,
};
use crate::{Notice, Result};

pub(super) struct DryRun {
    target: Arc<dyn Target>,
    /// The operations so far. Remarks start with `--`.
    operations: Mutex<Vec<String>>,
}

impl DryRun {
    pub(super) fn new(target: Arc<dyn Target>) -> Self {
        Self { target, operations: Mutex::default() }
    }

    pub(super) fn list_operations(&self) -> Vec<String> {
        locked(&self.operations).clone()
    }

    pub(super) fn add_text(&self, text: &str) {
        locked(&self.operations).extend(Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
    }

    pub(super) async fn add_change(&self, change: Change<'_>) -> Result<()> {
        self.target.describe(change).await.map(|text| self.add_text(&text))
    }

    fn add_row_count(&self, remark: &str, transfer: &Transfer) {
        self.add_text(&format!("-- {remark} {}: {}", transfer.table.name.escape_debug(), transfer.read.rows.len()));
    }
}

#[async_trait]
impl LoadSession for DryRun {
    fn max_concurrency(&self) -> usize {
        1
    }

    async fn acquire_locks(&self) -> Result<()> {
        Ok(())
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        let definitions = objects.iter().map(|object| &object.definition);
        let scripts = definitions.map(|definition| if switch == Switch::On { &definition.on } else { &definition.off });
        for script in scripts.map(|sql| sql.trim().trim_end_matches(';')).filter(|sql| !sql.is_empty()).unique() {
            self.add_text(&format!("{script};"));
        }
        Ok(Vec::new())
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        self.add_change(Change::Truncate(tables)).await
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let transfers = chunks.into_iter().map(|(transfer, _)| transfer).collect_vec();
        for &transfer in &transfers {
            self.add_row_count("rows for", transfer);
            self.add_change(Change::Write(transfer)).await?;
        }
        Ok(transfers.iter().map(|transfer| transfer.read.rows.len()).sum())
    }

    async fn merge_rows(&self, request: Merge<'_>) -> Result<()> {
        self.toggle_objects(Switch::Off, request.off).await?;
        for transfer in request.parts.into_iter().map(|part| part.transfer).collect_vec() {
            self.add_row_count("rows to merge into", transfer);
            self.add_change(Change::Merge(transfer)).await?;
        }
        self.toggle_objects(Switch::On, request.off).await.map(drop)
    }

    async fn reset_sequences(&self, _: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        for counter in counters.iter().filter(|counter| !counter.frozen) {
            let (name, past) = (counter.name.to_string(), counter.value.map(|value| format!(" and {value}")));
            let past = past.unwrap_or_default();
            self.add_text(&format!("-- move the counter of {} past the loaded keys{past}", name.escape_debug()));
        }
        self.add_text("-- refresh materialized views and full-text indexes");
        Ok(Vec::new())
    }

    async fn execute_script(&self, command: &Command) -> Result<()> {
        self.add_text(&command.script);
        Ok(())
    }

    fn as_journaled(&self) -> Option<&dyn JournaledSession> {
        Some(self)
    }

    async fn prepare_commit(&self, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.target.close().await;
        Ok(())
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        self.finish().await.map(|()| RollbackOutcome::Complete)
    }
}

#[async_trait]
impl JournaledSession for DryRun {
    async fn write_journal(&self, write: JournalWrite<'_>) -> Result<()> {
        let (JournalWrite::Append(entries) | JournalWrite::Replace(entries)) = write;
        if !entries.is_empty() {
            self.add_text(&format!("-- entries added to the journal: {}", entries.len()));
        }
        Ok(())
    }

    async fn back_up_tables(&self, backups: &[Backup]) -> Result<()> {
        for Backup { table, name } in backups {
            self.add_text(&format!("-- keep the rows of {} in {name} until the commit", table.name.escape_debug()));
        }
        self.truncate_tables(&backups.iter().map(|backup| backup.table.clone()).collect_vec()).await
    }

    async fn restore_table(&self, _: &TableName, _: Option<&str>, _: bool) -> Result<()> {
        Err(unsupported("restore a table in a dry run"))
    }

    async fn drop_tables(&self, _: &[TableName], _: bool) -> Result<()> {
        Err(unsupported("drop a table in a dry run"))
    }

    async fn drop_backups(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
}
