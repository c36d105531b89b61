//! Finds the keys that make a subset explode.
//!
//! Each table has one natural way down from the seeds. Any other descent into it is a side way, and a side way that
//! brings rows of its own leads out of the seeds' data into someone else's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dbsubset_model::{ExtractionRule, Reach};
use itertools::Itertools;

use super::{Advice, AdviceKind, listed};
use crate::Result;
use crate::extract::links::{Edge, Key};
use crate::extract::search::Search;
use crate::extract::{Extractor, Found};
use crate::graph::spread;

/// The most side ways that are tried one by one.
const TRIALS: usize = 12;
/// A key is named if it adds this part to the subset, and at least this many rows.
const GROWTH: (u64, u64) = (5, 10);

impl Extractor<'_> {
    /// How unlikely an edge is to be the one by which a row belongs to its parent.
    fn detour(&self, edge: &Edge) -> u64 {
        let columns =
            edge.link.far().columns.iter().map(|&column| &self.sources.table(edge.to).columns[column]).collect_vec();
        let names_actor =
            |name: &str| ["_by", "_by_id", "_by_user_id", "By", "ById"].iter().any(|ending| name.ends_with(ending));
        1 + 10 * u64::from(columns.iter().any(|column| column.nullable))
            + 20 * u64::from(columns.iter().any(|column| names_actor(&column.name)))
    }

    /// The keys that have a side way, and for each table the descents that are natural.
    fn side_ways(&self) -> (Vec<&Key>, Vec<Vec<usize>>) {
        let links = &self.program.links;
        let leaving = links.enabled(Reach::Owned).into_group_map_by(|(_, edge)| edge.from);
        let mut ways: Vec<Option<Option<usize>>> = vec![None; self.sources.node_count()];
        let mut open: BinaryHeap<_> = self.program.seeded().map(|node| Reverse((0, node, None))).collect();
        while let Some(Reverse((cost, node, way))) = open.pop() {
            if ways[node].is_none() {
                ways[node] = Some(way);
                open.extend(
                    leaving
                        .get(&node)
                        .into_iter()
                        .flatten()
                        .map(|&(at, edge)| Reverse((cost + self.detour(edge), edge.to, Some(at)))),
                );
            }
        }
        // Partitions have one copy each of the same key.
        let is_natural = |edge: &Edge| {
            ways[edge.to]
                .flatten()
                .map(|at| &links.edges[at])
                .is_some_and(|way| way.from == edge.from && way.link.far().columns == edge.link.far().columns)
        };
        let mut natural = vec![Vec::new(); ways.len()];
        links
            .enabled(Reach::Owned)
            .filter(|(_, edge)| is_natural(edge))
            .for_each(|(at, edge)| natural[edge.to].push(at));
        let is_side = |key: &&Key| matches!(key.descents[..], [at] if ways[key.node].is_some() && ways[links.edges[at].from].is_some() && !natural[key.node].contains(&at));
        (links.keys.iter().filter(is_side).collect(), natural)
    }

    /// The side ways that the search took, each with the number of rows that no natural way gave, most first.
    fn taken_side_ways(&self, found: &Found) -> Vec<(&Key, u64)> {
        let (keys, natural) = self.side_ways();
        let own_rows = |key: &Key| {
            let rows = found.search.reached(key.descents[0]).without(&found.selected.seeds[key.node]);
            natural[key.node].iter().fold(rows, |rows, &way| rows.without(&found.search.reached(way))).len()
        };
        let taken = keys.into_iter().filter(|key| !found.search.reached(key.descents[0]).is_empty());
        taken.map(|key| (key, own_rows(key))).sorted_by_key(|(_, rows)| Reverse(*rows)).collect()
    }

    fn key_label(&self, key: &Key) -> String {
        self.sources.catalogue(key.node).key_label(&key.child)
    }

    /// How many rows of the seeds' own tables a search has beside the seeds, and how many seeds there are.
    fn strangers(&self, found: &Found, search: &Search, reach: Reach) -> (u64, u64) {
        let counts = self
            .program
            .seeded()
            .unique()
            .map(|node| (search.rows(reach, node).len(), found.selected.seeds[node].len()));
        let (rows, seeds) = counts.fold((0, 0), |sums, counts| (sums.0 + counts.0, sums.1 + counts.1));
        (rows - seeds, seeds)
    }

    /// Names the side ways without trying them, if the subset is large or has run into other rows like its seeds.
    pub(super) fn suspected_explosion(&self, found: &Found, is_large: bool) -> Vec<Advice> {
        let (strangers, seeds) = self.strangers(found, &found.search, Reach::Owned);
        if !is_large && strangers < seeds.max(1) {
            return Vec::new();
        }
        let advise = |(key, rows): (&Key, u64)| {
            let message = format!(
                "{} brings rows that nothing else does ({rows}), and all below them. `plan` tells how much that adds.",
                self.key_label(key)
            );
            Advice::new(AdviceKind::Explosion, message, vec![ExtractionRule::Skip(self.key_label(key))])
        };
        self.taken_side_ways(found).into_iter().filter(|(_, rows)| *rows > 0).take(3).map(advise).collect()
    }

    /// Searches again with no side way, then with each alone. So two keys that leak the same rows are both found.
    pub(super) async fn explosion(&self, found: &Found<'_>) -> Result<Vec<Advice>> {
        let taken = self.taken_side_ways(found);
        if taken.iter().all(|(_, rows)| *rows == 0) {
            return Ok(self.needed_strangers(found, &found.search).into_iter().collect());
        }
        let mut base = Search::new(self, found.search.tenants.clone());
        (base.is_real, base.suspended) = (false, taken.iter().map(|(key, _)| key.descents[0]).collect());
        found.selected.needed.iter().enumerate().for_each(|(node, rows)| base.add(Reach::Needed, node, rows));
        // With one side way the trial is the search itself, and climbing a long chain once more would tell nothing.
        let measure = if taken.len() == 1 { Reach::Owned } else { Reach::Needed };
        if measure == Reach::Owned {
            base.descend(&found.selected.seeds).await?;
        } else {
            base.grow(&found.selected.seeds).await?;
        }
        // Keys of one name, such as `updated_by`, are tried and named together.
        let names = |key: &Key| self.sources.catalogue(key.node).column_names(&key.child);
        let families = taken.iter().map(|(key, _)| names(key)).unique().take(TRIALS).collect_vec();
        let (before, (strangers, seeds), mut advice) =
            (base.total(measure), self.strangers(found, &base, measure), Vec::new());
        for family in families {
            let keys = taken.iter().map(|(key, _)| *key).filter(|key| names(key) == family).collect_vec();
            let mut trial = if taken.len() == 1 { found.search.branch() } else { base.branch() };
            if taken.len() > 1 {
                trial.suspended.retain(|at| !keys.iter().any(|key| key.descents[0] == *at));
                trial.grow(&[]).await?;
            }
            let (added, more_strangers) =
                (trial.total(measure) - before, self.strangers(found, &trial, measure).0 - strangers);
            if added >= (before / GROWTH.0).max(GROWTH.1) || more_strangers >= seeds.max(1) {
                let labels = keys.iter().map(|key| self.key_label(key)).collect_vec();
                let message = format!(
                    "Descent along {} takes the {} from {before} to {} rows.",
                    listed(&labels),
                    if measure == Reach::Owned { "seeds' own part" } else { "subset" },
                    before + added
                );
                advice.push((
                    added,
                    Advice::new(AdviceKind::Explosion, message, labels.into_iter().map(ExtractionRule::Skip).collect()),
                ));
            }
        }
        let advice = advice.into_iter().sorted_by_key(|(added, _)| Reverse(*added)).map(|(_, advice)| advice);
        Ok(advice.chain(self.needed_strangers(found, if taken.len() == 1 { &found.search } else { &base })).collect())
    }

    /// Side ways also lead up: to a user of another tenant, and so to that tenant.
    fn needed_strangers(&self, found: &Found, search: &Search) -> Option<Advice> {
        let (links, (owned, seeds)) = (&self.program.links, self.strangers(found, search, Reach::Owned));
        let strangers = self.strangers(found, search, Reach::Needed).0 - owned;
        if strangers < seeds.max(1) {
            return None;
        }
        let mut leads_to_seeds = vec![false; self.sources.node_count()];
        self.program.seeded().for_each(|node| leads_to_seeds[node] = true);
        spread(&mut leads_to_seeds, links.enabled(Reach::Needed).map(|(_, edge)| (edge.to, edge.from)));
        let leaks = |key: &&Key| {
            let ascent = &links.edges[key.ascents[0]];
            leads_to_seeds[ascent.to]
                && !search.reached(key.ascents[0]).without(&search.rows(Reach::Owned, ascent.to)).is_empty()
        };
        let keys =
            self.side_ways().0.into_iter().filter(leaks).filter(|key| !links.blankable(self.sources, key).is_empty());
        let (labels, tables) = (
            keys.map(|key| self.key_label(key)).collect_vec(),
            self.program.seeded().unique().map(|node| self.sources.label(node)).collect_vec(),
        );
        let message = format!(
            "{} brings other rows of {} as needed rows ({strangers}). If they must stay out, write NULL instead.",
            listed(&labels),
            listed(&tables)
        );
        (!labels.is_empty())
            .then(|| Advice::new(AdviceKind::Explosion, message, labels.into_iter().map(ExtractionRule::Cut).collect()))
    }
}
