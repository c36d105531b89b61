//! A data file and a control file for each table, for Oracle's SQL*Loader.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use async_trait::async_trait;
use dbsubset_backend_sql::quote;
use dbsubset_engine::backend::{Capabilities, Design, Intent, SchemaPlan, Transfer, Value, locked};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Case, ColumnType, Naming, TableName};
use itertools::Itertools;

use crate::folder::{self, push_quoted};
use crate::target::{Layout, Load};

/// Each record starts with its length in this many digits, so no value can be taken for its end.
const LENGTH_DIGITS: usize = 9;
/// The program's own least size for a field, and for its buffers.
const LEAST_BYTES: (usize, usize) = (255, 1 << 20);

#[derive(Default)]
pub(crate) struct SqlLoader {
    /// By table and column: its type, and the bytes of its longest value so far.
    columns: Mutex<HashMap<TableName, Vec<(ColumnType, usize)>>>,
}

fn field(name: &str, (kind, longest): &(ColumnType, usize)) -> String {
    let spelling = match kind {
        ColumnType::Date => "DATE \"YYYY-MM-DD\"".to_owned(),
        ColumnType::Timestamp { zoned: false } => "TIMESTAMP \"YYYY-MM-DD HH24:MI:SS.FF9\"".to_owned(),
        ColumnType::Timestamp { zoned: true } => {
            "TIMESTAMP WITH TIME ZONE \"YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM\"".to_owned()
        }
        _ => format!("CHAR({})", longest.max(&LEAST_BYTES.0)),
    };
    format!("  {} {spelling}", quote(name))
}

fn push_value(value: &Value, kind: &ColumnType, out: &mut Vec<u8>) {
    match (value, kind) {
        (Value::Null, _) => {}
        // The mask has a point, whether or not the value has a fraction.
        (Value::Text(text), ColumnType::Timestamp { .. }) if !text.contains('.') && text.is_char_boundary(19) => {
            push_quoted([&text[..19], ".0", &text[19..]].concat().as_bytes(), out);
        }
        (Value::Text(text), _) => push_quoted(text.as_bytes(), out),
        (Value::Bytes(bytes), _) => out.extend_from_slice(hex::encode(bytes).as_bytes()),
        (Value::Boolean(truth), _) => out.push(b'0' + u8::from(*truth)),
        // Writing to memory cannot fail.
        (Value::Real(number), _) => _ = write!(out, "{number:?}"),
        (other, _) => _ = write!(out, "{other}"),
    }
}

#[async_trait]
impl Layout for SqlLoader {
    fn terms(&self, usual: Capabilities, _: &Naming) -> (Capabilities, Naming) {
        let capabilities = Capabilities { is_alike: false, takes_raw_text: false, empty_is_null: true, ..usual };
        (capabilities, Naming { case: Case::Upper, search_path: Vec::new() })
    }

    fn is_ours(&self, path: &Path) -> bool {
        folder::is_ours(path, &["ctl", "dat"], &[])
    }

    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        let tables = design.iter().flat_map(|design| &design.tables);
        let columns = tables
            .map(|table| (table.name.clone(), table.columns.iter().map(|it| (it.0.neutral_type.clone(), 0)).collect()));
        *locked(&self.columns) = columns.collect();
        Ok(SchemaPlan::default())
    }

    fn check(&self, intent: Intent<'_>) -> Result<()> {
        let names = intent
            .transfers
            .iter()
            .flat_map(|it| it.columns.iter().chain([&it.table.name]).map(move |name| (it, name)));
        match names.into_iter().find(|(_, name)| name.contains(|c: char| c == '"' || c.is_control())) {
            Some((transfer, name)) => Err(Error::refused(format!("Oracle allows no name such as {name:?}"))
                .in_table(&transfer.table)
                .advise("Use `--rename-table` or `--rename-column`.")),
            None => Ok(()),
        }
    }

    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) -> Result<()> {
        let (mut columns, mut record) =
            (locked(&self.columns).get(&transfer.table).cloned().unwrap_or_default(), Vec::new());
        for row in rows {
            record.clear();
            for (value, (kind, longest)) in row.iter().zip(&mut columns) {
                let start = record.len();
                push_value(value, kind, &mut record);
                *longest = (record.len() - start).max(*longest);
                record.push(b',');
            }
            let length = format!("{:0LENGTH_DIGITS$}", record.len() + 1);
            if length.len() > LENGTH_DIGITS {
                return Err(Error::refused("a row of it is longer than the gigabyte that a record can hold"));
            }
            out.extend(length.bytes().chain(record.iter().copied()).chain(*b"\n"));
        }
        locked(&self.columns).insert(transfer.table.clone(), columns);
        Ok(())
    }

    async fn finish(&self, load: Load, draft: &Path) -> Result<()> {
        let (stems, columns) = (folder::stems(&load.tables), std::mem::take(&mut *locked(&self.columns)));
        let control = |((transfer, _), stem): (&(Transfer, _), &String)| {
            let columns = columns.get(&transfer.table).map_or(&[][..], Vec::as_slice);
            let buffer = columns.iter().map(|it| it.1.max(LEAST_BYTES.0) + 8).sum::<usize>().max(LEAST_BYTES.1);
            let text = format!(
                "OPTIONS (ERRORS=0, READSIZE={buffer}, BINDSIZE={buffer})\nLOAD DATA\nCHARACTERSET AL32UTF8\nINFILE '{stem}.dat' \"var {LENGTH_DIGITS}\"\n\
                 APPEND\nPRESERVE BLANKS\nINTO TABLE {}\nFIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'\nTRAILING NULLCOLS\n(\n{}\n)\n",
                quote(&transfer.table.name),
                transfer.columns.iter().zip(columns).map(|(name, column)| field(name, column)).join(",\n")
            );
            (format!("{stem}.ctl"), text)
        };
        let controls = load.tables.iter().zip(&stems).map(control).collect_vec();
        let data = load.tables.into_iter().zip(stems).map(|((_, path), stem)| (path, stem + ".dat")).collect();
        folder::assemble(draft, controls.iter().map(|it| it.0.clone()).collect(), data, controls).await
    }
}
