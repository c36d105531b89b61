//! The one error type of the engine and its backends.

use std::fmt;

use dbsubset_model::{Cancelled, Faults, KeyListError, NameError, RuleLabel};
use serde::Serialize;

/// A result with dbsubset's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong, whatever the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, predicate, URL or set makes no sense.
    Invalid,
    /// A safety rule forbids the run.
    Refused,
    /// Rows or a file are in the way, and the run may not replace them.
    Occupied,
    /// A prepared target's tables or columns differ from what the rows need.
    Mismatch,
    /// A right is missing.
    Denied,
    /// A backend cannot do this.
    Unsupported,
    /// A database could not be reached, or the connection to it was lost.
    Connection,
    /// Rows break a foreign key of the target.
    BrokenKey,
    /// Rows break a check of the target, which may be one that reads other tables.
    BrokenCheck,
    /// The run was cancelled.
    Interrupted,
    /// Anything else that a database or the system reports.
    Failed,
}

/// What a failed run did to its targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TargetState {
    /// Nothing was done to them.
    #[default]
    Untouched,
    /// The load began and was rolled back completely.
    RolledBack,
    /// An earlier, unfinished load was rolled back. This run's own load left nothing.
    Recovered,
    /// The loaded tables have their earlier rows again, but what a script or a trigger did, or a key's validation, was not undone.
    PartlyRolledBack,
    /// Some transactions of a merge stay. Nothing was deleted, and the same merge finishes the job.
    PartlyMerged,
    /// The load is committed, although the run reports an error.
    Loaded,
    /// The load could not be rolled back. No row is lost: the journal tells the next run, or a repair, what to do.
    NeedsRepair,
    /// The connection was lost during the commit, and the database could not be asked whether that took effect.
    Unknown,
}

impl fmt::Display for TargetState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Untouched => "No target was changed.",
            Self::RolledBack => "The load was rolled back: the target is as it was.",
            Self::Recovered => "An earlier, unfinished load was rolled back. The target has no rows of this run.",
            Self::PartlyRolledBack => "The load was rolled back, except for what the notes name.",
            Self::PartlyMerged => {
                "The batches that were merged stay, and nothing was deleted. Once the cause is fixed, the same merge does the rest."
            }
            Self::Loaded => "The load is committed: the rows that were loaded stay in the target.",
            Self::NeedsRepair => {
                "The target is partly loaded, and its earlier rows are kept. Run again, or run `dbsubset repair`, to restore them."
            }
            Self::Unknown => {
                "It is unknown whether the load was committed. Run `dbsubset repair`, then `dbsubset verify`, to find out."
            }
        })
    }
}

/// Why a run failed: the rule, the table, the cause and what to do.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
struct Details {
    kind: ErrorKind,
    message: String,
    advice: Option<String>,
    code: Option<String>,
    rule: Option<RuleLabel>,
    further_rules: Vec<RuleLabel>,
    /// The column of a target that rejected a value.
    column: Option<String>,
    table: Option<String>,
    target_state: TargetState,
    target_states: Vec<(String, TargetState)>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rule.iter().try_for_each(|rule| write!(f, "rule {rule}: "))?;
        self.table.iter().try_for_each(|table| write!(f, "table {table}: "))?;
        self.column.iter().try_for_each(|column| write!(f, "column {column}: "))?;
        f.write_str(&self.message)?;
        self.advice.iter().try_for_each(|advice| write!(f, "\n{advice}"))
    }
}

impl Error {
    /// An error whose message names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            advice: None,
            code: None,
            rule: None,
            further_rules: Vec::new(),
            column: None,
            table: None,
            target_state: TargetState::Untouched,
            target_states: Vec::new(),
            source: None,
        }))
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of kind [`ErrorKind::Refused`].
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// An error of kind [`ErrorKind::Failed`].
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// The refusal of a target that has rows or files in `holders`, which the run may not replace.
    pub fn occupied(holders: &[impl fmt::Display]) -> Self {
        Self::new(ErrorKind::Occupied, format!("it already holds rows, in {}", crate::event::listed(holders)))
            .advise("Add `--replace` to delete them.")
    }

    /// Says what to do about it.
    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    /// Says what was being done, in front of the cause.
    pub fn during(mut self, activity: impl fmt::Display) -> Self {
        self.0.message = format!("{activity}: {}", self.0.message);
        self
    }

    /// Keeps the driver's error as the source.
    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// Records the database's own error code.
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Names the table, unless one is named already.
    pub fn in_table(mut self, table: impl fmt::Display) -> Self {
        self.0.table.get_or_insert_with(|| table.to_string());
        self
    }

    /// Names the column of a target that has rejected a value. That value has been masked, if it was to be.
    pub fn in_column(mut self, column: impl Into<String>) -> Self {
        self.0.column = Some(column.into());
        self.0.advice.get_or_insert_with(|| {
            "If it is masked, replaced or from another kind of database, give it values of its type.".to_owned()
        });
        self
    }

    /// The error for a file that could not be written.
    #[doc(hidden)]
    pub fn writing(path: &std::path::Path, error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::AlreadyExists => Self::new(ErrorKind::Occupied, format!("{} exists", path.display()))
                .advise("Add `--replace` to overwrite it."),
            _ => Self::failed(format!("cannot write {}: {error}", path.display())).caused_by(error),
        }
    }

    /// Reports other errors along with this one.
    pub(crate) fn along_with(mut self, earlier: &[Self]) -> Self {
        self.0.further_rules.extend(earlier.iter().filter_map(Self::rule));
        let own = std::mem::take(&mut self.0.message);
        self.0.message =
            [own].into_iter().chain(earlier.iter().map(|error| format!("also {error}"))).collect::<Vec<_>>().join("\n");
        self
    }

    /// Takes out what a database says of a value that it could not convert, as that quotes the value.
    pub(crate) fn without_values(self) -> Self {
        // The SQL standard's class of data exceptions.
        let is_of_data = self.code().is_some_and(|code| code.len() == 5 && code.starts_with("22"));
        if is_of_data && self.0.column.is_none() { self.without_words() } else { self }
    }

    /// Takes out what a database says when a user's SQL, which it has accepted, fails on a row.
    pub(crate) fn without_row(self) -> Self {
        if self.kind() == ErrorKind::Failed { self.without_words() } else { self }
    }

    fn without_words(mut self) -> Self {
        if let Some(code) = &self.0.code {
            self.0.message = format!(
                "the database refused a value, with error {code}; as the run has masks, its words are not shown"
            );
            (self.0.source, self.0.advice) = (None, Some("Check the predicates and expressions.".to_owned()));
        }
        self
    }

    pub(crate) fn in_rule(mut self, rule: RuleLabel) -> Self {
        self.0.rule.get_or_insert(rule);
        self
    }

    /// Says what became of the targets, unless something graver is known.
    pub fn leaving(mut self, state: TargetState) -> Self {
        self.0.target_state = self.0.target_state.max(state);
        self
    }

    /// Records the state of each target, by its URL.
    pub(crate) fn with_target_states(mut self, states: Vec<(String, TargetState)>) -> Self {
        self.0.target_state = states.iter().map(|(_, state)| *state).max().unwrap_or_default();
        self.0.target_states = states;
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The database's own error code, if it gave one.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The rule that failed.
    pub fn rule(&self) -> Option<RuleLabel> {
        self.0.rule
    }

    /// The rule of each other error that it reports along with its own.
    pub fn further_rules(&self) -> &[RuleLabel] {
        &self.0.further_rules
    }

    /// The table that it failed on.
    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    /// What the run did to its targets. With several, the worst.
    pub fn target_state(&self) -> TargetState {
        self.0.target_state
    }

    /// The URL and the state of each target, if the run got as far as loading.
    pub fn target_states(&self) -> &[(String, TargetState)] {
        &self.0.target_states
    }

    /// The state of the targets as text: one sentence, or a line for each target if their states differ.
    pub fn describe_targets(&self) -> String {
        if self.target_states().iter().all(|(_, state)| *state == self.target_state()) {
            return self.target_state().to_string();
        }
        let describe = |(url, state): &(String, TargetState)| match state {
            TargetState::Untouched => format!("{url}: This target was not changed."),
            state => format!("{url}: {state}"),
        };
        self.target_states().iter().map(describe).collect::<Vec<_>>().join("\n")
    }

    /// Whether the run was turned down for what it asked, with nothing changed.
    pub fn is_refusal(&self) -> bool {
        use ErrorKind::{Denied, Invalid, Mismatch, Occupied, Refused, Unsupported};
        matches!(self.kind(), Invalid | Refused | Occupied | Mismatch | Denied | Unsupported)
            && self.target_state() == TargetState::Untouched
    }
}

impl From<NameError> for Error {
    fn from(error: NameError) -> Self {
        Self::invalid(error.to_string()).caused_by(error)
    }
}

impl From<Faults> for Error {
    fn from(faults: Faults) -> Self {
        Self::invalid(faults.to_string()).caused_by(faults)
    }
}

impl From<KeyListError> for Error {
    fn from(error: KeyListError) -> Self {
        Self::invalid(error.to_string()).caused_by(error)
    }
}

impl From<Cancelled> for Error {
    fn from(cancelled: Cancelled) -> Self {
        Self::new(ErrorKind::Interrupted, cancelled.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::failed(format!("a background task ended early: {error}")).caused_by(error)
    }
}
