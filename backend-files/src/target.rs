//! What all outputs share: each table goes to a file in a staging directory, and a commit puts the whole in place.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset_engine::backend::{
    Capabilities, Count, Counter, Design, Intent, LoadMode, LoadRequest, LoadSession, Object, RollbackOutcome, Rows,
    SchemaPlan, Source, Target, TargetMetadata, Transfer, Value, Violation, locked, parents_first, unsupported,
};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::{Catalogue, Command, Naming, Switch, TableName};
use futures_util::TryStreamExt;

use crate::staging::{StagingDirectory, holds_replaced_output};

const DRAFT: &str = "new";

/// Everything that a load has asked for.
#[derive(Default)]
pub(crate) struct Load {
    /// Each table, and the file that has its rows. At the commit they are in order, parents first.
    pub(crate) tables: Vec<(Transfer, PathBuf)>,
    pub(crate) objects: Vec<Object>,
    /// Each script, and whether it came after the rows.
    pub(crate) commands: Vec<(String, bool)>,
    pub(crate) settled: Option<(Vec<TableName>, Vec<Counter>)>,
}

/// One kind of output.
#[async_trait]
pub(crate) trait Layout: Send + Sync {
    /// How it differs from an output that takes the source's rows as they are, and what its names follow.
    fn terms(&self, usual: Capabilities, source: &Naming) -> (Capabilities, Naming) {
        (usual, source.clone())
    }

    /// Whether we wrote what is at this path.
    fn is_ours(&self, path: &Path) -> bool;

    async fn plan_schema(&self, _design: Option<&Design>) -> Result<SchemaPlan> {
        Ok(SchemaPlan::default())
    }

    fn check(&self, _intent: Intent<'_>) -> Result<()> {
        Ok(())
    }

    /// What stands before and after the rows of a table.
    fn around_rows(&self, _transfer: &Transfer) -> [String; 2] {
        Default::default()
    }

    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) -> Result<()>;

    /// Makes the whole output at `draft`.
    async fn finish(&self, load: Load, draft: &Path) -> Result<()>;
}

pub(crate) async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|error| Error::writing(path, error))
}

pub(crate) struct FileTarget {
    path: PathBuf,
    layout: Arc<dyn Layout>,
    source: Arc<dyn Source>,
    threads: usize,
    /// Beside the output, so that a rename reaches it.
    staging: Mutex<Option<Arc<StagingDirectory>>>,
    may_replace: AtomicBool,
    is_committed: AtomicBool,
    load: Mutex<Load>,
}

impl FileTarget {
    pub(crate) fn open(path: &str, layout: Arc<dyn Layout>, source: Arc<dyn Source>, threads: usize) -> Result<Self> {
        let given = std::path::absolute(path).map_err(|error| Error::invalid(error.to_string()))?;
        let beside = || Some(given.parent()?.canonicalize().ok()?.join(given.file_name()?));
        let path = given
            .canonicalize()
            .ok()
            .or_else(beside)
            .ok_or_else(|| Error::invalid("its folder does not exist").advise("Create that first."))?;
        Ok(Self {
            path,
            layout,
            source,
            threads,
            staging: Mutex::default(),
            may_replace: AtomicBool::new(false),
            is_committed: AtomicBool::new(false),
            load: Mutex::default(),
        })
    }

    fn terms(&self) -> (Capabilities, Naming) {
        let usual = Capabilities { is_alike: true, is_ordered: true, takes_raw_text: true, ..Capabilities::default() };
        self.layout.terms(usual, self.source.catalogue().naming())
    }

    /// Whether something would be lost. That must be an output of ours.
    fn is_taken(&self) -> Result<bool> {
        let is_empty = |it: fs::Metadata| {
            if it.is_dir() {
                self.path.read_dir().is_ok_and(|mut it| it.next().is_none())
            } else {
                it.is_file() && it.len() == 0
            }
        };
        match self.path.symlink_metadata().map_or(true, is_empty) {
            true => Ok(holds_replaced_output(&self.path)),
            false if self.layout.is_ours(&self.path) => Ok(true),
            false => Err(Error::refused("it holds something that dbsubset did not write")
                .advise("Name a new file, or a new or empty folder.")),
        }
    }

    /// Another run may have written the output since it was inspected.
    fn check_replaceable(&self) -> Result<()> {
        match self.is_taken()? && !self.may_replace.load(Ordering::Relaxed) {
            true => Err(Error::occupied(&[self.path.display()])),
            false => Ok(()),
        }
    }

    fn get_staging(&self) -> Result<Arc<StagingDirectory>> {
        locked(&self.staging).clone().ok_or_else(|| Error::failed("the load has not begun"))
    }
}

#[async_trait]
impl Target for FileTarget {
    fn capabilities(&self) -> Capabilities {
        self.terms().0
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        let (identity, (capabilities, naming)) = (self.path.display().to_string(), self.terms());
        let home = naming.search_path.first().filter(|_| capabilities.is_alike).cloned();
        let superseded = Vec::from_iter(self.is_taken()?.then(|| identity.clone()));
        Ok(TargetMetadata {
            identity,
            catalogue: Catalogue::new(naming, Vec::new()),
            home,
            superseded,
            ..TargetMetadata::default()
        })
    }

    async fn count_rows(&self, requests: &[Count], _: u64) -> Result<Vec<u64>> {
        Ok(vec![0; requests.len()])
    }

    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        self.layout.plan_schema(design).await
    }

    async fn check(&self, intent: Intent<'_>) -> Result<Vec<Object>> {
        self.layout.check(intent).map(|()| Vec::new())
    }

    async fn select_mode(&self, _: &LoadRequest<'_>) -> Result<LoadMode> {
        Ok(LoadMode::Transaction)
    }

    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, _: LoadMode) -> Result<Arc<dyn LoadSession>> {
        let path = self.path.clone();
        let staging = blocking(&self.path, move || StagingDirectory::create(&path)).await?;
        *locked(&self.staging) = Some(Arc::new(staging));
        self.may_replace.store(request.replace, Ordering::Relaxed);
        Ok(self)
    }

    async fn close(&self) {
        locked(&self.staging).take();
    }
}

#[async_trait]
impl LoadSession for FileTarget {
    fn max_concurrency(&self) -> usize {
        self.threads
    }

    async fn acquire_locks(&self) -> Result<()> {
        self.check_replaceable()
    }

    async fn toggle_objects(&self, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
        locked(&self.load).objects.extend(objects.iter().filter(|_| switch == Switch::On).cloned());
        Ok(Vec::new())
    }

    async fn truncate_tables(&self, tables: &[TableName]) -> Result<()> {
        locked(&self.load).tables.retain(|(transfer, _)| !tables.contains(&transfer.table));
        Ok(())
    }

    async fn bulk_copy(&self, chunks: Vec<(&Transfer, Rows)>) -> Result<u64> {
        let Ok([(transfer, rows)]) = <[_; 1]>::try_from(chunks) else {
            return Err(unsupported("take a table in chunks"));
        };
        let Rows::Stream(_, mut batches) = rows else { return Err(unsupported("fetch rows itself")) };
        let (path, [opening, closing]) =
            (self.get_staging()?.join(&transfer.read.table.0.to_string()), self.layout.around_rows(transfer));
        let failed = |error| Error::writing(&self.path, error);
        let (file, shared, mut written) =
            (Arc::new(File::create_new(&path).map_err(failed)?), Arc::new(transfer.clone()), 0);
        file.as_ref().write_all(opening.as_bytes()).map_err(failed)?;
        while let Some(batch) = batches.try_next().await? {
            let (rows, file, layout, transfer) =
                (batch.into_values(), file.clone(), self.layout.clone(), shared.clone());
            written += rows.len() as u64;
            let append = move || {
                let mut bytes = Vec::new();
                match layout.rows(&transfer, &rows, &mut bytes) {
                    Ok(()) => file.as_ref().write_all(&bytes).map(Ok),
                    Err(error) => Ok(Err(error)),
                }
            };
            blocking(&self.path, append).await??;
        }
        file.as_ref().write_all(closing.as_bytes()).map_err(failed)?;
        locked(&self.load).tables.push((transfer.clone(), path));
        Ok(written)
    }

    async fn reset_sequences(&self, tables: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
        locked(&self.load).settled = Some((tables.to_vec(), counters.to_vec()));
        Ok(Vec::new())
    }

    async fn execute_script(&self, command: &Command) -> Result<()> {
        let mut load = locked(&self.load);
        let is_late = !load.tables.is_empty() || load.settled.is_some();
        load.commands.push((command.script.clone(), is_late));
        Ok(())
    }

    /// What a set leaves off is simply not in the output, so there is no journal.
    async fn prepare_commit(&self, _: &[String]) -> Result<()> {
        let (mut load, order) = (std::mem::take(&mut *locked(&self.load)), parents_first(self.source.catalogue()));
        load.tables.sort_by_key(|(transfer, _)| order[transfer.read.table.0]);
        let (draft, path) = (self.get_staging()?.join(DRAFT), self.path.clone());
        self.layout.finish(load, &draft).await?;
        self.check_replaceable()?;
        let keep_permissions =
            move || path.metadata().map_or(Ok(()), |old| fs::set_permissions(&draft, old.permissions()));
        blocking(&self.path, keep_permissions).await
    }

    async fn commit(&self) -> Result<()> {
        let (staging, path) = (self.get_staging()?, self.path.clone());
        blocking(&self.path, move || staging.publish(&staging.join(DRAFT), &path)).await?;
        self.is_committed.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.close().await;
        Ok(())
    }

    async fn rollback(&self) -> Result<RollbackOutcome> {
        self.close().await;
        Ok(if self.is_committed.load(Ordering::Relaxed) {
            RollbackOutcome::Committed
        } else {
            RollbackOutcome::Complete
        })
    }
}
