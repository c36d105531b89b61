//! Runs a loader set atomically.
//!
//! Data flows one way: a [`preflight`] inspects a target, [`transfers`] and the [`planner`] make an immutable
//! [`plan`], a [`target_load`] executes that in a backend's session, and the [`loader`] commits all targets or none.

mod budget;
mod copy;
mod destination;
mod dry_run;
mod executor;
mod history;
mod journal;
mod keys;
mod loader;
mod marks;
mod merge;
mod occupancy;
mod ordered;
mod plan;
mod planner;
mod policy;
mod preflight;
mod recovery;
mod rows;
mod target_load;
mod transfers;

pub(crate) use destination::{LoadContext, feed_of};
pub(crate) use loader::{Loader, require_target};
pub(crate) use marks::{Listing, left_alone};
pub(crate) use recovery::repair;
