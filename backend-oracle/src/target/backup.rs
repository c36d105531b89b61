//! Keeps a table's replaced rows until the commit, records which rows a load wrote, and restores the earlier ones.
//!
//! Oracle does not say which transaction wrote a row. So a table is loaded in one transaction, which also records the
//! number of its rows and a hash of their ROWIDs. A table that still has those holds only the load's rows.

use dbsubset_backend_sql::{qualified, quote};
use dbsubset_engine::backend::ForeignRows;
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::journal::Journal;
use crate::dictionary::{Supply, TableDef};
use crate::error::{NO_SUCH_TABLE, number, unless};
use crate::session::{Session, count_up_to};

/// The marker of a table that had other rows too when the load wrote it.
const MIXED: &str = "mixed";

pub(crate) fn build_fingerprint_query(table: &TableName) -> String {
    format!("SELECT COUNT(*), NVL(SUM(ORA_HASH(ROWID)), 0) FROM {}", qualified(table))
}

/// The table's row count, and text that is equal as long as no row is inserted or deleted.
fn read_fingerprint(db: &Session, table: &TableName) -> Result<(u64, String)> {
    let [count, hash] = db.texts(&build_fingerprint_query(table), &[])?.pop().unwrap_or_default();
    Ok((count.parse().unwrap_or(u64::MAX), format!("{count} {hash}")))
}

fn has_rows(db: &Session, table: &TableName) -> Result<bool> {
    match db.count(&count_up_to(&qualified(table), &[], 1)) {
        Err(error) if number(&error) == Some(NO_SUCH_TABLE) => Ok(false),
        count => Ok(count? > 0),
    }
}

/// Records, in the transaction that has just written them, that `row_count` rows of `table` are the load's.
pub(super) fn record_rows(db: &Session, journal: &Journal, table: &TableName, row_count: u64) -> Result<()> {
    // Nobody else can delete uncommitted rows, so with an equal count there are no others.
    let (actual_count, fingerprint) = read_fingerprint(db, table)?;
    journal.insert_marker(db, table, if actual_count == row_count { &fingerprint } else { MIXED })
}

pub(super) fn find_foreign_rows(db: &Session, journal: &Journal, table: &TableName) -> Result<ForeignRows> {
    let (row_count, fingerprint) = read_fingerprint(db, table)?;
    Ok(match journal.read_marker(db, table)? {
        _ if row_count == 0 => ForeignRows::Absent,
        None => ForeignRows::Separable,
        Some(marker) if marker == fingerprint => ForeignRows::Absent,
        Some(_) => ForeignRows::Inseparable,
    })
}

fn list_stored_columns(table: &TableDef) -> String {
    table
        .columns
        .iter()
        .filter(|column| !matches!(column.supply, Supply::Virtual(_)))
        .map(|column| quote(&column.name))
        .join(", ")
}

fn build_move(table: &TableDef, from: &TableName, to: &TableName) -> [String; 2] {
    let (columns, from) = (list_stored_columns(table), qualified(from));
    [format!("INSERT INTO {} ({columns}) SELECT {columns} FROM {from}", qualified(to)), format!("DELETE FROM {from}")]
}

/// The statement that creates `backup`, and then those of the transaction that moves the rows there.
pub(crate) fn build_backup(table: &TableDef, backup: &TableName) -> [String; 4] {
    let (name, [insert, delete]) = (qualified(&table.name), build_move(table, &table.name, backup));
    let create =
        format!("CREATE TABLE {} AS SELECT {} FROM {name} WHERE 1 = 0", qualified(backup), list_stored_columns(table));
    [create, format!("LOCK TABLE {name} IN EXCLUSIVE MODE WAIT 30"), insert, delete]
}

pub(super) fn back_up_table(db: &Session, table: &TableDef, backup: &TableName) -> Result<()> {
    build_backup(table, backup).iter().try_for_each(|sql| db.change(sql, &[]).map(drop))?;
    db.commit()
}

/// `definition` is missing if the table is.
pub(super) fn restore_table(
    db: &Session,
    journal: &Journal,
    definition: Option<&TableDef>,
    backup: Option<&TableName>,
    replace: bool,
) -> Result<()> {
    let filled_backup = match backup {
        Some(backup) if has_rows(db, backup)? => Some(backup),
        _ => None,
    };
    if let Some(table) = definition {
        let marker = journal.read_marker(db, &table.name)?;
        if marker.is_some() || replace && filled_backup.is_some() == backup.is_some() {
            let (row_count, fingerprint) = read_fingerprint(db, &table.name)?;
            let deleted_count = db.change(&format!("DELETE FROM {}", qualified(&table.name)), &[])?;
            if !(replace || deleted_count == 0 || deleted_count == row_count && marker == Some(fingerprint)) {
                return Err(Error::failed(
                    "its rows have changed since the load, and cannot be distinguished from the load's",
                ));
            }
            journal.delete_marker(db, &table.name)?;
        }
        for sql in filled_backup.into_iter().flat_map(|backup| build_move(table, backup, &table.name)) {
            db.change(&sql, &[])?;
        }
        db.commit()?;
    } else if filled_backup.is_some() {
        return Err(Error::failed("the table no longer exists; create it again, or drop its backup"));
    }
    backup.map_or(Ok(()), |backup| drop_table(db, backup))
}

pub(super) fn drop_table(db: &Session, table: &TableName) -> Result<()> {
    unless(NO_SUCH_TABLE, db.run(&format!("DROP TABLE {} CASCADE CONSTRAINTS PURGE", qualified(table))))
}
