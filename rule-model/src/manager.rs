//! Managers: the rules of a loader set that stand for one operation per table, key, index or trigger.

use std::fmt;

use serde::Serialize;

use crate::Loading;

/// Which way a manager switches its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Switch {
    /// Drop or disable.
    Off,
    /// Create or enable.
    On,
}

/// What a manager does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Gives an empty target the source's schema, with its keys, indexes and triggers still off.
    Schema,
    /// Switches foreign keys, and the other constraints that would block a load.
    ForeignKeys(Switch),
    /// Switches triggers, rewrite rules and forced row security.
    Triggers(Switch),
    /// Empties tables.
    Truncate {
        /// Whether it may remove rows. If not, a target that holds any is refused.
        replace: bool,
    },
    /// Switches indexes.
    Indexes(Switch),
    /// Copies the rows.
    Load,
    /// Moves sequences past the loaded keys, and rebuilds materialized views and full-text indexes.
    Sequences,
}

impl Task {
    /// The tasks of an ordinary load, in order.
    pub const STANDARD: [Self; 10] = [
        Self::Schema,
        Self::ForeignKeys(Switch::Off),
        Self::Triggers(Switch::Off),
        Self::Truncate { replace: false },
        Self::Indexes(Switch::Off),
        Self::Load,
        Self::Indexes(Switch::On),
        Self::ForeignKeys(Switch::On),
        Self::Triggers(Switch::On),
        Self::Sequences,
    ];

    /// Its block in an ordinary load.
    pub fn standard_block(self) -> u16 {
        let plain = match self {
            Self::Truncate { .. } => Self::Truncate { replace: false },

            other => other,
        };
        (1..).zip(Self::STANDARD).find(|(_, task)| *task == plain).map_or(0, |(step, _)| step * 5)
    }

    /// Whether it only finishes what earlier tasks began, so that it runs even after a manager has stopped the set.
    pub fn completes(self) -> bool {
        self.standard_block() > Self::Load.standard_block()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = |switch: &Switch| if *switch == Switch::On { "enable" } else { "disable" };
        match self {
            Self::Schema => f.write_str("Schema Manager"),
            Self::ForeignKeys(switch) => write!(f, "Foreign Key Manager ({})", mode(switch)),
            Self::Triggers(switch) => write!(f, "Trigger Manager ({})", mode(switch)),
            Self::Truncate { .. } => f.write_str("Truncate Manager"),
            Self::Indexes(switch) => write!(f, "Index Manager ({})", mode(switch)),
            Self::Load => f.write_str("Load Manager"),
            Self::Sequences => f.write_str("Sequence Manager"),
        }
    }
}

/// One object in a manager's list. What the list does not name counts as marked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The table, as in SQL; for the Sequence Manager, the sequence. It may hold `*`.
    pub table: String,
    /// The exact name of a key, index or trigger. Without one, it stands for all of the table's.
    pub name: Option<String>,
    /// Whether the manager works on it.
    pub marked: bool,
}

/// A task, and how it is configured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Manager {
    /// What it does.
    pub task: Task,
    /// Its objects.
    pub objects: Vec<Listed>,
    /// How many of its operations may fail before it gives up. Any failure still stops the set.
    pub errors: u64,
    /// What only a Load Manager has.
    pub loading: Loading,
}

impl Manager {
    /// Permits any number of errors.
    pub const ALL_ERRORS: u64 = u64::MAX;

    /// A manager of every object, which permits no error.
    pub fn new(task: Task) -> Self {
        Self { task, objects: Vec::new(), errors: 0, loading: Loading::default() }
    }

    /// Leaves a table alone, or with a `name` one of its keys, indexes or triggers.
    pub fn unmark(mut self, table: impl Into<String>, name: Option<&str>) -> Self {
        self.objects.push(Listed { table: table.into(), name: name.map(str::to_owned), marked: false });
        self
    }

    /// Carries on after up to this many errors.
    pub fn permit_errors(mut self, errors: u64) -> Self {
        self.errors = errors;
        self
    }

    /// The objects that it leaves alone.
    pub fn unmarked(&self) -> impl Iterator<Item = &Listed> {
        self.objects.iter().filter(|object| !object.marked)
    }
}
