//! A sound backend with one deliberate flaw.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use dbsubset::backend::{
    Backend, Batch, BatchStream, Capabilities, Count, Format, Link, LoadMode, LoadRequest, LoadSession, Object,
    ObjectKind, OpenSource, OpenTarget, Read, RollbackOutcome, RowId, RowSet, Rows, Select, Size, Source, Target,
    TargetMetadata, Transfer, Value, Violation,
};
use dbsubset::model::{Catalogue, Switch, TableId, TableName};
use dbsubset::{DatabaseUrl, Result};
use futures_util::{StreamExt, TryStreamExt, future};

use crate::memory::{Database, Memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    PairsKeyColumnsWrongly,
    TrimsTextOnRead,
    ReadsBackwards,
    RoundsRealsOnWrite,
    IgnoresWithin,
    HidesErrors,
    JoinsOnOneColumn,
    EmptiesOneTableOnly,
    LoadsItsSource,
    HidesViolations,
    LeavesIndexesOff,
    LeavesTriggersOn,
    ShortensJournalEntries,
    SwallowsStreamErrors,
    CommitsOnRollback,
    /// No flaw, if the database does.
    SaysEmptyIsNull,
}

#[derive(Clone)]
pub(crate) struct Flawed<T> {
    real: T,
    flaw: Flaw,
}

impl Flawed<Arc<dyn Backend>> {
    pub(crate) fn new(real: impl Backend + 'static, flaw: Flaw) -> Self {
        Self { real: Arc::new(real), flaw }
    }
}

fn change_rows(batches: BatchStream, change: fn(&mut Vec<Vec<Value>>)) -> BatchStream {
    let changed = batches.map_ok(move |mut batch| {
        if let Batch::Values(rows) = &mut batch {
            change(rows);
        }
        batch
    });
    changed.boxed()
}

#[async_trait]
impl Backend for Flawed<Arc<dyn Backend>> {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        self.real.accepts(url)
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        let real = self.real.source(request).await?;
        let sound = real.catalogue();
        let mut catalogue = Catalogue::new(sound.naming().clone(), sound.tables().map(|(_, it)| it.clone()).collect());
        for mut key in sound.keys().map(|(_, key)| key.clone()) {
            if self.flaw == Flaw::PairsKeyColumnsWrongly {
                key.child.columns.sort_unstable();
            }
            catalogue.add_key(key);
        }
        Ok(Arc::new(FlawedSource { real, flaw: self.flaw, catalogue }))
    }

    async fn target(&self, mut request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        if self.flaw == Flaw::LoadsItsSource {
            request.sources = &[];
        }
        Ok(Arc::new(Flawed { real: self.real.target(request).await?, flaw: self.flaw }))
    }
}

struct FlawedSource {
    real: Arc<dyn Source>,
    flaw: Flaw,
    catalogue: Catalogue,
}

#[async_trait]
impl Source for FlawedSource {
    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        self.real.pin(tables).await
    }

    async fn select(&self, mut request: Select<'_>) -> Result<RowSet> {
        request.within = request.within.filter(|_| self.flaw != Flaw::IgnoresWithin);
        match self.real.select(request).await {
            Err(_) if self.flaw == Flaw::HidesErrors => Ok(RowSet::default()),
            answer => answer,
        }
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        let mut link = link.clone();
        if self.flaw == Flaw::JoinsOnOneColumn {
            link.child.columns.truncate(1);
            link.parent.columns.truncate(1);
        }
        self.real.pairs(&link, from, sink).await
    }

    fn read(&self, request: &Read, format: Format) -> BatchStream {
        let batches = self.real.read(request, format);
        match self.flaw {
            Flaw::ReadsBackwards => change_rows(batches, |rows| rows.reverse()),
            Flaw::TrimsTextOnRead => change_rows(batches, |rows| {
                for value in rows.iter_mut().flatten() {
                    if let Value::Text(text) = value {
                        *text = text.trim_end().into();
                    }
                }
            }),
            _ => batches,
        }
    }

    async fn release(&self) {
        self.real.release().await;
    }

    fn native(&self) -> Option<&(dyn Any + Send + Sync)> {
        self.real.native()
    }
}

#[async_trait]
impl Target for Flawed<Arc<dyn Target>> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { empty_is_null: self.flaw == Flaw::SaysEmptyIsNull, ..self.real.capabilities() }
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        self.real.inspect().await
    }

    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        self.real.count_rows(requests, limit).await
    }

    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode> {
        self.real.select_mode(request).await
    }

    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, mode: LoadMode) -> Result<Arc<dyn LoadSession>> {
        Ok(Arc::new(Flawed { real: self.real.clone().begin_load(request, mode).await?, flaw: self.flaw }))
    }

    async fn close(&self) {
        self.real.close().await;
    }
}

#[async_trait]
impl LoadSession for Flawed<Arc<dyn LoadSession>> {
    fn max_concurrency(&self) -> usize {
        self.real.max_concurrency()
    }

    async fn acquire_locks(&self) -> Result<()> {
        self.real.acquire_locks().await
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        match (self.flaw, switch, objects.first().map(|object| object.kind)) {
            (Flaw::LeavesIndexesOff, Switch::On, Some(ObjectKind::Index))
            | (Flaw::LeavesTriggersOn, Switch::Off, Some(ObjectKind::Trigger)) => Ok(Vec::new()),
            (Flaw::HidesViolations, ..) => self.real.toggle_objects(switch, objects).await.map(|_| Vec::new()),
            _ => self.real.toggle_objects(switch, objects).await,
        }
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        self.real.truncate_tables(if self.flaw == Flaw::EmptiesOneTableOnly { &tables[..1] } else { tables }).await
    }

    async fn bulk_copy(&self, mut chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let (transfer, Rows::Stream(format, batches)) = chunks.remove(0) else {
            unreachable!("the default route is a stream")
        };
        let batches = match self.flaw {
            Flaw::SwallowsStreamErrors => batches.filter(|batch| future::ready(batch.is_ok())).boxed(),
            Flaw::RoundsRealsOnWrite => change_rows(batches, |rows| {
                for value in rows.iter_mut().flatten() {
                    if let Value::Real(number) = value {
                        *number = format!("{number:.14e}").parse().unwrap();
                    }
                }
            }),
            _ => batches,
        };
        self.real.bulk_copy(vec![(transfer, Rows::Stream(format, batches))]).await
    }

    async fn prepare_commit(&self, journal: &[String]) -> Result<()> {
        let length = if self.flaw == Flaw::ShortensJournalEntries { 4_000 } else { usize::MAX };
        self.real
            .prepare_commit(&journal.iter().map(|entry| entry.chars().take(length).collect()).collect::<Vec<_>>())
            .await
    }

    async fn commit(&self) -> Result<()> {
        self.real.commit().await
    }

    async fn finish(&self) -> Result<()> {
        self.real.finish().await
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        if self.flaw == Flaw::CommitsOnRollback {
            self.real.commit().await?;
        }
        self.real.rollback().await
    }
}

/// A backend in memory whose selections see each change at once.
#[derive(Clone, Default)]
pub(crate) struct Unpinned(pub(crate) Memory);

struct Live(Memory, Database);

#[async_trait]
impl Backend for Unpinned {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        self.0.accepts(url)
    }

    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(Live(self.0.clone(), self.0.copy_of(request.url)?)))
    }

    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        self.0.target(request).await
    }
}

#[async_trait]
impl Source for Live {
    fn catalogue(&self) -> &Catalogue {
        &self.1.catalogue
    }

    async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        self.1.pin(tables).await
    }

    async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        self.0.copy_of(&DatabaseUrl::from(&self.1.name))?.select(request).await
    }

    async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        self.1.pairs(link, from, sink).await
    }

    fn read(&self, request: &Read, format: Format) -> BatchStream {
        self.1.read(request, format)
    }
}
