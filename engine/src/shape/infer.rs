//! Finds a type for each column whose own does not settle it, from the values of its chosen rows.

use std::collections::HashMap;

use dbsubset_model::{Column, ColumnType, Table, TableId};
use itertools::Itertools;

use super::Mapping;
use super::fit::Fit;
use crate::backend::{Details, Output, RowSet, Value};
use crate::event::Progress;
use crate::extract::{Node, Sources};
use crate::{Notice, Result};

#[derive(Default)]
struct Seen {
    integer: bool,
    real: bool,
    text: bool,
    bytes: bool,
}

/// Wide decimal keys get the first of these that holds their values, since as text 1 and 1.0 would not match.
const NARROW_DECIMALS: [(u16, i16); 3] = [(18, 0), (15, 2), (15, 6)];

/// The types of those of a table's columns whose values decide. One that has nothing to go by is left out.
pub(super) async fn types(
    sources: &Sources,
    node: Node,
    rows: &RowSet,
    details: &Details,
    mapping: &Mapping,
    progress: &Progress,
) -> Result<HashMap<(TableId, usize), ColumnType>> {
    let (Table { columns, primary_key, .. }, table) = (sources.table(node), sources.locate(node).1);
    let ends = || sources.catalogue(node).keys().flat_map(|(_, key)| [&key.child, &key.parent]);
    let is_key =
        |at: &usize| primary_key.contains(at) || ends().any(|end| end.table() == table && end.columns.contains(at));
    let candidates = |at: usize| match (details.intended.get(&(table, at)), &columns[at].neutral_type) {
        (Some(intended), _) => Some(vec![intended.clone()]),
        (_, ColumnType::Any { .. }) => Some(Vec::new()),
        (_, own @ ColumnType::Decimal { digits })
            if mapping.capabilities.spells_wide_decimals && digits.is_none_or(|it| it.0 > 15) && is_key(&at) =>
        {
            Some(
                NARROW_DECIMALS
                    .map(|it| ColumnType::Decimal { digits: Some(it) })
                    .into_iter()
                    .chain([own.clone()])
                    .collect(),
            )
        }
        _ => None,
    };
    let fit =
        |at: usize, kind: ColumnType| (Fit::new(&columns[at].neutral_type, &Column::new("", kind.clone(), "")), kind);
    let state = |at| Some((at, (candidates(at)?.into_iter().map(|kind| fit(at, kind)).collect_vec(), Seen::default())));
    let (open, mut states): (Vec<_>, Vec<_>) = (0..columns.len()).filter_map(state).unzip();
    let look = |_, values: Vec<Value>| {
        for (value, (candidates, seen)) in values.into_iter().zip(&mut states) {
            match value {
                Value::Null => continue,
                Value::Integer(_) => seen.integer = true,
                Value::Real(_) | Value::Decimal(_) => seen.real = true,
                Value::Bytes(_) => seen.bytes = true,
                _ => seen.text = true,
            }
            candidates.retain(|(fit, _)| fit.apply(&mut value.clone()).is_ok());
        }
    };
    if !open.is_empty() {
        let replaced = |at: &usize| mapping.edits.get(&table)?.replaced.get(at).cloned();
        let outputs = open.iter().map(|at| replaced(at).unwrap_or(Output::Column(*at))).collect();
        let outcome = sources.read_outputs(node, rows, outputs, look).await;
        outcome.map_err(|error| progress.scrub_row(error))?;
    }
    let mut types = HashMap::new();
    for (at, (candidates, seen)) in open.into_iter().zip(states) {
        let kind = match (candidates.into_iter().next(), &seen) {
            (Some((_, kind)), _) => kind,
            (_, Seen { bytes: true, .. }) => ColumnType::Bytes,
            (_, Seen { text: true, .. }) => ColumnType::Text { length: None },
            (_, Seen { integer: true, real: true, .. }) => ColumnType::Decimal { digits: None },
            (_, Seen { real: true, .. }) => ColumnType::Real { bits: 64 },
            (_, Seen { integer: true, .. }) => ColumnType::Integer { bits: 64 },
            _ => continue,
        };
        if seen.text
            && (kind == ColumnType::Bytes || (seen.integer || seen.real) && matches!(kind, ColumnType::Text { .. }))
        {
            let message = format!(
                "{}.{} holds values of other types too, and gets them all as {kind}",
                sources.label(node),
                columns[at].name
            );
            progress.notice(Notice::Backend { message });
        }
        types.insert((table, at), kind);
    }
    Ok(types)
}
