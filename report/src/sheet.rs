//! The page's sortable tables.

use std::cmp::Reverse;
use std::time::Duration;

use dbsubset_engine::{RuleSummary, Summary, TableSummary};
use itertools::Itertools;

use crate::timeline::{Load, Step};
use crate::wording::{address, count, difference, percent, size, table_names};
use crate::{Change, Changes};

/// One table of figures.
pub(crate) struct Sheet {
    pub(crate) id: &'static str,
    pub(crate) title: &'static str,
    pub(crate) header: Vec<&'static str>,
    pub(crate) rows: Vec<Vec<Cell>>,
}

#[derive(Default)]
pub(crate) struct Cell {
    pub(crate) text: String,
    /// What it sorts by, if it is a figure.
    pub(crate) number: Option<f64>,
    /// The table that a click on it shows.
    pub(crate) table: Option<usize>,
    pub(crate) class: &'static str,
}

impl Sheet {
    pub(crate) fn length(&self) -> String {
        count(self.rows.len() as u64)
    }

    pub(crate) fn is_figure(&self, column: &usize) -> bool {
        self.rows.first().is_some_and(|row| row[*column].number.is_some())
    }
}

fn text(text: impl ToString) -> Cell {
    Cell { text: text.to_string(), ..Cell::default() }
}

fn name(name: impl ToString) -> Cell {
    Cell { class: "name", ..text(name) }
}

fn figure(text: String, number: f64) -> Cell {
    Cell { text, number: Some(number), class: if number == 0.0 { "zero" } else { "" }, table: None }
}

fn rows(rows: u64) -> Cell {
    figure(count(rows), rows as f64)
}

fn seconds(time: Duration) -> Cell {
    figure(format!("{:.3}", time.as_secs_f64()), time.as_secs_f64())
}

/// The tables that the subset touches, the largest first, and those that it leaves empty.
pub(crate) fn tables(summary: &Summary) -> [Sheet; 2] {
    let names = table_names(summary);
    let all = summary.tables.iter().enumerate().filter(|(_, table)| !table.migration_history);
    let (touched, empty): (Vec<_>, Vec<_>) =
        all.sorted_by_key(|(_, it)| Reverse(it.rows)).partition(|(_, it)| it.rows > 0);
    let link = |at: usize| Cell { table: Some(at), ..name(&names[at]) };
    let source = |it: &TableSummary| {
        figure(format!("{}{}", if it.estimated { "~" } else { "" }, count(it.source_rows)), it.source_rows as f64)
    };
    let has_sizes = touched.iter().any(|(_, table)| table.bytes.is_some());
    let row = |(at, it): (usize, &TableSummary)| {
        let bytes = has_sizes.then(|| it.bytes.unwrap_or(0)).map(|bytes| figure(size(bytes), bytes as f64));
        let counts = [it.seed, it.owned, it.needed, it.rows].map(rows);
        [link(at)]
            .into_iter()
            .chain(counts)
            .chain([source(it), figure(percent(it.share), it.share)])
            .chain(bytes)
            .collect()
    };
    let header = ["Table", "Seed", "Owned", "Needed", "Rows", "Source rows", "Share"];
    let header = header.into_iter().chain(has_sizes.then_some("Size")).collect();
    let empty = empty.into_iter().map(|(at, it)| vec![link(at), source(it)]).collect();
    [
        Sheet { id: "tables", title: "Tables", header, rows: touched.into_iter().map(row).collect() },
        Sheet { id: "empty", title: "Left empty", header: vec!["Table", "Source rows"], rows: empty },
    ]
}

pub(crate) fn rules(rules: &[RuleSummary]) -> Sheet {
    let row = |it: &RuleSummary| vec![name(it.rule), text(&it.description), rows(it.rows), seconds(it.time)];
    Sheet {
        id: "rules",
        title: "Rules",
        header: vec!["Rule", "Does", "Rows", "Seconds"],
        rows: rules.iter().map(row).collect(),
    }
}

pub(crate) fn changes(changes: &Changes) -> Sheet {
    let row = |Change { table, before, after }: &Change| {
        let (was, is) = (before.total(), after.total());
        let class = if is > was {
            "more"
        } else if is < was {
            "fewer"
        } else {
            "zero"
        };
        let change = Cell { class, ..figure(difference(was, is), is as f64 - was as f64) };
        vec![name(table), rows(was), rows(is), change, text(before), text(after)]
    };
    let header = vec!["Table", "Before", "Now", "Change", "Made up before of", "Made up now of"];
    Sheet { id: "changes", title: "Changes", header, rows: changes.tables.iter().map(row).collect() }
}

pub(crate) fn steps(load: &Load) -> Sheet {
    let blocks = load.steps.iter().into_group_map_by(|step| step.rule.block);
    let row = |step: &Step| {
        // A block's rules run side by side, so it takes from the first start to the last end.
        let together = || blocks[&step.rule.block].iter();
        let (start, end) = (together().map(|it| it.start).min(), together().map(|it| it.start + it.time).max());
        let block_time = end.zip(start).map(|(end, start)| end - start).unwrap_or_default();
        let errors = step
            .errors
            .as_ref()
            .map_or_else(|| Cell { class: "zero", ..text("none") }, |it| Cell { class: "error", ..text(it) });
        let rule = [name(step.rule), text(&step.description), rows(step.rows.unwrap_or(0)), seconds(step.time)];
        [name(step.rule.block), seconds(block_time)].into_iter().chain(rule).chain([errors]).collect()
    };
    let header = vec!["Block", "Block's seconds", "Rule", "Does", "Rows", "Seconds", "Errors"];
    Sheet { id: "load", title: "Load", header, rows: load.steps.iter().map(row).collect() }
}

pub(crate) fn written(summary: &Summary) -> Sheet {
    let loaded = summary.targets.iter().filter(|target| target.operations.is_empty());
    let tables = loaded.flat_map(|target| target.tables.iter().map(move |table| (address(&target.url), table)));
    let cells = tables.map(|(url, it)| vec![name(&it.table), text(url), rows(it.rows), seconds(it.time)]);
    Sheet { id: "written", title: "Written", header: vec!["Table", "Target", "Rows", "Seconds"], rows: cells.collect() }
}
