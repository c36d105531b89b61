//! Prints results for people and for programs.

use std::io::{self, Write};

use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};
use dbsubset::model::{Fault, Faults};
use dbsubset::{Error, Explanation, Finding, Repair, Result, Summary, TableSummary, Verification};
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::json;

/// The most names that a list of tables shows.
const LISTED: usize = 40;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Outcome {
    Demo {
        command: String,
        #[serde(flatten)]
        summary: Summary,
    },
    Copied(Summary),
    Planned(Summary),
    Explained(Explanation),
    Repaired(Repair),
    Checked {
        faults: Vec<Fault>,
    },
    Verified {
        equal: bool,
        #[serde(flatten)]
        verification: Verification,
    },
    Scanned {
        findings: Vec<Finding>,
        added: Option<usize>,
    },
    Saved {
        dropped: Vec<String>,
        extractions: Vec<String>,
    },
    Lines(Vec<String>),
}

impl Outcome {
    /// Whether the command has committed a change to a target.
    pub(crate) fn has_changed_target(&self) -> bool {
        match self {
            Self::Copied(summary) | Self::Demo { summary, .. } => {
                summary.targets.iter().any(|target| target.operations.is_empty())
            }
            Self::Repaired(repair) => repair.needed,
            _ => false,
        }
    }
}

pub(crate) fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

pub(crate) fn to_stderr(line: &str) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A reader that has closed the pipe has seen enough.
fn to_stdout(text: &str) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot print the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn success(outcome: &Outcome, json: bool) -> Result<()> {
    to_stdout(&match outcome {
        _ if json => serde_json::to_string_pretty(outcome).map_err(|error| Error::failed(error.to_string()))?,
        Outcome::Demo { command, summary } => {
            format!("Built a small shop, and ran:\n\n    {command}\n\n{}", copied(summary))
        }
        Outcome::Copied(summary) => copied(summary),
        Outcome::Planned(summary) => planned(summary),
        Outcome::Explained(explanation) => explained(explanation),
        Outcome::Checked { faults } if faults.is_empty() => "No faults.".to_owned(),
        Outcome::Checked { faults } => Faults(faults.clone()).to_string(),
        Outcome::Verified { verification, .. } => verified(verification),
        Outcome::Scanned { findings, added } => scanned(findings, *added),
        Outcome::Saved { dropped, extractions } => {
            let left = if extractions.is_empty() {
                "No extraction is saved there.".to_owned()
            } else {
                extractions.join("\n")
            };
            dropped.iter().map(|name| format!("Dropped {name}.\n")).collect::<String>() + &left
        }
        Outcome::Lines(lines) => lines.join("\n"),
        Outcome::Repaired(repair) => repaired(repair),
    })
}

pub(crate) fn failure(error: &Error, json: bool) {
    to_stderr(&format!(
        "{}: {error}\n{}",
        if error.is_refusal() { "refused" } else { "error" },
        error.describe_targets()
    ));
    if json {
        let (kind, rule, table, state) = (error.kind(), error.rule(), error.table(), error.target_state());
        let to_json = |(url, state): &(String, _)| json!({"url": url, "state": state});
        let (message, targets): (_, Vec<_>) = (error.to_string(), error.target_states().iter().map(to_json).collect());
        let report = json!({
            "error": {"kind": kind, "message": message, "rule": rule, "table": table, "target_state": state, "targets": targets}
        });
        // The failure has been reported already.
        let _ = to_stdout(&format!("{report:#}"));
    }
}

/// A table whose first column is text and whose others are numbers.
pub(crate) fn grid(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

fn listing(title: &str, summary: &Summary, is_listed: fn(&&TableSummary) -> bool) -> Option<String> {
    let names: Vec<String> = summary.tables.iter().filter(is_listed).map(|table| summary.label(table)).collect();
    let more = if names.len() > LISTED { format!(" and {} more", names.len() - LISTED) } else { String::new() };
    (!names.is_empty()).then(|| format!("{title}: {}{more}", names[..names.len().min(LISTED)].join(", ")))
}

/// A table's name, and its seed, owned, needed and total rows.
fn counts(summary: &Summary, table: &TableSummary) -> Vec<String> {
    [summary.label(table)].into_iter().chain([table.seed, table.owned, table.needed, table.rows].map(count)).collect()
}

fn remarks(summary: &Summary) -> Vec<String> {
    let empty = listing("Empty in the subset", summary, |table| table.rows == 0 && !table.migration_history);
    let histories = listing("Migration history", summary, |table| table.migration_history);
    let notices = summary.notices.iter().map(|notice| format!("Note: {notice}"));
    empty
        .into_iter()
        .chain(histories)
        .chain(notices)
        .chain(summary.advice.iter().map(|advice| format!("Advice: {advice}")))
        .collect()
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

fn planned(summary: &Summary) -> String {
    let table = |table: &TableSummary| {
        let source = format!("{}{}", if table.estimated { "~" } else { "" }, count(table.source_rows));
        [counts(summary, table), vec![source, format!("{:.1}%", table.share * 100.0), size(table.bytes.unwrap_or(0))]]
            .concat()
    };
    let rule = |rule: &dbsubset::RuleSummary| {
        vec![format!("{} {}", rule.rule, rule.description), count(rule.rows), format!("{:.3}", rule.time.as_secs_f64())]
    };
    let header = ["table", "seed", "owned", "needed", "rows", "source rows", "share", "size"];
    let (rows, bytes) = (count(summary.rows()), size(summary.tables.iter().filter_map(|table| table.bytes).sum()));
    let mut lines = vec![
        grid(&["rule", "rows", "seconds"], summary.rules.iter().map(rule)) + "\n",
        grid(&header, summary.tables.iter().filter(|table| !table.migration_history).map(table)) + "\n",
        format!("The subset has {rows} rows, and takes about {bytes}."),
    ];
    lines.extend(remarks(summary));
    lines.join("\n")
}

fn explained(explanation: &Explanation) -> String {
    match (explanation.matched, explanation.chosen) {
        (0, _) => "No row of the source meets that predicate.".to_owned(),
        (1, 0) => "The row is not in the subset.".to_owned(),
        (matched, 0) => format!("The {} rows are not in the subset.", count(matched)),
        (1, _) => format!("The row is in the subset:\n{explanation}"),
        (matched, chosen) => {
            format!("Of the {} rows, the subset has {}. The nearest:\n{explanation}", count(matched), count(chosen))
        }
    }
}

fn copied(summary: &Summary) -> String {
    let mut lines = Vec::new();
    if summary.rows() > 0 {
        lines.push(
            grid(
                &["table", "seed", "owned", "needed", "rows"],
                summary.tables.iter().filter(|table| table.rows > 0).map(|table| counts(summary, table)),
            ) + "\n",
        );
    }
    lines.extend(remarks(summary));
    for target in &summary.targets {
        if !target.operations.is_empty() {
            lines.push(format!(
                "\nNothing was changed. The load of {} would be:\n\n{}",
                target.url,
                target.operations.join("\n")
            ));
            continue;
        }
        let (rows, schema) = (
            count(target.tables.iter().map(|table| table.rows).sum()),
            if target.schema_created { "the schema and " } else { "" },
        );
        lines.push(format!("Copied {schema}{rows} rows to {} in {:.2} s.", target.url, summary.time.as_secs_f64()));
    }
    lines.join("\n")
}

fn repaired(repair: &Repair) -> String {
    let summary = match repair {
        Repair { needed: false, .. } => "Nothing to repair: the target has no journal.".to_owned(),
        Repair { schema_removed: true, .. } => "Removed the half-created schema.".to_owned(),
        Repair { restored, restored_tables, .. } => {
            format!(
                "Keys, indexes and triggers put back: {restored}. Tables with their earlier rows again: {}.",
                restored_tables.len()
            )
        }
    };
    let list = |title: &str, names: &[String]| (!names.is_empty()).then(|| format!("{title}: {}", names.join(", ")));
    let partial_title = "The journal has version 1, so no row was deleted. These tables may be partly loaded";
    let incomplete =
        "The half-created schema may lack keys, indexes and triggers. Copy again with `--recreate --replace`.";
    let remarks = [
        list("Rows that were written or updated since the load began stay in", &repair.tables_with_foreign_rows),
        list(partial_title, &repair.partial_tables),
        list("Rows violate these foreign keys, which are now NOT VALID", &repair.unvalidated_keys),
        repair.schema_incomplete.then(|| incomplete.to_owned()),
    ];
    [summary].into_iter().chain(remarks.into_iter().flatten()).collect::<Vec<_>>().join("\n")
}

fn verified(verification: &Verification) -> String {
    let (mut lines, mut target) = (Vec::new(), None);
    for table in verification.tables.iter().filter(|table| !table.is_equal()) {
        lines.extend(
            (target.replace(&table.target) != Some(&table.target))
                .then(|| format!("{} differs from the subset:", table.target)),
        );
        lines.extend(table.fault.iter().map(|fault| format!("  {}: {fault}", table.table)));
        for (word, rows) in [("missing", &table.missing), ("extra", &table.extra), ("changed", &table.changed)] {
            let keys =
                if rows.keys.is_empty() { String::new() } else { format!(", such as ({})", rows.keys.join("), (")) };
            lines.extend((rows.rows > 0).then(|| format!("  {}: {} {word}{keys}", table.table, count(rows.rows))));
        }
    }
    lines.extend(
        verification.orphans.iter().map(|it| format!("Orphans on {} in {}: {}", it.key, it.target, count(it.rows))),
    );
    if lines.is_empty() {
        let rows = count(verification.tables.iter().map(|table| table.rows).sum());
        return format!("No differences in {rows} rows of {} tables.", verification.tables.len());
    }
    lines.join("\n")
}

fn scanned(findings: &[Finding], added: Option<usize>) -> String {
    let option =
        |it: &Finding| shlex::try_join(["--mask", &it.rule.column, &it.rule.kind.to_string()]).unwrap_or_default();
    let width = findings.iter().map(|it| option(it).chars().count()).max().unwrap_or(0);
    let mut lines: Vec<String> = findings.iter().map(|it| format!("{:width$}  # {}", option(it), it.reason)).collect();
    lines.extend(findings.is_empty().then(|| "No column looks personal or secret.".to_owned()));
    lines.extend(added.map(|masks| format!("# Masks added to the loader set: {masks}.")));
    lines.join("\n")
}
