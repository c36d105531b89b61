//! A PostgreSQL database as a source.

mod details;
mod follow;
mod read;
mod select;
mod size;
mod snapshot;

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_backend_sql::{Dialect, Flavour, Template};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{
    BatchStream, Counter, Details, Follow, Format, Link, Lookup, Method, OpenSource, Read, RowId, RowSet, Scribe,
    Select, Size, Source, Step,
};
use dbsubset_model::{Catalogue, Command, KeyEnd, Relation, TableId};

use crate::pool::run_script;
use crate::scribe::PgScribe;
pub(crate) use read::{BINARY, TEXT};
pub(crate) use snapshot::{Snapshot, on_catalogue, planner_settings, snapshot_of};

pub(crate) struct PgSource(Arc<Snapshot>);

impl PgSource {
    pub(crate) async fn open(request: OpenSource<'_>) -> Result<Self> {
        Ok(Self(Arc::new(Snapshot::open(request).await?)))
    }
}

#[async_trait]
impl Source for PgSource {
    fn catalogue(&self) -> &Catalogue {
        &self.0.schema.catalogue
    }

    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        self.0.pin(tables).await
    }

    async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        self.0.select(request).await
    }

    async fn lookup(&self, request: Lookup<'_>, sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        self.0.lookup(request, sink).await
    }

    fn placeholders(&self, predicate: &str) -> Result<Vec<String>> {
        Ok(Template::parse(predicate, Flavour::Postgres)?.names)
    }

    async fn sort(&self, table: TableId, rows: &RowSet, order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        self.0.sort(table, rows, order).await
    }

    async fn distinct(&self, relation: Relation, column: usize, limit: u64) -> Result<Vec<String>> {
        self.0.distinct(relation, column, limit).await
    }

    async fn measure(&self) -> Result<Option<Vec<Size>>> {
        self.0.measure().await.map(Some)
    }

    fn index_statement(&self, columns: &KeyEnd) -> Option<String> {
        let is_partitioned = self.0.schema.layout(columns.table()).is_partitioned();
        Some(self.0.schema.create_index(columns, if is_partitioned { "" } else { "CONCURRENTLY " }))
    }

    async fn follow(&self, request: Follow<'_>) -> Result<Vec<RowSet>> {
        match request.method {
            Method::Probe => self.0.probe(request.steps).await,
            Method::Scan { share, of } => self.0.scan(request.steps, share, of).await,
        }
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        self.0.pairs(link, from, sink).await
    }

    fn probe_limit(&self, link: &Link) -> u64 {
        self.0.probe_limit(link)
    }

    async fn follow_cycle(&self, steps: &[Step<'_>]) -> Result<Option<Vec<RowSet>>> {
        self.0.follow_cycle(steps).await
    }

    fn read(&self, request: &Read, format: Format) -> BatchStream {
        read::stream(self.0.clone(), request.clone(), format)
    }

    async fn digest(&self, request: &Read) -> Result<Option<u128>> {
        read::digest(self.0.clone(), request.clone()).await
    }

    async fn details(&self) -> Result<Details> {
        self.0.details().await
    }

    fn scribe(&self) -> Option<Arc<dyn Scribe>> {
        Some(Arc::new(PgScribe { source: self.0.clone(), left_out: Default::default() }))
    }

    async fn counters(&self) -> Result<Vec<Counter>> {
        self.0.counters().await
    }

    async fn execute(&self, command: &Command) -> Result<()> {
        run_script(&self.0.address, command, &self.0.pool).await
    }

    async fn release(&self) {
        self.0.pool.close().await;
    }

    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        Some(&self.0)
    }
}
