//! The tables of a subset and the links that led from one to another, and the part of that which fits a picture.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use dbsubset_engine::{Summary, TableSummary};
use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use serde::Serialize;

use crate::wording::{counted, percent, table_names};

/// A subset of up to this many tables is drawn whole.
const WHOLE: usize = 40;
/// Of a larger one, this many are drawn, so that their names can be read without zooming.
const MAIN: usize = 16;
/// More links than this are a tangle, and slow to lay out.
const MOST_LINKS: usize = 120;

/// The colours of the tables of which less than some share is taken.
pub(crate) struct Shade {
    pub(crate) below: f64,
    pub(crate) label: &'static str,
    pub(crate) fill: &'static str,
    pub(crate) ink: &'static str,
}

pub(crate) const SHADES: [Shade; 5] = [
    Shade { below: 0.02, label: "under 2%", fill: "#f0f6fc", ink: "#14212e" },
    Shade { below: 0.15, label: "2 to 15%", fill: "#cfe3f6", ink: "#14212e" },
    Shade { below: 0.5, label: "15 to 50%", fill: "#92bfe8", ink: "#14212e" },
    Shade { below: 1.0, label: "50% or more", fill: "#2f72b4", ink: "#ffffff" },
    Shade { below: f64::INFINITY, label: "all", fill: "#143f6b", ink: "#ffffff" },
];
pub(crate) const LINK_COLOUR: &str = "#7b8896";
pub(crate) const CYCLE_COLOUR: &str = "#d9620f";

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) caption: String,
    pub(crate) rows: u64,
    pub(crate) seed: u64,
    /// A position in [`SHADES`].
    pub(crate) shade: usize,
}

/// All the rules that lead from one table to another.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Link {
    pub(crate) from: usize,
    pub(crate) to: usize,
    /// The rows that its rules reached, added up. They may reach the same rows, so no more than its table has.
    pub(crate) rows: u64,
    /// Whether it only fetches parents.
    pub(crate) up: bool,
    /// Whether its keys lie on a cycle of keys. Going down a key and up it again is none.
    pub(crate) cycle: bool,
    /// How thick it is drawn.
    pub(crate) width: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// As in [`Summary::tables`].
    pub(crate) nodes: Vec<Node>,
    pub(crate) links: Vec<Link>,
}

/// Positions of some nodes, and of links between those.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Part {
    pub(crate) nodes: Vec<usize>,
    pub(crate) links: Vec<usize>,
}

impl Graph {
    pub(crate) fn of(summary: &Summary) -> Self {
        let node = |(table, name): (&TableSummary, String)| Node {
            name,
            caption: format!("{} · {}", counted(table.rows, "row"), percent(table.share)),
            rows: table.rows,
            seed: table.seed,
            shade: SHADES.iter().position(|shade| table.share < shade.below).unwrap_or(0),
        };
        let nodes = summary.tables.iter().zip(table_names(summary)).map(node).collect_vec();
        let rules = summary.rules.iter().filter_map(|rule| Some((rule.link?, rule.is_ascent, rule.rows)));
        let rules = rules.filter(|(ends, ..)| ends.iter().all(|&end| end < nodes.len())).collect_vec();
        let keys = rules.iter().map(|&([from, to], up, _)| if up { (to, from) } else { (from, to) });
        let component = components(nodes.len(), keys);
        let mut links = BTreeMap::new();
        for ([from, to], up, rows) in rules.into_iter().filter(|&([_, to], _, rows)| rows > 0 && nodes[to].rows > 0) {
            let cycle = component[from] == component[to];
            let link = links.entry((from, to)).or_insert(Link { from, to, up, cycle, ..Link::default() });
            (link.rows, link.up) = ((link.rows + rows).min(nodes[to].rows), link.up && up);
        }
        let most = links.values().map(|link| link.rows).max().unwrap_or(1) as f64;
        let weigh =
            |link: Link| Link { width: (10.0 + 45.0 * (link.rows as f64 / most).sqrt()).round() / 10.0, ..link };
        Self { nodes, links: links.into_values().map(weigh).collect() }
    }

    /// The tables that have rows in the subset.
    pub(crate) fn touched(&self) -> Part {
        self.part(self.nodes.iter().positions(|node| node.rows > 0).collect())
    }

    /// The touched tables, or if they are too many, those that the heaviest links lead to from the seeds.
    pub(crate) fn overview(&self) -> Part {
        let touched = self.touched().nodes;
        let room = if touched.len() <= WHOLE { touched.len() } else { MAIN };
        let leaving = self.links.iter().into_group_map_by(|link| link.from);
        // Seeds come first, then tables by the link that reaches them, and last those that no link reaches. Of equal
        // links the one that was met first wins, so that the picture grows evenly.
        let start =
            |node: usize| (if self.nodes[node].seed > 0 { 2 } else { 0 }, self.nodes[node].rows, Reverse((0, node)));
        let (mut waiting, mut chosen): (BinaryHeap<_>, _) = (touched.into_iter().map(start).collect(), Vec::new());
        while chosen.len() < room
            && let Some((.., Reverse((_, node)))) = waiting.pop()
        {
            if !chosen.contains(&node) {
                chosen.push(node);
                let next = leaving.get(&node).into_iter().flatten();
                waiting.extend(next.map(|link| (1, link.rows, Reverse((chosen.len(), link.to)))));
            }
        }
        let mut part = self.part(chosen);
        part.links.sort_by_key(|&link| Reverse(self.links[link].rows));
        part.links.truncate(MOST_LINKS);
        part
    }

    fn part(&self, nodes: Vec<usize>) -> Part {
        let mut is_in = vec![false; self.nodes.len()];
        nodes.iter().for_each(|&node| is_in[node] = true);
        Part { nodes, links: self.links.iter().positions(|link| is_in[link.from] && is_in[link.to]).collect() }
    }

    /// Says how much a part leaves out, if it does.
    pub(crate) fn omission(&self, part: &Part) -> Option<String> {
        let all = self.touched();
        let [tables, links] =
            [(all.nodes.len(), "table"), (all.links.len(), "link")].map(|(n, noun)| counted(n as u64, noun));
        ((part.nodes.len(), part.links.len()) != (all.nodes.len(), all.links.len()))
            .then(|| format!("The main {} of {tables} and {} of {links}", part.nodes.len(), part.links.len()))
    }
}

/// For each node, a number that it shares with the nodes that it is on a cycle with.
fn components(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let mut component = vec![0; nodes];
    for (number, members) in kosaraju_scc(&DiGraph::<(), (), usize>::from_edges(edges)).into_iter().enumerate() {
        members.into_iter().for_each(|node| component[node.index()] = number);
    }
    component
}
