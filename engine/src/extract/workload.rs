//! Divides one round of the search into calls that keep every thread busy and every statement of bounded size.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Sources;
use super::links::Edge;
use crate::backend::{Follow, Method, RowSet};

/// Fewer starting rows than this are not worth a call of their own.
const PROBE_ROWS: (u64, u64) = (2_000, 50_000);
/// The most starting rows of one scan, which is what bounds its memory.
pub(super) const SCAN_ROWS: u64 = 150_000;
/// Where no index could take over, a scan grows past that rather than be repeated more often than this.
const RESCANS: u64 = 10;
/// Fewer far rows than this are not worth a share of their own.
const SHARE_ROWS: u64 = 100_000;
/// Fetching and hashing a starting row costs about as much as scanning this many far rows.
const KEY_COST: u64 = 4;

/// An edge, by its position, and rows to follow it from.
pub(super) type Pending = (usize, Arc<RowSet>);

pub(super) struct Call {
    pub(super) steps: Vec<Pending>,
    pub(super) method: Method,
}

pub(super) fn divide(round: Vec<Pending>, edges: &[Edge], sources: &Sources, threads: u64) -> Vec<Call> {
    let mut probes = Vec::new();
    let mut scans: BTreeMap<_, Vec<Vec<Pending>>> = BTreeMap::new();
    for (at, rows) in round {
        let edge = &edges[at];
        let pieces = |most| {
            if rows.len() <= most { vec![rows.clone()] } else { rows.split(most).into_iter().map(Arc::new).collect() }
        };
        // Many starting rows mean many scans, so it is one scan's worth that must beat the index.
        let probe_limit = sources.source(edge.to).probe_limit(&edge.link);
        if rows.len().min(SCAN_ROWS) <= probe_limit {
            let most = rows.len().div_ceil(threads).clamp(PROBE_ROWS.0, PROBE_ROWS.1);
            probes.extend(pieces(most).into_iter().map(|rows| Call { steps: vec![(at, rows)], method: Method::Probe }));
            continue;
        }
        // Where the keys cost more than the scan, it pays to divide them and scan once for each part.
        let most = rows.len().div_ceil(threads).max(sources.size(edge.to).rows / KEY_COST);
        let most =
            most.clamp(PROBE_ROWS.1, if probe_limit > 0 { SCAN_ROWS } else { SCAN_ROWS.max(rows.len() / RESCANS) });
        let groups = scans.entry((edge.to, edge.link.far().relation)).or_default();
        for rows in pieces(most) {
            let fits =
                |steps: &&mut Vec<Pending>| steps.len() < Follow::MAX_STEPS && row_count(steps) + rows.len() <= most;
            match groups.last_mut().filter(fits) {
                Some(steps) => steps.push((at, rows)),
                None => groups.push(vec![(at, rows)]),
            }
        }
    }
    let mut calls = Vec::new();
    for ((to, _), groups) in scans {
        let idle = (threads / groups.len() as u64).max(1);
        for steps in groups {
            // Every share hashes all the keys again.
            let of = (sources.size(to).rows / (SHARE_ROWS + 2 * KEY_COST * row_count(&steps))).clamp(1, idle);
            calls.extend((0..of).map(|share| Call { steps: steps.clone(), method: Method::Scan { share, of } }));
        }
    }
    calls.extend(probes);
    calls
}

pub(super) fn row_count(steps: &[Pending]) -> u64 {
    steps.iter().map(|(_, rows)| rows.len()).sum()
}
