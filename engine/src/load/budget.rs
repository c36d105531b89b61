//! Counts a manager's errors against those that it permits.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use dbsubset_model::RuleLabel;

use crate::backend::locked;
use crate::{Error, ErrorKind, Result};

pub(super) struct ErrorBudget<'a> {
    rule: RuleLabel,
    permitted_count: u64,
    error_count: AtomicU64,
    /// The errors of all managers of the target that fail the run without a rollback.
    permitted_errors: &'a Mutex<Vec<Error>>,
}

impl<'a> ErrorBudget<'a> {
    pub(super) fn new(rule: RuleLabel, permitted_count: u64, permitted_errors: &'a Mutex<Vec<Error>>) -> Self {
        Self { rule, permitted_count, error_count: AtomicU64::new(0), permitted_errors }
    }

    pub(super) fn permits_errors(&self) -> bool {
        self.permitted_count > 0
    }

    /// Returns `None` for an error that is permitted, and records that for the end of the run.
    pub(super) fn permit_error<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error)
                if error.kind() != ErrorKind::Connection
                    && self.error_count.fetch_add(1, Ordering::Relaxed) < self.permitted_count =>
            {
                self.record_error(error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub(super) fn record_error(&self, error: Error) {
        locked(self.permitted_errors).push(error.in_rule(self.rule));
    }

    /// All `items` as one operation, or each alone if errors are permitted.
    pub(super) fn split_items<'i, T>(&self, items: &'i [T]) -> std::slice::Chunks<'i, T> {
        items.chunks(if self.permits_errors() { 1 } else { usize::MAX })
    }
}
