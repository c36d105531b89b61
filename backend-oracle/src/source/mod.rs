//! An Oracle database as a source.

mod details;
mod ids;
mod moment;
mod rows;
mod snapshot;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use dbsubset_backend_sql::{Dialect, Flavour, Template};
use dbsubset_engine::backend::{
    BatchStream, Counter, Details, Follow, Format, Link, Lookup, Method, OpenSource, Read, RowId, RowSet, Select, Size,
    Source,
};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Catalogue, Command, KeyEnd, Relation, TableId};
use futures_util::{StreamExt, stream};
use itertools::Itertools;

use crate::address::Address;
use crate::dictionary::{Dictionary, Sequence, TableDef, owner};
use crate::pool::Pool;
use crate::script::run_script;
use crate::session::{Session, count_up_to};
use crate::site::Site;
pub(crate) use ids::{Among, LIST};
pub(crate) use moment::as_of;
use rows::{Reader, is_indexed};
pub(crate) use snapshot::{Schema, Snapshot};

/// A table is counted no further than this.
const COUNTED_ROWS: u64 = 1_000_000;

pub(crate) struct OracleSource {
    pub(crate) schema: Arc<Schema>,
    pub(crate) snapshot: OnceLock<Arc<Snapshot>>,
    owners: Vec<String>,
    wanted_scn: Option<u64>,
    threads: usize,
    pool: Arc<Pool>,
}

impl OracleSource {
    pub(crate) async fn open(request: OpenSource<'_>) -> Result<Self> {
        let wanted_scn = request.snapshot.map(moment::parse_scn).transpose()?;
        let (pool, scope) = (Pool::new(Address::parse(request.url)?, &[moment::READ_ONLY]), request.schemas.clone());
        let read = move |db: &Session| {
            let site = Site::read(db)?;
            scope.check(&site.naming(), &site.schemas)?;
            let mut owners = Dictionary::owners(db, &site)?;
            owners.retain(|owner| scope.admits(&site.naming(), owner));
            Ok((Arc::new(Schema::new(site, Dictionary::read(db, &owners)?)), owners))
        };
        let (schema, owners) = pool.run(read).await?;
        Ok(Self { schema, snapshot: OnceLock::new(), owners, wanted_scn, threads: request.threads, pool })
    }

    fn reader(&self) -> Result<Reader> {
        let snapshot = self.snapshot.get().ok_or_else(|| Error::failed("rows were asked for before the snapshot"))?;
        Ok(Reader { pool: self.pool.clone(), snapshot: snapshot.clone() })
    }

    fn estimates(&self) -> Vec<Size> {
        let estimate = |table: &TableDef| {
            let (rows, width) = table.statistics.unwrap_or_default();
            Size { rows, exact: false, bytes: rows.saturating_mul(width) }
        };
        self.schema.dictionary.tables.iter().map(estimate).collect()
    }
}

#[async_trait]
impl Source for OracleSource {
    fn catalogue(&self) -> &Catalogue {
        &self.schema.catalogue
    }

    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        let (schema, pinned, wanted) = (self.schema.clone(), tables.to_vec(), self.wanted_scn);
        let pin = move |db: &Session| {
            let names = pinned.iter().map(|&table| schema.catalogue.name(table)).collect_vec();
            let scn = moment::fix(db, &names, wanted)?;
            let now = Dictionary::read(db, &names.iter().map(|name| owner(name).to_owned()).unique().collect_vec())?;
            Snapshot::new(schema, &now, scn, pinned)
        };
        let snapshot = self.pool.run(pin).await?;
        if snapshot.scn.is_some() {
            self.pool.grow_to(self.threads);
        }
        self.snapshot.get_or_init(|| Arc::new(snapshot));
        Ok(self.estimates())
    }

    async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        self.reader()?.select(request).await
    }

    async fn lookup(&self, request: Lookup<'_>, sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        self.reader()?.lookup(request, sink).await
    }

    fn placeholders(&self, predicate: &str) -> Result<Vec<String>> {
        Ok(Template::parse(predicate, Flavour::Oracle)?.names)
    }

    async fn sort(&self, table: TableId, rows: &RowSet, order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        self.reader()?.sort(table, rows, order).await
    }

    async fn distinct(&self, relation: Relation, column: usize, limit: u64) -> Result<Vec<String>> {
        let sql = self.reader()?.snapshot.distinct(relation, column, limit);
        self.pool.run(move |db| db.list(&sql, &[])).await
    }

    async fn measure(&self) -> Result<Option<Vec<Size>>> {
        let (snapshot, mut sizes) = (self.reader()?.snapshot, self.estimates());
        for &table in &snapshot.pinned {
            if sizes[table.0].rows < COUNTED_ROWS {
                let sql = count_up_to(&snapshot.relation(table.into()), &[], COUNTED_ROWS);
                let rows = self.pool.run(move |db| db.count(&sql)).await?;
                let width = snapshot.table(table).statistics.map_or(0, |(_, width)| width);
                sizes[table.0] = Size { rows, exact: rows < COUNTED_ROWS, bytes: rows * width };
            }
        }
        Ok(Some(sizes))
    }

    fn index_statement(&self, columns: &KeyEnd) -> Option<String> {
        Some(self.snapshot.get()?.create_index(columns, ""))
    }

    async fn follow(&self, request: Follow<'_>) -> Result<Vec<RowSet>> {
        let (reader, mut found) = (self.reader()?, vec![RowSet::default(); request.steps.len()]);
        if !matches!(request.method, Method::Scan { share: 1.., .. }) {
            for (step, rows) in request.steps.iter().zip(&mut found) {
                *rows = reader.follow(step.link, step.rows).await?;
            }
        }
        Ok(found)
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        self.reader()?.pairs(link, from, sink).await
    }

    fn probe_limit(&self, link: &Link) -> u64 {
        // The ids must be sent either way, so an index is never the dearer one.
        if is_indexed(&self.catalogue()[link.far().table()], link.far()) { u64::MAX } else { 0 }
    }

    fn read(&self, request: &Read, format: Format) -> BatchStream {
        match self.reader() {
            Ok(reader) => reader.read(request.clone(), format),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn details(&self) -> Result<Details> {
        Ok(self.schema.details())
    }

    fn has_lasting_ids(&self, table: TableId) -> bool {
        !self.schema.dictionary.tables[table.0].is_index_organized
    }

    async fn counters(&self) -> Result<Vec<Counter>> {
        let owners = self.owners.clone();
        let read = move |db: &Session| owners.iter().map(|owner| Sequence::read(db, owner)).flatten_ok().collect();
        let sequences: Vec<Sequence> = self.pool.run(read).await?;
        Ok(self.schema.counters(&sequences))
    }

    async fn execute(&self, command: &Command) -> Result<()> {
        let writer = Pool::new(self.pool.address.clone(), &[]);
        let outcome = run_script(&writer, command, || ()).await;
        writer.drain().await;
        outcome
    }

    async fn release(&self) {
        self.pool.close().await;
    }

    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        Some(self)
    }
}
