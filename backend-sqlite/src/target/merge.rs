//! Inserts or updates rows by primary key.

use std::collections::HashMap;
use std::sync::Mutex;

use dbsubset_backend_sql::quote;
use dbsubset_engine::Error;
use dbsubset_engine::backend::{Transfer, Value, locked};
use dbsubset_model::ColumnType;
use itertools::Itertools;
use rusqlite::ffi::SQLITE_CONSTRAINT_UNIQUE;
use rusqlite::{CachedStatement, Connection, params_from_iter};

use crate::catalogue::Schema;
use crate::error::{Outcome, codes};
use crate::value::Bound;
use crate::write::insert_into;

/// Each row with NULL in its key is compared with all the others.
const MOST_UNKEYED: i64 = 10_000;

/// Lives as long as the load, since a table's rows come in several parts.
pub(super) struct Merger {
    /// One inserts a row that is missing, and one updates a row that has other values. Both take its values.
    pub(super) statements: [String; 2],
    key: Vec<usize>,
    /// Inserts a row with NULL in its key, if the table has fewer rows with just these values than one more parameter.
    for_unkeyed: String,
    /// How many such rows have come, and how often each.
    unkeyed: Mutex<(i64, HashMap<Vec<u8>, i64>)>,
    /// Rows that need a unique value which a later row may give up.
    waiting: Mutex<Vec<Vec<Bound>>>,
}

impl Merger {
    pub(super) fn new(schema: &Schema, transfer: &Transfer, key: &[usize]) -> Self {
        let (table, all) = (format!("main.{}", quote(&transfer.table.name)), 0..transfer.columns.len());
        let column = |at: usize, operator: &str| format!("{} {operator} ?{}", quote(&transfer.columns[at]), at + 1);
        let kind = |name: &str| {
            Some(&schema.catalogue.column(schema.catalogue.find(&transfer.table)?.table, name)?.neutral_type)
        };
        let differs = |at: usize| {
            let (name, value) = (&transfer.columns[at], column(at, "IS NOT") + " COLLATE BINARY");
            match kind(name) {
                // 1 equals 1.0, and only such a column keeps them apart.
                Some(ColumnType::Bytes | ColumnType::Any { numeric: false }) => {
                    format!("({value} OR typeof({}) <> typeof(?{}))", quote(name), at + 1)
                }
                _ => value,
            }
        };
        // A cut column keeps its parameter, since both statements take the same row.
        let is_cut = |at: &usize| transfer.cut.contains(at);
        let differs = all.clone().map(|at| if is_cut(&at) { format!("?{} NOT NULL", at + 1) } else { differs(at) });
        let differs = differs.tree_reduce(|a, b| format!("({a} OR {b})")).unwrap_or_default();
        let same = key.iter().map(|&at| column(at, "IS")).join(" AND ");
        let values = all.clone().map(|at| format!("?{}", at + 1)).join(", ");
        let settings = all.filter(|at| !is_cut(at)).map(|at| column(at, "=")).join(", ");
        let statements = [
            format!("{} SELECT {values} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {same});", insert_into(transfer)),
            format!("UPDATE OR FAIL {table} SET {settings} WHERE {same} AND {differs};"),
        ];
        let for_unkeyed = format!(
            "{} SELECT {values} WHERE (SELECT count(*) FROM {table} WHERE {same} AND NOT ({differs})) < ?{}",
            insert_into(transfer),
            transfer.columns.len() + 1
        );
        Self { statements, key: key.to_vec(), for_unkeyed, unkeyed: Mutex::default(), waiting: Mutex::default() }
    }

    fn prepare<'d>(&self, db: &'d Connection) -> Outcome<[CachedStatement<'d>; 2]> {
        Ok([db.prepare_cached(&self.statements[0])?, db.prepare_cached(&self.statements[1])?])
    }

    pub(super) fn merge(&self, db: &Connection, rows: Vec<Vec<Value>>) -> Outcome<()> {
        let mut statements = self.prepare(db)?;
        for row in rows {
            if self.key.iter().any(|&at| row[at] == Value::Null) {
                self.add_unkeyed(db, row)?;
                continue;
            }
            let row = row.into_iter().map(Bound).collect_vec();
            let changes = db.total_changes();
            match write(&mut statements, &row) {
                // What a trigger did for the failed statement stays, so such a row cannot be tried again.
                Err(error)
                    if codes(&error).is_some_and(|[_, code]| code == SQLITE_CONSTRAINT_UNIQUE)
                        && db.total_changes() == changes =>
                {
                    locked(&self.waiting).push(row);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// NULL names no row, so nothing is updated.
    fn add_unkeyed(&self, db: &Connection, row: Vec<Value>) -> Outcome<()> {
        let ((count, seen), mut content) = (&mut *locked(&self.unkeyed), Vec::new());
        *count += 1;
        if *count > MOST_UNKEYED {
            let error = Error::failed(format!("over {MOST_UNKEYED} rows have NULL in their primary key"));
            return Err(error.advise("Give them keys, or leave the table alone with `--keep`.").into());
        }
        row.iter().for_each(|value| value.encode(&mut content));
        let times = Value::Integer(*seen.entry(content).and_modify(|times| *times += 1).or_insert(1));
        db.prepare_cached(&self.for_unkeyed)?.execute(params_from_iter(row.into_iter().chain([times]).map(Bound)))?;
        Ok(())
    }

    /// The last row goes first, since each waits for one that came after it.
    pub(super) fn finish(&self, db: &Connection) -> Outcome<()> {
        let mut statements = self.prepare(db)?;
        Ok(locked(&self.waiting).drain(..).rev().try_for_each(|row| write(&mut statements, &row))?)
    }
}

fn write([insert, update]: &mut [CachedStatement; 2], row: &[Bound]) -> rusqlite::Result<()> {
    if insert.execute(params_from_iter(row))? == 0 {
        update.execute(params_from_iter(row))?;
    }
    Ok(())
}
