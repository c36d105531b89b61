//! Resolves a target's mask rules, and spreads them over joined columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use dbsubset_model::{Catalogue, Column, ColumnType, Loading, MaskKind, MaskRule, NameError, Table, TableId};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::Masking;
use super::column::{ColumnMask, Results};
use super::json::{self, Path};
use super::kinds::{Masker, takes};
use crate::backend::{Value, listed};
use crate::extract::{Extraction, Sources, Spot, joined};
use crate::shape::Mapping;
use crate::{Error, Notice, Result};

type Rules = Vec<(Option<Path>, MaskKind)>;

/// The masks of one target, by the tables and columns of its source.
#[derive(Default)]
pub(crate) struct Masks {
    pub(super) columns: HashMap<(TableId, usize), Arc<ColumnMask>>,
    pub(super) unmasked: HashSet<(TableId, usize)>,
    pub(super) is_strict: bool,
}

pub(super) fn label(catalogue: &Catalogue, (table, column): (TableId, usize)) -> String {
    format!("{}.{}", catalogue.label(table), catalogue.naming().write(&catalogue[table].columns[column].name))
}

/// Some columns, and their namesakes in every table that inherits them.
pub(super) fn with_heirs(catalogue: &Catalogue, mut open: Vec<(TableId, usize)>) -> Vec<(TableId, usize)> {
    let mut found = HashSet::new();
    while let Some((table, column)) = open.pop() {
        let heirs = catalogue.tables().filter(|(_, it)| it.inherits.contains(&catalogue[table].name));
        let name = &catalogue[table].columns[column].name;
        if found.insert((table, column)) {
            open.extend(heirs.filter_map(|(heir, _)| Some((heir, catalogue.find_column(heir, name)?))));
        }
    }
    found.into_iter().sorted().collect()
}

fn declared_joins(sources: &Sources) -> Vec<[Spot; 2]> {
    let keys = sources
        .list
        .iter()
        .enumerate()
        .flat_map(|(at, source)| source.catalogue().keys().map(move |(_, key)| (at, key)));
    keys.flat_map(|(at, key)| joined([&key.child, &key.parent].map(|end| (sources.node(at, end.table()), end))))
        .collect()
}

impl Masks {
    /// `needs_key` names what a random key would not do for.
    pub(crate) fn resolve(
        masking: &Masking,
        loading: &Loading,
        sources: &Sources,
        feed: usize,
        (mapping, target): (&Mapping, &Catalogue),
        extraction: &Extraction,
        needs_key: Option<&str>,
    ) -> Result<Self> {
        let catalogue = sources.list[feed].catalogue();
        let allowed = loading.unmasked.iter().map(|it| catalogue.resolve_dotted(it)).flatten_ok().try_collect()?;
        let unmasked = with_heirs(catalogue, allowed).into_iter().collect();
        let mut masks = Self { columns: HashMap::new(), unmasked, is_strict: loading.mask_strict };
        if loading.masks.is_empty() {
            return Ok(masks);
        }
        if !extraction.gained.is_empty() {
            return Err(Error::refused(format!(
                "the source has gained columns, which no mask covers: {}",
                listed(&extraction.gained)
            ))
            .advise("Run `refresh` on the extraction set, and mask those that need it."));
        }
        let mut stated: HashMap<Spot, Rules> = HashMap::new();
        for MaskRule { column, kind, .. } in &loading.masks {
            let (column, path) = json::split_path(column);
            for (table, column) in with_heirs(catalogue, catalogue.resolve_dotted(column)?) {
                stated.entry((sources.node(feed, table), column)).or_default().push((path.clone(), kind.clone()));
            }
        }
        let key = masking.key(needs_key)?;
        let joins = [declared_joins(sources), extraction.joins.clone()].concat();
        let spots = joins.iter().flatten().chain(stated.keys()).copied().sorted().dedup().collect_vec();
        let (mut groups, position) = (UnionFind::new(spots.len()), |spot: &Spot| spots.partition_point(|it| it < spot));
        joins.iter().for_each(|[a, b]| _ = groups.union(position(a), position(b)));
        for (_, group) in
            spots.iter().copied().into_group_map_by(|spot| groups.find(position(spot))).into_iter().sorted()
        {
            let name = |&(node, column): &Spot| label(sources.catalogue(node), (sources.locate(node).1, column));
            let rules = group.iter().filter_map(|spot| stated.get(spot)).flatten().unique().cloned().collect_vec();
            let Some(first) = group.iter().find(|spot| stated.contains_key(spot)) else { continue };
            if let Some((_, kind)) = rules.iter().duplicates_by(|(path, _)| path).next() {
                let advice =
                    "Give it one kind. Columns that keys join are masked alike, so one rule is enough for them all.";
                return Err(Error::invalid(format!("{} has two kinds of mask, of which one is {kind}", name(first)))
                    .advise(advice));
            }
            let own = group.iter().map(|&(node, column)| (sources.table(node), column)).collect_vec();
            let fed = group.iter().map(|&(node, column)| (sources.locate(node), column)).filter(|it| it.0.0 == feed);
            let twins = fed.filter_map(|((_, table), column)| mapping.twin(table, column, target)).collect_vec();
            let maskers: Vec<_> = rules
                .iter()
                .map(|(path, kind)| {
                    Ok::<_, Error>((path.clone(), masker(masking, key, [&own, &twins], path.as_ref(), kind)?))
                })
                .try_collect()?;
            let results = maskers.iter().any(|(path, it)| it.distinct && path.is_none()).then(Results::default);
            for spot @ &(node, column) in &group {
                let own = &sources.table(node).columns[column];
                let refuse = |cause: String| {
                    Error::invalid(format!("{}: {cause}", name(spot))).advise("Choose another mask for it.")
                };
                let mask = ColumnMask::new(own, maskers.clone(), results.clone());
                maskers
                    .iter()
                    .try_for_each(|(path, masker)| check(own, path.is_some(), masker, &mask))
                    .map_err(refuse)?;
                let (controller, table) = sources.locate(node);
                if controller == feed {
                    masks.columns.insert((table, column), Arc::new(mask));
                }
            }
        }
        // A table does not inherit its parent's keys, but holds the same kind of values.
        for (spot, mask) in masks.columns.clone().into_iter().sorted_by_key(|(spot, _)| *spot) {
            with_heirs(catalogue, vec![spot])
                .into_iter()
                .for_each(|heir| _ = masks.columns.entry(heir).or_insert(mask.clone()));
        }
        Ok(masks)
    }

    /// A path that no document has may be misspelt.
    pub(crate) fn unmet_paths(&self, catalogue: &Catalogue) -> Vec<Notice> {
        let used =
            self.columns.iter().filter(|(_, mask)| mask.is_used.load(Ordering::Relaxed)).sorted_by_key(|it| it.0);
        let places = used.flat_map(|(spot, mask)| mask.places.iter().map(move |place| (spot, place)));
        let unmet = places.filter(|(_, place)| !place.is_met.load(Ordering::Relaxed));
        let notice =
            |spot, path: &Path| Notice::MaskUnused { place: format!("{}->{}", label(catalogue, spot), path.join(".")) };
        unmet
            .filter_map(|(spot, place)| Some(notice(*spot, place.path.as_ref().filter(|it| !it.is_empty())?)))
            .collect()
    }
}

/// A masker whose results fit every column of a group, and the `twins` that those go to in a prepared target.
fn masker(
    masking: &Masking,
    key: [u8; 32],
    [group, twins]: [&[(&Table, usize)]; 2],
    path: Option<&Path>,
    kind: &MaskKind,
) -> Result<Masker> {
    let custom = match kind {
        MaskKind::Custom(name) => Some(
            masking
                .custom
                .get(name)
                .ok_or_else(|| NameError::unknown("custom mask", name, masking.custom.keys().cloned()))?
                .clone(),
        ),
        _ => None,
    };
    // One kind's results must say nothing of another's.
    let key = blake3::keyed_hash(&key, kind.to_string().as_bytes()).into();
    let mut masker = Masker {
        kind: kind.clone(),
        custom,
        key,
        length: usize::MAX,
        digits: None,
        bits: 64,
        distinct: false,
        ignores_case: false,
        ignores_padding: false,
    };
    if let Some(path) = path {
        // A path without a name may lead to any key.
        let inner = path.iter().rfind(|step| !step.starts_with('*')).map(String::as_str);
        masker.distinct = group.iter().chain(twins).any(|(table, at)| table.keeps_apart(*at, inner));
        return Ok(masker);
    }
    for &(table, at) in group.iter().chain(twins) {
        masker.distinct |= group.len() > 1 || table.keeps_apart(at, None);
        match table.columns[at].neutral_type {
            ColumnType::Text { length } => {
                let length = length.map(|it| it as usize).or(table.columns[at].stated_size());
                masker.length = masker.length.min(length.unwrap_or(usize::MAX));
            }
            ColumnType::Integer { bits } => masker.bits = masker.bits.min(bits),
            _ => {}
        }
    }
    for &(table, at) in group {
        masker.ignores_padding |= table.columns[at].ignores_padding;
        masker.ignores_case |= table.columns[at].ignores_case;
        match table.columns[at].neutral_type {
            ColumnType::Text { .. } | ColumnType::Integer { .. } => {}
            ColumnType::Real { bits } => masker.bits = masker.bits.min(bits),
            ColumnType::Decimal { digits } => masker.digits = masker.digits.into_iter().chain(digits).min(),
            _ => masker.digits = masker.digits.or(table.columns[at].stated_digits()),
        }
    }
    Ok(masker)
}

fn check(column: &Column, is_inside: bool, masker: &Masker, mask: &ColumnMask) -> Result<(), String> {
    let (kind, holds_json) = (
        &masker.kind,
        matches!(column.neutral_type, ColumnType::Json | ColumnType::Text { .. } | ColumnType::Any { .. }),
    );
    match kind {
        _ if is_inside && !holds_json => {
            Err(format!("it is {}, which has no JSON to follow a path in", column.native_type))
        }
        MaskKind::Constant(_) | MaskKind::Redact if masker.distinct => {
            Err(format!("it is a key or is joined to one, and {kind} makes all values equal"))
        }
        _ if is_inside => Ok(()),
        _ if !takes(column, kind) => {
            Err(format!("it is {}, which cannot hold the results of {kind}", column.native_type))
        }
        MaskKind::Null if !column.nullable => Err("it may not be NULL".to_owned()),
        MaskKind::Constant(_) => {
            mask.apply(&mut Value::Integer(0)).map_err(|cause| format!("the constant does not fit: {cause}"))
        }
        _ => Ok(()),
    }
}
