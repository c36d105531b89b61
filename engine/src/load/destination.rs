//! One controller of a loader set, joined to the source that feeds it.

use std::sync::Arc;

use dbsubset_model::{LoaderRule, LoaderSet, Loading, Manager, RuleLabel, Scheduler, TableId, TargetController, Task};
use itertools::Itertools;

use crate::backend::{Backend, Backends, Read, Source};
use crate::event::Progress;
use crate::extract::Sources;
use crate::mask::Masking;
use crate::{Error, Result};

/// What all targets of a run share.
#[derive(Clone, Copy)]
pub(crate) struct LoadContext<'r> {
    pub(crate) backends: &'r Backends,
    pub(crate) masking: &'r Masking,
    pub(crate) progress: &'r Progress,
    pub(crate) sources: &'r Sources,
    pub(crate) scheduler: &'r Scheduler,
    pub(crate) is_dry_run: bool,
}

pub(super) struct Destination<'r> {
    pub(super) context: LoadContext<'r>,
    /// The index of the controller in its set.
    pub(super) index: usize,
    pub(super) controller: &'r TargetController,
    /// In the order of their blocks.
    pub(super) rules: Vec<(RuleLabel, &'r LoaderRule)>,
    pub(super) backend: Arc<dyn Backend>,
    /// The index of its source.
    pub(super) feed: usize,
    /// Whether the set has no other target.
    pub(super) is_alone: bool,
    pub(super) loading: Loading,
}

impl<'r> Destination<'r> {
    pub(super) fn new(set: &'r LoaderSet, index: usize, context: LoadContext<'r>) -> Result<Self> {
        let controller = &set.controllers[index];
        let rules = set.rules().filter(|rule| rule.1 == index).map(|(label, _, rule)| (label, rule));
        let destination = Self {
            context,
            index,
            controller,
            rules: rules.sorted_by_key(|(label, _)| *label).collect(),
            backend: context.backends.for_url(&controller.url)?,
            feed: feed_of(controller, context.sources)?,
            is_alone: set.controllers.len() == 1,
            loading: controller.whole_loading(),
        };
        if destination.loading.merge && (destination.may_replace() || controller.recreate) {
            let advice = "Leave `--replace` and `--recreate` out, and their like in the loader set.";
            return Err(destination.name_target(Error::invalid("a merge deletes nothing").advise(advice)));
        }
        if controller.recreate && !controller.keep.is_empty() {
            let error = Error::invalid("a database that is recreated keeps no table").advise("Leave `--keep` out.");
            return Err(destination.name_target(error));
        }
        Ok(destination)
    }

    pub(super) fn source(&self) -> &Arc<dyn Source> {
        &self.context.sources.list[self.feed]
    }

    pub(super) fn node(&self, table: TableId) -> usize {
        self.context.sources.node(self.feed, table)
    }

    pub(super) fn managers(&self) -> impl Iterator<Item = (RuleLabel, &Manager)> {
        self.rules.iter().filter_map(|(label, rule)| Some((*label, rule.manager()?)))
    }

    pub(super) fn has_task(&self, predicate: impl Fn(Task) -> bool) -> bool {
        self.managers().any(|(_, manager)| predicate(manager.task))
    }

    pub(super) fn may_replace(&self) -> bool {
        self.has_task(|task| task == Task::Truncate { replace: true })
    }

    /// Puts the target's URL in front of the error's cause.
    pub(super) fn name_target(&self, error: Error) -> Error {
        error.during(format_args!("target {}", self.controller.url))
    }

    pub(super) fn estimate_bytes(&self, read: &Read) -> u64 {
        let size = self.context.sources.size(self.node(read.table));
        read.rows.len() * (size.bytes / size.rows.max(1)).max(32)
    }

    /// How many rows of `read` fit within both limits.
    pub(super) fn fit_row_count(&self, read: &Read, max_rows: u64, max_bytes: u64) -> u64 {
        (read.rows.len() / self.estimate_bytes(read).div_ceil(max_bytes)).clamp(1, max_rows)
    }
}

pub(crate) fn feed_of(controller: &TargetController, sources: &Sources) -> Result<usize> {
    let is_named = |name: &String| controller.source.as_ref().is_none_or(|expected| expected == name);
    sources.names.iter().positions(is_named).exactly_one().map_err(|_| {
        Error::invalid(format!("controller {} does not name one extraction controller as its source", controller.name))
            .advise(format!("Name one of: {}.", sources.names.join(", ")))
    })
}
