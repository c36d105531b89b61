//! The open sources of a run, with their tables numbered across all of them.

use std::sync::{Arc, OnceLock};

use dbsubset_model::{Catalogue, ExtractionSet, Relation, SchemaScope, Table, TableId};
use futures_util::TryStreamExt;
use futures_util::future::{join_all, try_join_all};
use itertools::Itertools;

use crate::backend::Backends;
use crate::backend::{Backend, Batch, Format, OpenSource, Output, Read, RowId, RowSet, Size, Source, Value};
use crate::{Error, ErrorKind, Result};

const ROWS_PER_READ: u64 = 100_000;

/// A table's number among the tables of all sources.
pub(crate) type Node = usize;

pub(crate) struct Sources {
    pub(crate) names: Vec<String>,
    pub(crate) scopes: Vec<SchemaScope>,
    pub(crate) backends: Vec<Arc<dyn Backend>>,
    pub(crate) list: Vec<Arc<dyn Source>>,
    /// The first node of each source, and last the number of nodes.
    starts: Vec<Node>,
    sizes: OnceLock<Vec<Size>>,
    pinned: OnceLock<Vec<bool>>,
}

impl Sources {
    pub(crate) async fn open(set: &ExtractionSet, known: &Backends, threads: usize) -> Result<Self> {
        if let Some(name) = set.controllers.iter().map(|controller| &controller.name).duplicates().next() {
            return Err(Error::invalid(format!("two controllers are named {name}")).advise("Rename one."));
        }
        let backends: Vec<_> = set.controllers.iter().map(|controller| known.for_url(&controller.url)).try_collect()?;
        let mut opening = Vec::new();
        for (it, backend) in set.controllers.iter().zip(&backends) {
            opening.push(async move {
                let source = backend
                    .source(OpenSource {
                        url: &it.url,
                        schemas: &it.schemas,
                        snapshot: it.snapshot.as_deref(),
                        threads,
                        compared_with: None,
                    })
                    .await;
                source.map_err(|error| error.during(format_args!("source {}", it.url)))
            });
        }
        let list = try_join_all(opening).await?;
        Ok(Self::of(set, backends, list))
    }

    pub(crate) fn of(set: &ExtractionSet, backends: Vec<Arc<dyn Backend>>, list: Vec<Arc<dyn Source>>) -> Self {
        let names = set.controllers.iter().map(|controller| controller.name.clone()).collect();
        let mut starts = vec![0];
        list.iter().for_each(|source| starts.push(starts[starts.len() - 1] + source.catalogue().tables().len()));
        let scopes = set.controllers.iter().map(|controller| controller.schemas.clone()).collect();
        Self { names, scopes, backends, list, starts, sizes: OnceLock::new(), pinned: OnceLock::new() }
    }

    /// Opens each source's snapshot for the marked tables that can be read.
    pub(crate) async fn pin(&self, marked: &[bool]) -> Result<()> {
        let mut sizes = Vec::new();
        for (controller, source) in self.list.iter().enumerate() {
            let wanted =
                |(id, table): &(TableId, &Table)| marked[self.node(controller, *id)] && table.obstacle.is_none();
            sizes
                .extend(source.pin(&source.catalogue().tables().filter(wanted).map(|(id, _)| id).collect_vec()).await?);
            sizes.resize(self.starts[controller + 1], Size::default());
        }
        self.sizes.get_or_init(|| sizes);
        self.pinned.get_or_init(|| marked.to_vec());
        Ok(())
    }

    /// The best sizes that can be had cheaply, by node.
    pub(crate) async fn measure(&self) -> Result<Vec<Size>> {
        let mut sizes = Vec::new();
        for (source, nodes) in self.list.iter().zip(self.starts.windows(2)) {
            sizes.extend(
                source.measure().await?.unwrap_or_else(|| (nodes[0]..nodes[1]).map(|node| self.size(node)).collect()),
            );
        }
        Ok(sizes)
    }

    /// Gives `each` some columns of each of the rows, in the order of their ids.
    pub(crate) async fn read(
        &self,
        node: Node,
        rows: &RowSet,
        columns: &[usize],
        each: impl FnMut(RowId, Vec<Value>) + Send,
    ) -> Result<()> {
        self.read_outputs(node, rows, columns.iter().copied().map(Output::Column).collect(), each).await
    }

    pub(crate) async fn read_outputs(
        &self,
        node: Node,
        rows: &RowSet,
        outputs: Vec<Output>,
        mut each: impl FnMut(RowId, Vec<Value>) + Send,
    ) -> Result<()> {
        for rows in rows.split(ROWS_PER_READ) {
            let read = Read { table: self.locate(node).1, rows, outputs: outputs.clone() };
            let (mut batches, mut ids) = (self.readable(node)?.read(&read, Format::Neutral), read.rows.iter());
            while let Some(Batch::Values(batch)) =
                batches.try_next().await.map_err(|error| error.in_table(self.label(node)))?
            {
                batch.into_iter().zip(&mut ids).for_each(|(values, id)| each(id, values));
            }
        }
        Ok(())
    }

    pub(crate) async fn release(&self) {
        join_all(self.list.iter().map(|source| source.release())).await;
    }

    pub(crate) async fn release_after<T>(&self, work: impl Future<Output = T>) -> T {
        let result = work.await;
        self.release().await;
        result
    }

    /// The table that `written` means in the first source that has one.
    pub(crate) fn resolve(&self, written: &str) -> Result<(Node, Relation)> {
        let resolve = |(at, source): (usize, &Arc<dyn Source>)| {
            source.catalogue().resolve(written).map(|it| (self.node(at, it.table), it))
        };
        let found = self.list.iter().enumerate().map(resolve).find_or_first(Result::is_ok);
        Ok(found.ok_or_else(|| Error::invalid("the set has no controller"))??)
    }

    pub(crate) fn is_pinned(&self, node: Node) -> bool {
        self.pinned.get().is_some_and(|pinned| pinned[node]) && self.table(node).obstacle.is_none()
    }

    pub(crate) fn sizes(&self) -> Vec<Size> {
        self.sizes.get().cloned().unwrap_or_default()
    }

    pub(crate) fn node_count(&self) -> usize {
        self.starts[self.list.len()]
    }

    pub(crate) fn node(&self, controller: usize, table: TableId) -> Node {
        self.starts[controller] + table.0
    }

    /// The controller and table that a node stands for.
    pub(crate) fn locate(&self, node: Node) -> (usize, TableId) {
        let controller = self.starts.partition_point(|&start| start <= node) - 1;
        (controller, TableId(node - self.starts[controller]))
    }

    pub(crate) fn source(&self, node: Node) -> &dyn Source {
        self.list[self.locate(node).0].as_ref()
    }

    pub(crate) fn catalogue(&self, node: Node) -> &Catalogue {
        self.source(node).catalogue()
    }

    pub(crate) fn table(&self, node: Node) -> &Table {
        &self.catalogue(node)[self.locate(node).1]
    }

    pub(crate) fn label(&self, node: Node) -> String {
        self.catalogue(node).label(self.locate(node).1)
    }

    pub(crate) fn size(&self, node: Node) -> Size {
        self.sizes.get().map(|sizes| sizes[node]).unwrap_or_default()
    }

    /// The source of a table whose rows are about to be asked for. An unreadable table must not pass for empty.
    pub(crate) fn readable(&self, node: Node) -> Result<&dyn Source> {
        match &self.table(node).obstacle {
            None => Ok(self.source(node)),
            Some(obstacle) => {
                let label = self.label(node);
                let advice = format!("If the subset only descends into it, `--skip {label}` leaves it out.");
                Err(Error::new(ErrorKind::Denied, obstacle).in_table(label).advise(advice))
            }
        }
    }
}
