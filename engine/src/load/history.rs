//! Refuses a prepared target that lacks migrations which the source's rows have had.

use std::collections::HashSet;

use dbsubset_model::{Catalogue, TableId};
use itertools::Itertools;

use super::destination::Destination;
use super::preflight::Preflight;
use crate::backend::{Value, listed};
use crate::extract::Extraction;
use crate::{Error, ErrorKind, Result};

/// The columns that identify a migration. A history table uses the first set that it has.
const KEY_COLUMNS: &[&[&str]] = &[
    &["app", "name"],
    &["id", "author", "filename"],
    &["migration_name"],
    &["migrationid"],
    &["version_id"],
    &["version_num"],
    &["version"],
    &["migration"],
    &["name"],
    &["filename"],
    &["hash"],
    &["id"],
];
/// The columns that give the order in which migrations were applied. Without one, their keys do.
const ORDER_COLUMNS: &[&str] = &["installed_rank", "orderexecuted", "id"];
/// The columns that are true or NULL for a migration that has been applied, and not for one that failed.
const STATUS_COLUMNS: &[&str] = &["success", "rolled_back_at"];
/// golang-migrate has this column, and keeps only its latest version.
const LATEST_ONLY_COLUMN: &str = "dirty";

pub(super) async fn check_migration_histories(
    destination: &Destination<'_>,
    preflight: &Preflight,
    extraction: &Extraction,
) -> Result<()> {
    let source = destination.source().catalogue();
    for (table, _) in source.tables() {
        if extraction.tables[destination.node(table)].history && !preflight.kept.contains(&table) {
            let missing = find_missing_migrations(destination, preflight, extraction, table).await?;
            if !missing.is_empty() {
                let label = source.label(table);
                let message = format!("the target lacks migrations that the source has applied: {}", listed(&missing));
                let advice =
                    format!("Migrate the target, or use `--recreate`. To load it anyway, add `--keep {label}`.");
                return Err(Error::new(ErrorKind::Mismatch, message).in_table(label).advise(advice));
            }
        }
    }
    Ok(())
}

/// The migrations that the target lacks, newest first, if its history is an earlier state of the source's.
async fn find_missing_migrations(
    destination: &Destination<'_>,
    preflight: &Preflight,
    extraction: &Extraction,
    table: TableId,
) -> Result<Vec<String>> {
    let (source, target) = (destination.source().catalogue(), &preflight.metadata.catalogue);
    let counterpart = preflight.mapping.name(table).and_then(|name| target.find(name)).map(|relation| relation.table);
    let Some(counterpart) = counterpart.filter(|&table| target[table].obstacle.is_none()) else {
        return Ok(Vec::new());
    };
    let find_key = |names: &&[&str]| find_columns(source, table, names).zip(find_columns(target, counterpart, names));
    let Some((key, target_key)) = KEY_COLUMNS.iter().find_map(find_key) else { return Ok(Vec::new()) };

    let find_status =
        |name: &&str| find_columns(source, table, &[name]).zip(find_columns(target, counterpart, &[name]));
    let (status, target_status) = STATUS_COLUMNS.iter().find_map(find_status).unwrap_or_default();
    // A row has the key's columns, then the status, and then the order.
    let to_applied_key = |row: &[String]| {
        let is_applied = status.is_empty() || ["", "t", "true", "1"].contains(&row[key.len()].as_str());
        Some(row[..key.len()].join(" ")).filter(|key| is_applied && !key.trim().is_empty())
    };

    let names = target_key.iter().chain(&target_status).map(|&column| target[counterpart].columns[column].name.clone());
    let applied = preflight.target.read_text_rows(&target[counterpart].name, &names.collect_vec()).await?;
    let applied: HashSet<String> = applied.iter().filter_map(|row| to_applied_key(row)).collect();

    let order = ORDER_COLUMNS.iter().find_map(|name| find_columns(source, table, &[name])).unwrap_or_default();
    let (node, columns, mut migrations) = (destination.node(table), [&key[..], &status, &order].concat(), Vec::new());
    let collect = |_, row: Vec<Value>| {
        let row =
            row.iter().map(|value| if *value == Value::Null { String::new() } else { value.to_string() }).collect_vec();
        let rank = row.get(key.len() + status.len()).and_then(|rank| rank.parse::<i64>().ok());
        migrations.extend(to_applied_key(&row).map(|key| (rank, to_natural_order(&key), key)));
    };
    destination.context.sources.read(node, &extraction.tables[node].rows, &columns, collect).await?;
    let migrations = migrations.into_iter().sorted().rev().map(|(.., key)| key).unique().collect_vec();

    let Some(newest) = migrations.first().filter(|newest| !applied.is_empty() && !applied.contains(*newest)) else {
        return Ok(Vec::new());
    };
    let is_earlier = match find_columns(source, table, &[LATEST_ONLY_COLUMN]) {
        Some(_) => applied.iter().all(|key| to_natural_order(key) < to_natural_order(newest)),
        None => applied.is_subset(&migrations.iter().cloned().collect()),
    };
    Ok(migrations.into_iter().filter(|key| is_earlier && !applied.contains(key)).collect())
}

fn find_columns(catalogue: &Catalogue, table: TableId, names: &[&str]) -> Option<Vec<usize>> {
    let columns = &catalogue[table].columns;
    names.iter().map(|name| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))).collect()
}

/// A sort key by which each run of digits compares as a number, so that `V10` follows `V9`.
fn to_natural_order(key: &str) -> Vec<(usize, Vec<u8>)> {
    let to_part = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits = run.iter().copied().skip_while(|&digit| digit == b'0').collect_vec();
            (digits.len(), digits)
        }
        false => (usize::MAX, run.to_vec()),
    };
    key.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()).map(to_part).collect()
}
