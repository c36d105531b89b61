//! Finds columns that look like references which the schema does not declare: by name, then by their values.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use dbsubset_model::{ColumnType, ExtractionRule, KeyEnd};
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::{Advice, AdviceKind};
use crate::Result;
use crate::backend::{Direction, Filter, Link, RowSetBuilder, Select};
use crate::extract::polymorphic::plain;
use crate::extract::{Extractor, Node, Sources};

const MOST_CANDIDATES: usize = 300;
const SAMPLE_ROWS: u64 = 200;
/// A few orphans are to be expected where nothing enforces the reference.
const FOUND_PERCENT: u64 = 95;

/// The words of a name, in lower case.
fn words(name: &str) -> Vec<String> {
    cruet::to_snake_case(name).split('_').map(plain).collect()
}

/// Pairs each column that is in no declared key with the table that its name points at.
fn candidates(sources: &Sources) -> Vec<(Node, Node, Link)> {
    let mut found = Vec::new();
    for (controller, source) in sources.list.iter().enumerate() {
        let catalogue = source.catalogue();
        let ends =
            catalogue.keys().map(|(_, key)| &key.child).chain(catalogue.dangling_keys().iter().map(|key| &key.child));
        let in_keys: HashSet<_> =
            ends.flat_map(|end| end.columns.iter().map(|&column| (end.table(), column))).collect();
        let readable = || catalogue.tables().filter(|(_, table)| table.obstacle.is_none());
        let free = readable()
            .flat_map(|(id, table)| table.columns.iter().enumerate().map(move |(at, column)| (id, at, column)));
        let names_key = |name: &str| {
            ["id", "key", "code", "no", "number"]
                .iter()
                .any(|ending| name.len() > ending.len() && name.ends_with(ending))
        };
        let free = free
            .filter(|&(id, at, column)| {
                !column.hidden
                    && !in_keys.contains(&(id, at))
                    && catalogue[id].primary_key != [at]
                    && names_key(&plain(&column.name))
            })
            .collect_vec();
        if free.is_empty() {
            continue;
        }
        // A column for `orders` may be called `orders_id`, `order_id`, or what the key is called if that names it.
        let mut spellings: HashMap<String, Vec<_>> = HashMap::new();
        for (id, table) in readable() {
            let &[key] = &table.primary_key[..] else { continue };
            let (name, key_name) = (plain(&table.name.name), plain(&table.columns[key].name));
            let stems = [
                name.strip_suffix("ies").map(|stem| format!("{stem}y")),
                name.strip_suffix("es").map(str::to_owned),
                name.strip_suffix('s').map(str::to_owned),
                Some(name.clone()),
            ];
            let spell = |stem: String| if key_name.starts_with(&stem) { key_name.clone() } else { stem + &key_name };
            stems
                .into_iter()
                .flatten()
                .filter(|stem| stem.len() > 1)
                .map(spell)
                .unique()
                .for_each(|spelling| spellings.entry(spelling).or_default().push(id));
        }
        for (id, at, column) in free {
            let words = words(&column.name);
            let tables = (0..words.len()).find_map(|skipped| spellings.get(&words[skipped..].concat()));
            let tables = tables
                .cloned()
                .or_else(|| (words == ["parent", "id"] && catalogue[id].primary_key.len() == 1).then(|| vec![id]))
                .unwrap_or_default();
            let near = tables.iter().find(|&&table| catalogue[table].name.schema == catalogue[id].name.schema);
            let Some(&table) = near.or(tables.iter().exactly_one().ok()) else { continue };
            let kinds = [&column.neutral_type, &catalogue[table].columns[catalogue[table].primary_key[0]].neutral_type];
            if discriminant(kinds[0]) == discriminant(kinds[1])
                || kinds.iter().any(|kind| matches!(kind, ColumnType::Any { .. }))
            {
                let (child, parent) = (
                    KeyEnd { relation: id.into(), columns: vec![at] },
                    KeyEnd { relation: table.into(), columns: catalogue[table].primary_key.clone() },
                );
                found.push((
                    sources.node(controller, id),
                    sources.node(controller, table),
                    Link { child, parent, key: None, direction: Direction::Up },
                ));
            }
        }
    }
    found.truncate(MOST_CANDIDATES);
    found
}

/// The tables that advice may read although the search does not.
pub(crate) fn tables_for_advice(sources: &Sources) -> Vec<Node> {
    let keys = sources
        .list
        .iter()
        .enumerate()
        .flat_map(|(at, source)| source.catalogue().keys().map(move |(_, key)| (at, key)));
    let is_part = |&(at, key): &(usize, &dbsubset_model::ForeignKey)| {
        super::gaps::is_part(sources.list[at].catalogue(), &key.child, &key.parent)
    };
    let parts = keys.filter(is_part).map(|(at, key)| sources.node(at, key.child.table())).take(MOST_CANDIDATES);
    candidates(sources).into_iter().flat_map(|(child, parent, _)| [child, parent]).chain(parts).collect()
}

impl Extractor<'_> {
    pub(super) async fn undeclared_references(&self) -> Result<Vec<Advice>> {
        let keys = &self.program.links.keys;
        let is_new = |(child, _, link): &(Node, Node, Link)| {
            !keys.iter().any(|key| key.node == *child && key.child.columns.contains(&link.child.columns[0]))
        };
        let checks = candidates(self.sources)
            .into_iter()
            .filter(is_new)
            .map(|(child, parent, link)| self.confirm(child, parent, link))
            .collect_vec();
        Ok(try_join_all(checks).await?.into_iter().flatten().collect())
    }

    async fn confirm(&self, child: Node, parent: Node, link: Link) -> Result<Option<Advice>> {
        let first = self
            .select(child, Select { limit: Some(SAMPLE_ROWS * 5), ..Select::new(link.child.relation, Filter::All) })
            .await?;
        let filled = self
            .select(
                child,
                Select {
                    within: Some(&first),
                    ..Select::new(link.child.relation, Filter::NotNull(&link.child.columns))
                },
            )
            .await?;
        let (sample, mut with_parent) = (filled.spread(SAMPLE_ROWS), RowSetBuilder::default());
        if sample.is_empty() {
            return Ok(None);
        }
        self.ask(parent, self.sources.source(parent).pairs(&link, Some(&sample), &mut |row, _| with_parent.push(row)))
            .await?;
        let (found, catalogue) = (with_parent.finish().len(), self.sources.catalogue(child));
        let tables = [child, parent];
        let (key, parent) = (catalogue.key_label(&link.child), catalogue.key_label(&link.parent));
        let message = format!(
            "{key} looks like an undeclared reference: {found} of {} sampled values are in {parent}.",
            sample.len()
        );
        Ok((found * 100 >= sample.len() * FOUND_PERCENT).then(|| {
            Advice::new(AdviceKind::UndeclaredReference, message, vec![ExtractionRule::Reference { key, parent }])
                .linking(tables)
        }))
    }
}
