//! Orders tables by the links between them.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// The strongly connected components of a graph, ordered so that no edge leads to an earlier one.
pub(crate) struct Components {
    pub(crate) members: Vec<Vec<usize>>,
    /// The component of each node.
    pub(crate) of: Vec<usize>,
    /// For each component, the others that have an edge into it.
    pub(crate) after: Vec<Vec<usize>>,
}

impl Components {
    pub(crate) fn new(nodes: usize, edges: &[(usize, usize)]) -> Self {
        let mut graph = DiGraph::<(), (), usize>::with_capacity(nodes, edges.len());
        (0..nodes).for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(edges);
        let members: Vec<Vec<usize>> = kosaraju_scc(&graph)
            .into_iter()
            .rev()
            .map(|nodes| nodes.into_iter().map(NodeIndex::index).collect())
            .collect();
        let mut of = vec![0; nodes];
        for (component, nodes) in members.iter().enumerate() {
            nodes.iter().for_each(|&node| of[node] = component);
        }
        let mut after = vec![Vec::new(); members.len()];
        for &(from, to) in edges.iter().filter(|&&(from, to)| of[from] != of[to]) {
            after[of[to]].push(of[from]);
        }
        Self { members, of, after }
    }
}

/// Marks every node that the edges lead to from a marked node.
pub(crate) fn spread(marked: &mut [bool], edges: impl Iterator<Item = (usize, usize)>) {
    let mut next = vec![Vec::new(); marked.len()];
    edges.for_each(|(from, to)| next[from].push(to));
    let mut open: Vec<usize> = (0..marked.len()).filter(|&node| marked[node]).collect();
    while let Some(node) = open.pop() {
        open.extend(next[node].iter().filter(|&&to| !std::mem::replace(&mut marked[to], true)));
    }
}

/// Each table's place in an order where parents come before their children. It depends only on the names and keys.
pub fn parents_first(catalogue: &dbsubset_model::Catalogue) -> Vec<usize> {
    let mut edges: Vec<_> = catalogue.keys().map(|(_, key)| (key.parent.table().0, key.child.table().0)).collect();
    edges.sort_unstable();
    let mut places = vec![0; catalogue.tables().len()];
    Components::new(places.len(), &edges)
        .members
        .into_iter()
        .flatten()
        .enumerate()
        .for_each(|(place, table)| places[table] = place);
    places
}
