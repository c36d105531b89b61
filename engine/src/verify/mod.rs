//! Compares targets with the subset that they should hold.

mod compare;
mod fingerprint;
mod outcome;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use dbsubset_model::{
    Catalogue, ExtractionSet, ForeignKey, LoaderSet, Scheduler, SchemaScope, TableId, TargetController,
};
use futures_util::future::{try_join, try_join_all};
use itertools::Itertools;

use crate::backend::{Capabilities, Filter, OpenSource, Output, Read, RowSet, Select, Source};
use crate::extract::{Extraction, Extractor, Sources, count_orphans, is_migration_history};
use crate::load::{feed_of, left_alone};
use crate::mask::Masks;
use crate::runner::Run;
use crate::shape::{Mapping, Terms, resolve_schemas};
use crate::{Error, ErrorKind, Result, Runner};

use compare::{Comparison, Side};
pub use outcome::{Difference, Orphans, TableCheck, Verification};

impl Runner {
    /// Finds the rows of `extraction`, and compares each target of `loader` with what that set would have loaded.
    ///
    /// It only reads. The source may have changed since the load, and that shows as differences too.
    pub async fn verify(&self, extraction: ExtractionSet, loader: LoaderSet) -> Result<Verification> {
        self.spawn(async move |run| run.verify(&extraction, &loader).await.map_err(|error| run.progress.scrub(error)))
            .await
    }
}

/// A target, opened for reading, and the ids of all its rows by table.
type Opened = (Arc<dyn Source>, Vec<RowSet>);

impl Run {
    async fn verify(&self, extraction: &ExtractionSet, loader: &LoaderSet) -> Result<Verification> {
        crate::load::require_target(loader)?;
        self.progress.hide_values_if_masked(loader);
        let (start, (sources, scheduler)) = (Instant::now(), self.open(extraction, 0).await?);
        let work = async {
            let extractor = Extractor::start(extraction, &sources, &scheduler, &self.progress, &[]).await?;
            let opening = try_join_all(
                loader.controllers.iter().map(|it| self.open_target(it, &sources, &scheduler)).collect_vec(),
            );
            let ((found, _), targets) =
                scheduler.cancellable(try_join(extractor.extract(&sources.sizes()), opening)).await?;
            let mut verification = Verification::default();
            for (controller, target) in loader.controllers.iter().zip(&targets) {
                let verifier = Verifier {
                    run: self,
                    controller,
                    sources: &sources,
                    extraction: &found,
                    scheduler: &scheduler,
                    target,
                };
                let outcome = scheduler.cancellable(verifier.check(&mut verification)).await;
                target.0.release().await;
                outcome.map_err(|error| error.during(format_args!("target {}", controller.url)))?;
            }
            extractor.finish().await?;
            Ok(Verification { time: start.elapsed(), ..verification })
        };
        sources.release_after(work).await
    }

    async fn open_target(
        &self,
        controller: &TargetController,
        sources: &Sources,
        scheduler: &Scheduler,
    ) -> Result<Opened> {
        let work = async {
            let request = OpenSource {
                url: &controller.url,
                schemas: &SchemaScope::default(),
                snapshot: None,
                threads: scheduler.threads(),
                compared_with: Some(&sources.list[feed_of(controller, sources)?]),
            };
            let target = self.backends.for_url(&controller.url)?.source(request).await?;
            let tables = || target.catalogue().tables().map(|(id, table)| (id, table.obstacle.is_none()));
            target.pin(&tables().filter(|it| it.1).map(|it| it.0).collect_vec()).await?;
            let all = async |(table, is_readable): (TableId, bool)| match is_readable {
                true => scheduler.operation(target.select(Select::new(table, Filter::All))).await,
                false => Ok(RowSet::default()),
            };
            let rows = try_join_all(tables().map(all).collect_vec()).await?;
            Ok::<_, Error>((target.clone(), rows))
        };
        work.await.map_err(|error| error.during(format_args!("target {}", controller.url)))
    }
}

fn joined_columns(catalogue: &Catalogue, key: &ForeignKey) -> Vec<String> {
    [&key.child, &key.parent]
        .into_iter()
        .flat_map(|end| catalogue.column_names(end))
        .map(|it| it.to_lowercase())
        .collect()
}

struct Verifier<'a> {
    run: &'a Run,
    controller: &'a TargetController,
    sources: &'a Sources,
    extraction: &'a Extraction,
    scheduler: &'a Scheduler,
    target: &'a Opened,
}

impl Verifier<'_> {
    async fn check(&self, verification: &mut Verification) -> Result<()> {
        let (feed, loading) = (feed_of(self.controller, self.sources)?, self.controller.whole_loading());
        let (source, target) = (self.sources.list[feed].catalogue(), self.target.0.catalogue());
        let is_alike = Arc::ptr_eq(&self.run.backends.for_url(&self.controller.url)?, &self.sources.backends[feed]);
        let schemas = resolve_schemas(source, target.naming(), &self.controller.schemas)?;
        let has_schemas = target.tables().any(|(_, table)| table.name.schema.is_some());
        let terms = Terms {
            catalogue: target,
            home: target.naming().search_path.first().map(String::as_str).filter(|_| has_schemas),
            // With mapped schemas, only the source's own database has every table under its own name too.
            is_source: is_alike
                && !schemas.is_empty()
                && source.tables().all(|(_, table)| target.find(&table.name).is_some()),
            capabilities: Capabilities {
                is_alike,
                takes_raw_text: true,
                empty_is_null: loading.empty_as_null,
                ..Capabilities::default()
            },
        };
        let mapping = Mapping::new(self.sources.list[feed].clone(), &schemas, &loading, terms)?;
        let masks = Masks::resolve(
            &self.run.masking,
            &loading,
            self.sources,
            feed,
            (&mapping, target),
            self.extraction,
            Some("verify"),
        )?;
        let kept = left_alone(self.controller, source, target)?;
        let compared = source
            .tables()
            .filter(|(id, it)| it.obstacle.is_none() && !kept.contains(id) && !is_migration_history(source, *id));
        let twin = |(id, _)| Some((id, target.find(mapping.name(id)?).map(|found| found.table)));
        let pairs = compared.filter_map(twin).collect_vec();
        let checks = try_join_all(
            pairs.iter().map(|&(table, twin)| self.table(feed, table, twin, &mapping, &masks, is_alike)).collect_vec(),
        )
        .await?;
        let equal: HashMap<TableId, TableId> = pairs
            .iter()
            .zip(&checks)
            .filter(|(_, it)| it.is_equal())
            .filter_map(|(it, _)| Some((it.1?, it.0)))
            .collect();
        verification.tables.extend(checks);
        // Between two tables that hold just what they should, a key of the source has only the source's own orphans.
        let known: HashSet<_> = source
            .keys()
            .map(|(_, key)| (key.child.table(), key.parent.table(), joined_columns(source, key)))
            .collect();
        for (id, key) in target.keys() {
            let [child, parent] = [&key.child, &key.parent].map(|end| end.table());
            let is_settled = equal
                .get(&child)
                .zip(equal.get(&parent))
                .is_some_and(|(child, parent)| known.contains(&(*child, *parent, joined_columns(target, key))));
            if !is_settled
                && target[parent].obstacle.is_none()
                && pairs.iter().any(|it| it.1 == Some(child) || it.1 == Some(parent))
            {
                let rows = count_orphans(self.target.0.as_ref(), id, &self.target.1[child.0]).await?;
                let (url, key) = (self.controller.url.to_string(), target.key_label(&key.child));
                verification.orphans.extend((rows > 0).then_some(Orphans { target: url, key, rows }));
            }
        }
        Ok(())
    }

    async fn table(
        &self,
        feed: usize,
        table: TableId,
        twin: Option<TableId>,
        mapping: &Mapping,
        masks: &Masks,
        is_alike: bool,
    ) -> Result<TableCheck> {
        let (node, target) = (self.sources.node(feed, table), self.target.0.catalogue());
        let (chosen, label) = (&self.extraction.tables[node], self.sources.label(node));
        let mut check = TableCheck::new(self.controller.url.to_string(), label.clone(), chosen.rows.len());
        let Some(twin) = twin else {
            (check.missing.rows, check.fault) =
                (check.rows, (check.rows > 0).then(|| "the target has no such table".to_owned()));
            return Ok(check);
        };
        if let Some(obstacle) = &target[twin].obstacle {
            return Err(Error::new(ErrorKind::Denied, obstacle).in_table(label));
        }
        let mut fields = match mapping.matched(table, target, twin) {
            _ if chosen.rows.is_empty() && self.target.1[twin.0].is_empty() => return Ok(check),
            Ok(fields) => fields,
            Err(error) => return Ok(TableCheck { fault: Some(error.to_string().replace('\n', ". ")), ..check }),
        };
        fields.retain(|field| !field.column.hidden);
        let shape = mapping.shape(table, fields, masks)?;
        let reads = chosen.with_cuts(&shape).into_iter().map(|(rows, outputs)| Read { table, rows, outputs }).collect();
        let outputs = shape
            .fields
            .iter()
            .filter_map(|it| target.find_column(twin, &it.column.name))
            .map(Output::Column)
            .collect();
        let expected = Side { source: self.sources.list[feed].clone(), reads, conversion: shape.conversion.clone() };
        let actual = Side {
            source: self.target.0.clone(),
            reads: vec![Read { table: twin, rows: self.target.1[twin.0].clone(), outputs }],
            conversion: None,
        };
        let comparison =
            Comparison::new([expected, actual], &shape, shape.key(&target[twin]), is_alike, self.scheduler);
        [check.missing, check.extra, check.changed] = comparison.run().await.map_err(|error| error.in_table(label))?;
        Ok(check)
    }
}
