//! Finds a shortest chain from a selected row to a chosen one, by walking a finished search backwards.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use dbsubset_model::{Reach, RuleLabel};
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use super::pair_map::PairMap;
use super::{Extractor, Found, Node};
use crate::backend::{RowId, RowSet};
use crate::{ChainLink, Error, Explanation, Result};

/// After this many steps back along one descent, all its pairs are fetched at once.
const STEPS_BEFORE_MAP: u32 = 4;
/// How many columns name a row that has no primary key.
const SHOWN_COLUMNS: usize = 3;

/// A row, and whether the chain needs it as an owned row.
type Place = (Node, RowId, bool);

struct Walk<'w> {
    run: &'w Extractor<'w>,
    found: &'w Found<'w>,
    /// For each place that was met, the edge and the place that it leads on to.
    onward: HashMap<Place, Option<(usize, Place)>>,
    maps: HashMap<usize, PairMap>,
    /// How often each edge has been stepped back along.
    steps: Vec<u32>,
}

impl Walk<'_> {
    /// The selection that gave a row, if one did.
    fn origin(&self, (node, id, owned): Place) -> Option<(RuleLabel, String)> {
        let selected = &self.found.selected;
        let seed = selected.seeds[node].contains(id).then(|| self.run.selection_of(selected, node, id, true)).flatten();
        let needed = || {
            (!owned && selected.needed[node].contains(id))
                .then(|| self.run.selection_of(selected, node, id, false))
                .flatten()
        };
        seed.or_else(needed).map(|(rule, description)| (rule, format!("selected by {description}")))
    }

    /// The places from which one edge leads to `places`, which all lie in its far table.
    async fn step_back(&mut self, at: usize, places: &[Place], earlier: &mut Vec<Place>) -> Result<()> {
        let (search, edge) = (&self.found.search, &self.run.program.links.edges[at]);
        let (starts, steps) = (search.rows(edge.reach, edge.from), &mut self.steps[at]);
        *steps += 1;
        let mut fresh = None;
        // Going up a key is one lookup. Going down one may meet every row of the source, so that uses the subset's pairs.
        if *steps <= STEPS_BEFORE_MAP && edge.reach == Reach::Owned && edge.link.key.is_some() && search.is_plain(edge)
        {
            let rows = places.iter().map(|place| place.1).collect::<RowSet>().among(&search.reached(at));
            fresh = Some(PairMap::new(search.link_pairs(edge.from, &edge.link.reversed(), Some(&rows)).await?));
        } else if let Entry::Vacant(slot) = self.maps.entry(at) {
            slot.insert(PairMap::backwards(search.pairs(edge, Some(&starts)).await?));
        }
        for &place in places {
            for id in fresh.as_ref().unwrap_or_else(|| &self.maps[&at]).from(place.1).filter(|&id| starts.contains(id))
            {
                if let Entry::Vacant(slot) = self.onward.entry((edge.from, id, edge.reach == Reach::Owned)) {
                    earlier.push(*slot.key());
                    slot.insert(Some((at, place)));
                }
            }
        }
        Ok(())
    }

    /// Goes back level by level until it meets a selected row.
    async fn first_origin(&mut self, mut level: Vec<Place>) -> Result<(Place, RuleLabel, String)> {
        let links = &self.run.program.links;
        let entering: HashMap<_, _> = links
            .enabled(Reach::Owned)
            .chain(links.enabled(Reach::Needed))
            .map(|(at, edge)| (edge.to, at))
            .into_group_map()
            .into_iter()
            .collect();
        self.onward.extend(level.iter().map(|&place| (place, None)));
        while !level.is_empty() {
            level.sort_unstable();
            if let Some(origin) =
                level.iter().find_map(|&place| self.origin(place).map(|(rule, reason)| (place, rule, reason)))
            {
                return Ok(origin);
            }
            let mut earlier = Vec::new();
            for places in level.chunk_by(|a, b| a.0 == b.0) {
                let owned = self.found.search.rows(Reach::Owned, places[0].0);
                for &at in entering.get(&places[0].0).into_iter().flatten() {
                    let can_give = |place: &&Place| {
                        if links.edges[at].reach == Reach::Owned { owned.contains(place.1) } else { !place.2 }
                    };
                    let places = places.iter().filter(can_give).copied().collect_vec();
                    if !places.is_empty() {
                        self.step_back(at, &places, &mut earlier).await?;
                    }
                }
            }
            level = earlier;
        }
        Err(Error::failed("no chain leads to the row; a condition may give different rows each time"))
    }
}

impl Extractor<'_> {
    pub(super) async fn explain(&self, found: &Found<'_>, node: Node, rows: &RowSet) -> Result<Explanation> {
        let chosen = rows.among(&found.search.rows(Reach::Needed, node));
        let mut explanation = Explanation { matched: rows.len(), chosen: chosen.len(), chain: Vec::new(), omitted: 0 };
        if chosen.is_empty() {
            return Ok(explanation);
        }
        let mut walk = Walk {
            run: self,
            found,
            onward: HashMap::new(),
            maps: HashMap::new(),
            steps: vec![0; self.program.links.edges.len()],
        };
        let (start, rule, reason) = walk.first_origin(chosen.iter().map(|id| (node, id, false)).collect()).await?;
        let mut steps = std::iter::successors(walk.onward[&start], |(_, place)| walk.onward[place]).collect_vec();
        if steps.len() >= 2 * Explanation::ROWS_AT_EACH_END {
            explanation.omitted =
                steps.drain(Explanation::ROWS_AT_EACH_END - 1..steps.len() - Explanation::ROWS_AT_EACH_END).len();
        }
        let edges = &self.program.links.edges;
        let reasons: HashMap<usize, Arc<str>> =
            steps.iter().map(|(at, _)| *at).unique().map(|at| (at, edges[at].describe(self.sources).into())).collect();
        let chain = [(start, rule, reason.into())]
            .into_iter()
            .chain(steps.iter().map(|(at, place)| (*place, edges[*at].rule, reasons[at].clone())))
            .collect_vec();

        let mut keys = HashMap::new();
        for (node, ids) in chain.iter().map(|((node, id, _), ..)| (*node, *id)).into_group_map() {
            let table = self.sources.table(node);
            let columns = if table.primary_key.is_empty() {
                (0..table.columns.len().min(SHOWN_COLUMNS)).collect()
            } else {
                table.primary_key.clone()
            };
            let label = self.sources.label(node);
            let name = |id, values: Vec<_>| {
                let hidden = crate::backend::Value::Text("***".into());
                let key = columns
                    .iter()
                    .zip(values)
                    .map(|(&column, value)| {
                        format!(
                            "{} = {}",
                            table.columns[column].name,
                            if self.progress.hides_values() { &hidden } else { &value }
                        )
                    })
                    .join(", ");
                keys.insert((node, id), (label.clone(), key));
            };
            self.ask(node, self.sources.read(node, &ids.into_iter().collect(), &columns, name)).await?;
        }
        for ((node, id, _), rule, reason) in chain {
            let (table, key) = keys.get(&(node, id)).cloned().unwrap_or_default();
            explanation.chain.push(ChainLink { table, key, rule, reason });
        }
        Ok(explanation)
    }
}
