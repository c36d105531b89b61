//! Converts between neutral values and what the driver fetches and binds.

mod bind;
mod fetch;
pub(crate) mod native;
mod number;
mod rank;
mod time;

pub(crate) use bind::{Bind, Placeholders};
pub(crate) use fetch::{Field, Zones, untransportable};
pub(crate) use rank::Rank;

/// How a timestamp with its region, or else its offset, is written in SQL.
const REGION_MASK: &str = "SYYYY-MM-DD HH24:MI:SS.FF9 TZR TZD";
