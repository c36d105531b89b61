//! Everything that a load does to one target, as an immutable list of operations.

use dbsubset_model::{Command, RuleLabel, TableName};

use super::journal::SchemaCreation;
use crate::Notice;
use crate::backend::{Backup, Counter, LoadKind, LoadMode, LoadRequest, Object, Transfer};

pub(super) struct LoadPlan {
    pub(super) kind: LoadKind,
    pub(super) mode: LoadMode,
    pub(super) replace: bool,
    /// Whether a trigger is on for a table while that is loaded.
    pub(super) fires_triggers: bool,
    /// The objects that an earlier set has left off.
    pub(super) parked: Vec<Object>,
    /// One for each rule, in the order of their blocks.
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub(super) rule: RuleLabel,
    pub(super) description: String,
    pub(super) permitted_errors: u64,
    /// Whether it only finishes what earlier steps began, so that it runs even after a permitted error.
    pub(super) completes: bool,
    pub(super) operation: Operation,
}

pub(super) enum Operation {
    /// Creates bare tables. Their keys, indexes and triggers, in `deferred`, start out off.
    CreateSchema {
        tables: SchemaCreation,
        bare: Vec<Object>,
        deferred: Vec<Object>,
        notices: Vec<Notice>,
    },
    Disable(Vec<Object>),
    Enable(Vec<Object>),
    /// Empties tables, children first. A journaled load moves their rows to the backups.
    ///
    /// It has the `suppressed` triggers off meanwhile, as what they would delete elsewhere has no backup.
    Truncate {
        backups: Vec<Backup>,
        suppressed: Vec<Object>,
    },
    Copy {
        tables: Vec<TableCopy>,
        attachments: Vec<Object>,
    },
    /// `checked_keys` are those that the target does not enforce as the rows are written.
    Merge {
        groups: Vec<MergeGroup>,
        checked_keys: Vec<Object>,
        attachments: Vec<Object>,
    },
    ResetSequences {
        tables: Vec<TableName>,
        counters: Vec<Counter>,
    },
    Execute(Command),
}

/// The rows of one table, in chunks that workers share.
pub(super) struct TableCopy {
    pub(super) transfer_index: usize,
    pub(super) chunks: Vec<Transfer>,
    /// The indexes of the copies that must end first, because a key to their table is on.
    pub(super) prerequisites: Vec<usize>,
}

/// One table, or the tables of a cycle of keys.
pub(super) struct MergeGroup {
    pub(super) batches: Vec<MergeBatch>,
    /// The indexes of the groups that must end first.
    pub(super) prerequisites: Vec<usize>,
}

/// The rows of one transaction of a merge.
pub(super) struct MergeBatch {
    /// Each chunk, with the index of its transfer.
    pub(super) chunks: Vec<(usize, Transfer)>,
    /// Their tables, and those to which an update may cascade.
    pub(super) tables: Vec<TableName>,
    /// The objects that are off within the transaction.
    pub(super) suppressed: Vec<Object>,
}

impl LoadPlan {
    /// What the backend needs to know of the plan.
    pub(super) fn to_request(&self) -> LoadRequest<'_> {
        let mut request = LoadRequest {
            kind: self.kind,
            replace: self.replace,
            fires_triggers: self.fires_triggers,
            permits_errors: self.steps.iter().any(|step| step.permitted_errors > 0),
            ..LoadRequest::default()
        };
        for step in &self.steps {
            match &step.operation {
                Operation::Disable(objects) | Operation::Enable(objects) => request.toggled.extend(objects),
                Operation::Truncate { backups, .. } => {
                    request.truncated.extend(backups.iter().map(|backup| &backup.table))
                }
                Operation::Copy { tables, .. } => request.chunks.extend(tables.iter().flat_map(|table| &table.chunks)),
                Operation::Execute(command) => request.commands.push(command),
                _ => {}
            }
        }
        request
    }

    /// The names of the backup tables that the load makes.
    pub(super) fn list_backups(&self) -> Vec<String> {
        let steps = self.steps.iter().filter(|_| self.mode == LoadMode::Journaled);
        let backups = steps.filter_map(|step| {
            if let Operation::Truncate { backups: all, .. } = &step.operation { Some(all) } else { None }
        });
        backups.flatten().map(|backup| backup.name.clone()).collect()
    }

    /// Whether `step` reads rows from the source, or may have to look there for the orphans of a key.
    pub(super) fn reads_source(&self, step: &Step) -> bool {
        match &step.operation {
            Operation::Copy { .. } | Operation::Merge { .. } => true,
            Operation::Enable(objects) => objects
                .iter()
                .filter_map(|object| object.key.as_ref())
                .any(|key| !key.valid || self.kind == LoadKind::NewSchema),
            _ => false,
        }
    }
}
