//! A real backend whose targets fail at one call.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset::backend::{
    Backend, Backup, Capabilities, Count, Counter, Design, ForeignRows, Intent, JournalWrite, JournaledSession,
    LoadMode, LoadRequest, LoadSession, Merge, Object, OpenSource, OpenTarget, RollbackOutcome, Route, Rows,
    SchemaPlan, Source, Target, TargetMetadata, Transfer, Violation,
};
use dbsubset::model::{Case, Command, Switch, TableName};
use dbsubset::{DatabaseUrl, Error, Notice, Result, Runner};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FaultKind {
    /// The call does not reach the database.
    LostRequest,
    /// The call takes effect, and returns an error.
    LostResponse,
    /// Like a lost response, and no later call works, as if the process had died.
    Crash,
}

impl FaultKind {
    pub(crate) const ALL: [Self; 3] = [Self::LostRequest, Self::LostResponse, Self::Crash];
}

/// Whether a call fails, by its name and its index among the calls to all targets of a run.
type CallPredicate = dyn Fn(&str, u32) -> bool + Send + Sync;

pub(crate) struct Fault {
    kind: FaultKind,
    is_failing: Box<CallPredicate>,
    call_count: AtomicU32,
    has_crashed: AtomicBool,
    /// The name of the first call that has failed.
    failed_call: Mutex<Option<&'static str>>,
    mode: Mutex<Option<LoadMode>>,
}

impl Fault {
    pub(crate) fn at_index(kind: FaultKind, call_index: u32) -> Arc<Self> {
        Self::new(kind, move |_, index| index == call_index)
    }

    pub(crate) fn crash_after(call: &'static str) -> Arc<Self> {
        Self::new(FaultKind::Crash, move |name, _| name == call)
    }

    pub(crate) fn new(kind: FaultKind, is_failing: impl Fn(&str, u32) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            kind,
            is_failing: Box::new(is_failing),
            call_count: AtomicU32::new(0),
            has_crashed: AtomicBool::new(false),
            failed_call: Mutex::default(),
            mode: Mutex::default(),
        })
    }

    pub(crate) fn build_runner(self: &Arc<Self>, real: Arc<dyn Backend>) -> Runner {
        dbsubset::runner().backend(Faulty { real, fault: self.clone() })
    }

    pub(crate) fn get_failed_call(&self) -> Option<&'static str> {
        *self.failed_call.lock().unwrap()
    }

    /// The mode of the first session.
    pub(crate) fn get_mode(&self) -> Option<LoadMode> {
        *self.mode.lock().unwrap()
    }

    async fn intercept<T>(&self, name: &'static str, call: impl Future<Output = Result<T>>) -> Result<T> {
        if self.has_crashed.load(Ordering::Relaxed) {
            return Err(Error::failed("the process is dead"));
        }
        if !(self.is_failing)(name, self.call_count.fetch_add(1, Ordering::Relaxed)) {
            return call.await;
        }
        self.failed_call.lock().unwrap().get_or_insert(name);
        if self.kind != FaultKind::LostRequest {
            call.await?;
        }
        self.has_crashed.store(self.kind == FaultKind::Crash, Ordering::Relaxed);
        Err(Error::failed("injected"))
    }
}

struct Faulty<T: ?Sized> {
    real: Arc<T>,
    fault: Arc<Fault>,
}

#[async_trait]
impl Backend for Faulty<dyn Backend> {
    fn accepts(&self, url: &DatabaseUrl) -> bool {
        self.real.accepts(url)
    }
    fn case(&self) -> Case {
        self.real.case()
    }
    async fn source(&self, request: OpenSource<'_>) -> Result<Arc<dyn Source>> {
        self.real.source(request).await
    }
    async fn target(&self, request: OpenTarget<'_>) -> Result<Arc<dyn Target>> {
        let real = self.fault.intercept("target", self.real.target(request)).await?;
        Ok(Arc::new(Faulty { real, fault: self.fault.clone() }))
    }
}

#[async_trait]
impl Target for Faulty<dyn Target> {
    fn capabilities(&self) -> Capabilities {
        self.real.capabilities()
    }
    async fn inspect(&self) -> Result<TargetMetadata> {
        self.fault.intercept("inspect", self.real.inspect()).await
    }
    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        self.fault.intercept("count_rows", self.real.count_rows(requests, limit)).await
    }
    async fn find_foreign_rows(&self, tables: &[TableName]) -> Result<Vec<ForeignRows>> {
        self.fault.intercept("find_foreign_rows", self.real.find_foreign_rows(tables)).await
    }
    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        self.fault.intercept("plan_schema", self.real.plan_schema(design)).await
    }
    async fn check(&self, intent: Intent<'_>) -> Result<Vec<Object>> {
        self.fault.intercept("check", self.real.check(intent)).await
    }
    fn route(&self, transfer: &Transfer) -> Route {
        self.real.route(transfer)
    }
    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode> {
        self.fault.intercept("select_mode", self.real.select_mode(request)).await
    }
    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, mode: LoadMode) -> Result<Arc<dyn LoadSession>> {
        self.fault.mode.lock().unwrap().get_or_insert(mode);
        // A session is no response that could be lost: the backend handles errors within this call itself.
        self.fault.intercept("begin_load", async { Ok(()) }).await?;
        Ok(Arc::new(Faulty { real: self.real.clone().begin_load(request, mode).await?, fault: self.fault.clone() }))
    }
    async fn close(&self) {
        self.real.close().await;
    }
}

#[async_trait]
impl LoadSession for Faulty<dyn LoadSession> {
    fn max_concurrency(&self) -> usize {
        self.real.max_concurrency()
    }
    async fn acquire_locks(&self) -> Result<()> {
        self.fault.intercept("acquire_locks", self.real.acquire_locks()).await
    }
    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        self.fault.intercept("toggle_objects", self.real.toggle_objects(switch, objects)).await
    }
    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        self.fault.intercept("truncate_tables", self.real.truncate_tables(tables)).await
    }
    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        self.fault.intercept("bulk_copy", self.real.bulk_copy(chunks)).await
    }
    async fn merge_rows(&self, request: Merge<'_>) -> Result<()> {
        self.fault.intercept("merge_rows", self.real.merge_rows(request)).await
    }
    async fn reset_sequences(&self, tables: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        self.fault.intercept("reset_sequences", self.real.reset_sequences(tables, counters)).await
    }
    async fn execute_script(&self, command: &Command) -> Result<()> {
        self.fault.intercept("execute_script", self.real.execute_script(command)).await
    }
    fn as_journaled(&self) -> Option<&dyn JournaledSession> {
        self.real.as_journaled().and(Some(self))
    }
    async fn prepare_commit(&self, journal: &[String]) -> Result<()> {
        self.fault.intercept("prepare_commit", self.real.prepare_commit(journal)).await
    }
    async fn commit(&self) -> Result<()> {
        self.fault.intercept("commit", self.real.commit()).await
    }
    async fn finish(&self) -> Result<()> {
        self.fault.intercept("finish", self.real.finish()).await
    }
    /// After a crash the session is only dropped, which closes its connections.
    async fn rollback(&self) -> Result<RollbackOutcome> {
        if self.fault.has_crashed.load(Ordering::Relaxed) {
            Err(Error::failed("the process is dead"))
        } else {
            self.real.rollback().await
        }
    }
}

impl Faulty<dyn LoadSession> {
    fn get_journaled(&self) -> &dyn JournaledSession {
        self.real.as_journaled().unwrap()
    }
}

#[async_trait]
impl JournaledSession for Faulty<dyn LoadSession> {
    async fn write_journal(&self, write: JournalWrite<'_>) -> Result<()> {
        self.fault.intercept("write_journal", self.get_journaled().write_journal(write)).await
    }
    async fn back_up_tables(&self, backups: &[Backup]) -> Result<()> {
        self.fault.intercept("back_up_tables", self.get_journaled().back_up_tables(backups)).await
    }
    async fn restore_table(&self, table: &TableName, backup: Option<&str>, replace: bool) -> Result<()> {
        self.fault.intercept("restore_table", self.get_journaled().restore_table(table, backup, replace)).await
    }
    async fn drop_tables(&self, tables: &[TableName], replace: bool) -> Result<()> {
        self.fault.intercept("drop_tables", self.get_journaled().drop_tables(tables, replace)).await
    }
    async fn drop_backups(&self, names: &[String]) -> Result<()> {
        self.fault.intercept("drop_backups", self.get_journaled().drop_backups(names)).await
    }
}
