//! Finds what a subset lacks: whole tables, the parts of needed rows, and rows of a partition without its keys.

use dbsubset_model::{Catalogue, ExtractionRule, KeyEnd, Reach, Relation};
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::{Advice, AdviceKind, listed};
use crate::Result;
use crate::backend::Size;
use crate::extract::links::{Edge, Key};
use crate::extract::polymorphic::plain;
use crate::extract::{Extractor, Found, Node};
use crate::graph::spread;

/// A table of up to this many rows is harmless to take whole, unless it references the seeds' tables.
const SMALL_TABLE: u64 = 1_000;
/// One of up to this many is harmless even then.
const TINY_TABLE: u64 = 10;
/// How many needed rows are checked for their parts.
const CHECKED_PARENTS: u64 = 200;
/// A row with more children than this on average is a collection of them, not a whole with parts.
const MOST_PARTS: u64 = 50;

/// Whether a child looks like a part of its parent: it is numbered within it, or named after it.
pub(super) fn is_part(catalogue: &Catalogue, key: &KeyEnd, referenced: &KeyEnd) -> bool {
    let (parent, child) = (&catalogue[referenced.table()], &catalogue[key.table()]);
    let (name, stem) = (plain(&child.name.name), plain(&parent.name.name));
    let rest = name.strip_prefix(stem.trim_end_matches('s'));
    let is_named_after = rest.is_some_and(|rest| rest.starts_with(char::is_alphabetic))
        && key.columns.iter().all(|&at| !child.columns[at].nullable);
    key.table() != referenced.table() && (child.primary_key.starts_with(&key.columns) || is_named_after)
}

impl Extractor<'_> {
    pub(super) fn unreached(&self, found: &Found, sizes: &[Size], linked: &[Node]) -> Vec<Advice> {
        let descended = self.program.descended();
        let is_empty = |&node: &Node| {
            !descended[node] && sizes[node].rows > 0 && found.search.rows(Reach::Needed, node).is_empty()
        };
        let is_data = |node: &Node| {
            !linked.contains(node)
                && !self.program.histories.contains(node)
                && self.sources.table(*node).obstacle.is_none()
                && !self.program.expectations.iter().any(|it| it.1 == *node)
        };
        let mut brings_seeds = vec![false; descended.len()];
        self.program.seeded().for_each(|node| brings_seeds[node] = true);
        spread(&mut brings_seeds, self.program.links.enabled(Reach::Needed).map(|(_, edge)| (edge.to, edge.from)));
        let is_harmless = |&node: &Node| sizes[node].rows <= if brings_seeds[node] { TINY_TABLE } else { SMALL_TABLE };
        let (harmless, others): (Vec<_>, Vec<_>) =
            (0..descended.len()).filter(is_empty).filter(is_data).partition(is_harmless);
        let [harmless, others] =
            [harmless, others].map(|nodes| nodes.into_iter().map(|node| self.sources.label(node)).collect_vec());
        let mut advice = Vec::new();
        if !harmless.is_empty() {
            let message =
                format!("Nothing reaches these small tables, which are harmless to take whole: {}.", listed(&harmless));
            advice.push(Advice::new(
                AdviceKind::Unreached,
                message,
                harmless.into_iter().map(ExtractionRule::AllRows).collect(),
            ));
        }
        if !others.is_empty() {
            let message = format!(
                "Nothing reaches these tables, and whole they would bring much: {}. Give them seeds if you need them.",
                listed(&others)
            );
            advice.push(Advice::new(AdviceKind::Unreached, message, Vec::new()));
        }
        advice
    }

    pub(super) async fn missing_parts(&self, found: &Found<'_>) -> Result<Vec<Advice>> {
        let links = &self.program.links;
        let has_needed =
            |node| found.search.rows(Reach::Needed, node).len() > found.search.rows(Reach::Owned, node).len();
        let descents =
            links.keys.iter().filter_map(|key| Some((key, &links.edges[*key.descents.iter().exactly_one().ok()?])));
        let open = descents.filter(|(_, edge)| {
            edge.enabled
                && has_needed(edge.from)
                && found.search.is_plain(edge)
                && self.sources.is_pinned(edge.to)
                && is_part(self.sources.catalogue(edge.to), &edge.link.child, &edge.link.parent)
        });
        let checks = open.map(|(key, edge)| self.check_parts(found, key, edge)).collect_vec();
        Ok(try_join_all(checks).await?.into_iter().flatten().collect())
    }

    async fn check_parts(&self, found: &Found<'_>, key: &Key, edge: &Edge) -> Result<Option<Advice>> {
        let (search, catalogue) = (&found.search, self.sources.catalogue(edge.to));
        let needed = search.rows(Reach::Needed, edge.from).without(&search.rows(Reach::Owned, edge.from));
        let (checked, chosen) = (needed.spread(CHECKED_PARENTS), search.rows(Reach::Needed, edge.to));
        let (parents, children) = (self.sources.size(edge.from).rows, self.sources.size(edge.to).rows);
        if children > parents.max(1) * MOST_PARTS {
            return Ok(None);
        }
        let missing =
            search.pairs(edge, Some(&checked)).await?.into_iter().filter(|pair| !chosen.contains(pair.1)).collect_vec();
        let lacking = missing.iter().map(|pair| pair.0).unique().count();
        let among = if checked.len() < needed.len() {
            format!("a sample of {}", checked.len())
        } else {
            checked.len().to_string()
        };
        let (parent, child) = (self.sources.label(edge.from), self.sources.label(edge.to));
        let message =
            format!("{lacking} of {among} needed rows of {parent} come without some or all of their rows in {child}.");
        Ok((lacking > 0).then(|| {
            Advice::new(
                AdviceKind::MissingParts,
                message,
                vec![ExtractionRule::Follow(catalogue.key_label(&key.child))],
            )
            .linking([edge.from, edge.to])
        }))
    }

    pub(super) fn lacking_partitions(&self) -> Vec<Advice> {
        let links = &self.program.links;
        let keys = links.keys.iter().filter(|key| !self.sources.table(key.node).partitions.is_empty());
        let ascents = keys.filter_map(|key| Some(&links.edges[*key.ascents.iter().exactly_one().ok()?])).collect_vec();
        let mut lacking = Vec::new();
        for model in ascents.iter().unique_by(|edge| (edge.from, &edge.link.child.columns, &edge.link.parent)) {
            let (catalogue, table) = (self.sources.catalogue(model.from), model.link.child.table());
            let twins = ascents.iter().filter(|it| {
                it.from == model.from
                    && it.link.child.columns == model.link.child.columns
                    && it.link.parent == model.link.parent
            });
            let covered = twins.map(|edge| catalogue.ids(edge.link.child.relation)).collect_vec();
            let partitions = &catalogue[table].partitions;
            for (at, partition) in partitions.iter().enumerate() {
                // Partitions come parents first, so one that has partitions of its own is followed by one inside it.
                let is_leaf = partitions.get(at + 1).is_none_or(|next| next.ids.start() >= partition.ids.end());
                if is_leaf
                    && !covered
                        .iter()
                        .any(|ids| ids.contains(partition.ids.start()) && ids.contains(partition.ids.end()))
                {
                    let child = KeyEnd {
                        relation: Relation { table, partition: Some(at) },
                        columns: model.link.child.columns.clone(),
                    };
                    let rule = ExtractionRule::Reference {
                        key: catalogue.key_label(&child),
                        parent: catalogue.key_label(&model.link.parent),
                    };
                    lacking.push((catalogue.label(child.relation), rule));
                }
            }
        }
        if lacking.is_empty() {
            return Vec::new();
        }
        let (partitions, rules): (Vec<_>, Vec<_>) = lacking.into_iter().unzip();
        let message = format!(
            "These partitions lack keys that their siblings have, so their rows are not found: {}.",
            listed(&partitions.into_iter().unique().collect_vec())
        );
        vec![Advice::new(AdviceKind::PartitionKey, message, rules)]
    }
}
