//! A SQLite file as a source.

use std::any::Any;
use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use dbsubset_backend_sql::{Dialect, Flavour, Template};
use dbsubset_engine::backend::{
    Batch, BatchStream, Counter, Details, Filter, Follow, Format, Link, Lookup, Method, OpenSource, Read, RowId,
    RowSet, RowSetBuilder, Scribe, Select, Size, Source, Step, Value, unsupported,
};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Catalogue, Command, KeyEnd, Relation, TableId, TableName};
use futures_util::TryStreamExt;
use itertools::Itertools;
use rusqlite::{Connection, OpenFlags};

use crate::catalogue::naming;
use crate::connections::{Connections, blocking, run_script};
use crate::dialect::Coverage;
use crate::error::Outcome;
use crate::follow::{OwnedStep, for_each_row};
use crate::size::file_bytes;
use crate::snapshot::Snapshot;
use crate::{design, file, ids, value};

/// Looking a key up costs about as much as scanning this many rows.
const PROBE_COST: u64 = 8;
/// Lookups by only a part of a key may each read much of the table, so there must be few.
const PARTIAL_PROBES: u64 = 16;
const PAIRS_PER_BATCH: usize = 8_192;

pub(crate) struct SqliteSource {
    snapshot: Arc<Snapshot>,
    connections: Arc<Connections>,
    sizes: OnceLock<Vec<Size>>,
}

impl SqliteSource {
    pub(crate) async fn open(request: OpenSource<'_>) -> Result<Self> {
        request.schemas.check(&naming(), &naming().search_path)?;
        if !request.schemas.admits(&naming(), "main") {
            return Err(Error::invalid("its only schema, main, is excluded"));
        }
        if request.snapshot.is_some() {
            return Err(unsupported("read another session's snapshot"));
        }
        let path = file::path(request.url)?;
        let (snapshot, first) = blocking(|| Snapshot::open(path)).await?;
        let snapshot = Arc::new(snapshot);
        let (shared, cores) = (snapshot.clone(), std::thread::available_parallelism().map_or(1, NonZero::get));
        let connections = Connections::new(first, request.threads.min(cores), Box::new(move || shared.join()));
        Ok(Self { snapshot, connections, sizes: OnceLock::new() })
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshot, &Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.snapshot.clone();
        self.connections.run(move |db| work(&snapshot, db)).await
    }

    /// Passes the pairs that blocking work gives on to a sink, in batches.
    async fn feed<A: Send + 'static>(
        &self,
        sink: &mut (dyn FnMut(A, RowId) + Send),
        work: impl FnOnce(&Snapshot, &Connection, &mut dyn FnMut(A, RowId) -> Outcome<()>) -> Outcome<()> + Send + 'static,
    ) -> Result<()> {
        let snapshot = self.snapshot.clone();
        let mut batches = self.connections.stream(move |db, send| {
            let mut batch = Vec::new();
            work(&snapshot, db, &mut |first, id| {
                batch.push((first, id));
                if batch.len() == PAIRS_PER_BATCH { send(std::mem::take(&mut batch)) } else { Ok(()) }
            })?;
            send(batch)
        });
        while let Some(batch) = batches.try_next().await? {
            batch.into_iter().for_each(|(first, id)| sink(first, id));
        }
        Ok(())
    }
}

fn read_rows(
    snapshot: &Snapshot,
    db: &Connection,
    read: &Read,
    each: impl FnMut(&rusqlite::Row) -> Outcome<()>,
) -> Outcome<()> {
    let (schema, Read { table, rows, outputs, .. }) = (&snapshot.schema, read);
    for check in schema.expression_checks(*table, outputs, "t") {
        db.prepare(&check).map_err(|error| {
            Error::invalid(format!("the expression is not valid: {}", crate::error::message(&error)))
        })?;
    }
    let list = if outputs.is_empty() { "NULL".to_owned() } else { schema.projection(*table, outputs, "t")? };
    for_each_row(db, &format!("SELECT {list} FROM {}", schema.by_ids("main", *table, "t")), Some(rows), each)
}

fn owned(steps: &[Step]) -> Vec<OwnedStep> {
    steps.iter().map(|step| (step.link.clone(), step.rows.clone())).collect()
}

#[async_trait]
impl Source for SqliteSource {
    fn catalogue(&self) -> &Catalogue {
        &self.snapshot.schema.catalogue
    }

    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        let pinned = tables.to_vec();
        let sizes: Vec<Size> = self
            .run(move |snapshot, db| {
                snapshot.pin(db, &pinned)?;
                let bytes = file_bytes(db)?;
                // A table that this SQLite cannot read must not stop a run that has no use for it.
                Ok(snapshot
                    .schema
                    .catalogue
                    .tables()
                    .map(|(table, _)| snapshot.estimate(db, table, bytes).unwrap_or_default())
                    .collect())
            })
            .await?;
        Ok(self.sizes.get_or_init(|| sizes).clone())
    }

    async fn measure(&self) -> Result<Option<Vec<Size>>> {
        let estimates = self.sizes.get().cloned().unwrap_or_default();
        self.run(move |snapshot, db| {
            let bytes = file_bytes(db)?;
            Ok(Some(
                estimates
                    .into_iter()
                    .enumerate()
                    .map(|(at, size)| snapshot.measure(db, TableId(at), size, bytes).unwrap_or(size))
                    .collect(),
            ))
        })
        .await
    }

    async fn lookup(&self, request: Lookup<'_>, sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        let template = Template::of(&self.snapshot.schema, request.relation, request.matcher, Flavour::Sqlite)?;
        let (relation, tuples) = (request.relation, request.tuples.to_vec());
        self.feed(sink, move |snapshot, db, each| snapshot.lookup(db, relation, &template, tuples, each)).await
    }

    fn placeholders(&self, predicate: &str) -> Result<Vec<String>> {
        Ok(Template::parse(predicate, Flavour::Sqlite)?.names)
    }

    async fn sort(&self, table: TableId, rows: &RowSet, order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        let (schema, rows) = (&self.snapshot.schema, rows.clone());
        let sql = format!(
            "SELECT {} FROM {} {}",
            schema.row_id(table, "t"),
            schema.by_ids("main", table, "t"),
            schema.order_by(table, order, "t")
        );
        self.run(move |snapshot, db| {
            Ok(db
                .prepare(&sql)?
                .query_map([ids::array(rows.iter())], |row| snapshot.ids.read(table, row, 0))?
                .try_collect()?)
        })
        .await
    }

    async fn distinct(&self, relation: Relation, column: usize, limit: u64) -> Result<Vec<String>> {
        let sql = self.snapshot.schema.distinct(relation, column, limit);
        self.run(move |_, db| Ok(db.prepare(&sql)?.query_map([], |row| row.get(0))?.try_collect()?)).await
    }

    fn index_statement(&self, columns: &KeyEnd) -> Option<String> {
        Some(self.snapshot.schema.create_index(columns, ""))
    }

    async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        let (schema, relation, table) = (&self.snapshot.schema, request.relation, request.relation.table);
        let alias = schema.own_alias(relation);
        let from = match request.within {
            Some(_) => schema.by_ids("main", table, &alias),
            None => format!("{} {alias}", schema.relation(relation)),
        };
        let sql = format!(
            "SELECT {} FROM {from} WHERE {} LIMIT {}",
            schema.row_id(table, &alias),
            schema.condition(table, request.filter, &alias),
            request.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1)
        );
        let predicate =
            if let Filter::Predicate(predicate) = request.filter { Some(predicate.to_owned()) } else { None };
        let within = request.within.cloned();
        self.run(move |snapshot, db| {
            predicate.iter().try_for_each(|predicate| snapshot.check_predicate(db, relation, predicate, 0))?;
            let mut found = RowSetBuilder::default();
            for_each_row(db, &sql, within.as_ref(), |row| {
                found.push(snapshot.ids.read(table, row, 0)?);
                Ok(())
            })?;
            Ok(found.finish())
        })
        .await
    }

    async fn follow(&self, request: Follow<'_>) -> Result<Vec<RowSet>> {
        let (steps, method) = (owned(request.steps), request.method);
        self.run(move |snapshot, db| match method {
            Method::Probe => steps.iter().map(|step| snapshot.probe(db, step)).collect(),
            Method::Scan { share, of } => snapshot.scan(db, &steps, share, of),
        })
        .await
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        let (link, from) = (link.clone(), from.cloned());
        self.feed(sink, move |snapshot, db, each| snapshot.pairs(db, &link, from.as_ref(), each)).await
    }

    fn probe_limit(&self, link: &Link) -> u64 {
        match self.snapshot.schema.coverage(link) {
            Coverage::None => 0,
            Coverage::Partial => PARTIAL_PROBES,
            Coverage::Full if !self.snapshot.schema.compares_plainly(link) => u64::MAX,
            Coverage::Full => {
                (self.sizes.get().map_or(0, |sizes| sizes[link.far().table().0].rows) / PROBE_COST).max(1)
            }
        }
    }

    async fn follow_cycle(&self, steps: &[Step<'_>]) -> Result<Option<Vec<RowSet>>> {
        if steps.iter().any(|step| self.snapshot.schema.coverage(step.link) != Coverage::Full) {
            return Ok(None);
        }
        let steps = owned(steps);
        self.run(move |snapshot, db| snapshot.follow_cycle(db, &steps).map(Some)).await
    }

    fn read(&self, request: &Read, _: Format) -> BatchStream {
        let (snapshot, read) = (self.snapshot.clone(), request.clone());
        self.connections.stream(move |db, send| {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            read_rows(&snapshot, db, &read, |row| {
                let mut values = Vec::with_capacity(read.outputs.len());
                (0..read.outputs.len()).try_for_each(|at| row.get_ref(at).map(|it| values.push(value::neutral(it))))?;
                bytes += values.iter().map(Value::size).sum::<usize>();
                batch.push(values);
                if bytes >= Batch::BYTES {
                    bytes = 0;
                    send(Batch::Values(std::mem::take(&mut batch)))?;
                }
                Ok(())
            })?;
            send(Batch::Values(batch))
        })
    }

    async fn digest(&self, request: &Read) -> Result<Option<u128>> {
        let read = request.clone();
        self.run(move |snapshot, db| {
            let (mut sum, mut bytes) = (0_u128, Vec::new());
            read_rows(snapshot, db, &read, |row| {
                bytes.clear();
                (0..read.outputs.len()).try_for_each(|at| row.get_ref(at).map(|it| value::encode(it, &mut bytes)))?;
                sum = sum.wrapping_add(xxhash_rust::xxh3::xxh3_128(&bytes));
                Ok(())
            })?;
            Ok(Some(sum))
        })
        .await
    }

    async fn details(&self) -> Result<Details> {
        self.run(|snapshot, db| design::details(db, &snapshot.schema)).await
    }

    fn scribe(&self) -> Option<Arc<dyn Scribe>> {
        Some(self.snapshot.clone())
    }

    fn has_lasting_ids(&self, table: TableId) -> bool {
        self.snapshot.schema.layout(table).rowid.is_some()
    }

    async fn counters(&self) -> Result<Vec<Counter>> {
        if !self.snapshot.schema.layouts.iter().any(|layout| layout.autoincrement) {
            return Ok(Vec::new());
        }
        let sql = "SELECT name, max(CAST(seq AS integer)) FROM main.sqlite_sequence WHERE name NOT NULL GROUP BY name";
        let counter = |row: &rusqlite::Row| {
            Ok(Counter {
                name: TableName::bare(row.get::<_, String>(0)?),
                value: row.get(1)?,
                used: true,
                frozen: false,
            })
        };
        self.run(move |_, db| Ok(db.prepare(sql)?.query_map([], counter)?.try_collect()?)).await
    }

    async fn execute(&self, command: &Command) -> Result<()> {
        let (path, command) = (self.snapshot.path.clone(), command.clone());
        let db = blocking(|| {
            Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
        });
        Connections::new(db.await?, 1, Box::new(|| None)).run(move |db| run_script(db, &command)).await
    }

    async fn release(&self) {
        self.snapshot.release();
        self.connections.close().await;
    }

    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        Some(&self.snapshot)
    }
}
