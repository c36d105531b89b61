//! Loads all targets of a set as one: checks all, changes them block by block, prepares all, and commits all.

use std::sync::OnceLock;

use dbsubset_model::{Block, LoaderSet};
use itertools::Itertools;

use super::destination::{Destination, LoadContext};
use super::plan::Step;
use super::planner::PlannedLoad;
use super::preflight::Preflight;
use super::recovery::list_notices;
use super::target_load::TargetLoad;
use crate::extract::Extraction;
use crate::{Error, Event, Notice, Result, TargetState, TargetSummary};

pub(crate) struct Loader<'r> {
    destinations: Vec<Destination<'r>>,
    context: LoadContext<'r>,
}

pub(crate) fn require_target(set: &LoaderSet) -> Result<()> {
    match set.controllers.is_empty() {
        true => Err(Error::invalid("there is no target").advise("Name one, or use `plan` to count the rows.")),
        false => Ok(()),
    }
}

impl<'r> Loader<'r> {
    pub(crate) fn new(set: &'r LoaderSet, context: LoadContext<'r>) -> Result<Self> {
        require_target(set)?;
        context.progress.hide_values_if_masked(set);
        let destinations =
            (0..set.controllers.len()).map(|index| Destination::new(set, index, context)).try_collect()?;
        Ok(Self { destinations, context })
    }

    /// Opens the targets and checks what can be checked without the rows, so that a refusal comes early.
    pub(crate) async fn run_preflights(&self) -> Result<Vec<Preflight>> {
        let mut preflights: Vec<Preflight> = Vec::new();
        for destination in &self.destinations {
            let preflight = Preflight::run(destination).await.map_err(|error| destination.name_target(error))?;
            if preflights.iter().any(|earlier| earlier.metadata.identity == preflight.metadata.identity) {
                return Err(
                    destination.name_target(Error::refused("it is given twice").advise("Name each target once."))
                );
            }
            preflights.push(preflight);
        }
        Ok(preflights)
    }

    pub(crate) async fn load(&self, preflights: Vec<Preflight>, extraction: &Extraction) -> Result<Vec<TargetSummary>> {
        let (mut states, mut loads) = (vec![TargetState::Untouched; self.destinations.len()], Vec::new());
        let prepared = async {
            let planned = self.plan_loads(preflights, extraction, &mut states).await?;
            self.begin_loads(planned, extraction, &mut loads).await?;
            self.run_steps(&loads).await?;
            for load in loads.iter().filter(|load| load.may_commit()) {
                self.run_cancellable(load.destination, load.prepare_commit()).await?;
            }
            Ok::<_, Error>(())
        }
        .await;
        let mut errors = self.end_loads(&loads, prepared, &mut states).await;
        errors.extend(loads.iter().flat_map(TargetLoad::take_permitted_errors));
        if errors.is_empty() {
            return Ok(loads.iter().map(TargetLoad::summarize).collect());
        }
        let urls = self.destinations.iter().map(|destination| destination.controller.url.to_string());
        Err(errors.remove(0).along_with(&errors).with_target_states(urls.zip(states).collect()))
    }

    async fn run_cancellable<T>(
        &self,
        destination: &Destination<'_>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.context.scheduler.cancellable(work).await.map_err(|error| destination.name_target(error))
    }

    /// An unfinished load is rolled back only once every target has passed every check.
    async fn plan_loads(
        &self,
        preflights: Vec<Preflight>,
        extraction: &Extraction,
        states: &mut [TargetState],
    ) -> Result<Vec<PlannedLoad>> {
        let (progress, mut planned) = (self.context.progress, Vec::new());
        for (destination, preflight) in self.destinations.iter().zip(preflights) {
            planned
                .push(self.run_cancellable(destination, PlannedLoad::new(destination, preflight, extraction)).await?);
        }
        for (destination, load) in self.destinations.iter().zip(&mut planned).filter(|_| !self.context.is_dry_run) {
            let Some(recovery) = &load.preflight.recovery else { continue };
            let outcome = recovery.execute(self.context.scheduler).await;
            states[destination.index] = outcome.as_ref().map_or_else(Error::target_state, |_| TargetState::Recovered);
            let repair = outcome.map_err(|error| destination.name_target(error))?;
            progress.notice(Notice::Repaired { target: destination.controller.url.to_string() });
            list_notices(repair).into_iter().for_each(|notice| progress.notice(notice));
            let plan_again =
                async { PlannedLoad::new(destination, Preflight::run(destination).await?, extraction).await };
            *load = self.run_cancellable(destination, plan_again).await?;
        }
        for tables in
            planned.iter().map(|load| &load.preflight.journal.partial_tables).filter(|tables| !tables.is_empty())
        {
            progress.notice(Notice::PartialTables { tables: tables.iter().map(ToString::to_string).collect() });
        }
        Ok(planned)
    }

    /// Adds each load that has a session to `loads`, also if a later one fails.
    async fn begin_loads<'l>(
        &'l self,
        planned: Vec<PlannedLoad>,
        extraction: &'l Extraction,
        loads: &mut Vec<TargetLoad<'l>>,
    ) -> Result<()> {
        let transfers = planned.iter().flat_map(|load| &load.transfer_plan.transfers);
        self.context
            .progress
            .emit(Event::LoadStarted { rows: transfers.map(|transfer| transfer.read.rows.len()).sum() });
        for (destination, planned) in self.destinations.iter().zip(planned) {
            // Not cancellable: a database that is created after its request was dropped would be left behind.
            let load = TargetLoad::begin(destination, extraction, planned).await;
            let load = loads.push_mut(load.map_err(|error| destination.name_target(error))?);
            self.run_cancellable(destination, load.acquire_locks()).await?;
        }
        Ok(())
    }

    async fn run_steps(&self, loads: &[TargetLoad<'_>]) -> Result<()> {
        let steps = loads.iter().flat_map(|load| load.plan.steps.iter().map(move |step| (load, step))).collect_vec();
        let last_read =
            steps.iter().filter(|(load, step)| load.plan.reads_source(step)).map(|(_, step)| step.rule.block).max();
        let (failed_block, mut reading, mut remaining) = (OnceLock::new(), Vec::new(), Vec::new());
        for (load, step) in steps {
            let phase = if Some(step.rule.block) <= last_read { &mut reading } else { &mut remaining };
            phase.push((step.rule, run_step(load, step, &failed_block)));
        }
        self.context.scheduler.run_blocks(reading).await?;
        // Production should not hold a snapshot for longer than it is needed.
        if !loads.iter().any(TargetLoad::commit_reads_source) {
            self.context.sources.release().await;
        }
        self.context.scheduler.run_blocks(remaining).await
    }

    /// Commits each target, or rolls it back once anything has failed, and returns the errors.
    async fn end_loads(
        &self,
        loads: &[TargetLoad<'_>],
        prepared: Result<()>,
        states: &mut [TargetState],
    ) -> Vec<Error> {
        let (progress, mut failure) = (self.context.progress, prepared.err());
        if failure.is_some() && !loads.is_empty() {
            progress.emit(Event::Undoing);
        }
        let (mut committed, mut uncommitted) = (Vec::new(), Vec::new());
        let mut record_state = |load: &TargetLoad, state: TargetState| {
            if state == TargetState::Loaded {
                progress.emit(Event::TargetLoaded(load.summarize().into()));
            }
            let recorded = &mut states[load.destination.index];
            *recorded = if self.context.is_dry_run { TargetState::Untouched } else { state.max(*recorded) };
        };
        // The commits follow each other directly, and all cleanup comes after them.
        for load in loads {
            if failure.is_some() || !load.may_commit() {
                uncommitted.push(load);
            } else if let Err(error) = load.commit().await {
                let state = load.roll_back().await;
                record_state(load, state);
                // If only the response was lost, the other targets commit too.
                failure = (state != TargetState::Loaded).then(|| load.destination.name_target(error));
            } else {
                committed.push(load);
            }
        }
        let mut errors = Vec::from_iter(failure);
        for load in uncommitted {
            record_state(load, load.roll_back().await);
        }
        for load in committed {
            errors.extend(load.finish().await.err().map(|error| load.destination.name_target(error)));
            record_state(load, TargetState::Loaded);
        }
        errors
    }
}

/// `failed_block` is that of the first manager that failed but continued. After it, only the steps that put
/// definitions back run.
async fn run_step(load: &TargetLoad<'_>, step: &Step, failed_block: &OnceLock<Block>) -> Result<()> {
    if !step.completes && failed_block.get().is_some_and(|&block| block < step.rule.block) {
        load.skip_step();
        return Ok(());
    }
    load.run_step(step).await.map_err(|error| load.destination.name_target(error))?;
    if load.has_permitted_errors() {
        failed_block.get_or_init(|| step.rule.block);
    }
    Ok(())
}
