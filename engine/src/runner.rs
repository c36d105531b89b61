//! Runs sets from start to end.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use dbsubset_model::{DatabaseUrl, ExtractionSet, LoaderSet, Scheduler};
use futures_util::future::try_join;
use tokio_util::sync::CancellationToken;

use crate::backend::{Backend, Backends, Size};
use crate::event::{Observer, Progress};
use crate::extract::{Extractor, Sources, tables_for_advice};
use crate::load::{self, LoadContext, Loader};
use crate::mask::Masking;
use crate::{
    Advice, Error, Event, Explanation, Repair, Result, SavedExtraction, Summary, TableSummary, TargetState,
    TargetSummary,
};

/// Runs sets over the backends that it has been given.
///
/// A run works in a task of its own. Dropping its future cancels it, and the task then puts the targets back, for
/// as long as the runtime lives. To wait for that, cancel through [`Runner::cancel_on`] instead.
#[derive(Clone)]
pub struct Runner {
    pub(crate) backends: Backends,
    pub(crate) masking: Masking,
    observer: Observer,
    cancel: CancellationToken,
    dry_run: bool,
    measures: bool,
}

impl Default for Runner {
    fn default() -> Self {
        Self {
            backends: Backends::default(),
            masking: Masking::default(),
            observer: Arc::new(drop),
            cancel: CancellationToken::new(),
            dry_run: false,
            measures: false,
        }
    }
}

impl std::fmt::Debug for Runner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runner")
            .field("backends", &self.backends.0.len())
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}

impl Runner {
    /// Adds a backend. For a URL that several accept, the last one added is used.
    pub fn backend(mut self, backend: impl Backend + 'static) -> Self {
        self.backends.0.push(Arc::new(backend));
        self
    }

    /// Calls `observer` too with each step of a run. The run waits for it, so it should be quick.
    pub fn on_event(mut self, observer: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let earlier = self.observer;
        self.observer = Arc::new(move |event: Event| {
            earlier(event.clone());
            observer(event);
        });
        self
    }

    /// Stops a run, and puts its targets back, when `token` is cancelled. It replaces any earlier token.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Makes a copy or a load do its extraction and every check, but only list the changes to its targets.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Makes every run count the source's small tables, as a plan does, for shares that are better than rough.
    pub fn measure(mut self, measure: bool) -> Self {
        self.measures = measure;
        self
    }

    /// Finds the rows of `extraction`, and loads them as `loader` says.
    pub async fn copy(&self, extraction: ExtractionSet, loader: LoaderSet) -> Result<Summary> {
        self.spawn_task(TargetState::Unknown, async move |run| {
            run.copy(&extraction, &loader).await.map_err(|error| run.progress.scrub(error))
        })
        .await
    }

    /// Finds the rows of `extraction` without loading them, measures them, and gives all the advice that it can.
    pub async fn plan(&self, extraction: ExtractionSet) -> Result<Summary> {
        self.spawn(async move |run| run.plan(&extraction).await).await
    }

    /// Finds the rows of `extraction`, for [`Runner::load`] to load later.
    pub async fn extract(&self, extraction: ExtractionSet) -> Result<(Summary, SavedExtraction)> {
        self.spawn(async move |run| run.extract(&extraction).await).await
    }

    /// Loads the rows of an earlier extraction. It is refused as stale if any has changed or moved since.
    pub async fn load(&self, extraction: SavedExtraction, loader: LoaderSet) -> Result<Summary> {
        self.spawn_task(TargetState::Unknown, async move |run| {
            run.load(&extraction, &loader).await.map_err(|error| run.progress.scrub(error))
        })
        .await
    }

    /// Explains why rows are in the subset. `table` is in the set's first controller that has it.
    pub async fn why(
        &self,
        extraction: ExtractionSet,
        table: impl Into<String>,
        predicate: impl Into<String>,
    ) -> Result<Explanation> {
        let (table, predicate) = (table.into(), predicate.into());
        self.spawn(async move |run| run.why(&extraction, &table, &predicate).await).await
    }

    /// Rolls back a load that crashed: deletes the rows that it wrote, and restores the earlier rows and definitions.
    ///
    /// It is refused if it would delete a row that another client has written since.
    pub async fn repair(&self, target: impl Into<DatabaseUrl>) -> Result<Repair> {
        self.run_repair(target.into(), false).await
    }

    /// Like [`Runner::repair`], but also deletes what other clients have written to the load's tables since.
    pub async fn repair_with_replace(&self, target: impl Into<DatabaseUrl>) -> Result<Repair> {
        self.run_repair(target.into(), true).await
    }

    async fn run_repair(&self, url: DatabaseUrl, replace: bool) -> Result<Repair> {
        self.spawn_task(TargetState::NeedsRepair, async move |run| {
            let (backend, scheduler) = (run.backends.for_url(&url)?, run.scheduler(None)?);
            load::repair(backend.as_ref(), &url, &scheduler, replace).await
        })
        .await
    }

    /// Runs `work`, which changes no target, in a task of its own.
    pub(crate) async fn spawn<T, F>(&self, work: impl FnOnce(Run) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.spawn_task(TargetState::Untouched, work).await
    }

    async fn spawn_task<T, F>(&self, state_after_panic: TargetState, work: impl FnOnce(Run) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let cancel = self.cancel.child_token();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let progress = Progress::new(self.observer.clone());
        tokio::spawn(work(Run {
            backends: self.backends.clone(),
            masking: self.masking.clone(),
            progress,
            cancel,
            dry_run: self.dry_run,
            measures: self.measures,
        }))
        .await
        .map_err(|error| Error::from(error).leaving(state_after_panic))?
    }
}

pub(crate) struct Run {
    pub(crate) backends: Backends,
    pub(crate) masking: Masking,
    pub(crate) progress: Progress,
    cancel: CancellationToken,
    pub(crate) dry_run: bool,
    measures: bool,
}

impl Run {
    pub(crate) fn scheduler(&self, threads: Option<usize>) -> Result<Scheduler> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        match threads.unwrap_or_else(|| cores().clamp(4, 8)) {
            threads @ 1..=Scheduler::MAX_THREADS => Ok(Scheduler::new(threads, self.cancel.clone())),
            other => {
                Err(Error::invalid(format!("{other} threads cannot be used; ask for 1 to {}", Scheduler::MAX_THREADS)))
            }
        }
    }

    fn get_load_context<'r>(&'r self, sources: &'r Sources, scheduler: &'r Scheduler) -> LoadContext<'r> {
        let Self { backends, masking, progress, dry_run, .. } = self;
        LoadContext { backends, masking, progress, sources, scheduler, is_dry_run: *dry_run }
    }

    fn summarize(
        &self,
        start: Instant,
        tables: Vec<TableSummary>,
        targets: Vec<TargetSummary>,
        advice: Vec<Advice>,
    ) -> Summary {
        let (rules, notices) = (self.progress.rules(), self.progress.notices());
        Summary { tables, rules, targets, notices, advice, time: start.elapsed() }
    }

    async fn sizes(&self, sources: &Sources, scheduler: &Scheduler) -> Result<Vec<Size>> {
        if self.measures { scheduler.cancellable(sources.measure()).await } else { Ok(sources.sizes()) }
    }

    pub(crate) async fn open(&self, extraction: &ExtractionSet, other_threads: usize) -> Result<(Sources, Scheduler)> {
        let scheduler = self.scheduler(extraction.threads)?;
        let opening = Sources::open(extraction, &self.backends, scheduler.threads().max(other_threads));
        Ok((scheduler.cancellable(opening).await?, scheduler))
    }

    async fn copy(&self, extraction: &ExtractionSet, loader: &LoaderSet) -> Result<Summary> {
        let (start, writing) = (Instant::now(), self.scheduler(loader.threads)?);
        let (sources, reading) = self.open(extraction, writing.threads()).await?;
        let work = async {
            let loader = Loader::new(loader, self.get_load_context(&sources, &writing))?;
            let extractor = Extractor::start(extraction, &sources, &reading, &self.progress, &[]).await?;
            let sizes = self.sizes(&sources, &reading).await?;
            let ((found, advice), preflights) =
                reading.cancellable(try_join(extractor.extract(&sizes), loader.run_preflights())).await?;
            let tables = found.summarize(&sources, &sizes);
            self.progress
                .emit(Event::Extracted(self.summarize(start, tables.clone(), Vec::new(), advice.clone()).into()));
            let targets = loader.load(preflights, &found).await?;
            let state = if self.dry_run { TargetState::Untouched } else { TargetState::Loaded };
            extractor.finish().await.map_err(|error| error.leaving(state))?;
            Ok(self.summarize(start, tables, targets, advice))
        };
        sources.release_after(work).await
    }

    async fn extract(&self, extraction: &ExtractionSet) -> Result<(Summary, SavedExtraction)> {
        let start = Instant::now();
        let (sources, scheduler) = self.open(extraction, 0).await?;
        let work = async {
            let extractor = Extractor::start(extraction, &sources, &scheduler, &self.progress, &[]).await?;
            let sizes = self.sizes(&sources, &scheduler).await?;
            let (found, advice) = scheduler.cancellable(extractor.extract(&sizes)).await?;
            let saved =
                scheduler.cancellable(SavedExtraction::capture(extraction, &sources, &scheduler, &found)).await?;
            extractor.finish().await?;
            Ok((self.summarize(start, found.summarize(&sources, &sizes), Vec::new(), advice), saved))
        };
        sources.release_after(work).await
    }

    async fn load(&self, saved: &SavedExtraction, loader: &LoaderSet) -> Result<Summary> {
        let (start, writing) = (Instant::now(), self.scheduler(loader.threads)?);
        let (sources, _) = self.open(&saved.controllers()?, writing.threads()).await?;
        let work = async {
            let loader = Loader::new(loader, self.get_load_context(&sources, &writing))?;
            writing.cancellable(saved.pin(&sources)).await?;
            let (found, preflights) =
                writing.cancellable(try_join(saved.restore(&sources, &writing), loader.run_preflights())).await?;
            let tables = found.summarize(&sources, &self.sizes(&sources, &writing).await?);
            self.progress.emit(Event::Extracted(self.summarize(start, tables.clone(), Vec::new(), Vec::new()).into()));
            let targets = loader.load(preflights, &found).await?;
            Ok(self.summarize(start, tables, targets, Vec::new()))
        };
        sources.release_after(work).await
    }

    async fn plan(&self, extraction: &ExtractionSet) -> Result<Summary> {
        let start = Instant::now();
        let (sources, scheduler) = self.open(extraction, 0).await?;
        let work = async {
            let extractor =
                Extractor::start(extraction, &sources, &scheduler, &self.progress, &tables_for_advice(&sources))
                    .await?;
            let (tables, advice) = scheduler.cancellable(extractor.plan()).await?;
            extractor.finish().await?;
            Ok(self.summarize(start, tables, Vec::new(), advice))
        };
        sources.release_after(work).await
    }

    async fn why(&self, extraction: &ExtractionSet, table: &str, predicate: &str) -> Result<Explanation> {
        let (sources, scheduler) = self.open(extraction, 0).await?;
        let work = async {
            let (node, relation) = sources.resolve(table)?;
            let extractor = Extractor::start(extraction, &sources, &scheduler, &self.progress, &[node]).await?;
            let explanation = scheduler.cancellable(extractor.why(node, relation, predicate)).await?;
            extractor.finish().await.map(|()| explanation)
        };
        sources.release_after(work).await
    }
}
