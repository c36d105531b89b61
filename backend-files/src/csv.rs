//! A CSV file for each table, with scripts that load them into PostgreSQL and SQL Server.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset_backend_sql::{CALLING_CHECKS, literal, qualified};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Output, Source, Transfer, Value, locked};
use dbsubset_model::{Case, Column, ColumnType, TableId};
use itertools::Itertools;

use crate::folder::{self, push_quoted};
use crate::target::{Layout, Load};

const SCRIPTS: [&str; 2] = ["load-postgres.sql", "load-sqlserver.sql"];

/// Before version 18, psql stops at a line of `\.` even between quotes. The server reads `\"."` there as the same text.
const HIDE_END_MARKS: &str = r#"sed ''s/^\\\./\\"."/''"#;

pub(crate) struct Csv {
    pub(crate) source: Arc<dyn Source>,
    /// The tables in whose text a line starts with `\.`.
    pub(crate) with_end_marks: Mutex<HashSet<TableId>>,
}

/// A column that is written: its position among the values, its name, and the source's column if it has one.
type Written<'a> = (usize, &'a str, Option<&'a Column>);

impl Csv {
    /// A database's own row numbers mean nothing elsewhere.
    fn columns<'a>(&'a self, transfer: &'a Transfer) -> Vec<Written<'a>> {
        let own = |output: &Output| {
            if let Output::Column(at) = output {
                Some(&self.source.catalogue()[transfer.read.table].columns[*at])
            } else {
                None
            }
        };
        let all = transfer
            .columns
            .iter()
            .zip(&transfer.read.outputs)
            .enumerate()
            .map(|(at, (name, output))| (at, name.as_str(), own(output)));
        all.filter(|(.., own)| !own.is_some_and(|column| column.hidden)).collect()
    }

    fn for_postgres(&self, tables: &[(&Transfer, &String)]) -> String {
        // A command of psql ends with its line, even inside a name.
        let name = |text: &str| match text.contains(char::is_control) {
            true => format!("U&\"{}\"", text.chars().map(|c| format!("\\+{:06X}", u32::from(c))).join("")),
            false => dbsubset_backend_sql::quote(text),
        };
        // Tables that were created with bare names have them in lower case.
        let may_be_folded = self.source.catalogue().naming().case != Case::Lower;
        let [exact, folded]: [fn(&str) -> String; 2] = [str::to_owned, str::to_ascii_lowercase];
        let table = |transfer: &Transfer, spell: fn(&str) -> String| {
            transfer.table.schema.iter().chain([&transfer.table.name]).map(|it| name(&spell(it))).join(".")
        };
        let copy = |transfer: &Transfer, file: &str, spell: fn(&str) -> String| {
            let list = self.columns(transfer).iter().map(|it| name(&spell(it.1))).join(", ");
            let list = if list.is_empty() { list } else { format!(" ({list})") };
            let from = match locked(&self.with_end_marks).contains(&transfer.read.table) {
                true => format!("PROGRAM '{HIDE_END_MARKS} {file}'"),
                false => format!("'{file}'"),
            };
            format!("\\copy {}{list} FROM {from} (FORMAT csv, HEADER)", table(transfer, spell))
        };
        let load = |&(transfer, file): &(&Transfer, &String)| {
            let [own, lower] = [exact, folded].map(|spell| copy(transfer, file, spell));
            if !may_be_folded || own == lower {
                return own;
            }
            let (table, columns) = (literal(&qualified(&transfer.table)), self.columns(transfer));
            format!(
                "SELECT count(*) = {} AS is_exact FROM pg_attribute WHERE attrelid = to_regclass({table}) AND attname IN ({}) \\gset\n\
                 \\if :is_exact\n{own}\n\\else\n{lower}\n\\endif",
                columns.len(),
                columns.iter().map(|it| literal(it.1)).join(", ")
            )
        };
        let found = |(transfer, _): &(&Transfer, &String)| match literal(&qualified(&transfer.table)) {
            own if may_be_folded && own != folded(&own) => {
                format!("    coalesce(to_regclass({own})::text, {})", folded(&own))
            }
            own => format!("    {own}"),
        };
        let mut fillings = [
            tables.iter().map(found).join(",\n"),
            CALLING_CHECKS.trim_end().to_owned(),
            tables.iter().map(load).join("\n"),
        ]
        .into_iter();
        let line = |line: &str| if line.starts_with(':') { fillings.next().unwrap_or_default() } else { line.to_owned() } + "\n";
        include_str!("load-postgres.sql").lines().map(line).collect()
    }

    fn for_sql_server(&self, tables: &[(&Transfer, &String)]) -> String {
        let name = |text: &str| format!("[{}]", text.replace(']', "]]"));
        let text = |text: &str| format!("N{}", literal(text));
        let table = |transfer: &Transfer| {
            let schema = transfer
                .table
                .schema
                .iter()
                .filter(|it| Some(*it) != self.source.catalogue().naming().search_path.first());
            schema.chain([&transfer.table.name]).map(|it| name(it)).join(".")
        };
        let load = |(transfer, file): &(&Transfer, &String)| {
            let (columns, table) = (self.columns(transfer), table(transfer));
            let value = |(at, _, own): &Written| match own.map(|column| &column.neutral_type) {
                Some(ColumnType::Bytes) => format!("CONVERT(varbinary(max), SUBSTRING(c{at}, 3, LEN(c{at})), 2)"),
                _ => format!("c{at}"),
            };
            let identity = |state| {
                format!(
                    "IF OBJECTPROPERTY(OBJECT_ID({}), 'TableHasIdentity') = 1 SET IDENTITY_INSERT {table} {state};",
                    text(&table)
                )
            };
            let stage = format!("#dbsubset_{}", transfer.read.table.0);
            [
                format!("CREATE TABLE {stage} ({});", columns.iter().map(|it| format!("c{} nvarchar(max)", it.0)).join(", ")),
                format!("BULK INSERT {stage} FROM '$(folder)/{file}' WITH (FORMAT = 'CSV', FIRSTROW = 2, CODEPAGE = '65001', ROWTERMINATOR = '0x0a', KEEPNULLS);"),
                identity("ON"),
                format!("INSERT INTO {table} ({}) SELECT {} FROM {stage};", columns.iter().map(|it| name(it.1)).join(", "), columns.iter().map(value).join(", ")),
                identity("OFF"),
            ]
            .join("\n")
        };
        let switch = |keys: &str, triggers: &str| {
            tables
                .iter()
                .map(|(it, _)| {
                    format!(
                        "ALTER TABLE {0} {keys} CONSTRAINT ALL;\nALTER TABLE {0} {triggers} TRIGGER ALL;\n",
                        table(it)
                    )
                })
                .join("")
        };
        format!(
            "-- Loads these files into tables that exist and are empty: sqlcmd -b -v folder=\"PATH\" -i load-sqlserver.sql\n\
             SET XACT_ABORT ON;\nBEGIN TRANSACTION;\n{}\n{}\n\n{}COMMIT;\n",
            switch("NOCHECK", "DISABLE"),
            tables.iter().map(load).join("\n\n"),
            switch("WITH CHECK CHECK", "ENABLE")
        )
    }
}

#[async_trait]
impl Layout for Csv {
    fn is_ours(&self, path: &Path) -> bool {
        folder::is_ours(path, &["csv"], &SCRIPTS)
    }

    fn around_rows(&self, transfer: &Transfer) -> [String; 2] {
        [self.columns(transfer).iter().map(|it| dbsubset_backend_sql::quote(it.1)).join(",") + "\n", String::new()]
    }

    /// Text is always in quotes, and NULL is nothing at all.
    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) -> Result<()> {
        let columns = self.columns(transfer);
        for row in rows {
            for (position, (at, ..)) in columns.iter().enumerate() {
                out.extend((position > 0).then_some(b','));
                match &row[*at] {
                    Value::Null => {}
                    Value::Text(text) => push_quoted(text.as_bytes(), out),
                    Value::RawText(bytes) => push_quoted(bytes, out),
                    Value::Decimal(digits) => out.extend_from_slice(digits.as_bytes()),
                    Value::Boolean(truth) => out.push(b'0' + u8::from(*truth)),
                    // Writing to memory cannot fail.
                    Value::Real(number) => _ = write!(out, "{number:?}"),
                    other => _ = write!(out, "{other}"),
                }
            }
            out.push(b'\n');
        }
        if memchr::memmem::find(out, b"\n\\.").is_some() {
            locked(&self.with_end_marks).insert(transfer.read.table);
        }
        Ok(())
    }

    async fn finish(&self, load: Load, draft: &Path) -> Result<()> {
        let files = folder::stems(&load.tables).into_iter().map(|stem| stem + ".csv").collect_vec();
        let tables = load.tables.iter().map(|(transfer, _)| transfer).zip(&files).collect_vec();
        let scripts = SCRIPTS
            .map(str::to_owned)
            .into_iter()
            .zip([self.for_postgres(&tables), self.for_sql_server(&tables)])
            .collect();
        folder::assemble(
            draft,
            files.clone(),
            load.tables.into_iter().map(|(_, path)| path).zip(files).collect(),
            scripts,
        )
        .await
    }
}
