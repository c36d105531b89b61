//! Stage 2: follows the Table-To-Table rules until no new row appears.
//!
//! Tables are visited in dependency order, so an edge outside a cycle is followed once. A cycle goes round by round.
//! If that takes long, the source closes it in one query where indexes allow, and otherwise its pairs are walked
//! in memory. So a chain costs neither a round trip nor a scan per step.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dbsubset_model::{Reach, run_graph};
use futures_util::future::{try_join, try_join_all};
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use itertools::Itertools;

use super::links::Edge;
use super::pair_map::PairMap;
use super::workload::{Call, Pending, SCAN_ROWS, divide, row_count};
use super::{Extractor, Node};
use crate::backend::{Follow, RowSet, RowSetBuilder, Step, locked};
use crate::graph::Components;
use crate::{Error, Event, Result, RuleSummary};

/// After this many rounds an edge is taken to be part of a chain.
const CHAIN_ROUNDS: u64 = 2;
/// A round from more rows than this is worth its round trip.
const THIN_ROUND: u64 = 1_000;

#[derive(Clone, Default)]
struct EdgeState {
    /// The rows that it has been followed from, or is being followed from.
    done: Arc<RowSet>,
    reached: Arc<RowSet>,
    rounds: u64,
    time: Duration,
}

/// The edges that enter one group of tables.
#[derive(Clone, Default)]
struct Entering {
    outer: Vec<usize>,
    /// Those that form cycles inside it.
    inner: Vec<usize>,
}

/// The rows that have been found so far. It can be given more seeds, and goes on from where it was.
pub(super) struct Search<'r> {
    pub(super) run: &'r Extractor<'r>,
    edges: &'r [Edge],
    /// Each fenced table, and its tenants.
    pub(super) tenants: Vec<(Node, RowSet)>,
    /// Edges that this search leaves out, to see what difference they make.
    pub(super) suspended: Vec<usize>,
    /// Whether the rows that it finds are announced.
    pub(super) is_real: bool,
    /// A table's set is replaced as it grows, so an edge can tell by its address that nothing is new.
    owned: Vec<Mutex<Arc<RowSet>>>,
    chosen: Vec<Mutex<Arc<RowSet>>>,
    states: Vec<Mutex<EdgeState>>,
}

impl<'r> Search<'r> {
    pub(super) fn new(run: &'r Extractor, tenants: Vec<(Node, RowSet)>) -> Self {
        let (edges, empty) =
            (&run.program.links.edges, || (0..run.sources.node_count()).map(|_| Mutex::default()).collect());
        let states = edges.iter().map(|_| Mutex::default()).collect();
        Self { run, edges, tenants, suspended: Vec::new(), is_real: true, owned: empty(), chosen: empty(), states }
    }

    /// A search that goes on from here and leaves this one as it is.
    pub(super) fn branch(&self) -> Self {
        let copy = |sets: &[Mutex<Arc<RowSet>>]| sets.iter().map(|rows| Mutex::new(locked(rows).clone())).collect();
        let state = |state: &Mutex<EdgeState>| {
            let state = locked(state).clone();
            Mutex::new(EdgeState { rounds: state.rounds.min(1), ..state })
        };
        let (owned, chosen, states) = (copy(&self.owned), copy(&self.chosen), self.states.iter().map(state).collect());
        Self { tenants: self.tenants.clone(), suspended: self.suspended.clone(), owned, chosen, states, ..*self }
    }

    fn slot(&self, reach: Reach, node: Node) -> &Mutex<Arc<RowSet>> {
        if reach == Reach::Owned { &self.owned[node] } else { &self.chosen[node] }
    }

    /// A table's owned rows, or with [`Reach::Needed`] all its chosen rows.
    pub(super) fn rows(&self, reach: Reach, node: Node) -> Arc<RowSet> {
        locked(self.slot(reach, node)).clone()
    }

    pub(super) fn total(&self, reach: Reach) -> u64 {
        (0..self.owned.len()).map(|node| self.rows(reach, node).len()).sum()
    }

    pub(super) fn reached(&self, edge: usize) -> Arc<RowSet> {
        locked(&self.states[edge]).reached.clone()
    }

    pub(super) fn time(&self, edge: usize) -> Duration {
        locked(&self.states[edge]).time
    }

    pub(super) fn add(&self, reach: Reach, node: Node, rows: &RowSet) {
        let new = rows.without(&self.rows(reach, node));
        if new.is_empty() {
            return;
        }
        let unseen =
            new.without(&self.rows(if reach == Reach::Owned { Reach::Needed } else { Reach::Owned }, node)).len();
        Arc::make_mut(&mut locked(self.slot(reach, node))).add(&new);
        if self.is_real && unseen > 0 {
            self.run.progress.emit(Event::RowsFound { table: self.run.sources.label(node), rows: unseen });
        }
    }

    /// Reports each rule that ran.
    pub(super) fn report(&self) {
        for (edge, state) in self.edges.iter().zip(&self.states).map(|(edge, state)| (edge, locked(state).clone())) {
            if state.rounds > 0 {
                let description = format!("Table-To-Table {}", edge.describe(self.run.sources));
                self.run.progress.finished(RuleSummary {
                    rule: edge.rule,
                    description,
                    link: Some([edge.from, edge.to]),
                    is_ascent: edge.link.direction == crate::backend::Direction::Up,
                    rows: state.reached.len(),
                    time: state.time,
                });
            }
        }
    }

    /// Adds seeds, by node, and follows every edge until none gives anything new.
    pub(super) async fn grow(&self, seeds: &[RowSet]) -> Result<()> {
        for (node, rows) in seeds.iter().enumerate() {
            self.add(Reach::Owned, node, rows);
            self.add(Reach::Needed, node, rows);
        }
        // What a seed needs is needed whatever the descent finds, and a chain cannot be divided among threads.
        // So cycles are climbed meanwhile.
        let (descents, ascents) = (self.groups(Reach::Owned), self.groups(Reach::Needed));
        let climb = try_join_all(
            ascents.1.iter().filter(|group| !group.inner.is_empty()).map(|group| self.visit(&[], &group.inner)),
        );
        try_join(self.close(&descents), climb).await?;
        (0..self.owned.len()).for_each(|node| self.add(Reach::Needed, node, &self.rows(Reach::Owned, node)));
        self.close(&ascents).await
    }

    /// Adds seeds, and finds the owned rows only.
    pub(super) async fn descend(&self, seeds: &[RowSet]) -> Result<()> {
        seeds.iter().enumerate().for_each(|(node, rows)| self.add(Reach::Owned, node, rows));
        self.close(&self.groups(Reach::Owned)).await
    }

    async fn close(&self, (components, entering): &(Components, Vec<Entering>)) -> Result<()> {
        run_graph(&components.after, |group| self.visit(&entering[group].outer, &entering[group].inner)).await
    }

    fn groups(&self, reach: Reach) -> (Components, Vec<Entering>) {
        let edges = self.run.program.links.enabled(reach).filter(|(at, _)| !self.suspended.contains(at)).collect_vec();
        let components =
            Components::new(self.owned.len(), &edges.iter().map(|(_, edge)| (edge.from, edge.to)).collect_vec());
        let mut entering = vec![Entering::default(); components.members.len()];
        for (at, edge) in edges {
            let group = &mut entering[components.of[edge.to]];
            if components.of[edge.from] == components.of[edge.to] { group.inner.push(at) } else { group.outer.push(at) }
        }
        (components, entering)
    }

    /// Completes one group of tables.
    async fn visit(&self, outer: &[usize], inner: &[usize]) -> Result<()> {
        if inner.is_empty() {
            return self.follow(self.take_pending(outer.iter().copied())?).await;
        }
        let (indexed, unindexed): (Vec<usize>, Vec<usize>) =
            outer.iter().chain(inner).partition(|&&at| self.is_indexed(at));
        let closable =
            inner.iter().copied().filter(|&at| self.is_indexed(at) && self.is_plain(&self.edges[at])).collect_vec();
        let mut maps = HashMap::new();
        loop {
            self.walk(&maps)?;
            // Scans wait for all that indexes can find, so that they start from as many rows as possible.
            let mut round = self.take_pending(indexed.iter().copied())?;
            if round.is_empty() {
                round = self.take_pending(unindexed.iter().copied())?;
            }
            if round.is_empty() {
                return Ok(());
            }
            let followed = round.iter().map(|(at, _)| *at).collect_vec();
            let chain = closable.iter().copied().filter(|&at| self.rounds(at) >= CHAIN_ROUNDS).collect_vec();
            let on_chain = followed.iter().any(|&at| chain.contains(&at) && self.rounds(at) > CHAIN_ROUNDS);
            if on_chain && row_count(&round) <= THIN_ROUND {
                round = self.follow_cycle(&chain, round).await?;
            }
            self.follow(round).await?;
            for at in followed.into_iter().filter(|&at| self.is_worth_a_map(at)) {
                maps.insert(at, PairMap::new(self.timed(&[at], self.pairs(&self.edges[at], None)).await?));
            }
        }
    }

    pub(super) fn is_indexed(&self, at: usize) -> bool {
        let edge = &self.edges[at];
        self.crosses(edge) || self.run.sources.source(edge.to).probe_limit(&edge.link) > 0
    }

    fn rounds(&self, at: usize) -> u64 {
        locked(&self.states[at]).rounds
    }

    /// A map costs a few scans, and memory. It is bought once the rounds have cost about as much.
    fn is_worth_a_map(&self, at: usize) -> bool {
        let (edge, sources) = (&self.edges[at], self.run.sources);
        let rows = sources.size(edge.from).rows.max(sources.size(edge.to).rows);
        self.rounds(at) >= if self.is_indexed(at) { 16 + rows / 50_000 } else { 6 + rows / 500_000 }
    }

    /// The rows that each edge has yet to be followed from. They count as followed from here on.
    fn take_pending(&self, edges: impl Iterator<Item = usize>) -> Result<Vec<Pending>> {
        let mut round = Vec::new();
        for at in edges {
            let edge = &self.edges[at];
            let mut rows = self.rows(edge.reach, edge.from);
            let done = std::mem::replace(&mut locked(&self.states[at]).done, rows.clone());
            if Arc::ptr_eq(&rows, &done) {
                continue;
            }
            for known in [Some(done), edge.descent.map(|descent| self.reached(descent))]
                .into_iter()
                .flatten()
                .filter(|known| !known.is_empty())
            {
                rows = Arc::new(rows.without(&known));
            }
            if edge.link.near().relation.partition.is_some() {
                rows = Arc::new(rows.within(self.run.sources.catalogue(edge.from).ids(edge.link.near().relation)));
            }
            if !rows.is_empty() {
                self.run.sources.readable(edge.to).map_err(|error| error.in_rule(edge.rule))?;
                locked(&self.states[at]).rounds += 1;
                round.push((at, rows));
            }
        }
        Ok(round)
    }

    fn reach(&self, at: usize, rows: &RowSet) {
        Arc::make_mut(&mut locked(&self.states[at]).reached).add(rows);
        self.add(self.edges[at].reach, self.edges[at].to, rows);
    }

    /// Shares the time of some work out among its edges, and names the first in its error.
    async fn timed<T>(&self, edges: &[usize], work: impl Future<Output = Result<T>>) -> Result<T> {
        let (start, result) = (Instant::now(), work.await);
        let share = start.elapsed().div_f64(edges.len() as f64);
        edges.iter().for_each(|&at| locked(&self.states[at]).time += share);
        let first = &self.edges[edges[0]];
        result.map_err(|error: Error| error.in_rule(first.rule).in_table(self.run.sources.label(first.to)))
    }

    fn steps<'s>(&'s self, round: &'s [Pending]) -> Vec<Step<'s>> {
        round.iter().map(|(at, rows)| Step { link: &self.edges[*at].link, rows }).collect()
    }

    async fn follow(&self, round: Vec<Pending>) -> Result<()> {
        let (by_pairs, mut round): (Vec<_>, Vec<_>) =
            round.into_iter().partition(|(at, _)| self.needs_pairs(&self.edges[*at]));
        for (at, rows) in round.iter_mut().filter(|(at, _)| !self.edges[*at].near_tests.is_empty()) {
            let edge = &self.edges[*at];
            *rows = Arc::new(
                self.timed(
                    &[*at],
                    self.passing(edge.from, edge.link.near().relation, &edge.near_tests, RowSet::clone(rows)),
                )
                .await?,
            );
        }
        round.retain(|(_, rows)| !rows.is_empty());
        let calls = divide(round, self.edges, self.run.sources, self.run.scheduler.threads() as u64);
        let calls = calls.into_iter().map(|call| self.call(call)).collect::<FuturesUnordered<_>>().try_collect::<()>();
        try_join(calls, try_join_all(by_pairs.into_iter().map(|pending| self.follow_by_pairs(pending)))).await.map(drop)
    }

    async fn call(&self, call: Call) -> Result<()> {
        let edges = call.steps.iter().map(|(at, _)| *at).collect_vec();
        let (source, steps) = (self.run.sources.source(self.edges[edges[0]].to), self.steps(&call.steps));
        let found = self
            .run
            .scheduler
            .operation(self.timed(&edges, source.follow(Follow { steps: &steps, method: call.method })))
            .await?;
        for (at, rows) in edges.into_iter().zip(found) {
            self.reach(at, &self.timed(&[at], self.admit(&self.edges[at], rows)).await?);
        }
        Ok(())
    }

    async fn follow_by_pairs(&self, (at, rows): Pending) -> Result<()> {
        for rows in rows.split(SCAN_ROWS) {
            let pairs = self.timed(&[at], self.pairs(&self.edges[at], Some(&rows))).await?;
            self.reach(at, &pairs.into_iter().map(|pair| pair.1).collect());
        }
        Ok(())
    }

    /// Has the source close the edges of `chain`, and gives back the part of the round that is still to do.
    async fn follow_cycle(&self, chain: &[usize], mut round: Vec<Pending>) -> Result<Vec<Pending>> {
        let controller = |at: &usize| self.run.sources.locate(self.edges[*at].to).0;
        let start = |&at: &usize| round.iter().find(|pending| pending.0 == at).cloned().unwrap_or((at, Arc::default()));
        if !chain.iter().map(controller).all_equal() {
            return Ok(round);
        }
        let starts = chain.iter().map(start).collect_vec();
        let (source, steps) = (self.run.sources.source(self.edges[chain[0]].to), self.steps(&starts));
        if let Some(found) = self.run.scheduler.operation(self.timed(chain, source.follow_cycle(&steps))).await? {
            chain.iter().zip(&found).for_each(|(&at, rows)| self.reach(at, rows));
            self.mark_done(chain.iter().copied());
            round.retain(|(at, _)| !chain.contains(at));
        }
        Ok(round)
    }

    fn mark_done(&self, edges: impl Iterator<Item = usize>) {
        edges.for_each(|at| locked(&self.states[at]).done = self.rows(self.edges[at].reach, self.edges[at].from));
    }

    /// Closes the edges whose pairs are in memory.
    fn walk(&self, maps: &HashMap<usize, PairMap>) -> Result<()> {
        let leaving = maps.keys().copied().into_group_map_by(|&at| self.edges[at].from);
        let pending = self.take_pending(maps.keys().copied())?;
        let mut open = pending.iter().flat_map(|(at, rows)| rows.iter().map(|id| (*at, id))).collect_vec();
        let mut seen: HashMap<Node, RowSet> = HashMap::new();
        let mut reached: HashMap<usize, RowSetBuilder> = HashMap::new();
        while let Some((at, near)) = open.pop() {
            let Edge { to, reach, .. } = self.edges[at];
            let (seen, reached) = (
                seen.entry(to).or_insert_with(|| RowSet::clone(&self.rows(reach, to))),
                reached.entry(at).or_default(),
            );
            for far in maps[&at].from(near) {
                reached.push(far);
                if seen.insert(far) {
                    open.extend(leaving.get(&to).into_iter().flatten().map(|&next| (next, far)));
                }
            }
        }
        reached.into_iter().for_each(|(at, rows)| self.reach(at, &rows.finish()));
        self.mark_done(maps.keys().copied());
        Ok(())
    }
}
