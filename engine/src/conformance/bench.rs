//! Opens the harness's databases through the backend, by the calls that a run makes.

use std::fmt::{Debug, Display};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dbsubset_model::{
    Catalogue, ExtractionRule, ExtractionSet, LoaderSet, SchemaScope, Selector, SourceController, TableId, TableName,
    TargetController, Via,
};
use futures_util::TryStreamExt;
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::fixture::{Fixture, PERSON, number};
use super::{Harness, Place, TableSpec};
use crate::backend::{
    Backend, Batch, Filter, Format, Intent, JournalWrite, JournaledSession, LoadKind, LoadMode, LoadRequest,
    LoadSession, OpenSource, OpenTarget, Output, Read, RollbackOutcome, Route, RowSet, Rows, Select, Size, Source,
    Target, TargetMetadata, Transfer, Value, locked,
};
use crate::{Error, ErrorKind, Result, Runner};

const THREADS: usize = 2;
/// What a journaled load writes to the journal before its first change.
pub(super) const FIRST_ENTRY: &str = "first";

pub(super) async fn begin_session(
    target: &Arc<dyn Target>,
    request: &LoadRequest<'_>,
) -> Result<(Arc<dyn LoadSession>, LoadMode)> {
    let mode = target.select_mode(request).await?;
    let session = target.clone().begin_load(request, mode).await?;
    session.acquire_locks().await.map(|()| (session, mode))
}

pub(super) async fn commit_session(session: &dyn LoadSession, journal: &[String]) -> Result<()> {
    session.prepare_commit(journal).await?;
    session.commit().await.map_err(|error| error.during("LoadSession::commit"))?;
    session.finish().await
}

pub(super) fn same<T: PartialEq<U> + Debug, U: Debug>(what: impl Display, found: T, expected: U) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::failed(format!("{what}: expected {expected:?}, found {found:?}")))
    }
}

pub(super) fn ensure(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(otherwise.to_string())) }
}

pub(super) async fn within<T>(limit: Duration, what: &str, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| Error::failed(format!("{what} did not end within {limit:?}")))
}

pub(super) fn blame_harness(error: Error) -> Error {
    error.during("the harness")
}

impl Place {
    /// The schema as a person would write it.
    fn written_schema(&self) -> Option<String> {
        self.schema.as_ref().map(|schema| format!("\"{}\"", schema.replace('"', "\"\"")))
    }

    fn scope(&self) -> SchemaScope {
        SchemaScope { include: self.written_schema().into_iter().collect(), exclude: Vec::new() }
    }

    pub(super) fn holds(&self, table: &TableName) -> bool {
        self.schema.is_none() || table.schema == self.schema
    }

    pub(super) fn find(&self, catalogue: &Catalogue, spec: &TableSpec) -> Result<TableId> {
        let found =
            catalogue.tables().find(|(_, it)| self.holds(&it.name) && it.name.name.eq_ignore_ascii_case(spec.name));
        found.map(|(id, _)| id).ok_or_else(|| Error::failed(format!("the catalogue lacks the table {}", spec.name)))
    }
}

pub(super) struct Bench<'h> {
    pub(super) backend: Box<dyn Backend>,
    pub(super) runner: Runner,
    pub(super) harness: &'h dyn Harness,
    pub(super) fixture: Fixture,
    /// A filled database that no check changes.
    original: OnceCell<Place>,
    unchecked: Mutex<Vec<String>>,
}

impl<'h> Bench<'h> {
    pub(super) fn new(backend: impl Backend + Clone + 'static, harness: &'h dyn Harness) -> Self {
        Self {
            runner: Runner::default().backend(backend.clone()),
            backend: Box::new(backend),
            harness,
            fixture: Fixture::new(harness),
            original: OnceCell::new(),
            unchecked: Mutex::default(),
        }
    }

    pub(super) fn into_unchecked(self) -> Vec<String> {
        locked(&self.unchecked).iter().unique().cloned().collect()
    }

    pub(super) fn skip(&self, what: &str) {
        locked(&self.unchecked).push(what.to_owned());
    }

    /// The answer of a method that a backend may lack.
    pub(super) fn optional<T>(&self, method: &str, answer: Result<T>) -> Result<Option<T>> {
        match answer {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.skip(&format!("{method}, which the backend lacks"));
                Ok(None)
            }
            other => other.map(Some).map_err(|error| error.during(method)),
        }
    }

    pub(super) async fn empty(&self) -> Result<Place> {
        self.harness.create(&self.fixture.tables).await.map_err(blame_harness)
    }

    pub(super) async fn filled(&self) -> Result<Place> {
        let place = self.empty().await?;
        for (table, rows) in self.fixture.tables.iter().zip(&self.fixture.rows) {
            self.harness.insert(&place, table, rows).await.map_err(blame_harness)?;
        }
        Ok(place)
    }

    pub(super) async fn original(&self) -> Result<&Place> {
        self.original.get_or_try_init(|| self.filled()).await
    }

    pub(super) async fn open(&self, place: &Place) -> Result<Pinned> {
        let request = OpenSource {
            url: &place.url,
            schemas: &place.scope(),
            snapshot: None,
            threads: THREADS,
            compared_with: None,
        };
        let source = self.backend.source(request).await.map_err(|error| error.during("Backend::source"))?;
        let tables: Vec<_> = self.fixture.tables.iter().map(|it| place.find(source.catalogue(), it)).try_collect()?;
        let sizes = source.pin(&tables).await.map_err(|error| error.during("Source::pin"))?;
        Ok(Pinned { source, tables, sizes })
    }

    /// The `id`s that each table of a database holds.
    pub(super) async fn contents(&self, place: &Place) -> Result<Vec<Vec<i64>>> {
        let (pinned, mut contents) = (self.open(place).await?, Vec::new());
        for table in 0..pinned.tables.len() {
            contents.push(pinned.ids(table, &pinned.all(table).await?).await?);
        }
        pinned.source.release().await;
        Ok(contents)
    }

    /// Opens a target for the rows of the original, which `feed` has open.
    pub(super) async fn open_target(&self, feed: &Pinned, place: &Place) -> Result<Arc<dyn Target>> {
        let mapped = self.original().await?.schema.clone().zip(place.schema.clone()).filter(|(from, to)| from != to);
        let request = OpenTarget {
            feed: Some(&feed.source),
            sources: std::slice::from_ref(&feed.source),
            schemas: mapped.as_slice(),
            ..OpenTarget::alone(&place.url, THREADS)
        };
        self.backend.target(request).await.map_err(|error| error.during("Backend::target"))
    }

    /// Opens a target with no source, as a repair does.
    pub(super) async fn reopen(&self, place: &Place) -> Result<Arc<dyn Target>> {
        let opened = self.backend.target(OpenTarget::alone(&place.url, THREADS)).await;
        opened.map_err(|error| error.during("Backend::target, with no source"))
    }

    pub(super) async fn inspect(&self, place: &Place) -> Result<TargetMetadata> {
        let target = self.reopen(place).await?;
        let metadata = target.inspect().await?;
        target.close().await;
        Ok(metadata)
    }

    /// Begins a load of the original's rows.
    pub(super) async fn begin(&self, place: &Place) -> Result<Begun> {
        let feed = self.open(self.original().await?).await?;
        let target = self.open_target(&feed, place).await?;
        let (metadata, mut transfers) = (target.inspect().await?, Vec::new());
        for (at, spec) in self.fixture.tables.iter().enumerate() {
            let table = &metadata.catalogue[place.find(&metadata.catalogue, spec)?];
            let columns = table.columns.iter().filter(|it| !it.hidden).map(|it| it.name.clone()).collect();
            let read = feed.whole_rows(at, feed.all(at).await?);
            transfers.push(Transfer {
                cut: Vec::new(),
                is_converted: false,
                read,
                table: table.name.clone(),
                columns,
                via: Via::default(),
            });
        }
        target.check(Intent { transfers: &transfers, emptied: &[], replace: true, is_masked: false }).await?;
        let request = LoadRequest {
            kind: LoadKind::PreparedSchema,
            replace: true,
            permits_errors: true,
            chunks: transfers.iter().collect(),
            ..LoadRequest::default()
        };
        let (session, mode) = begin_session(&target, &request).await?;
        let load = Begun { feed, target, session, mode, metadata, transfers };
        if mode == LoadMode::Journaled {
            load.as_journaled()?.write_journal(JournalWrite::Replace(&[FIRST_ENTRY.to_owned()])).await?;
        }
        Ok(load)
    }

    /// The sets that copy person 2 of the original, in place of what `place` holds.
    pub(super) async fn sets(&self, place: &Place) -> Result<(ExtractionSet, LoaderSet)> {
        let original = self.original().await?;
        let seed = Selector::of(self.fixture.tables[PERSON].name).matching(self.harness.equals("id", 2));
        let mut source =
            SourceController::new("source", original.url.clone()).rule(1, ExtractionRule::WhereClause(seed));
        source.schemas = original.scope();
        let mut target = TargetController::standard("target", place.url.clone()).replace(true);
        target.schemas.extend(original.written_schema().zip(place.written_schema()).filter(|(from, to)| from != to));
        Ok((ExtractionSet::new(source), LoaderSet::new(target)))
    }
}

/// A source with its snapshot open. Tables are given by their position in the fixture.
pub(super) struct Pinned {
    pub(super) source: Arc<dyn Source>,
    pub(super) tables: Vec<TableId>,
    pub(super) sizes: Vec<Size>,
}

impl Pinned {
    /// The catalogue's positions of the fixture's columns.
    pub(super) fn columns(&self, table: usize) -> Vec<usize> {
        self.source.catalogue()[self.tables[table]].columns.iter().positions(|column| !column.hidden).collect()
    }

    /// The catalogue's positions of some columns.
    pub(super) fn named(&self, table: usize, names: &[&str]) -> Result<Vec<usize>> {
        Ok(names.iter().map(|name| self.source.catalogue().resolve_column(self.tables[table], name)).try_collect()?)
    }

    pub(super) fn whole_rows(&self, table: usize, rows: RowSet) -> Read {
        Read { table: self.tables[table], rows, outputs: self.columns(table).into_iter().map(Output::Column).collect() }
    }

    pub(super) async fn all(&self, table: usize) -> Result<RowSet> {
        self.source.select(Select::new(self.tables[table], Filter::All)).await
    }

    pub(super) async fn read(&self, request: &Read) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        if !request.rows.is_empty() {
            for batch in self.source.read(request, Format::Neutral).try_collect::<Vec<_>>().await? {
                let Batch::Values(values) = batch else {
                    return Err(Error::failed("a neutral read gave native bytes"));
                };
                rows.extend(values);
            }
        }
        same("Source::read: the number of rows", rows.len() as u64, request.rows.len())?;
        ensure(
            rows.iter().all(|row| row.len() == request.outputs.len()),
            "Source::read must give one value per output",
        )?;
        Ok(rows)
    }

    /// The `id` of each row, in the order of the set.
    pub(super) async fn ids_in_order(&self, table: usize, rows: &RowSet) -> Result<Vec<i64>> {
        let outputs = self.named(table, &["id"])?.into_iter().map(Output::Column).collect();
        let rows = self.read(&Read { table: self.tables[table], rows: rows.clone(), outputs }).await?;
        let id = |row: &Vec<Value>| number(&row[0]).ok_or_else(|| Error::failed(format!("an id was read as {row:?}")));
        rows.iter().map(id).collect()
    }

    pub(super) async fn ids(&self, table: usize, rows: &RowSet) -> Result<Vec<i64>> {
        Ok(self.ids_in_order(table, rows).await?.into_iter().sorted().collect())
    }

    /// The rows that have one of these `id`s.
    pub(super) async fn having(&self, table: usize, ids: &[i64]) -> Result<RowSet> {
        let all = self.all(table).await?;
        let found = self.ids_in_order(table, &all).await?;
        Ok(all.iter().zip(found).filter(|(_, id)| ids.contains(id)).map(|(row, _)| row).collect())
    }
}

/// A load that has begun.
pub(super) struct Begun {
    pub(super) feed: Pinned,
    pub(super) target: Arc<dyn Target>,
    pub(super) session: Arc<dyn LoadSession>,
    pub(super) mode: LoadMode,
    /// What the target held before.
    pub(super) metadata: TargetMetadata,
    /// All rows of each table.
    pub(super) transfers: Vec<Transfer>,
}

impl Begun {
    /// Writes a table by the route that the target prefers.
    pub(super) async fn write(&self, table: usize) -> Result<()> {
        self.write_by(table, self.target.route(&self.transfers[table])).await
    }

    pub(super) async fn write_by(&self, table: usize, route: Route) -> Result<()> {
        let transfer = &self.transfers[table];
        let rows = match route {
            Route::Inside => Rows::Inside,
            Route::Stream(format) => Rows::Stream(format, self.feed.source.read(&transfer.read, format)),
        };
        let written = self
            .session
            .bulk_copy(vec![(transfer, rows)])
            .await
            .map_err(|error| error.during("LoadSession::bulk_copy"))?;
        same("LoadSession::bulk_copy: the number of rows", written, transfer.read.rows.len())
    }

    pub(super) fn as_journaled(&self) -> Result<&dyn JournaledSession> {
        self.session.as_journaled().ok_or_else(|| Error::failed("a journaled load must have a JournaledSession"))
    }

    pub(super) async fn commit(self) -> Result<()> {
        commit_session(self.session.as_ref(), &[]).await?;
        self.feed.source.release().await;
        Ok(())
    }

    pub(super) async fn roll_back(self) -> Result<RollbackOutcome> {
        let outcome = self.session.rollback().await.map_err(|error| error.during("LoadSession::rollback"))?;
        self.feed.source.release().await;
        Ok(outcome)
    }
}
