//! What the engine asks of a SQLite target before a load.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use dbsubset_backend_sql::{Flavour, count_up_to, quote, split_transactions};
use dbsubset_engine::backend::{
    Capabilities, Change, Count, Design, Format, Intent, LoadMode, LoadRequest, LoadSession, Object, Output, Route,
    SchemaPlan, Target, TargetMetadata, Transfer, locked,
};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Catalogue, TableName, Via};
use itertools::Itertools;

use super::merge::Merger;
use super::{SETTINGS, SqliteTarget};
use crate::catalogue::{JOURNAL, Schema, naming};
use crate::value::neutral;
use crate::write;

#[async_trait]
impl Target for SqliteTarget {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_alike: self.source.is_some(),
            ignores_keys: true,
            spells_wide_decimals: true,
            takes_raw_text: true,
            runs_commands: true,
            ..Capabilities::default()
        }
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        let empty = TargetMetadata {
            identity: self.identity.clone(),
            catalogue: Catalogue::new(naming(), Vec::new()),
            ..TargetMetadata::default()
        };
        if self.connection.get().is_none() {
            return Ok(empty);
        }
        let (schema, journal) = self
            .run(|db| {
                let entries = || {
                    db.prepare(&format!("SELECT entry FROM main.{JOURNAL} ORDER BY rowid"))?
                        .query_map([], |row| row.get(0))?
                        .collect()
                };
                Ok((
                    Arc::new(Schema::read(db)?),
                    if db.table_exists(Some("main"), JOURNAL)? { entries() } else { Ok(Vec::new()) }?,
                ))
            })
            .await?;
        if self.recreate {
            let tables = schema.catalogue.tables().map(|(_, table)| Count::of_table(&table.name)).collect_vec();
            let filled = tables.iter().zip(self.count_rows(&tables, 1).await?).filter(|(_, rows)| *rows > 0);
            *locked(&self.clearing) = write::drop_statements(&schema);
            return Ok(TargetMetadata { superseded: filled.map(|(it, _)| it.table.name.clone()).collect(), ..empty });
        }
        *locked(&self.prepared) = Some(schema.clone());
        Ok(TargetMetadata { catalogue: schema.catalogue.clone(), objects: schema.switchable(), journal, ..empty })
    }

    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        let queries = requests
            .iter()
            .map(|it| count_up_to(&format!("main.{}", quote(&it.table.name)), &it.not_null, limit))
            .collect_vec();
        if queries.is_empty() {
            return Ok(Vec::new());
        }
        self.run(move |db| {
            queries.iter().map(|sql| Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))?.cast_unsigned())).collect()
        })
        .await
    }

    async fn read_text_rows(&self, table: &TableName, columns: &[String]) -> Result<Vec<Vec<String>>> {
        let list = columns.iter().map(|column| format!("coalesce({}, '')", quote(column))).join(", ");
        let (query, width) = (format!("SELECT {list} FROM main.{}", quote(&table.name)), columns.len());
        let read_row =
            move |row: &rusqlite::Row| (0..width).map(|index| Ok(neutral(row.get_ref(index)?).to_string())).collect();
        self.run(move |db| Ok(db.prepare(&query)?.query_map([], read_row)?.try_collect()?)).await
    }

    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        design.map_or_else(|| Ok(self.source()?.plan_schema()), |design| Ok(crate::design::plan(design)))
    }

    async fn check(&self, intent: Intent<'_>) -> Result<Vec<Object>> {
        self.is_masked.store(intent.is_masked && intent.replace && self.connection.get().is_some(), Ordering::Relaxed);
        Ok(Vec::new())
    }

    fn route(&self, transfer: &Transfer) -> Route {
        // In the target's connection an expression could write, and its tables would be the target's.
        let is_plain = !transfer.read.outputs.iter().any(|output| matches!(output, Output::Expression(_)));
        match transfer.via {
            Via::Fastest | Via::Direct if is_plain && self.attached.load(Ordering::Relaxed) => Route::Inside,
            _ => Route::Stream(Format::Neutral),
        }
    }

    async fn describe(&self, change: Change<'_>) -> Result<String> {
        Ok(match change {
            Change::Begin(..) => format!("{SETTINGS} BEGIN IMMEDIATE;\n{}", locked(&self.clearing)),
            Change::Truncate(tables) => write::delete_statements(tables),
            Change::Write(transfer) if self.route(transfer) == Route::Inside => {
                write::pull_statement(&*self.source()?, transfer)?
            }
            Change::Write(transfer) => write::insert_statement(transfer) + ";",
            Change::Merge(transfer) => {
                let schema = self.schema_to_merge_into()?;
                Merger::new(&schema, transfer, &transfer.key_in(&schema.catalogue)).statements.join("\n")
            }
            _ => String::new(),
        })
    }

    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode> {
        request
            .commands
            .iter()
            .try_for_each(|command| split_transactions(&command.script, Flavour::Sqlite).map(drop))?;
        Ok(LoadMode::Transaction)
    }

    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, _: LoadMode) -> Result<Arc<dyn LoadSession>> {
        self.permits_errors.store(request.permits_errors, Ordering::Relaxed);
        if self.connection.get().is_none() {
            File::create_new(&self.path)
                .map_err(|error| Error::failed(format!("cannot create the file: {error}")).caused_by(error))?;
            self.created.store(true, Ordering::Relaxed);
            self.connect().await?;
        }
        Ok(self)
    }

    async fn close(&self) {
        // Closing the connection rolls its transaction back.
        if let Some(connection) = self.connection.get() {
            connection.close().await;
        }
    }
}
