//! What a run reports while it works.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use dbsubset_model::{LoaderSet, RuleLabel};
use serde::Serialize;

use crate::{Error, Result, RuleSummary, Summary, TargetSummary};

/// A step of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A rule has started.
    RuleStarted {
        /// The rule.
        rule: RuleLabel,
        /// What it does.
        description: String,
    },
    /// A rule has ended well.
    RuleFinished(RuleSummary),
    /// The search has reached rows that it did not have.
    RowsFound {
        /// Their table.
        table: String,
        /// How many more.
        rows: u64,
    },
    /// The rows of a copy or a load are known, with these figures and the rules so far. It has no targets yet.
    Extracted(Box<Summary>),
    /// Every check has passed, and the first change to a target is next.
    LoadStarted {
        /// The rows to write, over all targets.
        rows: u64,
    },
    /// Rows have been written to a target.
    RowsLoaded {
        /// Their table.
        table: String,
        /// How many more.
        rows: u64,
    },
    /// A target keeps what it was given, even if the run then fails.
    TargetLoaded(Box<TargetSummary>),
    /// The run has failed or was cancelled, and is putting its targets back.
    Undoing,
    /// Something that the user should know. The summary holds it too.
    Notice(Notice),
}

/// Something that does not stop a run, but that the user should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// The rules select no row at all.
    NothingSelected,
    /// A foreign key leads to a table that does not exist, or is outside the chosen schemas.
    KeyLeaves {
        /// The key.
        key: String,
        /// The table that it names.
        parent: String,
    },
    /// Copied rows reference rows that the source itself lacks.
    SourceOrphans {
        /// The key.
        key: String,
        /// How many rows.
        rows: u64,
    },
    /// Lines of a key list match no row.
    UnmatchedKeys {
        /// The list.
        list: String,
        /// How many lines.
        lines: u64,
        /// The first few, each with its number.
        examples: Vec<String>,
    },
    /// Columns of a key list name nothing, and were passed over.
    IgnoredColumns {
        /// The list.
        list: String,
        /// The words of its header.
        columns: Vec<String>,
    },
    /// The live structure of a source is not the one that its controller has recorded.
    Drift {
        /// The controller.
        controller: String,
        /// The tables that differ.
        tables: Vec<String>,
    },
    /// A parent is not loaded although its children are.
    KeyAtRisk {
        /// The key that may fail validation.
        key: String,
        /// Its parent.
        parent: String,
    },
    /// Seeds were left out to stay within the budget.
    OverBudget {
        /// How many seeds were taken.
        taken: u64,
        /// How many were selected.
        selected: u64,
    },
    /// A key was written as NULL where its parent is not in the subset.
    KeyCut {
        /// The key.
        key: String,
        /// In how many rows.
        rows: u64,
    },
    /// A part of the source's schema was not created in the target.
    LeftOut {
        /// What it is.
        object: String,
        /// Why.
        reason: String,
    },
    /// No document has the place that a mask names.
    MaskUnused {
        /// The column and the path.
        place: String,
    },
    /// An earlier load had been cut short, and was taken back first.
    Repaired {
        /// The target.
        target: String,
    },
    /// An unfinished load with a version 1 journal has left rows, which cannot be distinguished from others.
    PartialTables {
        /// The tables that may be partly loaded.
        tables: Vec<String>,
    },
    /// A foreign key is in the target without validation, because rows break it.
    KeyNotValid {
        /// The key.
        key: String,
    },
    /// A script has committed changes outside the load's transaction, which a rollback does not undo.
    ScriptCommitted {
        /// The target.
        target: String,
    },
    /// Triggers have fired outside the load's transaction, and a rollback does not undo their changes to other tables.
    TriggersFired {
        /// The target.
        target: String,
    },
    /// A rollback has kept rows that the load is not known to have written.
    ForeignRowsKept {
        /// Their tables.
        tables: Vec<String>,
    },
    /// What a report has written, or has found changed since the last run.
    Recorded {
        /// What it has to say.
        message: String,
    },
    /// Something that only one backend knows of.
    Backend {
        /// What it has to say.
        message: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NothingSelected => f.write_str("the seeds select no rows"),
            Self::KeyLeaves { key, parent } => {
                write!(
                    f,
                    "{key} is not followed: it references {parent}, which is missing or outside the chosen schemas"
                )
            }
            Self::SourceOrphans { key, rows } => {
                write!(f, "{key} references rows that the source itself lacks; copied as they are: {rows}")
            }
            Self::UnmatchedKeys { list, lines, examples } => {
                write!(f, "keys in {list} that match no row: {lines}, such as {}", examples.join("; "))
            }
            Self::IgnoredColumns { list, columns } => {
                write!(f, "these columns of {list} are not used: {}", columns.join(", "))
            }
            Self::Drift { controller, tables } => {
                write!(f, "{controller} differs from its recorded structure in {}; run `refresh`", listed(tables))
            }
            Self::KeyAtRisk { key, parent } => {
                write!(f, "{parent} is not loaded, so foreign key {key} may fail validation")
            }
            Self::OverBudget { taken, selected } => write!(f, "the budget holds {taken} of the {selected} seeds"),
            Self::KeyCut { key, rows } => write!(f, "{key} is cut; rows in which it becomes NULL: {rows}"),
            Self::LeftOut { object, reason } => write!(f, "left out {object}: {reason}"),
            Self::MaskUnused { place } => {
                write!(f, "nothing was masked at {place}, as no row has it; check its spelling")
            }
            Self::Repaired { target } => write!(f, "rolled back an unfinished load in {target}"),
            Self::PartialTables { tables } => {
                write!(f, "an unfinished load may have left these tables partly loaded: {}", listed(tables))
            }
            Self::KeyNotValid { key } => write!(f, "foreign key {key} is NOT VALID in the target: rows violate it"),
            Self::TriggersFired { target } => write!(f, "what triggers have changed in other tables of {target} stays"),
            Self::ForeignRowsKept { tables } => {
                write!(
                    f,
                    "rows that others or a script have written or updated during the load stay in {}",
                    listed(tables)
                )
            }
            Self::ScriptCommitted { target } => {
                write!(f, "what a script has committed in {target} may stay")
            }
            Self::Backend { message } | Self::Recorded { message } => f.write_str(message),
        }
    }
}

pub(crate) type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// Passes events to the observer, and keeps those that the summary needs.
pub(crate) struct Progress {
    observer: Observer,
    rules: Mutex<Vec<RuleSummary>>,
    notices: Mutex<Vec<Notice>>,
    hides_values: AtomicBool,
}

impl Progress {
    pub(crate) fn new(observer: Observer) -> Self {
        Self { observer, rules: Mutex::default(), notices: Mutex::default(), hides_values: AtomicBool::new(false) }
    }

    /// In a run with masks, no message quotes a value of the source: which columns they cover is known only later.
    pub(crate) fn hide_values_if_masked(&self, loader: &LoaderSet) {
        self.hides_values
            .store(loader.controllers.iter().any(|it| !it.whole_loading().masks.is_empty()), Ordering::Relaxed);
    }

    pub(crate) fn hides_values(&self) -> bool {
        self.hides_values.load(Ordering::Relaxed)
    }

    pub(crate) fn scrub(&self, error: Error) -> Error {
        if self.hides_values() { error.without_values() } else { error }
    }

    /// For the error of a user's SQL that has run over rows.
    pub(crate) fn scrub_row(&self, error: Error) -> Error {
        if self.hides_values() { error.without_row() } else { error }
    }

    pub(crate) fn emit(&self, event: Event) {
        match &event {
            Event::RuleFinished(it) => {
                tracing::debug!(rule = %it.rule, rows = it.rows, time = ?it.time, "{}", it.description)
            }
            Event::LoadStarted { rows } => tracing::info!(rows, "loading"),
            Event::Undoing => tracing::warn!("putting the targets back"),
            Event::Notice(notice) => tracing::warn!("{notice}"),
            _ => {}
        }
        (self.observer)(event);
    }

    pub(crate) fn notice(&self, notice: Notice) {
        if !locked(&self.notices).contains(&notice) {
            locked(&self.notices).push(notice.clone());
            self.emit(Event::Notice(notice));
        }
    }

    /// Runs a rule that gives the number of rows it handled, and names the rule in its error.
    pub(crate) async fn rule(
        &self,
        rule: RuleLabel,
        description: String,
        work: impl Future<Output = Result<u64>>,
    ) -> Result<()> {
        self.emit(Event::RuleStarted { rule, description: description.clone() });
        let start = Instant::now();
        let rows = work.await.map_err(|error| error.in_rule(rule))?;
        self.finished(RuleSummary { rule, description, link: None, is_ascent: false, rows, time: start.elapsed() });
        Ok(())
    }

    pub(crate) fn finished(&self, summary: RuleSummary) {
        locked(&self.rules).push(summary.clone());
        self.emit(Event::RuleFinished(summary));
    }

    pub(crate) fn rules(&self) -> Vec<RuleSummary> {
        locked(&self.rules).clone()
    }

    pub(crate) fn notices(&self) -> Vec<Notice> {
        locked(&self.notices).clone()
    }
}

/// Locks a mutex whose contents stay sound if a holder panics.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first few of some names.
pub fn listed(names: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    names.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ") + &more
}
