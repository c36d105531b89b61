//! Fills in the page: its text and tables here, and the data from which its script draws the diagram.

use askama::Template;
use dbsubset_engine::{Advice, Error, Result, Summary};
use itertools::Itertools;
use serde::Serialize;

use crate::graph::{CYCLE_COLOUR, Graph, LINK_COLOUR, Link, Node, SHADES};
use crate::layout::{Layout, Shape};
use crate::output::MARK;
use crate::sheet::{self, Sheet};
use crate::wording::{self, count, counted, percent, size};
use crate::{Report, Rows, diagram_text};

const STYLE: &str = include_str!("../templates/page.css");
const SCRIPT: &str = include_str!("../templates/page.js");

#[derive(Serialize)]
struct Table<'p> {
    #[serde(flatten)]
    node: &'p Node,
    #[serde(flatten)]
    shape: Shape,
    makeup: String,
}

#[derive(Serialize)]
struct Rule<'p> {
    label: String,
    description: &'p str,
    from: usize,
    to: usize,
    rows: u64,
}

/// The script's types of the same names describe this.
#[derive(Serialize)]
struct Data<'p> {
    tables: Vec<Table<'p>>,
    links: &'p [Link],
    rules: Vec<Rule<'p>>,
    overview: Layout,
    omission: Option<String>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'p> {
    title: String,
    /// Each figure, with what it counts.
    headlines: Vec<(String, String)>,
    failure: Option<&'p String>,
    is_dry_run: bool,
    changes: Option<String>,
    advice: &'p [Advice],
    notes: Vec<String>,
    sheets: Vec<Sheet>,
    data: Data<'p>,
    mermaid: String,
    dot: String,
}

fn title(summary: &Summary) -> String {
    let seeded = summary.tables.iter().filter(|table| table.seed > 0).map(|table| &table.table).collect_vec();
    if seeded.is_empty() {
        "Subset".to_owned()
    } else {
        format!("Subset from {}", dbsubset_engine::backend::listed(&seeded))
    }
}

fn headlines(summary: &Summary) -> Vec<(String, String)> {
    let tables = || summary.tables.iter().filter(|table| !table.migration_history);
    let (rows, all) = (summary.rows(), tables().map(|table| table.source_rows).sum::<u64>());
    let about = if tables().any(|table| table.estimated) { "about " } else { "" };
    let touched = tables().filter(|table| table.rows > 0).count() as u64;
    let bytes = tables().filter_map(|table| table.bytes).sum1().map(|bytes| (size(bytes), "estimated size".to_owned()));
    let figures = [
        (count(rows), format!("of {about}{}", counted(all, "row"))),
        (percent(rows as f64 / all.max(1) as f64), "of the source".to_owned()),
        (count(touched), format!("of {}", counted(tables().count() as u64, "table"))),
    ];
    figures
        .into_iter()
        .chain(bytes)
        .chain([(format!("{:.2} s", summary.time.as_secs_f64()), "to run".to_owned())])
        .collect()
}

fn data<'p>(summary: &'p Summary, graph: &'p Graph) -> Data<'p> {
    let tables = graph.nodes.iter().zip(&summary.tables);
    let rules = summary.rules.iter().filter_map(|it| {
        let ([from, to], description) = (it.link?, it.description.trim_start_matches("Table-To-Table "));
        Some(Rule { label: it.rule.to_string(), description, from, to, rows: it.rows })
    });
    let overview = graph.overview();
    Data {
        tables: tables
            .map(|(node, it)| Table { node, shape: Shape::of(node), makeup: Rows::from(it).to_string() })
            .collect(),
        links: &graph.links,
        rules: rules.collect(),
        overview: Layout::of(graph, &overview),
        omission: graph.omission(&overview),
    }
}

pub(crate) fn render(report: &Report) -> Result<String> {
    let Report { summary, changes, load } = *report;
    let (graph, failure) = (Graph::of(summary), load.and_then(|load| load.failure.as_ref()));
    // The summary of a load that ended well lists its steps last among the rules.
    let steps = load.filter(|_| failure.is_none()).map_or(0, |load| load.steps.len());
    let rules = sheet::rules(&summary.rules[..summary.rules.len().saturating_sub(steps)]);
    let sheets = (changes.map(sheet::changes).into_iter())
        .chain(load.map(sheet::steps))
        .chain(sheet::tables(summary))
        .chain([rules, sheet::written(summary)]);
    let page = Page {
        title: title(summary),
        headlines: headlines(summary),
        failure,
        is_dry_run: summary.targets.iter().any(|target| !target.operations.is_empty()),
        changes: changes.map(|changes| changes.headline()),
        advice: &summary.advice,
        notes: summary.notices.iter().map(wording::notice).unique().collect(),
        sheets: sheets.filter(|sheet| !sheet.rows.is_empty()).collect(),
        data: data(summary, &graph),
        mermaid: diagram_text::mermaid(&graph),
        dot: diagram_text::dot(&graph),
    };
    page.render().map_err(|error| Error::failed(format!("cannot fill in the page: {error}")).caused_by(error))
}
