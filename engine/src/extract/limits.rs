//! What narrows an edge: conditions, a tenant's fence and caps. And edges between two databases.

use std::collections::HashMap;

use dbsubset_model::{Reach, Relation};
use itertools::Itertools;

use super::Node;
use super::links::{Edge, Ranking, Test};
use super::pair_map::Pair;
use super::search::Search;
use super::workload::SCAN_ROWS;
use crate::Result;
use crate::backend::{Filter, Link, Lookup, Matcher, RowSet, RowSetBuilder, Select, Value};

impl Search<'_> {
    pub(super) fn crosses(&self, edge: &Edge) -> bool {
        self.run.sources.locate(edge.from).0 != self.run.sources.locate(edge.to).0
    }

    /// Whether the source cannot follow an edge itself, so that it is followed by its pairs.
    pub(super) fn needs_pairs(&self, edge: &Edge) -> bool {
        edge.cap.is_some() || self.crosses(edge)
    }

    /// Whether the source's answer needs no further look.
    pub(super) fn is_plain(&self, edge: &Edge) -> bool {
        !self.needs_pairs(edge)
            && edge.near_tests.is_empty()
            && edge.far_tests.is_empty()
            && self.fences(edge).next().is_none()
    }

    pub(super) async fn passing(
        &self,
        node: Node,
        relation: Relation,
        tests: &[Test],
        mut rows: RowSet,
    ) -> Result<RowSet> {
        for test in tests {
            rows =
                self.run.select(node, Select { within: Some(&rows), ..Select::new(relation, test.filter()) }).await?;
        }
        Ok(rows)
    }

    /// The fenced tables that the rows which an edge reaches have keys to. A row reached from a tenant names one.
    fn fences<'s>(&'s self, edge: &'s Edge) -> impl Iterator<Item = (&'s RowSet, Vec<&'s Edge>)> {
        let links = &self.run.program.links;
        self.tenants.iter().filter(|(table, _)| edge.reach == Reach::Owned && edge.from != *table).filter_map(
            |(table, tenants)| {
                let ascents = links
                    .keys
                    .iter()
                    .filter(|key| key.node == edge.to)
                    .flat_map(|key| &key.ascents)
                    .map(|&at| &links.edges[at]);
                Some((tenants, ascents.filter(|ascent| ascent.to == *table).collect_vec()))
                    .filter(|(_, ascents)| !ascents.is_empty())
            },
        )
    }

    /// Those of the rows that an edge has led to which it may take.
    pub(super) async fn admit(&self, edge: &Edge, rows: RowSet) -> Result<RowSet> {
        let rows = self.passing(edge.to, edge.link.far().relation, &edge.far_tests, rows).await?;
        self.inside_fences(edge, rows).await
    }

    async fn inside_fences(&self, edge: &Edge, mut rows: RowSet) -> Result<RowSet> {
        for (tenants, ascents) in self.fences(edge).collect_vec() {
            let new = rows.without(&self.rows(Reach::Owned, edge.to));
            let (mut ours, mut theirs) = (RowSetBuilder::default(), RowSetBuilder::default());
            for ascent in ascents {
                for (row, tenant) in self.tested_pairs(ascent, Some(&new)).await? {
                    if tenants.contains(tenant) { ours.push(row) } else { theirs.push(row) }
                }
            }
            rows = rows.without(&theirs.finish().without(&ours.finish()));
        }
        Ok(rows)
    }

    /// The pairs that an edge gives from some rows, or from all.
    pub(super) async fn pairs(&self, edge: &Edge, from: Option<&RowSet>) -> Result<Vec<Pair>> {
        let mut pairs = self.tested_pairs(edge, from).await?;
        if let Some(cap) = &edge.cap {
            pairs = self.capped(edge, cap, pairs).await?;
        }
        if self.fences(edge).next().is_some() {
            let inside = self.inside_fences(edge, pairs.iter().map(|pair| pair.1).collect()).await?;
            pairs.retain(|pair| inside.contains(pair.1));
        }
        Ok(pairs)
    }

    async fn tested_pairs(&self, edge: &Edge, from: Option<&RowSet>) -> Result<Vec<Pair>> {
        let (near, far) = (edge.link.near().relation, edge.link.far().relation);
        let from = from.map(|rows| rows.within(self.run.sources.catalogue(edge.from).ids(near)));
        let from = match from {
            Some(rows) => Some(self.passing(edge.from, near, &edge.near_tests, rows).await?),
            None if edge.near_tests.is_empty() && !self.crosses(edge) => None,
            None => Some(
                self.passing(
                    edge.from,
                    near,
                    &edge.near_tests,
                    self.run.select(edge.from, Select::new(near, Filter::All)).await?,
                )
                .await?,
            ),
        };
        let mut pairs = match &from {
            Some(rows) if self.crosses(edge) => self.pairs_across(edge, rows).await?,
            from => self.link_pairs(edge.to, &edge.link, from.as_ref()).await?,
        };
        if !edge.far_tests.is_empty() {
            let passed = self.passing(edge.to, far, &edge.far_tests, pairs.iter().map(|pair| pair.1).collect()).await?;
            pairs.retain(|pair| passed.contains(pair.1));
        }
        Ok(pairs)
    }

    pub(super) async fn link_pairs(&self, to: Node, link: &Link, from: Option<&RowSet>) -> Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        if !from.is_some_and(RowSet::is_empty) {
            self.run
                .ask(to, self.run.sources.source(to).pairs(link, from, &mut |near, far| pairs.push((near, far))))
                .await?;
        }
        Ok(pairs)
    }

    /// Reads the keys in one database, and looks them up in the other.
    async fn pairs_across(&self, edge: &Edge, from: &RowSet) -> Result<Vec<Pair>> {
        let (sources, far, mut pairs) = (self.run.sources, edge.link.far(), Vec::new());
        for rows in from.split(SCAN_ROWS / 3) {
            let (mut ids, mut tuples) = (Vec::new(), Vec::new());
            let gather = |id, values: Vec<Value>| {
                if !values.contains(&Value::Null) {
                    ids.push(id);
                    tuples.push(values);
                }
            };
            self.run.ask(edge.from, sources.read(edge.from, &rows, &edge.link.near().columns, gather)).await?;
            if !tuples.is_empty() {
                let request =
                    Lookup { relation: far.relation, matcher: Matcher::Columns(&far.columns), tuples: &tuples };
                self.run
                    .ask(
                        edge.to,
                        sources.source(edge.to).lookup(request, &mut |tuple, id| pairs.push((ids[tuple], id))),
                    )
                    .await?;
            }
        }
        Ok(pairs)
    }

    /// Only the children of parents that have too many need to be ranked, and those of many parents at once.
    async fn capped(&self, edge: &Edge, (most, order): &Ranking, mut pairs: Vec<Pair>) -> Result<Vec<Pair>> {
        let most = usize::try_from(*most).unwrap_or(usize::MAX);
        pairs.sort_unstable();
        let (crowded, fitting): (Vec<_>, Vec<_>) =
            pairs.chunk_by(|a, b| a.0 == b.0).partition(|family| family.len() > most);
        let (mut kept, mut crowded) = (fitting.concat(), crowded.into_iter().peekable());
        while crowded.peek().is_some() {
            let mut count = 0;
            let families = crowded.by_ref().take_while_inclusive(|family| {
                count += family.len() as u64;
                count < SCAN_ROWS
            });
            let families = families.collect_vec();
            let rows = families.iter().flat_map(|family| family.iter().map(|pair| pair.1)).collect();
            let sorted = self
                .run
                .ask(edge.to, self.run.sources.source(edge.to).sort(edge.link.far().table(), &rows, order))
                .await?;
            let places: HashMap<_, usize> = sorted.into_iter().zip(0..).collect();
            kept.extend(
                families.iter().flat_map(|family| family.iter().k_smallest_by_key(most, |pair| places.get(&pair.1))),
            );
        }
        Ok(kept)
    }
}
