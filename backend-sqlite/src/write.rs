//! Writes rows into a target, and brings what is derived from them up to date.

use dbsubset_backend_sql::{Dialect, literal, quote, quoted_list};
use dbsubset_engine::backend::{Counter, Transfer, Value};
use dbsubset_model::TableName;
use itertools::Itertools;
use rusqlite::{Connection, params_from_iter};

use crate::catalogue::{Module, Schema};
use crate::error::Outcome;
use crate::ids;
use crate::snapshot::Snapshot;
use crate::value::Bound;

/// The name under which a target knows its source.
pub(crate) const ATTACHED: &str = "dbsubset_source";

/// A table's own ON CONFLICT clause would drop rows silently. Any failure rolls the whole load back, so FAIL is
/// enough, and it spares SQLite a statement journal.
pub(crate) fn insert_into(transfer: &Transfer) -> String {
    let columns = quoted_list(&transfer.columns);
    format!("INSERT OR FAIL INTO main.{} ({columns})", quote(&transfer.table.name))
}

pub(crate) fn delete_statements(tables: &[TableName]) -> String {
    tables.iter().map(|table| format!("DELETE FROM main.{};", quote(&table.name))).join("\n")
}

pub(crate) fn pull_statement(source: &Snapshot, transfer: &Transfer) -> dbsubset_engine::Result<String> {
    let (schema, read) = (&source.schema, &transfer.read);
    let (list, from) = (schema.projection(read.table, &read.outputs, "t")?, schema.by_ids(ATTACHED, read.table, "t"));
    Ok(format!("{} SELECT {list} FROM {from};", insert_into(transfer)))
}

pub(crate) fn pull(db: &Connection, source: &Snapshot, transfer: &Transfer) -> Outcome<u64> {
    let mut insert = db.prepare(&pull_statement(source, transfer)?)?;
    ids::chunks(&transfer.read.rows).map(|chunk| Ok(insert.execute([chunk])? as u64)).sum()
}

pub(crate) fn insert_statement(transfer: &Transfer) -> String {
    format!("{} VALUES ({})", insert_into(transfer), transfer.columns.iter().map(|_| "?").join(", "))
}

pub(crate) fn insert(db: &Connection, statement: &str, rows: Vec<Vec<Value>>) -> Outcome<u64> {
    let mut insert = db.prepare_cached(statement)?;
    rows.into_iter().map(|row| Ok(insert.execute(params_from_iter(row.into_iter().map(Bound)))? as u64)).sum()
}

/// Inserting a row moves its table's counter past it, so only the source's counters are left to apply.
pub(crate) fn counter_statements(schema: &Schema, counters: &[Counter]) -> String {
    let statements = |counter: &Counter| {
        let table = schema
            .catalogue
            .find(&counter.name)
            .filter(|it| schema.layout(it.table).autoincrement && !counter.frozen)?;
        let (name, value) = (literal(&schema.catalogue.name(table).name), counter.value.unwrap_or(0));
        // `sqlite_sequence` has no key, so an upsert would add a second row.
        Some(format!(
            "UPDATE main.sqlite_sequence SET seq = max(seq, {value}) WHERE name = {name};\n\
             INSERT INTO main.sqlite_sequence SELECT {name}, {value} WHERE changes() = 0;\n"
        ))
    };
    counters.iter().filter_map(statements).collect()
}

/// Rebuilds the full-text indexes that the source has too. The words of deleted rows outlive the rows otherwise.
pub(crate) fn full_text_statements(schema: &Schema, source: Option<&Schema>, emptied: &[String]) -> String {
    let statement = |(name, module): (&String, &Module)| {
        let command = match module {
            Module::ExternalContent => "rebuild",
            Module::Rows { full_text: true } if emptied.contains(name) => "rebuild",
            Module::Contentless if !emptied.is_empty() && source.is_some_and(|it| it.modules.contains_key(name)) => {
                "delete-all"
            }
            _ => return None,
        };
        Some(format!("INSERT INTO main.{0} ({0}) VALUES ('{command}');\n", quote(name)))
    };
    schema.modules.iter().filter_map(statement).sorted().collect()
}

/// Removes every table and view, so that a schema can be made anew within the load's transaction.
pub(crate) fn drop_statements(schema: &Schema) -> String {
    let entries = schema.entries.iter().filter(|entry| matches!(entry.kind.as_str(), "table" | "view"));
    entries
        .map(|entry| format!("DROP {} IF EXISTS main.{};\n", entry.kind.to_ascii_uppercase(), quote(&entry.name)))
        .collect()
}

/// Statistics of the rows that were replaced would mislead the planner, and a dropped index has lost its own.
pub(crate) fn refresh_statistics(db: &Connection) -> Outcome<()> {
    if db.table_exists(Some("main"), "sqlite_stat1")? {
        db.execute_batch("PRAGMA analysis_limit = 1000; ANALYZE main")?;
    }
    Ok(())
}
