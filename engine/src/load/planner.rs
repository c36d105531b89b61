//! Turns each rule of a target into the operation that it stands for, and runs the last checks before a change.

use std::collections::HashSet;

use dbsubset_model::{LoaderRule, Loading, RuleLabel, Switch, TableName, Task};
use itertools::Itertools;

use super::destination::Destination;
use super::history::check_migration_histories;
use super::journal::SchemaCreation;
use super::marks::kinds;
use super::plan::{LoadPlan, MergeBatch, MergeGroup, Operation, Step, TableCopy};
use super::policy::{Changes, cascades, children_first, except, parents_first, to_switch_off};
use super::preflight::Preflight;
use super::transfers::{TransferPlan, select_route};
use crate::backend::{BACKUP_TABLE_PREFIX, Backup, Counter, Intent, LoadMode, Object, ObjectKind, Transfer};
use crate::extract::Extraction;
use crate::{Error, Result};

/// A chunk has at most this many rows, and about this many bytes.
const CHUNK_ROWS: u64 = 50_000;
const CHUNK_BYTES: u64 = 16 << 20;

pub(super) struct Planner<'a> {
    pub(super) destination: &'a Destination<'a>,
    pub(super) preflight: &'a Preflight,
    pub(super) extraction: &'a Extraction,
    pub(super) transfer_plan: &'a TransferPlan,
}

/// A load that has passed every check, and has changed nothing.
pub(super) struct PlannedLoad {
    pub(super) preflight: Preflight,
    pub(super) transfer_plan: TransferPlan,
    pub(super) plan: LoadPlan,
}

impl PlannedLoad {
    pub(super) async fn new(
        destination: &Destination<'_>,
        mut preflight: Preflight,
        extraction: &Extraction,
    ) -> Result<Self> {
        if !preflight.is_new() {
            check_migration_histories(destination, &preflight, extraction).await?;
        }
        let transfer_plan = TransferPlan::new(destination, &mut preflight, extraction).await?;
        let planner = Planner { destination, preflight: &preflight, extraction, transfer_plan: &transfer_plan };
        let plan = planner.plan_load(None).await?;
        // The batches of a failed merge stay, so every value must be known to pass.
        let validates_all = destination.context.is_dry_run || preflight.is_merge() && plan.mode == LoadMode::Journaled;
        transfer_plan.validate_rows(destination, &preflight, extraction, validates_all).await?;
        Ok(Self { preflight, transfer_plan, plan })
    }
}

/// The target as the steps so far leave it, and the work that no step has taken yet.
struct Simulation {
    mode: LoadMode,
    fires_triggers: bool,
    to_disable: Vec<Object>,
    disabled: Vec<Object>,
    /// What a merge switches off within each of its transactions.
    suppressed: Vec<Object>,
    to_truncate: Vec<TableName>,
    /// Indexes of transfers.
    to_load: Vec<usize>,
    attachments: Vec<Object>,
    /// By transfer: the other tables whose triggers a merge of it could fire.
    cascades: Vec<Vec<TableName>>,
    /// Makes the names of the backups differ from any that another load has left.
    load_id: u32,
}

impl Planner<'_> {
    /// Checks that the load can work, and plans it. Without a `mode`, the target selects one.
    pub(super) async fn plan_load(&self, mode: Option<LoadMode>) -> Result<LoadPlan> {
        let (target, transfers) = (&self.preflight.target, &self.transfer_plan.transfers);
        let emptied = self.preflight.occupancy.replaced.iter().map(|(table, _)| table.clone()).collect_vec();
        self.check_replacement()?;
        let (replace, is_masked) = (self.destination.may_replace(), !self.destination.loading.masks.is_empty());
        let attachments = target.check(Intent { transfers, emptied: &emptied, replace, is_masked }).await?;
        transfers.iter().try_for_each(|transfer| select_route(target.as_ref(), transfer).map(drop))?;
        // Only a prepared schema's plan depends on the mode.
        let plan = self.build_plan(mode.unwrap_or(LoadMode::Transaction), &emptied, &attachments)?;
        let mode = match mode {
            Some(mode) => mode,
            None => target.select_mode(&plan.to_request()).await?,
        };
        match mode == plan.mode || emptied.is_empty() && self.preflight.metadata.objects.is_empty() {
            true => Ok(LoadPlan { mode, ..plan }),
            false => self.build_plan(mode, &emptied, &attachments),
        }
    }

    fn check_replacement(&self) -> Result<()> {
        let (Preflight { occupancy, metadata, .. }, transfers) = (self.preflight, &self.transfer_plan.transfers);
        transfers.iter().try_for_each(|transfer| {
            occupancy.check_loadable(&transfer.table).map_err(|error| error.in_table(&transfer.table))
        })?;
        let is_history =
            |transfer: &Transfer| self.extraction.tables[self.destination.node(transfer.read.table)].history;
        if self.destination.has_task(|task| task == Task::Load)
            && !(occupancy.replaced.is_empty() && metadata.superseded.is_empty())
            && (transfers.iter().all(is_history) || self.extraction.lacks_seeds)
        {
            return Err(Error::refused("the seeds select no rows to load, so replacing would only wipe it")
                .advise("Check the seeds. Nothing is replaced by an empty subset."));
        }
        Ok(())
    }

    fn build_plan(&self, mode: LoadMode, emptied: &[TableName], attachments: &[Object]) -> Result<LoadPlan> {
        let (Preflight { metadata, journal, target, kind, .. }, transfers) =
            (self.preflight, &self.transfer_plan.transfers);
        let may_cascade = self.preflight.is_merge() && target.capabilities().switches_in_merge;
        let find_cascades =
            |transfer: &Transfer| if may_cascade { cascades(&metadata.catalogue, &transfer.table) } else { Vec::new() };
        let cascades = transfers.iter().map(find_cascades).collect_vec();
        let parked = except(&journal.parked, &metadata.objects).into_iter().cloned().collect_vec();
        let mut simulation = Simulation {
            mode,
            fires_triggers: false,
            to_disable: self.find_objects_to_disable(mode, &cascades)?,
            disabled: parked.clone(),
            suppressed: Vec::new(),
            to_truncate: emptied.to_vec(),
            to_load: (0..transfers.len()).collect(),
            attachments: attachments.to_vec(),
            cascades,
            load_id: getrandom::u32().map_err(|error| Error::failed(format!("cannot get a random number: {error}")))?,
        };
        let plan_step = |&(rule, action): &(RuleLabel, &LoaderRule)| {
            let operation = match action {
                LoaderRule::Manager(manager) => self.plan_task(rule, manager.task, &mut simulation)?,
                LoaderRule::Command(command) => Operation::Execute(command.clone()),
            };
            let (permitted_errors, completes) =
                action.manager().map_or((0, false), |manager| (manager.errors, manager.task.completes()));
            Ok(Step { rule, description: action.to_string(), permitted_errors, completes, operation })
        };
        Ok(LoadPlan {
            kind: *kind,
            mode,
            replace: self.destination.may_replace(),
            steps: self.destination.rules.iter().map(plan_step).collect::<Result<_>>()?,
            fires_triggers: simulation.fires_triggers,
            parked,
        })
    }

    fn find_objects_to_disable(&self, mode: LoadMode, cascades: &[Vec<TableName>]) -> Result<Vec<Object>> {
        let Self { destination, preflight, .. } = self;
        let loaded = self.transfer_plan.transfers.iter().map(|transfer| (&transfer.table, transfer.read.rows.len()));
        // One Truncate Manager and one Load Manager keep the order of the keys. Any script among them may not.
        let enables_keys =
            |rule: &LoaderRule| rule.manager().is_some_and(|it| it.task == Task::ForeignKeys(Switch::On));
        let mut earlier_rules = destination.rules.iter().map(|(_, rule)| *rule).take_while(|rule| !enables_keys(rule));
        let mut seen_tasks = HashSet::new();
        let is_plain_set = earlier_rules.all(|rule| {
            rule.manager()
                .is_some_and(|manager| manager.errors == 0 && seen_tasks.insert(manager.task.standard_block()))
        }) && destination.managers().all(|(_, manager)| manager.errors == 0);
        let changes = Changes {
            added: cascades.iter().flatten().map(|table| (table, 0)).chain(loaded).collect(),
            removed: preflight.occupancy.replaced.iter().map(|(table, row_count)| (table, *row_count)).collect(),
            follows_key_order: mode == LoadMode::Transaction && is_plain_set && !destination.controller.fire_triggers,
        };
        let may_disable = |object: &&Object| match object.kind {
            ObjectKind::Trigger => !destination.controller.fire_triggers,
            ObjectKind::RewriteRule | ObjectKind::RowSecurity => true,
            _ => !preflight.is_merge(),
        };
        to_switch_off(preflight.metadata.objects.iter().filter(may_disable), &changes)
    }

    fn plan_task(&self, rule: RuleLabel, task: Task, simulation: &mut Simulation) -> Result<Operation> {
        let Preflight { marks, metadata, target, .. } = self.preflight;
        let is_managed = |object: &Object| kinds(task).contains(&object.kind) && marks.has_object(rule, object);
        Ok(match task {
            Task::Schema => self.plan_schema(simulation),
            // Others who use the table meanwhile must not find its triggers off.
            Task::Triggers(Switch::Off) if self.preflight.is_merge() && target.capabilities().switches_in_merge => {
                simulation.suppressed.extend(simulation.to_disable.extract_if(.., |object| is_managed(object)));
                Operation::Disable(Vec::new())
            }
            Task::ForeignKeys(Switch::Off) | Task::Triggers(Switch::Off) | Task::Indexes(Switch::Off) => {
                let enabled = except(&metadata.objects, &simulation.disabled);
                let referenced: HashSet<&TableName> =
                    enabled.iter().filter_map(|object| Some(&object.key.as_ref()?.parent)).collect();
                let supports_key =
                    |object: &Object| object.supports_keys && object.tables().any(|table| referenced.contains(table));
                let candidates = except(&simulation.to_disable, &simulation.disabled).into_iter();
                let objects =
                    candidates.filter(|object| is_managed(object) && !supports_key(object)).cloned().collect_vec();
                simulation.disabled.extend(objects.iter().cloned());
                Operation::Disable(objects)
            }
            Task::ForeignKeys(_) | Task::Triggers(_) | Task::Indexes(_) => {
                let objects = simulation.disabled.extract_if(.., |object| is_managed(object));
                Operation::Enable(objects.sorted_by_key(|object| (object.kind, object.stage)).collect())
            }
            Task::Truncate { .. } => {
                let tables = simulation.to_truncate.extract_if(.., |table| marks.has_table(rule, table)).collect_vec();
                let ordered = children_first(&tables, except(&metadata.objects, &simulation.disabled).into_iter());
                let to_backup = |(table, index)| Backup {
                    table,
                    name: format!("{BACKUP_TABLE_PREFIX}{:08x}_{index}", simulation.load_id),
                };
                let backups = ordered.into_iter().zip(simulation.to_truncate.len()..).map(to_backup).collect();
                let triggers = self.list_enabled_triggers(tables.iter().collect(), simulation).into_iter();
                let suppressed =
                    triggers.filter(|trigger| simulation.mode == LoadMode::Journaled && trigger.obstacle.is_none());
                Operation::Truncate { backups, suppressed: suppressed.cloned().collect() }
            }
            Task::Load => {
                let is_marked = |index: &mut usize| marks.has_table(rule, &self.transfer_plan.transfers[*index].table);
                let indexes = simulation.to_load.extract_if(.., is_marked).collect_vec();
                simulation.fires_triggers |= !self
                    .list_enabled_triggers(self.list_tables(&indexes).into_iter().collect(), simulation)
                    .is_empty();
                let attachments = std::mem::take(&mut simulation.attachments);
                match self.preflight.is_merge() {
                    true => self.plan_merge(&indexes, attachments, simulation),
                    false => Operation::Copy { tables: self.plan_copies(&indexes, simulation), attachments },
                }
            }
            Task::Sequences => self.plan_sequences(rule),
            other => return Err(Error::invalid(format!("this version has no {other}"))),
        })
    }

    fn list_enabled_triggers(&self, tables: HashSet<&TableName>, simulation: &Simulation) -> Vec<&Object> {
        let mut objects = except(&self.preflight.metadata.objects, &simulation.disabled);
        objects
            .retain(|object| object.kind == ObjectKind::Trigger && object.tables().any(|table| tables.contains(table)));
        objects
    }

    fn plan_schema(&self, simulation: &mut Simulation) -> Operation {
        let (Preflight { mapping, metadata, .. }, source) = (self.preflight, self.destination.source().catalogue());
        let schema = self.transfer_plan.schema.clone().unwrap_or_default();
        let (bare, deferred): (Vec<_>, Vec<_>) =
            schema.objects.into_iter().partition(|object| object.kind == ObjectKind::Schema);
        simulation.disabled.extend(deferred.iter().cloned());
        let tables = SchemaCreation {
            new_tables: source.tables().filter_map(|(table, _)| mapping.name(table).cloned()).collect(),
            existing_tables: metadata.catalogue.tables().map(|(_, table)| table.name.clone()).collect(),
        };
        Operation::CreateSchema { tables, bare, deferred, notices: schema.notices }
    }

    /// Splits a transfer into chunks of at most `max_rows` rows, in each of which the same keys are cut.
    fn split_transfer(&self, index: usize, max_rows: u64) -> Vec<Transfer> {
        let transfer = &self.transfer_plan.transfers[index];
        let chosen = &self.extraction.tables[self.destination.node(transfer.read.table)];
        let groups = chosen.with_cuts(&self.transfer_plan.shapes[index]);
        groups
            .iter()
            .flat_map(|(rows, outputs)| rows.split(max_rows).into_iter().map(|rows| transfer.chunk(rows, outputs)))
            .collect()
    }

    fn list_tables(&self, indexes: &[usize]) -> Vec<&TableName> {
        indexes.iter().map(|&index| &self.transfer_plan.transfers[index].table).collect()
    }

    fn plan_copies(&self, indexes: &[usize], simulation: &Simulation) -> Vec<TableCopy> {
        let enabled = except(&self.preflight.metadata.objects, &simulation.disabled);
        let groups = parents_first(&self.list_tables(indexes), enabled.into_iter());
        let plan_copy = |(&transfer_index, &group): (&usize, &usize)| {
            let transfer = &self.transfer_plan.transfers[transfer_index];
            let chunks = match self.preflight.target.capabilities().is_ordered {
                true => vec![transfer.clone()],
                false => self.split_transfer(
                    transfer_index,
                    self.destination.fit_row_count(&transfer.read, CHUNK_ROWS, CHUNK_BYTES),
                ),
            };
            // Waiting is by table, so that the largest, which come first, also start first.
            let prerequisites = groups.after[group].iter().flat_map(|&parent| groups.members[parent].clone()).collect();
            TableCopy { transfer_index, chunks, prerequisites }
        };
        indexes.iter().zip(&groups.of).map(plan_copy).collect()
    }

    fn plan_merge(&self, indexes: &[usize], attachments: Vec<Object>, simulation: &Simulation) -> Operation {
        let (objects, tables) = (&self.preflight.metadata.objects, self.list_tables(indexes));
        let keys = objects.iter().filter(|object| object.key.is_some());
        let components = parents_first(&tables, keys.clone());
        let batch_rows = self.destination.loading.batch.unwrap_or(Loading::BATCH).max(1);
        let to_batch = |chunks: Vec<(usize, Transfer)>| {
            let reached =
                chunks.iter().flat_map(|(index, chunk)| simulation.cascades[*index].iter().chain([&chunk.table]));
            let tables = reached.unique().cloned().collect_vec();
            let suppressed =
                simulation.suppressed.iter().filter(|object| object.tables().any(|table| tables.contains(table)));
            MergeBatch { suppressed: suppressed.cloned().collect(), chunks, tables }
        };
        let plan_group = |(members, prerequisites): (&Vec<usize>, &Vec<usize>)| {
            let is_cycle =
                members.len() > 1 || keys.clone().any(|key| key.tables().all(|table| table == tables[members[0]]));
            let chunks = members.iter().map(|&member| indexes[member]).flat_map(|index| {
                let chunks = self.split_transfer(index, if is_cycle { u64::MAX } else { batch_rows });
                chunks.into_iter().map(move |chunk| (index, self.preserve_cut_keys(index, chunk)))
            });
            let batches = if is_cycle {
                vec![to_batch(chunks.collect())]
            } else {
                chunks.map(|chunk| to_batch(vec![chunk])).collect()
            };
            MergeGroup { batches, prerequisites: prerequisites.clone() }
        };
        let groups = components.members.iter().zip(&components.after).map(plan_group).collect();
        let merged: HashSet<&TableName> = self.transfer_plan.transfers.iter().map(|transfer| &transfer.table).collect();
        let ignores_keys = self.preflight.target.capabilities().ignores_keys;
        let checked_keys = keys.filter(|key| ignores_keys && key.tables().any(|table| merged.contains(table)));
        Operation::Merge { groups, checked_keys: checked_keys.cloned().collect(), attachments }
    }

    /// Lets rows that are there keep a cut key. If a part of it could change, the rest would name another parent.
    fn preserve_cut_keys(&self, transfer_index: usize, chunk: Transfer) -> Transfer {
        let (source, table) = (self.destination.source().catalogue(), chunk.read.table);
        let fields = &self.transfer_plan.shapes[transfer_index].fields;
        let nulled = (0..fields.len()).filter(|&index| chunk.read.outputs[index] != fields[index].output).collect_vec();
        let in_primary_key = |column: &usize| source[table].primary_key.contains(column);
        let is_unchanged = |column: &usize| {
            in_primary_key(column) || nulled.iter().any(|&index| fields[index].origin == Some(*column))
        };
        let is_preserved = |column: &usize| {
            let keys = source
                .keys()
                .map(|(_, key)| &key.child)
                .filter(|key| key.table() == table && key.columns.contains(column));
            !in_primary_key(column)
                && keys.map(|key| key.columns.iter().all(is_unchanged)).all_equal_value() == Ok(true)
        };
        let cut =
            nulled.iter().copied().filter(|&index| fields[index].origin.as_ref().is_some_and(is_preserved)).collect();
        Transfer { cut, ..chunk }
    }

    fn plan_sequences(&self, rule: RuleLabel) -> Operation {
        let Preflight { occupancy, counters, mapping, marks, target, .. } = self.preflight;
        let loaded = self.transfer_plan.transfers.iter().map(|transfer| &transfer.table);
        let tables = loaded.chain(occupancy.replaced.iter().map(|(table, _)| table)).unique().cloned().collect();
        let counters =
            counters.iter().filter(|counter| target.capabilities().is_alike && !mapping.is_mapped_to(&counter.name));
        let to_target = |counter: &Counter| Counter {
            frozen: !marks.has_table(rule, &counter.name),
            name: mapping.moved(&counter.name),
            ..counter.clone()
        };
        Operation::ResetSequences { tables, counters: counters.map(to_target).collect() }
    }
}
