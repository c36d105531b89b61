//! Runs the selections of stages 1 and 3.

use std::sync::Mutex;

use dbsubset_model::{KeyList, Keys, RuleLabel, Stage};
use itertools::Itertools;

use super::key_values::{for_column, for_placeholder};
use super::program::{Program, Selection};
use super::{Extractor, Node};
use crate::backend::{Filter, Lookup, Matcher, RowSet, RowSetBuilder, Select, Value, locked};
use crate::{Notice, Result};

const TUPLES_PER_LOOKUP: usize = 50_000;
const EXAMPLES: usize = 5;

/// What the selections gave, by node.
pub(super) struct Selected {
    pub(super) seeds: Vec<RowSet>,
    pub(super) needed: Vec<RowSet>,
    /// The rows of each selection, in the program's order.
    pub(super) by_selection: Vec<RowSet>,
}

impl Selected {
    /// Each fenced table, and its tenants.
    pub(super) fn tenants(&self, program: &Program) -> Vec<(Node, RowSet)> {
        program.tenants.iter().map(|(_, node)| *node).unique().map(|node| (node, self.seeds[node].clone())).collect()
    }
}

impl Extractor<'_> {
    pub(super) async fn run_selections(&self) -> Result<Selected> {
        let selections = &self.program.selections;
        let found = selections.iter().map(|_| Mutex::new(RowSet::default())).collect_vec();
        for stage in [Some(Stage::First), None, Some(Stage::Third)] {
            let mut rules = Vec::new();
            for (selection, found) in selections.iter().zip(&found).filter(|(selection, _)| selection.stage == stage) {
                let work = async move {
                    let rows = self.run_selection(selection).await?;
                    *locked(found) = rows;
                    Ok(locked(found).len())
                };
                rules.push((selection.rule, self.progress.rule(selection.rule, selection.description.clone(), work)));
            }
            self.scheduler.run_blocks(rules).await?;
        }
        let empty = vec![RowSet::default(); self.sources.node_count()];
        let mut selected = Selected {
            seeds: empty.clone(),
            needed: empty,
            by_selection: found.iter().map(|rows| std::mem::take(&mut *locked(rows))).collect(),
        };
        for (selection, rows) in selections.iter().zip(&selected.by_selection) {
            (if selection.stage == Some(Stage::First) { &mut selected.seeds } else { &mut selected.needed })
                [selection.node]
                .add(rows);
        }
        for &(rule, node, relation, sample) in &self.program.samples {
            let work = async {
                let inside = selected.seeds[node].within(self.sources.catalogue(node).ids(relation));
                let taken = self.sample(node, &inside, sample).await?;
                selected.seeds[node] = selected.seeds[node].without(&inside.without(&taken));
                Ok(taken.len())
            };
            self.progress
                .rule(rule, format!("Sample of {}", self.sources.catalogue(node).label(relation)), work)
                .await?;
        }
        Ok(selected)
    }

    async fn run_selection(&self, selection: &Selection<'_>) -> Result<RowSet> {
        let rows = match (selection.predicate, selection.keys) {
            (_, Some(list)) => self.look_up_list(selection, list).await?,
            (Some(predicate), None) if !selection.placeholders.is_empty() => {
                let tuple =
                    selection.placeholders.iter().map(|name| self.parameter(name).unwrap_or(Value::Null)).collect();
                let mut rows = RowSetBuilder::default();
                self.look_up(selection, Matcher::Predicate(predicate), &[tuple], &mut rows).await?;
                rows.finish()
            }
            (predicate, None) => {
                let limit = selection.most.map(|most| most.saturating_add(1));
                let rows = self
                    .select(
                        selection.node,
                        Select {
                            limit,
                            ..Select::new(selection.relation, predicate.map_or(Filter::All, Filter::Predicate))
                        },
                    )
                    .await?;
                if Some(rows.len()) == limit { RowSet::default() } else { rows }
            }
        };
        match selection.sample {
            Some(sample) => self.sample(selection.node, &rows, sample).await,
            None => Ok(rows),
        }
    }

    fn parameter(&self, name: &str) -> Option<Value> {
        self.set.parameters.iter().find(|(given, _)| given == name).map(|(_, text)| for_placeholder(text))
    }

    /// Says which tuples matched a row.
    async fn look_up(
        &self,
        selection: &Selection<'_>,
        matcher: Matcher<'_>,
        tuples: &[Vec<Value>],
        rows: &mut RowSetBuilder,
    ) -> Result<Vec<bool>> {
        let mut matched = vec![false; tuples.len()];
        if !tuples.is_empty() {
            let mut sink = |tuple: usize, id| {
                matched[tuple] = true;
                rows.push(id);
            };
            let request = Lookup { relation: selection.relation, matcher, tuples };
            self.ask(selection.node, self.sources.source(selection.node).lookup(request, &mut sink)).await?;
        }
        Ok(matched)
    }

    async fn look_up_list(&self, selection: &Selection<'_>, list: &KeyList) -> Result<RowSet> {
        let columns = &self.sources.table(selection.node).columns;
        let names = match selection.predicate {
            Some(_) => {
                selection.placeholders.iter().filter(|name| self.parameter(name).is_none()).cloned().collect_vec()
            }
            None => columns.iter().map(|column| column.name.clone()).collect(),
        };
        let keys: Keys = list.read(&names)?;
        if !keys.ignored.is_empty() {
            self.progress.notice(Notice::IgnoredColumns { list: list.to_string(), columns: keys.ignored.clone() });
        }
        if let Some(missing) = (0..names.len()).find(|at| selection.predicate.is_some() && !keys.columns.contains(at)) {
            return Err(list
                .error(None, format!("its header has no column for the placeholder :{}", names[missing]))
                .into());
        }
        // A text may have a second reading, which is tried if the first matches nothing.
        let tuple = |line: u64, texts: &[&str], second: bool| -> Result<Vec<Value>> {
            let listed = |name: &String| {
                keys.columns
                    .iter()
                    .position(|&at| names[at] == *name)
                    .map(|at| for_placeholder(if second { texts[at].trim() } else { texts[at] }))
            };
            if selection.predicate.is_some() {
                return Ok(selection
                    .placeholders
                    .iter()
                    .filter_map(|name| listed(name).or_else(|| self.parameter(name)))
                    .collect());
            }
            let value = |(&at, text): (&usize, &&str)| {
                for_column(text, &columns[at], second).map_err(|cause| list.error(Some(line), cause).into())
            };
            keys.columns.iter().zip(texts).map(value).collect()
        };
        let matcher = selection.predicate.map_or(Matcher::Columns(&keys.columns), Matcher::Predicate);
        let (mut rows, mut remaining, mut unmatched, mut examples) =
            (RowSetBuilder::default(), keys.rows(), 0, Vec::new());
        while remaining.len() > 0 {
            let mut open = remaining.by_ref().take(TUPLES_PER_LOOKUP).collect_vec();
            let mut tried = Vec::new();
            for second in [false, true] {
                let tuples: Vec<_> = open.iter().map(|(line, texts)| tuple(*line, texts, second)).try_collect()?;
                let matched = if tuples == tried {
                    vec![false; tuples.len()]
                } else {
                    self.look_up(selection, matcher, &tuples, &mut rows).await?
                };
                (open, tried) = open
                    .into_iter()
                    .zip(tuples)
                    .zip(matched)
                    .filter(|(_, matched)| !matched)
                    .map(|(left, _)| left)
                    .unzip();
            }
            unmatched += open.len() as u64;
            let room = EXAMPLES - examples.len();
            examples.extend(open.iter().take(room).map(|(line, texts)| {
                format!(
                    "{} on line {line}",
                    if self.progress.hides_values() { "***".to_owned() } else { texts.join(", ") }
                )
            }));
        }
        if unmatched > 0 {
            self.progress.notice(Notice::UnmatchedKeys { list: list.to_string(), lines: unmatched, examples });
        }
        Ok(rows.finish())
    }

    /// The selection that gave a row, as a seed or else as a needed row.
    pub(super) fn selection_of(
        &self,
        selected: &Selected,
        node: Node,
        id: u64,
        as_seed: bool,
    ) -> Option<(RuleLabel, &str)> {
        let mut all = self.program.selections.iter().zip(&selected.by_selection);
        let (selection, _) =
            all.find(|(it, rows)| it.node == node && (it.stage == Some(Stage::First)) == as_seed && rows.contains(id))?;
        Some((selection.rule, &selection.description))
    }
}
