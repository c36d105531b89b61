//! Checks a backend against its contracts, and says which one a failure breaks.
//!
//! Give [`check`] the backend and a [`Harness`], which makes databases of its kind without its help:
//!
//! ```
//! # use dbsubset_engine::{backend::Backend, conformance::{self, Harness}};
//! # async fn test(backend: impl Backend + Clone + 'static, harness: impl Harness) {
//! let verdict = conformance::check(backend, &harness).await;
//! assert!(verdict.is_kept(), "{verdict}");
//! # }
//! ```

mod bench;
mod cancellation;
mod catalogue;
mod fixture;
mod harness;
mod journal;
mod links;
mod loading;
mod selection;
mod toggles;
mod values;

use std::fmt;
use std::time::Duration;

use crate::backend::Backend;
use crate::{Error, Result};
use bench::Bench;
pub use harness::{Harness, KeySpec, Place, TableSpec};

/// A backend that hangs must fail its contract, and not hold up the suite.
const PATIENCE: Duration = Duration::from_secs(120);

/// A group of promises that a backend makes. Each is checked with the help of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Contract {
    /// The catalogue has each table, column, key and index, and resolves their names.
    Catalogue,
    /// Values are read and written unchanged, and rows come in the order of their ids.
    Values,
    /// A selection gives the rows that pass its filter, and no others.
    Selection,
    /// Every way of following a link gives the same rows, and a NULL references nothing.
    Links,
    /// A pinned source does not see later changes.
    Snapshot,
    /// A target counts and empties exactly the tables that it is asked to.
    Tables,
    /// A target that is the source, or that another load is working on, is refused.
    Guards,
    /// Keys, indexes and triggers go off and come back as they were, and a key reports the rows that break it.
    Toggles,
    /// Journal entries last until they are replaced.
    Journal,
    /// A call that is dropped or fails holds nothing up, and a cancelled load leaves the earlier rows.
    Cancellation,
    /// A whole run copies the right rows.
    Copy,
}

impl Contract {
    /// Every contract, in order.
    pub const ALL: &[Self] = &[
        Self::Catalogue,
        Self::Values,
        Self::Selection,
        Self::Links,
        Self::Snapshot,
        Self::Tables,
        Self::Guards,
        Self::Toggles,
        Self::Journal,
        Self::Cancellation,
        Self::Copy,
    ];

    async fn check(self, bench: &Bench<'_>) -> Result<()> {
        match self {
            Self::Catalogue => catalogue::check(bench).await,
            Self::Values => values::check(bench).await,
            Self::Selection => selection::check(bench).await,
            Self::Links => links::check(bench).await,
            Self::Snapshot => selection::check_snapshot(bench).await,
            Self::Tables => loading::check_tables(bench).await,
            Self::Guards => loading::check_guards(bench).await,
            Self::Toggles => toggles::check(bench).await,
            Self::Journal => journal::check(bench).await,
            Self::Cancellation => cancellation::check(bench).await,
            Self::Copy => loading::check_copy(bench).await,
        }
    }
}

/// What the suite found. `Display` gives a line for each contract, and one for each thing that was not checked.
#[derive(Debug, Default)]
#[must_use = "the suite does not panic: assert that the verdict `is_kept`"]
#[non_exhaustive]
pub struct Verdict {
    /// The contracts that hold.
    pub kept: Vec<Contract>,
    /// Those that do not, each with its first failure. Mend the first: it may cause the others.
    pub broken: Vec<(Contract, Error)>,
    /// What could not be checked, because the backend or the harness lacks something optional.
    pub unchecked: Vec<String>,
}

impl Verdict {
    /// Whether no contract is broken.
    pub fn is_kept(&self) -> bool {
        self.broken.is_empty()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.broken.iter().try_for_each(|(contract, error)| writeln!(f, "broken: {contract:?}: {error}"))?;
        self.kept.iter().try_for_each(|contract| writeln!(f, "kept: {contract:?}"))?;
        self.unchecked.iter().try_for_each(|what| writeln!(f, "not checked: {what}"))
    }
}

/// Checks every contract.
pub async fn check(backend: impl Backend + Clone + 'static, harness: &dyn Harness) -> Verdict {
    check_only(backend, harness, Contract::ALL).await
}

/// Checks some contracts, as for a backend that is not finished.
pub async fn check_only(
    backend: impl Backend + Clone + 'static,
    harness: &dyn Harness,
    contracts: &[Contract],
) -> Verdict {
    let (bench, mut verdict) = (Bench::new(backend, harness), Verdict::default());
    for &contract in contracts {
        match bench::within(PATIENCE, "the check", Box::pin(contract.check(&bench))).await.flatten() {
            Ok(()) => verdict.kept.push(contract),
            Err(error) => verdict.broken.push((contract, error)),
        }
    }
    Verdict { unchecked: bench.into_unchecked(), ..verdict }
}
