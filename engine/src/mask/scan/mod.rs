//! Finds the columns that look personal or secret, by their names and a sample of their values.

mod clues;
mod places;

use std::collections::HashSet;

use dbsubset_model::{Catalogue, Column, ColumnType, ExtractionSet, KeyEnd, MaskKind, MaskRule, Scheduler, TableId};
use futures_util::future::try_join_all;
use itertools::Itertools;
use serde::Serialize;

use super::exposure::may_hold_text;
use super::json::split_path;
use super::kinds::{suits, takes};
use super::rules::{label, with_heirs};
use crate::backend::{Filter, Select, Value};
use crate::extract::{Node, Sources, is_migration_history};
use crate::runner::Run;
use crate::{Error, Notice, Result, Runner};
use clues::{by_name, by_values};
use places::Places;

const SAMPLE_ROWS: u64 = 200;
/// In a key of fewer characters, a kind that is not one-to-one could give two values one result.
const SHORT_KEY: usize = 20;
const BY_NAME: &str = "its name";
const BY_VALUES: &str = "its values";

/// A column that [`Runner::scan`] would mask. It holds none of the values.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The proposed mask.
    #[serde(flatten)]
    pub rule: MaskRule,
    /// What gave the column away.
    pub reason: &'static str,
}

/// The proposed kind, or the nearest that the column can take.
fn suited(kind: MaskKind, column: &Column, is_key: bool) -> Option<MaskKind> {
    let meant = column.meant();
    let emptied = || match meant {
        _ if is_key => None,
        _ if column.nullable => Some(MaskKind::Null),
        ColumnType::Array(_) => Some(MaskKind::Constant("{}".to_owned())),
        _ => None,
    };
    match meant {
        _ if column.is_enumerated => None,
        ColumnType::Text { .. } if is_key && column.stated_size().is_some_and(|it| it < SHORT_KEY) => {
            Some(if matches!(kind, MaskKind::Phone | MaskKind::Postcode) { kind } else { MaskKind::Shape })
        }
        ColumnType::Text { .. } | ColumnType::Any { .. } | ColumnType::Json => {
            Some(kind).filter(|it| takes(column, it)).or(Some(MaskKind::Shape))
        }
        ColumnType::Bytes => emptied().or(Some(MaskKind::Hash)),
        ColumnType::Other if kind == MaskKind::Ip => Some(kind),
        ColumnType::Array(_) | ColumnType::Other => emptied(),
        // Its days are not written as a mask can read them.
        ColumnType::Date | ColumnType::Timestamp { .. } if kind == MaskKind::Shape && *meant != column.neutral_type => {
            emptied().or(Some(kind))
        }
        other => Some(kind).filter(|it| suits(it, other)),
    }
}

/// The findings of a table, each with the position of its column.
fn judge(catalogue: &Catalogue, id: TableId, samples: &[Vec<String>]) -> Vec<(usize, Finding)> {
    let (table, name) = (&catalogue[id], &catalogue[id].name.name);
    let finding = |at: usize, path: Option<String>, kind, reason| {
        let written = label(catalogue, (id, at)) + &path.map(|it| format!("->{it}")).unwrap_or_default();
        (at, Finding { rule: MaskRule::new(written, kind), reason })
    };
    let mut findings = Vec::new();
    for (at, (column, texts)) in table.columns.iter().zip(samples).enumerate() {
        let has = |end: &KeyEnd| end.table() == id && end.columns.contains(&at);
        // A referencing column gets its parent's mask.
        if column.generated || column.derived || catalogue.keys().any(|(_, key)| has(&key.child)) {
            continue;
        }
        let (named, is_json) = (by_name(name, &column.name, texts), *column.meant() == ColumnType::Json);
        let is_plain = table.is_search_index || matches!(column.meant(), ColumnType::Array(_));
        if let Some((places, others)) = Places::of(texts, is_json).filter(|_| !is_plain) {
            let proposals = places.proposals(name);
            // No path leads through text that is no JSON, so one mask must do for all.
            let for_mixed =
                by_values(&others).or((!others.is_empty() && !proposals.is_empty()).then_some(MaskKind::Text));
            match named.map(|kind| (kind, BY_NAME)).or(for_mixed.map(|kind| (kind, BY_VALUES))) {
                Some((kind, why)) => findings.push(finding(at, (!is_json).then(|| "**".to_owned()), kind, why)),
                None => findings.extend(proposals.into_iter().map(|it| finding(at, Some(it.0), it.1, it.2))),
            }
            continue;
        }
        let is_key = table.is_unique(&[at]) || catalogue.keys().any(|(_, key)| has(&key.parent));
        let clues = [
            (named, BY_NAME),
            (by_values(texts).filter(|_| may_hold_text(column.meant())), BY_VALUES),
            (
                (table.is_search_index && !column.hidden).then_some(MaskKind::Text),
                "it is a full-text index's copy of other text",
            ),
        ];
        findings.extend(
            clues.into_iter().find_map(|(kind, why)| Some(finding(at, None, suited(kind?, column, is_key)?, why))),
        );
    }
    let is_masked = !findings.is_empty();
    for (at, column) in table.columns.iter().enumerate().filter(|(_, it)| is_masked && it.derived && !it.generated) {
        let kind = if column.nullable { MaskKind::Null } else { MaskKind::Constant(String::new()) };
        findings.push(finding(at, None, kind, "it is made from other columns"));
    }
    findings
}

/// By column: the values of some rows, without NULL, empty text and bytes.
async fn sample(sources: &Sources, node: Node) -> Result<Vec<Vec<String>>> {
    let (id, columns) = (sources.locate(node).1, &sources.table(node).columns);
    let rows = sources.source(node).select(Select { limit: Some(SAMPLE_ROWS), ..Select::new(id, Filter::All) }).await?;
    let is_read = |it: &Column| it.neutral_type != ColumnType::Bytes && !it.hidden;
    let (read, mut samples) = (columns.iter().positions(is_read).collect_vec(), vec![Vec::new(); columns.len()]);
    let keep = |_, values: Vec<Value>| {
        for (&at, value) in read.iter().zip(values).filter(|(_, it)| !matches!(it, Value::Null | Value::Bytes(_))) {
            samples[at].extend(Some(value.to_string()).filter(|it| !it.is_empty()));
        }
    };
    sources.read(node, &rows, &read, keep).await.map(|()| samples)
}

async fn scan_source(run: &Run, sources: &Sources, at: usize, scheduler: &Scheduler) -> Result<Vec<Finding>> {
    let catalogue = sources.list[at].catalogue();
    let mut scans = Vec::new();
    for (id, table) in catalogue.tables().filter(|(id, _)| !is_migration_history(catalogue, *id)) {
        let node = sources.node(at, id);
        match &table.obstacle {
            Some(reason) => run
                .progress
                .notice(Notice::LeftOut { object: format!("table {}", sources.label(node)), reason: reason.clone() }),
            None => scans.push(scheduler.operation(async move {
                let findings = judge(catalogue, id, &sample(sources, node).await?);
                Ok::<_, Error>(findings.into_iter().map(|(column, it)| ((id, column), it)).collect_vec())
            })),
        }
    }
    let findings = try_join_all(scans).await?.concat();
    // An heir gets its parent's mask, and could not have another at the same place.
    let path = |it: &Finding| split_path(&it.rule.column).1;
    let heirs = |(spot, it): &(_, Finding)| {
        with_heirs(catalogue, vec![*spot])
            .into_iter()
            .filter(|heir| heir != spot)
            .map(|heir| (heir, path(it)))
            .collect_vec()
    };
    let inherited: HashSet<_> = findings.iter().flat_map(heirs).collect();
    Ok(findings.into_iter().filter(|(spot, it)| !inherited.contains(&(*spot, path(it)))).map(|(_, it)| it).collect())
}

impl Runner {
    /// The columns of a set's sources that look personal or secret, each with a mask. The set's rules play no part.
    pub async fn scan(&self, set: ExtractionSet) -> Result<Vec<Finding>> {
        self.spawn(async move |run| {
            let (sources, scheduler) = run.open(&set, 0).await?;
            let work = async {
                sources.pin(&vec![true; sources.node_count()]).await?;
                let scans = (0..sources.list.len()).map(|at| scan_source(&run, &sources, at, &scheduler));
                Ok(try_join_all(scans.collect_vec()).await?.concat())
            };
            sources.release_after(scheduler.cancellable(work)).await
        })
        .await
    }
}
