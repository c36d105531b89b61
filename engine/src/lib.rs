//! The part of dbsubset that knows no database: the [`backend`] traits, the search for rows, and the managers
//! that load them. A [`Runner`] runs extraction sets and loader sets over whatever backends it is given.

pub mod backend;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod event;
mod extract;
mod graph;
mod load;
mod mask;
mod runner;
mod set_files;
mod shape;
mod summary;
mod verify;

pub use error::{Error, ErrorKind, Result, TargetState};
pub use event::{Event, Notice};
pub use extract::{Advice, AdviceKind, SavedExtraction, WorkTables};
pub use mask::{Finding, Mask};
pub use runner::Runner;
pub use summary::{ChainLink, Explanation, Repair, RuleSummary, Summary, TableLoad, TableSummary, TargetSummary};
pub use tokio_util::sync::CancellationToken;
pub use verify::{Difference, Orphans, TableCheck, Verification};
