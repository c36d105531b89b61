//! What can be learnt of a target, and refused, before the rows are known. It changes nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dbsubset_model::{Naming, Table, TableId, TableName, Task};
use futures_util::future::try_join;
use itertools::Itertools;

use super::destination::Destination;
use super::journal::Journal;
use super::marks::{Marks, kept};
use super::occupancy::{Occupancy, OccupancyCheck};
use super::recovery::{Recovery, RecoveryOptions};
use crate::backend::{Counter, LoadKind, OpenTarget, SchemaPlan, Target, TargetMetadata, unsupported};
use crate::extract::is_migration_history;
use crate::shape::{Mapping, Terms, resolve_schemas};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Preflight {
    pub(super) target: Arc<dyn Target>,
    /// What must be undone first. If it is set, the other fields describe the target as it will be after that.
    pub(super) recovery: Option<Recovery>,
    pub(super) metadata: TargetMetadata,
    pub(super) journal: Journal,
    pub(super) mapping: Mapping,
    pub(super) kind: LoadKind,
    /// How to create the schema, if the target is to get it and is of its source's kind.
    pub(super) schema: Option<SchemaPlan>,
    /// The source's tables that are neither emptied nor loaded.
    pub(super) kept: HashSet<TableId>,
    /// The target's tables that the load may empty or fill.
    shared_tables: Vec<TableId>,
    pub(super) occupancy: Occupancy,
    pub(super) marks: Marks,
    pub(super) counters: Vec<Counter>,
}

impl Preflight {
    pub(super) async fn run(destination: &Destination<'_>) -> Result<Self> {
        let (Destination { controller, backend, .. }, sources) = (destination, destination.context.sources);
        let source = destination.source().catalogue();
        let own_naming = Naming { case: backend.case(), search_path: Vec::new() };
        let is_same_kind = Arc::ptr_eq(backend, &sources.backends[destination.feed]);
        let schemas =
            resolve_schemas(source, if is_same_kind { source.naming() } else { &own_naming }, &controller.schemas)?;
        let request = OpenTarget {
            url: &controller.url,
            feed: Some(destination.source()),
            sources: &sources.list,
            is_clone: controller.is_clone,
            recreate: controller.recreate,
            schemas: &schemas,
            threads: destination.context.scheduler.threads(),
        };
        let target = destination.backend.target(request).await?;
        let (mut metadata, counters) = try_join(target.inspect(), destination.source().counters()).await?;
        let (mut journal, capabilities) = (Journal::parse(&metadata.journal)?, target.capabilities());
        let (mut recovery, mut known_counts) = (None, HashMap::new());
        if journal.needs_recovery() {
            let parked = journal.parked.clone();
            let pending = Recovery::plan(target.clone(), metadata, journal, RecoveryOptions::default()).await?;
            (metadata, known_counts) = pending.predict_result();
            (journal, recovery) = (Journal { parked, ..Journal::default() }, Some(pending));
        }
        let TargetMetadata { catalogue, home, is_source, objects, superseded, .. } = &mut metadata;
        let terms = Terms { catalogue, home: home.as_deref(), is_source: *is_source, capabilities };
        let mapping = Mapping::new(destination.source().clone(), &schemas, &destination.loading, terms)?;
        let (marks, kept) =
            (Marks::resolve(destination, &mapping, catalogue, &counters)?, kept(controller, source, catalogue)?);
        for object in objects.iter_mut().filter(|_| *is_source) {
            if object.table.is_none() || !object.tables().all(|table| mapping.is_mapped_to(table)) {
                object.obstacle = Some("it is, or references, a part of the source".to_owned());
            }
        }
        // Our own lock on such a table would keep the load waiting.
        let is_read = |(id, table): &(TableId, &Table)| {
            *is_source && mapping.is_mapped_to(&table.name) && sources.is_pinned(destination.node(*id))
        };
        if let Some((table, _)) = source.tables().find(is_read) {
            return Err(Error::refused("the selection reaches it, and it is in a schema that is to be loaded")
                .in_table(source.label(table))
                .advise("Name the source's schemas with `--schema`."));
        }
        if destination.loading.merge && capabilities.is_ordered {
            return Err(
                Error::invalid("a file is written whole, and cannot be merged into").advise("Leave `--merge` out.")
            );
        }
        if let Some((rule, _)) =
            destination.rules.iter().find(|it| it.1.manager().is_none() && !capabilities.runs_commands)
        {
            return Err(unsupported("run a script")
                .in_rule(*rule)
                .advise("Copy to it in a run of its own, without `--after`."));
        }
        if !superseded.is_empty() && !destination.may_replace() {
            return Err(Error::occupied(superseded));
        }
        let mut preflight = Self {
            target,
            recovery,
            metadata,
            journal,
            mapping,
            kind: if destination.loading.merge { LoadKind::Merge } else { LoadKind::PreparedSchema },
            schema: None,
            kept,
            shared_tables: Vec::new(),
            occupancy: Occupancy::default(),
            marks,
            counters,
        };
        if preflight.is_empty(destination) && destination.has_task(|task| task == Task::Schema) {
            preflight.kind = LoadKind::NewSchema;
            if capabilities.is_alike {
                preflight.schema = Some(preflight.target.plan_schema(None).await?);
            }
        } else if destination.has_task(|task| matches!(task, Task::Truncate { .. } | Task::Load)) {
            preflight.shared_tables = preflight.find_shared_tables(destination)?;
            preflight.occupancy = preflight.count_occupancy(destination, &known_counts).await?;
        }
        Ok(preflight)
    }

    pub(super) fn is_new(&self) -> bool {
        self.kind == LoadKind::NewSchema
    }

    /// Into a new schema, a merge is an ordinary load.
    pub(super) fn is_merge(&self) -> bool {
        self.kind == LoadKind::Merge
    }

    /// Counts the tables that were empty again, as others may have committed rows since. Returns whether they have.
    pub(super) async fn recount_occupancy(&mut self, destination: &Destination<'_>) -> Result<bool> {
        let known_counts = self.occupancy.replaced.iter().cloned().collect();
        let occupancy = self.count_occupancy(destination, &known_counts).await?;
        Ok(std::mem::replace(&mut self.occupancy, occupancy) != self.occupancy)
    }

    async fn count_occupancy(
        &self,
        destination: &Destination<'_>,
        known_counts: &HashMap<TableName, u64>,
    ) -> Result<Occupancy> {
        if self.is_merge() || self.shared_tables.is_empty() {
            return Ok(Occupancy::default());
        }
        let Self { target, metadata, marks, shared_tables, .. } = self;
        OccupancyCheck { destination, target: target.as_ref(), metadata, marks, tables: shared_tables }
            .run(known_counts)
            .await
    }

    fn is_empty(&self, destination: &Destination) -> bool {
        let (scope, catalogue) = (&destination.context.sources.scopes[destination.feed], &self.metadata.catalogue);
        let source = destination.source().catalogue();
        let mut schemas = catalogue.tables().map(|(_, table)| &table.name.schema);
        if self.target.capabilities().is_alike && destination.controller.schemas.is_empty() {
            return !schemas
                .any(|schema| schema.as_ref().is_none_or(|schema| scope.admits(catalogue.naming(), schema)));
        }
        let used: HashSet<_> =
            source.tables().filter_map(|(table, _)| self.mapping.name(table)).map(|name| &name.schema).collect();
        !schemas.any(|schema| used.contains(schema))
    }

    fn find_shared_tables(&self, destination: &Destination) -> Result<Vec<TableId>> {
        let (source, target) = (destination.source().catalogue(), &self.metadata.catalogue);
        // A table that we cannot read could not be refilled, so it is left as it is.
        let loadable = source.tables().filter(|(id, table)| {
            !self.kept.contains(id) && table.obstacle.is_none() && !is_migration_history(source, *id)
        });
        let shared = loadable
            .filter_map(|(table, _)| target.find(self.mapping.name(table)?))
            .filter(|relation| relation.partition.is_none())
            .map(|relation| relation.table)
            .collect_vec();
        match shared.iter().find_map(|&table| Some((target.label(table), target[table].obstacle.as_ref()?))) {
            Some((label, obstacle)) => {
                let advice = format!("To leave the table as it is, add `--keep {label}`.");
                Err(Error::new(ErrorKind::Denied, obstacle).in_table(label).advise(advice))
            }
            None => Ok(shared),
        }
    }
}
