//! Places a part of the graph, from left to right.

use dagre::graph::GraphOptions;
use dagre::layout::types::LabelPos;
use dagre::{Acyclicer, EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use itertools::Itertools;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::graph::{Graph, Link, Node, Part};

/// These follow the style sheet's fonts. A name is in a fixed-width one, so that its width is known here.
const NAME_COLUMN: f64 = 8.5;
const CAPTION_COLUMN: f64 = 6.2;
const PADDING: f64 = 20.0;
const HEIGHT: f64 = 42.0;
/// Room above a table for the loop of a self-reference.
const LOOP: f64 = 30.0;
/// How far each of two links that share a route lies from its middle.
const LANE: f64 = 10.0;
const NAME_COLUMNS: usize = 32;

type Point = [f64; 2];

/// How a table is drawn.
#[derive(Debug, Serialize)]
pub(crate) struct Shape {
    label: String,
    width: f64,
    height: f64,
}

/// As many characters as fill half of the room for a name.
fn half(characters: impl Iterator<Item = char>) -> String {
    let mut columns = 0;
    let fits = |c: &char| {
        columns += c.width().unwrap_or(1);
        columns <= NAME_COLUMNS / 2
    };
    characters.take_while(fits).collect()
}

impl Shape {
    pub(crate) fn of(node: &Node) -> Self {
        let label = match node.name.width() > NAME_COLUMNS {
            // Long names often start alike.
            true => format!(
                "{}…{}",
                half(node.name.chars()),
                half(node.name.chars().rev()).chars().rev().collect::<String>()
            ),
            false => node.name.clone(),
        };
        let text = (label.width() as f64 * NAME_COLUMN).max(node.caption.width() as f64 * CAPTION_COLUMN);
        Self { label, width: (text + PADDING).ceil(), height: HEIGHT }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Layout {
    /// Each table, and its centre.
    nodes: Vec<(usize, Point)>,
    /// Each link, and the points that it passes between its tables. Its label goes at the middle one.
    links: Vec<(usize, Vec<Point>)>,
}

impl Layout {
    pub(crate) fn of(graph: &Graph, part: &Part) -> Self {
        let links = || part.links.iter().map(|&at| (at, &graph.links[at]));
        let mut placed =
            dagre::graph::Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        for &node in &part.nodes {
            let has_loop = links().any(|(_, link)| (link.from, link.to) == (node, node));
            let (width, height) =
                (Shape::of(&graph.nodes[node]).width, HEIGHT + if has_loop { 2.0 * LOOP } else { 0.0 });
            placed.set_node(node.to_string(), Some(NodeLabel { width, height, ..NodeLabel::default() }));
        }
        // Two links between the same tables share one route, which would otherwise cross others to keep them apart.
        let is_twin = |link: &Link| links().any(|(_, other)| (other.from, other.to) == (link.to, link.from));
        for (_, link) in links().filter(|(_, link)| link.from != link.to).sorted_by_key(|(_, link)| link.up) {
            let (from, to) = (link.from.to_string(), link.to.to_string());
            if !placed.has_edge(&to, &from, None) {
                // Descents weigh more, so that they run straight and forwards.
                let (weight, height) = (if link.up { 1 } else { 2 }, if is_twin(link) { 3.0 * LANE } else { LANE });
                let label =
                    EdgeLabel { weight, width: 34.0, height, labelpos: LabelPos::Center, ..EdgeLabel::default() };
                placed.set_edge(from, to, Some(label), None);
            }
        }
        if !part.nodes.is_empty() {
            // Few tables can afford more room between them.
            let gap = if part.nodes.len() <= 15 { 34.0 } else { 14.0 };
            let options = LayoutOptions {
                rankdir: RankDir::LR,
                nodesep: gap,
                edgesep: gap / 2.0,
                ranksep: 48.0,
                acyclicer: Some(Acyclicer::Greedy),
                ..LayoutOptions::default()
            };
            dagre::layout(&mut placed, Some(options));
        }
        let centre = |node: usize| placed.node(&node.to_string()).and_then(|it| Some([it.x?.round(), it.y?.round()]));
        let route = |from: usize, to: usize, shift: f64| {
            let points = &placed.edge(&from.to_string(), &to.to_string(), None)?.points;
            let inner = points.get(1..points.len().saturating_sub(1))?;
            Some(inner.iter().map(|point| [point.x.round(), point.y.round() + shift]).collect_vec())
        };
        let bends = |link: &Link| {
            let backwards = || route(link.to, link.from, LANE).map(|points| points.into_iter().rev().collect());
            route(link.from, link.to, if is_twin(link) { -LANE } else { 0.0 }).or_else(backwards).unwrap_or_default()
        };
        Self {
            nodes: part.nodes.iter().filter_map(|&node| Some((node, centre(node)?))).collect(),
            links: links().map(|(at, link)| (at, bends(link))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_graph_is_laid_out_with_no_table_upon_another() {
        let mut random = fastrand::Rng::with_seed(1);
        for tables in (0..14).cycle().take(140).chain([30, 1_000]) {
            let node = |at| Node { name: "t".repeat(at % 50), rows: 1, seed: u64::from(at == 0), ..Node::default() };
            let count = random.usize(..=tables * 3);
            let link = |_| Link {
                from: random.usize(..tables),
                to: random.usize(..tables),
                rows: random.u64(1..9),
                up: random.bool(),
                ..Link::default()
            };
            let links = (0..count).map(link).unique_by(|link| (link.from, link.to)).collect();
            let graph = Graph { nodes: (0..tables).map(node).collect(), links };
            let part = graph.overview();
            let layout = Layout::of(&graph, &part);
            assert_eq!(layout.nodes.len(), if tables == 1_000 { 16 } else { tables });
            for [(a, at), (b, other)] in layout.nodes.iter().array_combinations() {
                let reach = (Shape::of(&graph.nodes[*a]).width + Shape::of(&graph.nodes[*b]).width) / 2.0;
                assert!((at[0] - other[0]).abs() >= reach || (at[1] - other[1]).abs() >= HEIGHT, "{graph:?}");
            }
            for (link, bends) in &layout.links {
                assert_eq!(bends.is_empty(), graph.links[*link].from == graph.links[*link].to, "{graph:?}");
            }
        }
    }
}
