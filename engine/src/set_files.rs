//! Checks set files, and brings what they record of their databases up to date.

use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_model::{Catalogue, Command, ExtractionSet, Fault, LoaderSet, Set, SetFile, Structure, TableId};
use futures_util::StreamExt;
use itertools::Itertools;

use crate::backend::{
    BatchStream, Follow, Format, Link, OpenSource, OpenTarget, Read, RowId, RowSet, Select, Size, Source,
};
use crate::extract::{Sources, faults};
use crate::load::{Listing, feed_of};
use crate::runner::Run;
use crate::{Error, Notice, Result, Runner};

impl Runner {
    /// Every fault and warning of a set file, in order.
    ///
    /// Names are checked against each controller's recorded structure. Only one that has none is connected to.
    pub async fn check(&self, file: &SetFile) -> Result<Vec<Fault>> {
        let mut found = file.faults();
        if let Set::Extraction(set) = file.set() {
            match self.spawn(async move |run| Ok(run.name_faults(&set).await)).await? {
                Ok(errors) => found.extend(
                    errors.iter().map(|error| file.fault_in(error.rule(), error.to_string().replace('\n', " "))),
                ),
                Err(error) => {
                    let message = format!(
                        "names were not checked, as no structure is recorded: {}",
                        error.to_string().replace('\n', " ")
                    );
                    found.push(Fault { is_warning: true, ..file.fault_in(None, message) });
                }
            }
        }
        found.sort_by_key(|fault| (fault.line, fault.column));
        Ok(found)
    }

    /// Updates the recorded structure of an extraction set, and the managers' lists of a loader set, in memory.
    ///
    /// An empty target's lists come from the source, if both sets are given. It gives what changed.
    pub async fn refresh(&self, extraction: Option<&mut SetFile>, loader: Option<&mut SetFile>) -> Result<Vec<String>> {
        let sources = extraction.as_deref().map(SetFile::extraction).transpose()?.unwrap_or_default();
        let targets = loader.as_deref().map(SetFile::loader).transpose()?.unwrap_or_default();
        self.describe(sources, targets, extraction, loader).await
    }

    /// Two files that hold the sets, with the structure of their sources and the lists of their managers.
    pub async fn init(
        &self,
        extraction: ExtractionSet,
        loader: LoaderSet,
        folder: &std::path::Path,
    ) -> Result<[SetFile; 2]> {
        let mut first = SetFile::parse(folder.join("extraction.xml"), extraction.to_xml())?;
        let mut second = SetFile::parse(folder.join("loader.xml"), loader.to_xml())?;
        self.describe(extraction, loader, Some(&mut first), Some(&mut second)).await?;
        let faults = self
            .check(&first)
            .await?
            .into_iter()
            .filter(|fault| !fault.is_warning)
            .map(|fault| fault.message)
            .join("\n");
        if faults.is_empty() { Ok([first, second]) } else { Err(Error::invalid(faults)) }
    }

    async fn describe(
        &self,
        sources: ExtractionSet,
        targets: LoaderSet,
        extraction: Option<&mut SetFile>,
        loader: Option<&mut SetFile>,
    ) -> Result<Vec<String>> {
        let (structures, listings) = self.spawn(async move |run| run.describe(&sources, &targets).await).await?;
        let recorded = extraction.map(|file| file.record(&structures)).transpose()?;
        let listed = loader
            .map(|file| file.relist(|controller, task| listings[controller].as_ref()?.objects(task)))
            .transpose()?;
        Ok(recorded.into_iter().chain(listed).flatten().collect())
    }
}

impl Run {
    async fn name_faults(&self, set: &ExtractionSet) -> Result<Vec<Error>> {
        let mut list: Vec<Arc<dyn Source>> = Vec::new();
        for controller in &set.controllers {
            list.push(match &controller.structure {
                Some(structure) => Arc::new(Recorded(structure.catalogue())),
                None => {
                    let url = controller.url.expand().map_err(Error::invalid)?;
                    self.backends
                        .for_url(&url)?
                        .source(OpenSource {
                            url: &url,
                            schemas: &controller.schemas,
                            snapshot: None,
                            threads: 1,
                            compared_with: None,
                        })
                        .await?
                }
            });
        }
        let sources = Sources::of(set, Vec::new(), list);
        sources.release_after(async { Ok(faults(set, &sources)) }).await
    }

    async fn describe(
        &self,
        extraction: &ExtractionSet,
        loader: &LoaderSet,
    ) -> Result<(Vec<Structure>, Vec<Option<Listing>>)> {
        let (sources, scheduler) = self.open(extraction, 0).await?;
        let work = async {
            sources.pin(&vec![false; sources.node_count()]).await?;
            let mut listings = Vec::new();
            for controller in &loader.controllers {
                let feed =
                    if sources.list.is_empty() { None } else { Some(&sources.list[feed_of(controller, &sources)?]) };
                let request = OpenTarget {
                    feed,
                    sources: &sources.list,
                    is_clone: controller.is_clone,
                    ..OpenTarget::alone(&controller.url, 1)
                };
                let backend = self.backends.for_url(&controller.url)?;
                let listing = async {
                    let target = backend.target(request).await?;
                    let listing = Listing::of(target.as_ref(), feed).await?;
                    target.close().await;
                    Ok::<_, Error>(listing)
                };
                // A list names only exceptions that matter, so a set is whole without one.
                listings.push(listing.await.unwrap_or_else(|error| {
                    self.progress.notice(Notice::Backend {
                        message: format!("the lists of {} are left as they are: {error}", controller.name),
                    });
                    None
                }));
            }
            Ok((sources.list.iter().map(|source| Structure::of(source.catalogue())).collect(), listings))
        };
        sources.release_after(scheduler.cancellable(work)).await
    }
}

/// A recorded structure in a source's place. It has names, and no rows.
struct Recorded(Catalogue);

fn offline<T>() -> Result<T> {
    Err(Error::failed("a recorded structure has no rows"))
}

#[async_trait]
impl Source for Recorded {
    fn catalogue(&self) -> &Catalogue {
        &self.0
    }

    async fn pin(&self, _: &[TableId]) -> Result<Vec<Size>> {
        offline()
    }

    async fn select(&self, _: Select<'_>) -> Result<RowSet> {
        offline()
    }

    async fn follow(&self, _: Follow<'_>) -> Result<Vec<RowSet>> {
        offline()
    }

    async fn pairs(&self, _: &Link, _: Option<&RowSet>, _: &mut (dyn FnMut(RowId, RowId) + Send)) -> Result<()> {
        offline()
    }

    fn probe_limit(&self, _: &Link) -> u64 {
        0
    }

    fn read(&self, _: &Read, _: Format) -> BatchStream {
        futures_util::stream::iter([offline()]).boxed()
    }

    async fn execute(&self, _: &Command) -> Result<()> {
        offline()
    }

    async fn release(&self) {}
}
