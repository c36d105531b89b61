//! Says what may be wrong with a selection, and which option mends it.

mod explosion;
mod gaps;
mod references;

use std::cmp::Reverse;
use std::fmt;

use dbsubset_model::{ExtractionRule, Reach};
use futures_util::future::try_join3;
use itertools::Itertools;
use serde::Serialize;

use super::links::Edge;
use super::{Extractor, Found, Node};
use crate::Result;
use crate::backend::{Size, listed};
pub(crate) use references::tables_for_advice;

/// Scanning a table of this many rows is worth avoiding, if the key led to no more than this part of them.
const SLOW_SCAN: (u64, u64) = (100_000, 10);

/// What a piece of [`Advice`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdviceKind {
    /// The subset is over half of the source.
    Large,
    /// A key makes the subset explode.
    Explosion,
    /// Nothing reaches some tables.
    Unreached,
    /// Needed rows come with only some or none of their parts.
    MissingParts,
    /// A partition lacks a key that its siblings have.
    PartitionKey,
    /// A column looks like a reference that the schema does not declare.
    UndeclaredReference,
    /// A missing index made the search slow.
    MissingIndex,
}

/// A change to the selection that may be wanted.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What it is about.
    pub kind: AdviceKind,
    /// What was found.
    pub message: String,
    /// The rules that act on it.
    #[serde(skip)]
    pub rules: Vec<ExtractionRule>,
    /// The same rules as options of the command line, quoted for a shell.
    pub option: Option<String>,
    /// A statement that acts on it, for the source's owner to run.
    pub statement: Option<String>,
    /// The tables that its rules would link.
    #[serde(skip)]
    tables: Vec<Node>,
}

impl Advice {
    fn new(kind: AdviceKind, message: String, rules: Vec<ExtractionRule>) -> Self {
        let words = |rule: &ExtractionRule| match rule {
            ExtractionRule::AllRows(table) => Some(option(&["--all", table])),
            ExtractionRule::Skip(key) => Some(option(&["--skip", key])),
            ExtractionRule::Cut(key) => Some(option(&["--cut", key])),
            ExtractionRule::Follow(key) => Some(option(&["--follow", key])),
            ExtractionRule::Reference { key, parent } => Some(option(&["--reference", key, parent])),
            _ => None,
        };
        let option = (!rules.is_empty()).then(|| rules.iter().filter_map(words).join(" "));
        Self { kind, message, rules, option, statement: None, tables: Vec::new() }
    }

    /// Makes [`Advice::option`] the elements to add to a set file, beside which options cannot be given.
    pub fn word_for_set(&mut self) {
        self.option = self.option.is_some().then(|| self.rules.iter().map(ExtractionRule::to_xml).join(" "));
    }

    fn linking(self, tables: [Node; 2]) -> Self {
        Self { tables: tables.into(), ..self }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.option.iter().chain(&self.statement).try_for_each(|remedy| write!(f, "\n    {remedy}"))
    }
}

/// Words as a shell takes them.
pub(super) fn option(words: &[&str]) -> String {
    shlex::try_join(words.iter().copied()).unwrap_or_else(|_| words.join(" "))
}

impl Extractor<'_> {
    /// The advice that costs no further query.
    pub(super) fn quick_advice(&self, found: &Found, sizes: &[Size]) -> Vec<Advice> {
        let large = self.too_large(found, sizes);
        let explosion = self.suspected_explosion(found, large.is_some());
        [
            Vec::from_iter(large),
            explosion,
            self.lacking_partitions(),
            self.unreached(found, sizes, &[]),
            self.missing_indexes(found, sizes),
        ]
        .concat()
    }

    pub(super) async fn full_advice(&self, found: &Found<'_>, sizes: &[Size]) -> Result<Vec<Advice>> {
        let (explosion, parts, references) =
            try_join3(self.explosion(found), self.missing_parts(found), self.undeclared_references()).await?;
        let large = Vec::from_iter(self.too_large(found, sizes));
        // A table that a missing link would reach should not be offered whole as well.
        let linked = references.iter().chain(&parts).flat_map(|advice| advice.tables.clone()).collect_vec();
        Ok([
            large,
            explosion,
            self.lacking_partitions(),
            references,
            parts,
            self.unreached(found, sizes, &linked),
            self.missing_indexes(found, sizes),
        ]
        .concat())
    }

    fn too_large(&self, found: &Found, sizes: &[Size]) -> Option<Advice> {
        let chosen = found.search.total(Reach::Needed);
        let all: u64 = sizes
            .iter()
            .enumerate()
            .filter(|(node, _)| !self.program.histories.contains(node))
            .map(|(node, size)| size.rows.max(found.search.rows(Reach::Needed, node).len()))
            .sum();
        let message = || format!("The subset is about {}% of the source.", (chosen * 100 + all / 2) / all);
        (chosen * 2 > all).then(|| Advice::new(AdviceKind::Large, message(), Vec::new()))
    }

    fn missing_indexes(&self, found: &Found, sizes: &[Size]) -> Vec<Advice> {
        let (edges, search) = (&self.program.links.edges, &found.search);
        let is_slow = |&(at, edge): &(usize, &Edge)| {
            let rows = sizes[edge.to].rows;
            !search.time(at).is_zero()
                && rows >= SLOW_SCAN.0
                && search.reached(at).len() <= rows / SLOW_SCAN.1
                && !search.is_indexed(at)
        };
        let slow = edges.iter().enumerate().filter(is_slow).sorted_by_key(|&(at, _)| Reverse(search.time(at)));
        let advise = |(at, edge): (usize, &Edge)| {
            let (key, seconds) =
                (self.sources.catalogue(edge.to).key_label(edge.link.far()), search.time(at).as_secs_f64());
            let message = format!(
                "{key} has no index that fits, so the search read the whole table ({seconds:.2} s). In the source:"
            );
            Advice {
                statement: self.sources.source(edge.to).index_statement(edge.link.far()),
                ..Advice::new(AdviceKind::MissingIndex, message, Vec::new())
            }
        };
        slow.unique_by(|(_, edge)| (edge.to, edge.link.far())).map(advise).collect()
    }
}
