//! A backend for databases in memory, at `memory:NAME`. A predicate is `COLUMN = VALUE`.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset::backend::{
    Backend, Batch, BatchStream, Capabilities, Count, Definition, Direction, Filter, Format, KeyFacts, Link, LoadMode,
    LoadRequest, LoadSession, Object, ObjectKind, OpenSource, OpenTarget, Output, Read, RollbackOutcome, RowId, RowSet,
    Rows, Select, Size, Source, Target, TargetMetadata, Transfer, Value, Violation, locked, unsupported,
};
use dbsubset::model::{Catalogue, KeyEnd, Switch, TableId, TableName};
use dbsubset::{DatabaseUrl, Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

type Row = Vec<Value>;

#[derive(Clone, Default)]
pub(crate) struct Database {
    pub(crate) name: String,
    pub(crate) catalogue: Catalogue,
    /// By table. A row's id is its position.
    pub(crate) rows: Vec<Vec<Row>>,
    /// Held for as long as a load works on it.
    pub(crate) claim: Arc<tokio::sync::Mutex<()>>,
}

impl Database {
    fn table(&self, name: &TableName) -> Result<TableId> {
        Ok(self.catalogue.find(name).ok_or_else(|| Error::invalid(format!("there is no table {name}")))?.table)
    }

    fn columns(&self, table: TableId, names: &[String]) -> Result<Vec<usize>> {
        let missing = |name| Error::invalid(format!("there is no column {name}"));
        names.iter().map(|name| self.catalogue.find_column(table, name).ok_or_else(|| missing(name))).collect()
    }

    fn scan(&self, table: TableId, among: Option<&RowSet>) -> impl Iterator<Item = (RowId, &Row)> {
        (0..).zip(&self.rows[table.0]).filter(move |(id, _)| among.is_none_or(|rows| rows.contains(*id)))
    }

    /// Each row's values in some columns, unless one is NULL: such a key references nothing.
    fn keys(&self, end: &KeyEnd, among: Option<&RowSet>) -> Vec<(RowId, Row)> {
        let key = |(id, row): (RowId, &Row)| (id, end.columns.iter().map(|&at| row[at].clone()).collect::<Row>());
        self.scan(end.table(), among).map(key).filter(|(_, key)| !key.contains(&Value::Null)).collect()
    }

    /// The foreign keys, each as the object that a load switches.
    fn objects(&self) -> impl Iterator<Item = (Link, Object)> {
        self.catalogue.keys().map(|(id, key)| {
            let [child, parent] = [&key.child, &key.parent].map(|end| self.catalogue.name(end.relation).clone());
            let name = self.catalogue.key_label(&key.child);
            let mut object = Object::new(ObjectKind::ForeignKey, Some(child.clone()), name, Definition::default());
            object.key =
                Some(KeyFacts { child, columns: self.catalogue.column_names(&key.child), parent, valid: false });
            (Link::along(&self.catalogue, id, Direction::Up), object)
        })
    }
}

/// The databases, by URL.
#[derive(Clone, Default)]
pub(crate) struct Memory(pub(crate) Arc<Mutex<HashMap<String, Database>>>);

impl Memory {
    /// A copy, which is a source's snapshot and a target's transaction.
    pub(crate) fn copy_of(&self, url: &DatabaseUrl) -> Result<Database> {
        locked(&self.0).get(url.expose()).cloned().ok_or_else(|| Error::invalid("there is no such database"))
    }

    pub(crate) fn store(&self, database: Database) {
        locked(&self.0).insert(database.name.clone(), database);
    }
}

#[async_trait]
impl Backend for Memory {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        url.scheme().as_deref() == Some("memory")
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        if request.snapshot.is_some() {
            return Err(unsupported("read another session's snapshot"));
        }
        Ok(Arc::new(self.copy_of(request.url)?))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        let mut sources = request.sources.iter().filter_map(|source| source.native()?.downcast_ref::<Database>());
        if sources.any(|source| source.name == request.url.expose()) {
            return Err(Error::refused("it is the source"));
        }
        if request.recreate {
            return Err(unsupported("be recreated"));
        }
        let claim = self.copy_of(request.url)?.claim.try_lock_owned();
        let claim = Mutex::new(Some(claim.map_err(|_| Error::refused("another load is working on it"))?));
        Ok(Arc::new(Load { draft: Mutex::new(self.copy_of(request.url)?), memory: self.clone(), claim }))
    }
}

#[async_trait]
impl Source for Database {
    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    async fn pin(&self, _: &[TableId]) -> Result<Vec<Size>> {
        Ok(self.rows.iter().map(|rows| Size { rows: rows.len() as u64, exact: true, bytes: 0 }).collect())
    }

    async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        let table = request.relation.table;
        let (not_null, text) = match request.filter {
            Filter::All => (Vec::new(), None),
            Filter::NotNull(columns) => (columns.to_vec(), None),
            Filter::Equals(column, text) => (vec![column], Some(text)),
            Filter::Predicate(predicate) => {
                let (column, text) = predicate.split_once('=').ok_or_else(|| Error::invalid("write COLUMN = VALUE"))?;
                (vec![self.catalogue.resolve_column(table, column)?], Some(text.trim()))
            }
        };
        let rows = self.keys(&KeyEnd { relation: request.relation, columns: not_null }, request.within);
        let passed = rows.iter().filter(|(_, key)| text.is_none_or(|text| key[0].to_string() == text));
        Ok(passed.zip(0..request.limit.unwrap_or(u64::MAX)).map(|((id, _), _)| *id).collect())
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        let far = self.keys(link.far(), None);
        for (near_id, key) in self.keys(link.near(), from) {
            far.iter().filter(|(_, other)| *other == key).for_each(|(far_id, _)| sink(near_id, *far_id));
        }
        Ok(())
    }

    fn read(&self, request: &Read, _: Format) -> BatchStream {
        let value = |row: &Row, output: &Output| match output {
            Output::Column(at) => Ok(row[*at].clone()),
            Output::Null => Ok(Value::Null),
            Output::Text(text) => Ok(Value::Text(text.into())),
            _ => Err(unsupported("work out an expression")),
        };
        let rows = self.scan(request.table, Some(&request.rows));
        let rows: Result<_> = rows.map(|(_, row)| request.outputs.iter().map(|it| value(row, it)).collect()).collect();
        stream::iter([rows.map(Batch::Values)]).boxed()
    }

    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        Some(self)
    }
}

/// A load changes a copy, which takes the database's place at the commit. So it needs no journal.
struct Load {
    memory: Memory,
    draft: Mutex<Database>,
    claim: Mutex<Option<tokio::sync::OwnedMutexGuard<()>>>,
}

#[async_trait]
impl Target for Load {
    fn capabilities(&self) -> Capabilities {
        Capabilities { ignores_keys: true, ..Capabilities::default() }
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        let draft = locked(&self.draft);
        let objects = draft.objects().map(|(_, object)| object).collect();
        Ok(TargetMetadata {
            identity: draft.name.clone(),
            catalogue: draft.catalogue.clone(),
            objects,
            ..TargetMetadata::default()
        })
    }

    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        let draft = locked(&self.draft);
        let count = |request: &Count| {
            let table = draft.table(&request.table)?;
            let end = KeyEnd { relation: table.into(), columns: draft.columns(table, &request.not_null)? };
            Ok(limit.min(draft.keys(&end, None).len() as u64))
        };
        requests.iter().map(count).collect()
    }

    async fn select_mode(&self, _: &LoadRequest<'_>) -> Result<LoadMode> {
        Ok(LoadMode::Transaction)
    }

    async fn begin_load(self: Arc<Self>, _: &LoadRequest<'_>, _: LoadMode) -> Result<Arc<dyn LoadSession>> {
        Ok(self)
    }

    async fn close(&self) {
        locked(&self.claim).take();
    }
}

#[async_trait]
impl LoadSession for Load {
    fn max_concurrency(&self) -> usize {
        1
    }

    /// The claim has kept other loads out since the target was opened.
    async fn acquire_locks(&self) -> Result<()> {
        Ok(())
    }

    /// Nothing enforces a key here, so switching it on is checking it.
    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        let draft = locked(&self.draft);
        let violation = |(link, object): (Link, Object)| {
            let (parents, mut orphans) = (draft.keys(&link.parent, None), draft.keys(&link.child, None));
            orphans.retain(|(_, key)| parents.iter().all(|(_, parent)| parent != key));
            let values = orphans.iter().map(|(_, key)| key.iter().map(Value::to_string).collect::<Vec<_>>().join(", "));
            Some(Violation { key: object.key?, rows: orphans.len() as u64, values: values.collect() })
                .filter(|it| it.rows > 0)
        };
        Ok(draft
            .objects()
            .filter(|(_, it)| switch == Switch::On && objects.contains(it))
            .filter_map(violation)
            .collect())
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        let mut draft = locked(&self.draft);
        tables.iter().try_for_each(|name| draft.table(name).map(|table| draft.rows[table.0].clear()))
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let Ok([(transfer, Rows::Stream(_, batches))]) = <[_; 1]>::try_from(chunks) else {
            return Err(unsupported("fetch rows itself, or take several chunks"));
        };
        let batches: Vec<Batch> = batches.try_collect().await?;
        let (mut draft, mut written) = (locked(&self.draft), 0);
        let table = draft.table(&transfer.table)?;
        let columns = draft.columns(table, &transfer.columns)?;
        for batch in batches {
            let Batch::Values(rows) = batch else { return Err(unsupported("take native rows")) };
            for values in rows {
                let mut row = vec![Value::Null; draft.catalogue[table].columns.len()];
                columns.iter().zip(values).for_each(|(&at, value)| row[at] = value);
                draft.rows[table.0].push(row);
                written += 1;
            }
        }
        Ok(written)
    }

    async fn prepare_commit(&self, journal: &[String]) -> Result<()> {
        if journal.is_empty() { Ok(()) } else { Err(unsupported("keep a journal")) }
    }

    async fn commit(&self) -> Result<()> {
        self.memory.store(locked(&self.draft).clone());
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.close().await;
        Ok(())
    }

    /// The commit cannot fail, so this never follows one.
    async fn rollback(&self) -> Result<RollbackOutcome> {
        self.finish().await.map(|()| RollbackOutcome::Complete)
    }
}
