//! Executes the plan of one target in its session, and ends that with a commit or a rollback.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use dbsubset_model::{Scheduler, Switch};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::budget::ErrorBudget;
use super::copy::copy_tables;
use super::destination::Destination;
use super::dry_run::DryRun;
use super::executor::TargetExecutor;
use super::journal::{Entry, encode_entries};
use super::keys::{OrphanCheck, describe_key, subtract_violations};
use super::merge::merge_groups;
use super::plan::{LoadPlan, Operation, Step};
use super::planner::{PlannedLoad, Planner};
use super::policy::except;
use super::preflight::Preflight;
use super::recovery::{RecoveryOptions, list_notices, recover_target};
use super::rows::RowFeed;
use super::transfers::TransferPlan;
use crate::backend::{Backup, Change, JournalWrite, LoadMode, LoadSession, Object, RollbackOutcome, locked};
use crate::extract::Extraction;
use crate::{Error, Notice, Result, TableLoad, TargetState, TargetSummary};

pub(super) struct TargetLoad<'r> {
    pub(super) destination: &'r Destination<'r>,
    extraction: &'r Extraction,
    preflight: Preflight,
    transfer_plan: TransferPlan,
    pub(super) plan: LoadPlan,
    executor: TargetExecutor<'r>,
    dry_run: Option<Arc<DryRun>>,
    /// The objects that are off now.
    disabled: Mutex<Vec<Object>>,
    /// Errors that fail the run without a rollback.
    permitted_errors: Mutex<Vec<Error>>,
    totals: Mutex<Vec<TableLoad>>,
    has_started: AtomicBool,
    has_merged: AtomicBool,
    has_fired_triggers: AtomicBool,
    has_skipped_step: AtomicBool,
    has_sent_commit: AtomicBool,
}

impl<'r> TargetLoad<'r> {
    /// Opens the session. From then on the load must end with [`TargetLoad::commit`] or [`TargetLoad::roll_back`].
    pub(super) async fn begin(
        destination: &'r Destination<'r>,
        extraction: &'r Extraction,
        PlannedLoad { preflight, transfer_plan, plan }: PlannedLoad,
    ) -> Result<Self> {
        let (target, request) = (preflight.target.clone(), plan.to_request());
        let dry_run = destination.context.is_dry_run.then(|| Arc::new(DryRun::new(target.clone())));
        let session: Arc<dyn LoadSession> = match &dry_run {
            Some(dry_run) => {
                preflight
                    .recovery
                    .iter()
                    .for_each(|_| dry_run.add_text("-- roll back the unfinished load in the journal"));
                dry_run.add_change(Change::Begin(&request, plan.mode)).await?;
                dry_run.clone()
            }
            None => target.begin_load(&request, plan.mode).await?,
        };
        let mut executor = TargetExecutor::new(session, plan.mode, destination.index, destination.context.scheduler);
        let (transfers, source) = (&transfer_plan.transfers, destination.source().catalogue());
        executor.row_counts =
            transfers.iter().map(|transfer| (transfer.table.clone(), transfer.read.rows.len())).collect();
        executor.initial_entries = Some(plan.parked.iter().cloned().map(Entry::Parked).collect()).into();
        let totals = transfers.iter().map(|it| TableLoad {
            table: source.label(it.read.table),
            rows: 0,
            time: Default::default(),
        });
        Ok(Self {
            totals: totals.collect_vec().into(),
            disabled: plan.parked.clone().into(),
            permitted_errors: Mutex::default(),
            has_started: AtomicBool::new(false),
            has_merged: AtomicBool::new(false),
            has_fired_triggers: AtomicBool::new(false),
            has_skipped_step: AtomicBool::new(false),
            has_sent_commit: AtomicBool::new(false),
            destination,
            extraction,
            preflight,
            transfer_plan,
            plan,
            executor,
            dry_run,
        })
    }

    /// Takes the locks, and then accounts for the rows that others have committed since the preflight.
    pub(super) async fn acquire_locks(&mut self) -> Result<()> {
        self.executor.session.acquire_locks().await?;
        if self.dry_run.is_none() && self.preflight.recount_occupancy(self.destination).await? {
            let Self { destination, extraction, .. } = *self;
            let planner =
                Planner { destination, extraction, preflight: &self.preflight, transfer_plan: &self.transfer_plan };
            self.plan = planner.plan_load(Some(self.plan.mode)).await?;
        }
        Ok(())
    }

    /// Whether the commit itself reads the source.
    pub(super) fn commit_reads_source(&self) -> bool {
        self.preflight.target.capabilities().is_ordered
    }

    pub(super) fn has_permitted_errors(&self) -> bool {
        !locked(&self.permitted_errors).is_empty()
    }

    pub(super) fn skip_step(&self) {
        self.has_skipped_step.store(true, Ordering::Relaxed);
    }

    pub(super) async fn run_step(&self, step: &Step) -> Result<()> {
        let (Destination { controller, is_alone, context, .. }, Step { rule, description, .. }) =
            (self.destination, step);
        self.has_started.store(true, Ordering::Relaxed);
        self.dry_run.iter().for_each(|dry_run| dry_run.add_text(&format!("-- {rule} {description}")));
        let description =
            if *is_alone { description.clone() } else { format!("{description}, for {}", controller.name) };
        let budget = ErrorBudget::new(*rule, step.permitted_errors, &self.permitted_errors);
        context.progress.rule(*rule, description, self.run_operation(&step.operation, &budget)).await
    }

    fn get_row_feed(&self) -> RowFeed<'_> {
        let Self { destination, extraction, preflight, transfer_plan, totals, .. } = self;
        RowFeed { destination, extraction, target: preflight.target.as_ref(), plan: transfer_plan, totals }
    }

    fn get_orphan_check(&self) -> OrphanCheck<'_> {
        OrphanCheck { feed: self.get_row_feed(), preflight: &self.preflight }
    }

    fn emit_notices(&self, notices: impl IntoIterator<Item = Notice>) {
        notices.into_iter().for_each(|notice| self.destination.context.progress.notice(notice));
    }

    /// Returns the number of rows that it has written.
    async fn run_operation(&self, operation: &Operation, budget: &ErrorBudget<'_>) -> Result<u64> {
        let (executor, session) = (&self.executor, self.executor.session.as_ref());
        let mut row_count = 0;
        match operation {
            Operation::CreateSchema { tables, bare, deferred, notices } => {
                self.emit_notices(notices.iter().cloned());
                let creation = (!bare.is_empty()).then(|| Entry::CreatingSchema(tables.clone()));
                executor.append_journal(creation.into_iter().chain(bare.iter().map(Entry::created)).collect()).await?;
                executor.toggle_objects(Switch::On, bare.clone()).await?;
                locked(&self.disabled).extend(deferred.iter().cloned());
            }
            Operation::Disable(objects) => self.disable_objects(objects, budget).await?,
            Operation::Enable(objects) => self.enable_objects(objects, budget).await?,
            Operation::Truncate { backups, suppressed } => {
                self.disable_objects(suppressed, budget).await?;
                self.truncate_tables(backups, budget).await?;
                self.enable_objects(suppressed, budget).await?;
            }
            Operation::Copy { tables, attachments } => {
                self.has_fired_triggers.store(self.plan.fires_triggers, Ordering::Relaxed);
                row_count = copy_tables(self.get_row_feed(), executor, budget, tables).await?;
                executor.create_objects(attachments).await?;
            }
            Operation::Merge { groups, checked_keys, attachments } => {
                let before = executor.toggle_objects(Switch::On, checked_keys.clone()).await?;
                // Even a batch that is cancelled may have been committed.
                self.has_merged.store(true, Ordering::Relaxed);
                row_count = merge_groups(self.get_row_feed(), executor, budget, groups).await?;
                let after = executor.toggle_objects(Switch::On, checked_keys.clone()).await?;
                for violation in subtract_violations(after, &before) {
                    self.get_orphan_check().check_violation(&violation).await?;
                }
                // They stay with the merged rows that name them, so they are not journaled.
                executor.toggle_objects(Switch::On, attachments.clone()).await?;
            }
            Operation::ResetSequences { tables, counters } => {
                let outcome = executor.run_operation(Vec::new(), session.reset_sequences(tables, counters)).await;
                self.emit_notices(budget.permit_error(outcome)?.unwrap_or_default());
            }
            Operation::Execute(command) => executor.run_operation(Vec::new(), session.execute_script(command)).await?,
        }
        if matches!(operation, Operation::Copy { .. } | Operation::Merge { .. }) {
            self.emit_notices(self.transfer_plan.masks.unmet_paths(self.destination.source().catalogue()));
        }
        Ok(row_count)
    }

    async fn disable_objects(&self, objects: &[Object], budget: &ErrorBudget<'_>) -> Result<()> {
        let objects = except(objects, &locked(&self.disabled)).into_iter().cloned().collect_vec();
        self.executor.append_journal(objects.iter().cloned().map(Entry::Off).collect()).await?;
        for objects in budget.split_items(&objects) {
            if budget.permit_error(self.executor.toggle_objects(Switch::Off, objects.to_vec()).await)?.is_some() {
                locked(&self.disabled).extend(objects.iter().cloned());
            }
        }
        Ok(())
    }

    /// An object that fails with permission stays off, and in the journal.
    async fn enable_objects(&self, objects: &[Object], budget: &ErrorBudget<'_>) -> Result<()> {
        let planned: HashSet<_> = objects.iter().map(Object::identity).collect();
        let mut objects =
            locked(&self.disabled).extract_if(.., |object| planned.contains(&object.identity())).collect_vec();
        objects.sort_by_key(|object| (object.kind, object.stage));
        for objects in budget.split_items(&objects) {
            let Some(violations) =
                budget.permit_error(self.executor.toggle_objects(Switch::On, objects.to_vec()).await)?
            else {
                locked(&self.disabled).extend(objects.iter().cloned());
                continue;
            };
            for violation in violations {
                let Err(error) = self.get_orphan_check().check_violation(&violation).await else { continue };
                // After a permitted error, the tables that did load are kept whatever they reference.
                match self.has_permitted_errors() && !budget.permits_errors() {
                    true => budget.record_error(error),
                    false => _ = budget.permit_error::<()>(Err(error))?,
                }
                self.emit_notices(
                    violation.key.valid.then(|| Notice::KeyNotValid { key: describe_key(&violation.key) }),
                );
            }
        }
        Ok(())
    }

    async fn truncate_tables(&self, backups: &[Backup], budget: &ErrorBudget<'_>) -> Result<()> {
        let executor = &self.executor;
        executor.append_journal(backups.iter().cloned().map(Entry::BackedUp).collect()).await?;
        for backups in budget.split_items(backups) {
            let tables = backups.iter().map(|backup| backup.table.clone()).collect_vec();
            let truncate = async {
                match executor.mode {
                    LoadMode::Transaction => executor.session.truncate_tables(&tables).await,
                    LoadMode::Journaled => executor.as_journaled()?.back_up_tables(backups).await,
                }
            };
            let locks = tables.iter().map(|table| executor.describe_lock(table, false)).collect();
            budget.permit_error(executor.run_operation(locks, truncate).await)?;
        }
        Ok(())
    }

    /// A target that skipped steps for another's errors must not look complete, and one with errors replaces no
    /// database or file.
    pub(super) fn may_commit(&self) -> bool {
        match self.has_permitted_errors() {
            false => !self.has_skipped_step.load(Ordering::Relaxed),
            true => !(self.destination.controller.recreate || self.preflight.target.capabilities().is_ordered),
        }
    }

    fn list_parked_entries(&self) -> Vec<Entry> {
        locked(&self.disabled).iter().cloned().map(Entry::Parked).collect()
    }

    pub(super) async fn prepare_commit(&self) -> Result<()> {
        let obsolete = self.plan.list_backups().into_iter().map(Entry::Obsolete);
        self.executor
            .session
            .prepare_commit(&encode_entries(self.list_parked_entries().into_iter().chain(obsolete))?)
            .await
    }

    pub(super) async fn commit(&self) -> Result<()> {
        self.has_sent_commit.store(true, Ordering::Relaxed);
        self.executor.session.commit().await
    }

    /// After the commit, removes the backups and closes the target.
    pub(super) async fn finish(&self) -> Result<()> {
        let backups = self.plan.list_backups();
        let drop_backups = async {
            if backups.is_empty() || self.dry_run.is_some() {
                return Ok(());
            }
            let session = self.executor.as_journaled()?;
            session.drop_backups(&backups).await?;
            session.write_journal(JournalWrite::Replace(&encode_entries(self.list_parked_entries())?)).await
        };
        let advice = "The replaced rows are still in backup tables. `dbsubset repair` drops those.";
        let dropped = drop_backups.await.map_err(|error| error.advise(advice));
        dropped.and(self.executor.session.finish().await)
    }

    /// Undoes the load, and returns the state that the target is really in.
    pub(super) async fn roll_back(&self) -> TargetState {
        let is_journaled = self.plan.mode == LoadMode::Journaled;
        let has_merged = is_journaled && self.has_merged.load(Ordering::Relaxed);
        let state = match self.executor.session.rollback().await {
            _ if self.dry_run.is_some() => return TargetState::Untouched,
            Ok(RollbackOutcome::Committed) => {
                if !self.plan.list_backups().is_empty() {
                    self.recover(false)
                        .await
                        .err()
                        .into_iter()
                        .for_each(|error| self.report_failure("the backup tables could not be dropped", error));
                }
                return TargetState::Loaded;
            }
            Ok(_) if !self.has_started.load(Ordering::Relaxed) => return TargetState::Untouched,
            Ok(RollbackOutcome::Complete) => Ok(TargetState::RolledBack),
            Ok(RollbackOutcome::Journaled { has_committed_script }) => {
                let target = self.destination.controller.url.to_string();
                let has_fired_triggers = self.has_fired_triggers.load(Ordering::Relaxed);
                self.emit_notices(has_fired_triggers.then(|| Notice::TriggersFired { target: target.clone() }));
                self.emit_notices(has_committed_script.then_some(Notice::ScriptCommitted { target }));
                let is_partial = has_committed_script || has_fired_triggers;
                let state = if is_partial { TargetState::PartlyRolledBack } else { TargetState::RolledBack };
                self.recover(has_merged).await.map(|recovered| recovered.max(state))
            }
            Err(error) if self.has_sent_commit.load(Ordering::Relaxed) => {
                self.report_failure("the outcome of the commit is unknown", error);
                return TargetState::Unknown;
            }
            Err(error) => Err(error),
        };
        match state {
            Ok(state) if has_merged => state.max(TargetState::PartlyMerged),
            Ok(state) => state,
            Err(error) => {
                self.report_failure("the rollback failed", error);
                if is_journaled { TargetState::NeedsRepair } else { TargetState::RolledBack }
            }
        }
    }

    async fn recover(&self, has_merged: bool) -> Result<TargetState> {
        let Destination { backend, controller, context, .. } = self.destination;
        let resets_sequences =
            self.plan.steps.iter().any(|step| matches!(step.operation, Operation::ResetSequences { .. }));
        let merged_tables =
            self.executor.row_counts.keys().filter(|_| has_merged && resets_sequences).cloned().collect();
        // The run's own scheduler may be cancelled, and a new connection works where the old ones were cut.
        let scheduler = Scheduler::new(context.scheduler.threads(), CancellationToken::new());
        let options = RecoveryOptions { merged_tables, ..RecoveryOptions::default() };
        let repair = recover_target(backend.as_ref(), &controller.url, &scheduler, options).await?;
        let state =
            if repair.unvalidated_keys.is_empty() { TargetState::RolledBack } else { TargetState::PartlyRolledBack };
        self.emit_notices(list_notices(repair));
        Ok(state)
    }

    fn report_failure(&self, consequence: &str, error: Error) {
        let error = self.destination.context.progress.scrub(self.destination.name_target(error));
        self.emit_notices([Notice::Backend { message: format!("{consequence}: {error}") }]);
    }

    pub(super) fn take_permitted_errors(&self) -> Vec<Error> {
        let errors = std::mem::take(&mut *locked(&self.permitted_errors));
        errors.into_iter().map(|error| self.destination.name_target(error)).collect()
    }

    pub(super) fn summarize(&self) -> TargetSummary {
        TargetSummary {
            url: self.destination.controller.url.to_string(),
            schema_created: self.transfer_plan.schema.is_some(),
            tables: locked(&self.totals).clone(),
            operations: self.dry_run.as_deref().map(DryRun::list_operations).unwrap_or_default(),
        }
    }
}
