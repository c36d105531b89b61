//! Inserts rows that pass through this process, many to a round trip.

use std::collections::BTreeSet;

use dbsubset_backend_sql::{qualified, quote};
use dbsubset_engine::backend::{Batch, Value};
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use crate::dictionary::{ColumnDef, TableDef};
use crate::session::Session;
use crate::site::Site;
use crate::types::Kind;
use crate::value::{Bind, Placeholders, native};

const UNICODE: &str = "AL32UTF8";
const CHARACTERS_PER_ECHO: usize = 500;

/// The columns of a table that rows are written to.
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) table: TableName,
    pub(crate) columns: Vec<ColumnDef>,
    /// The database's character set, if it lacks some characters.
    narrow_set: Option<String>,
}

/// For each column, whether a row has an empty LOB there. That cannot be bound: Oracle would take it for NULL.
pub(crate) type Empties = Vec<bool>;

impl Shape {
    pub(crate) fn new(table: &TableDef, names: &[String], site: &Site) -> Result<Self> {
        let column = |name: &String| {
            table.column(name).cloned().ok_or_else(|| Error::refused(format!("it has no column {name}")))
        };
        let narrow_set = Some(site.character_set.clone()).filter(|set| set != UNICODE);
        Ok(Self { table: table.name.clone(), columns: names.iter().map(column).try_collect()?, narrow_set })
    }

    pub(super) fn rows(&self, batch: Batch) -> Result<Vec<Vec<Value>>> {
        Ok(match batch {
            Batch::Values(rows) => rows,
            Batch::Native(bytes) => {
                let values = native::decode(&bytes)?.into_iter().chunks(self.columns.len().max(1));
                values.into_iter().map(Iterator::collect).collect()
            }
        })
    }

    /// The positions of all columns. Oracle wants long parameters after the others.
    pub(crate) fn order(&self) -> Vec<usize> {
        (0..self.columns.len()).sorted_by_key(|&at| self.columns[at].data_type.kind.is_large()).collect()
    }

    pub(super) fn empties(&self, row: &[Value]) -> Empties {
        let is_empty = |(column, value): (&ColumnDef, &Value)| match value {
            Value::Text(text) => column.data_type.kind.is_lob() && text.is_empty(),
            Value::Bytes(bytes) => column.data_type.kind.is_lob() && bytes.is_empty(),
            _ => false,
        };
        self.columns.iter().zip(row).map(is_empty).collect()
    }

    pub(super) fn name(&self, at: usize) -> String {
        quote(&self.columns[at].name)
    }

    /// What stands for a column's value in a statement.
    pub(super) fn value(&self, at: usize, empties: &[bool], placeholders: &mut Placeholders) -> String {
        match (self.columns[at].data_type.kind, empties.get(at)) {
            (Kind::Clob, Some(true)) => "EMPTY_CLOB()".to_owned(),
            (_, Some(true)) => "EMPTY_BLOB()".to_owned(),
            (kind, _) => placeholders.next(kind),
        }
    }

    /// The parameters for [`Shape::value`] at each of these positions.
    pub(super) fn binds(&self, positions: &[usize], empties: &[bool], mut row: Vec<Value>) -> Result<Vec<Bind>> {
        let bind = |&at: &usize| {
            Bind::of(&self.columns[at], row.get_mut(at).map_or(Value::Null, |it| std::mem::replace(it, Value::Null)))
        };
        positions.iter().filter(|&&at| empties.get(at) != Some(&true)).map(bind).collect()
    }

    pub(crate) fn insert_statement(&self, positions: &[usize], empties: &[bool]) -> String {
        let mut placeholders = Placeholders::default();
        format!(
            "INSERT INTO {} ({}) VALUES ({})",
            qualified(&self.table),
            positions.iter().map(|&at| self.name(at)).join(", "),
            positions.iter().map(|&at| self.value(at, empties, &mut placeholders)).join(", ")
        )
    }

    pub(super) fn insert(&self, db: &Session, rows: Vec<Vec<Value>>) -> Result<u64> {
        self.check_characters(db, &rows)?;
        let (order, mut written) = (self.order(), 0);
        for (empties, rows) in rows.into_iter().into_group_map_by(|row| self.empties(row)) {
            let rows: Vec<_> = rows.into_iter().map(|row| self.binds(&order, &empties, row)).try_collect()?;
            written += db.change_each(&self.insert_statement(&order, &empties), &rows)?;
        }
        Ok(written)
    }

    /// Oracle replaces a character that its set lacks in silence, even on the way to an NCHAR column.
    pub(super) fn check_characters(&self, db: &Session, rows: &[Vec<Value>]) -> Result<()> {
        let Some(set) = &self.narrow_set else { return Ok(()) };
        let texts =
            rows.iter().flatten().filter_map(|value| if let Value::Text(text) = value { Some(text) } else { None });
        let used: BTreeSet<char> = texts.flat_map(|text| text.chars()).filter(|c| !c.is_ascii()).collect();
        for sent in used.into_iter().collect_vec().chunks(CHARACTERS_PER_ECHO) {
            let echo = db.list("SELECT :1 FROM dual", &[&String::from_iter(sent)])?.concat();
            if let Some(&lost) = sent.iter().find(|&&c| !echo.contains(c)) {
                let message = format!("its character set, {set}, has no U+{:04X}", u32::from(lost));
                return Err(Error::failed(message).advise(format!("Load a database in {UNICODE}, or over a link.")));
            }
        }
        Ok(())
    }
}
