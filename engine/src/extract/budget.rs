//! Finds a prefix of the seeds whose subset fits a budget.

use dbsubset_model::{Budget, Reach};
use itertools::Itertools;

use super::footprint::{CAREFUL_SAMPLE, Footprint};
use super::search::Search;
use super::{Extractor, Node};
use crate::backend::{RowId, RowSet, RowSetBuilder};
use crate::{Error, Notice, Result};

/// Each trial aims at this share of the budget, and one that fits ends the hunt from this share on.
const AIM: f64 = 0.97;
const ENOUGH: f64 = 0.91;
/// The first trial takes this part of the seeds, to learn what a seed costs.
const FIRST_PART: usize = 50;

/// How many seeds, and the share of the budget that they fill.
#[derive(Clone, Copy)]
struct Point(usize, f64);

/// The number of seeds at which the line through two points reaches `fill`.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the caller clamps it")]
fn interpolate(a: Point, b: Point, fill: f64) -> usize {
    if b.1 <= a.1 { usize::MAX } else { (a.0 as f64 + (b.0 - a.0) as f64 * (fill - a.1) / (b.1 - a.1)) as usize }
}

impl<'r> Extractor<'r> {
    /// Gives the search of the prefix, and its seeds. Each trial goes on from the last one that fitted.
    pub(super) async fn fit<'s>(
        &'s self,
        budget: Budget,
        mut best: Search<'s>,
        seeds: &[RowSet],
    ) -> Result<(Search<'s>, Vec<RowSet>)> {
        let mut ranked: Vec<(u64, Node, RowId)> = Vec::new();
        for (node, rows) in seeds.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            self.rank(node, rows, |rank, id| ranked.push((rank, node, id))).await?;
        }
        ranked.sort_unstable();
        let prefix = |length: usize| {
            let mut rows = seeds.iter().map(|_| RowSetBuilder::default()).collect_vec();
            ranked[..length].iter().for_each(|&(_, node, id)| rows[node].push(id));
            rows.into_iter().map(RowSetBuilder::finish).collect_vec()
        };
        let (mut footprint, all) = (Footprint::new(self, CAREFUL_SAMPLE), ranked.len());
        best.grow(&prefix(0)).await?;
        let mut low = Point(0, fill(budget, &best, &mut footprint).await?);
        if low.1 > 1.0 {
            return Err(too_small("the rows that are taken whatever the seeds", low.1));
        }
        let (mut earlier, mut high, mut next, mut trials) = (low, None, all.div_ceil(FIRST_PART), 0);
        while low.0 < all {
            let trial = best.branch();
            trial.grow(&prefix(next)).await?;
            match Point(next, fill(budget, &trial, &mut footprint).await?) {
                point if point.1 <= 1.0 => (earlier, low, best) = (low, point, trial),
                point => high = Some(point),
            }
            trials += 1;
            next = match high {
                Some(high) if low.1 >= ENOUGH || high.0 == low.0 + 1 => break,
                // A line converges at once where seeds are alike. Halving bounds the trials where they are not.
                Some(high) if trials > 3 && trials % 2 == 0 => low.0.midpoint(high.0),
                Some(high) => interpolate(low, high, AIM).clamp(low.0 + 1, high.0 - 1),
                // If all seeds might fit, that must be tried.
                None if interpolate(earlier, low, 1.05) >= all => all,
                None if low.1 >= ENOUGH => break,
                None => interpolate(earlier, low, AIM).max(low.0 + 1).min(all),
            };
        }
        match high {
            Some(first) if low.0 == 0 => return Err(too_small("the first seed's rows", first.1)),
            _ if low.0 < all => self.progress.notice(Notice::OverBudget { taken: low.0 as u64, selected: all as u64 }),
            _ => {}
        }
        Ok((best, prefix(low.0)))
    }
}

async fn fill(budget: Budget, search: &Search<'_>, footprint: &mut Footprint<'_>) -> Result<f64> {
    let (size, most) = match budget {
        Budget::Rows(most) => (search.total(Reach::Needed), most),
        Budget::Bytes(most) => (footprint.by_table(search).await?.iter().sum(), most),
    };
    Ok(size as f64 / (most as f64).max(0.5))
}

fn too_small(what: &str, fill: f64) -> Error {
    Error::refused(format!("{what} take {fill:.1} times the budget"))
        .advise("Raise the budget, or run `plan` without one to see what makes the subset large.")
}
