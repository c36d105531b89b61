//! What the engine asks of a PostgreSQL target before a load.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use dbsubset_backend_sql::{qualified, quote};
use dbsubset_engine::backend::{
    BatchStream, Capabilities, Change, Count, Design, ForeignRows, Format, Intent, LoadKind, LoadMode, LoadRequest,
    LoadSession, Object, Output, Recoder, Route, SchemaPlan, Target, TargetMetadata, Transfer, drain, locked,
};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::{TableName, Via};
use itertools::Itertools;
use serde::Deserialize;

use super::inside::{self, Link};
use super::journal::Journal;
use super::load::PgLoad;
use super::script::Script;
use super::{
    PgTarget, backup, copy_statement, database, design, fit, large_objects, locks, merge, objects, sequences, tables,
};
use crate::catalogue::{Schema, Server};
use crate::copy_binary;
use crate::schema::{self, DatabaseState, Dump};
use crate::session::{json, settings};
use crate::source::{BINARY, TEXT};

#[derive(Deserialize)]
struct Glance {
    has_relations: bool,
    home: Option<String>,
    event_triggers: Vec<String>,
}

#[async_trait]
impl Target for PgTarget {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_alike: self.source.is_some(),
            switches_in_merge: true,
            runs_commands: true,
            ..Capabilities::default()
        }
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        let mut metadata = TargetMetadata {
            identity: self.identity.clone(),
            home: Some("public".to_owned()),
            is_source: self.is_source,
            superseded: self.superseded.iter().flat_map(|old| old.filled.clone()).collect(),
            ..TargetMetadata::default()
        };
        if self.pool.get().is_none() {
            return Ok(metadata);
        }
        let mut session = self.lease().await?;
        let mut answers = session
            .ask(
                json(&Journal::query(if self.is_source { &self.mapped } else { &[] }))
                    + &json(include_str!("../sql/glance.sql")),
            )
            .await?;
        let journal: Journal = answers.one()?;
        metadata.journal = journal.read(&mut session).await?;
        *locked(&self.journal) = journal;
        let glance: Glance = answers.one()?;
        metadata.home = glance.home.or(metadata.home);
        if !glance.event_triggers.is_empty() {
            let message =
                format!("the target's event triggers fire on the load's DDL: {}", glance.event_triggers.join(", "));
            locked(&self.notices).push(Notice::Backend { message });
        }
        if glance.has_relations {
            let (schema, objects) = objects::read(&mut session).await?;
            (metadata.catalogue, metadata.objects) = (schema.catalogue.clone(), objects);
            *locked(&self.prepared) = Some(Arc::new(schema));
        }
        Ok(metadata)
    }

    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        match self.prepared().filter(|_| !requests.is_empty()) {
            Some(schema) => tables::count(&mut *self.lease().await?, &schema, requests, limit).await,
            None => Ok(vec![0; requests.len()]),
        }
    }

    async fn read_text_rows(&self, table: &TableName, columns: &[String]) -> Result<Vec<Vec<String>>> {
        #[derive(Deserialize)]
        struct Row {
            texts: Vec<String>,
        }
        let list = columns.iter().map(|column| format!("coalesce({}::text, '')", quote(column))).join(", ");
        let query = format!("SELECT ARRAY[{list}] AS texts FROM {}", qualified(table));
        Ok(self.lease().await?.rows::<Row>(&query).await?.into_iter().map(|row| row.texts).collect())
    }

    async fn find_foreign_rows(&self, tables: &[TableName]) -> Result<Vec<ForeignRows>> {
        let Some(schema) = self.prepared() else { return Ok(vec![ForeignRows::Absent; tables.len()]) };
        backup::find_foreign_rows(&mut *self.lease().await?, &schema, &self.get_journal(), tables).await
    }

    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        if let Some(design) = design {
            let schemas = match self.pool.get() {
                Some(pool) => {
                    pool.lease().await?.ask(json(include_str!("../sql/server.sql"))).await?.one::<Server>()?.schemas
                }
                None => vec!["public".to_owned()],
            };
            return design::plan(design, &schemas);
        }
        if !self.mapped.is_empty() {
            return Err(Error::refused("the schemas that others are mapped to have no tables")
                .advise("Create the tables there first."));
        }
        let source = self.source()?;
        let started = locked(&self.dump).take();
        let dump = started.map_or_else(|| Dump::start(source), Ok)?;
        let (plan, left_out) = if self.pool.get().is_some() {
            let state =
                if self.get_journal().exists() { DatabaseState::AwaitingRecovery } else { DatabaseState::Existing };
            schema::plan(source, dump, Some((&mut *self.lease().await?, state))).await?
        } else {
            let mut session = database::connect_beside(&self.address).await?;
            session.run(settings(false)).await?;
            let planned = schema::plan(source, dump, Some((&mut session, DatabaseState::Missing))).await;
            session.close().await;
            planned?
        };
        *locked(&self.left_out) = left_out;
        Ok(plan)
    }

    async fn check(&self, intent: Intent<'_>) -> Result<Vec<Object>> {
        schema::check_created(&locked(&self.left_out), intent.transfers)?;
        self.is_masked.store(intent.is_masked, Ordering::Relaxed);
        let Some(source) = &self.source else { return Ok(Vec::new()) };
        if self.is_source {
            sequences::check_unshared(&mut *self.lease().await?, intent.transfers, &self.mapped).await?;
        }
        let linked = intent
            .transfers
            .iter()
            .filter_map(|it| if let Via::Link(name) = &it.via { Some((name, it)) } else { None });
        for (name, transfers) in linked.into_group_map() {
            let missing = || {
                Error::refused("a database that is still to be created has no link")
                    .advise("Create it and its link first.")
            };
            let mut session = self.pool.get().ok_or_else(missing)?.lease().await?;
            let link = Link::open(&mut session, source, name).await?;
            link.check_rights(&mut session, source, &transfers).await?;
            locked(&self.links).insert(name.clone(), Arc::new(link));
        }
        if let Some(prepared) = self.prepared() {
            intent.transfers.iter().try_for_each(|transfer| fit::check(&source.schema, &prepared, transfer))?;
        }
        // Large objects belong to the database, and not to a schema.
        let mut oids = large_objects::of_rows(source, if self.is_source { &[] } else { intent.transfers }).await?;
        if !oids.is_empty() && self.pool.get().is_some() {
            let mut session = self.lease().await?;
            if !intent.replace {
                large_objects::pass_over_equal(source, &mut session, &mut oids).await?;
            }
            large_objects::check_free(&mut session, self.prepared().as_deref(), &oids, &intent).await?;
        }
        Ok(large_objects::as_objects(oids))
    }

    async fn validate_rows(&self, transfer: &Transfer, rows: BatchStream) -> Result<()> {
        match self.prepared().filter(|schema| schema.catalogue.find(&transfer.table).is_some()) {
            Some(schema) => fit::validate_rows(&mut *self.lease().await?, &schema, transfer, rows).await,
            None => drain(rows).await,
        }
    }

    fn route(&self, transfer: &Transfer) -> Route {
        let Some(source) = &self.source else { return Route::Stream(Format::Neutral) };
        let prepared = self.prepared();
        let is_direct =
            || self.is_source && prepared.as_ref().is_some_and(|own| inside::may_read(&source.schema, own, transfer));
        match transfer.via {
            Via::Link(_) => return Route::Inside,
            Via::Fastest | Via::Direct if is_direct() => return Route::Inside,
            _ => {}
        }
        let own_wire = |schema: &Schema, name: &str| {
            let table = schema.catalogue.find(&transfer.table)?.table;
            schema.layout(table).types[schema.catalogue.find_column(table, name)?].1
        };
        let is_portable = |(output, name): (&Output, &String)| match output {
            Output::Column(column) => {
                let wire = source.schema.layout(transfer.read.table).types[*column].1;
                wire.is_some()
                    && prepared.as_ref().is_none_or(|schema| {
                        schema.catalogue.find(&transfer.table).is_none() || own_wire(schema, name) == wire
                    })
            }
            other => *other == Output::Null,
        };
        Route::Stream(if transfer.read.outputs.iter().zip(&transfer.columns).all(is_portable) { BINARY } else { TEXT })
    }

    fn recoder(&self, transfer: &Transfer, columns: &[usize]) -> Option<Recoder> {
        let (layout, outputs) = (self.source.as_ref()?.schema.layout(transfer.read.table), &transfer.read.outputs);
        let wire = |&at: &usize| {
            if let Output::Column(column) = outputs[at] { Some((at, layout.types[column].1)) } else { None }
        };
        copy_binary::recoder(outputs.len(), columns.iter().filter_map(wire))
            .filter(|_| self.route(transfer) == Route::Stream(BINARY))
    }

    async fn describe(&self, change: Change<'_>) -> Result<String> {
        Ok(match (change, self.prepared()) {
            (Change::Begin(request, LoadMode::Transaction), Some(schema)) => {
                format!("BEGIN;\n{}", locks::build_lock_statement(&schema, request))
            }
            (Change::Begin(..), _) if self.pool.get().is_none() => {
                format!("CREATE DATABASE {} TEMPLATE template0;", quote(self.address.database()))
            }
            (Change::Truncate(tables), Some(schema)) => {
                tables::truncate_statements(&mut *self.lease().await?, &schema, tables).await?.join("\n")
            }
            (Change::Write(transfer), _) => match self.route(transfer) {
                Route::Stream(format) => copy_statement(transfer, format),
                Route::Inside => self.inside_statement(transfer)?,
            },
            (Change::Merge(transfer), Some(schema)) => {
                merge::statement(&schema, &[(transfer, &transfer.key_in(&schema.catalogue))])?
            }
            _ => String::new(),
        })
    }

    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode> {
        let mut scripts = Vec::new();
        for command in &request.commands {
            let mut session = if self.pool.get().is_some() { Some(self.lease().await?) } else { None };
            scripts.push(Script::parse(command, session.as_deref_mut()).await?);
        }
        let prepared = self.prepared().filter(|_| request.kind == LoadKind::PreparedSchema);
        if let Some(schema) = prepared.filter(|_| !scripts.iter().any(Script::needs_commits)) {
            let staged_count = request.chunks.iter().filter(|chunk| self.is_direct(chunk)).count();
            let needed = locks::estimate_count(&schema, request, staged_count, scripts.iter().any(Script::analyzes));
            if locks::has_capacity(&mut *self.lease().await?, &schema, needed).await? {
                return Ok(LoadMode::Transaction);
            }
        }
        if self.pool.get().is_some() && request.kind != LoadKind::Merge {
            self.get_journal().check_writable()?;
        }
        Ok(LoadMode::Journaled)
    }

    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, mode: LoadMode) -> Result<Arc<dyn LoadSession>> {
        let load = PgLoad::new(self.clone(), request, mode);
        if self.pool.get().is_none()
            && let Err(error) = self.create().await
        {
            // The first error is the one to report.
            let _ = load.rollback().await;
            return Err(error);
        }
        Ok(Arc::new(load))
    }

    async fn close(&self) {
        self.close_connections().await;
        if let Some(old) = &self.superseded {
            old.release().await;
        }
    }
}

impl PgTarget {
    /// Whether the target reads the rows of `transfer` from another schema of its own database.
    pub(super) fn is_direct(&self, transfer: &Transfer) -> bool {
        self.route(transfer) == Route::Inside && !matches!(transfer.via, Via::Link(_))
    }
}
