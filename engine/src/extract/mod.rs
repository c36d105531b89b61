//! Runs an extraction set: the three stages that find the rows.

mod advice;
mod budget;
mod cuts;
mod extraction;
mod footprint;
mod guards;
mod history;
mod key_values;
mod limits;
mod links;
mod orphans;
mod pair_map;
mod polymorphic;
mod program;
mod sample;
mod saved;
mod search;
mod seeds;
mod sources;
mod why;
mod work_tables;
mod workload;

use std::sync::Arc;

use dbsubset_model::{Command, ExtractionSet, Reach, Relation, RuleLabel, Scheduler, Stage, Structure};
use futures_util::future::try_join;

use crate::backend::{Filter, RowSet, Select, Size};
use crate::event::Progress;
use crate::{Explanation, Notice, Result, TableSummary};
pub(crate) use advice::tables_for_advice;
pub use advice::{Advice, AdviceKind};
pub(crate) use extraction::Chosen;
pub(crate) use extraction::{Extraction, Spot, joined};
pub(crate) use history::is_migration_history;
pub(crate) use orphans::{count_orphans, find_orphans};
use program::Program;
pub(crate) use program::faults;
pub use saved::SavedExtraction;
use search::Search;
use seeds::Selected;
pub(crate) use sources::{Node, Sources};
pub use work_tables::WorkTables;

/// An extraction set whose names have been resolved, and whose snapshots are open.
pub(crate) struct Extractor<'r> {
    set: &'r ExtractionSet,
    program: Program<'r>,
    sources: &'r Sources,
    scheduler: &'r Scheduler,
    progress: &'r Progress,
}

/// A search that has ended, and the rows that it started from.
struct Found<'r> {
    selected: Selected,
    search: Search<'r>,
}

impl<'r> Extractor<'r> {
    /// Resolves the set, runs the commands of stage 1, and opens the snapshots, for the tables in `also` too.
    pub(crate) async fn start(
        set: &'r ExtractionSet,
        sources: &'r Sources,
        scheduler: &'r Scheduler,
        progress: &'r Progress,
        also: &[Node],
    ) -> Result<Self> {
        let mut extractor = Self {
            set,
            program: Program::compile(set, sources, &polymorphic::TypeNames::new())?,
            sources,
            scheduler,
            progress,
        };
        for catalogue in sources.list.iter().map(|source| source.catalogue()) {
            for key in catalogue.dangling_keys() {
                progress
                    .notice(Notice::KeyLeaves { key: catalogue.key_label(&key.child), parent: key.parent.to_string() });
            }
        }
        for (controller, source) in set.controllers.iter().zip(&sources.list) {
            let differences = |recorded: &Structure| {
                recorded.differences(&Structure::of(source.catalogue())).iter().map(ToString::to_string).collect()
            };
            if let Some(tables) =
                controller.structure.as_ref().map(differences).filter(|tables: &Vec<String>| !tables.is_empty())
            {
                progress.notice(Notice::Drift { controller: controller.name.clone(), tables });
            }
        }
        extractor.run_commands(Stage::First).await?;
        let mut tables = extractor.program.reachable();
        also.iter().for_each(|&node| tables[node] = true);
        scheduler.cancellable(sources.pin(&tables)).await?;
        // Only the rows say which tables a polymorphic key leads to.
        if !extractor.program.polymorphic.is_empty() {
            let names = scheduler.cancellable(polymorphic::type_names(sources, &extractor.program.polymorphic)).await?;
            extractor.program = Program::compile(set, sources, &names)?;
        }
        Ok(extractor)
    }

    /// Releases the snapshots, then runs the commands of stage 3.
    pub(crate) async fn finish(&self) -> Result<()> {
        self.sources.release().await;
        self.run_commands(Stage::Third).await
    }

    /// Finds the rows, with the advice that costs no further query.
    pub(crate) async fn extract(&self, sizes: &[Size]) -> Result<(Extraction, Vec<Advice>)> {
        let found = self.find().await?;
        let extraction = self.complete(&found).await?;
        Ok((extraction, self.quick_advice(&found, sizes)))
    }

    pub(crate) async fn plan(&self) -> Result<(Vec<TableSummary>, Vec<Advice>)> {
        let (found, sizes) = try_join(self.find(), self.sources.measure()).await?;
        let mut tables = self.complete(&found).await?.summarize(self.sources, &sizes);
        let mut footprint = footprint::Footprint::new(self, footprint::QUICK_SAMPLE);
        let (bytes, advice) = try_join(footprint.by_table(&found.search), self.full_advice(&found, &sizes)).await?;
        tables.iter_mut().zip(bytes).for_each(|(table, bytes)| table.bytes = Some(bytes));
        Ok((tables, advice))
    }

    pub(crate) async fn why(&self, node: Node, relation: Relation, predicate: &str) -> Result<Explanation> {
        let (found, rows) =
            try_join(self.find(), self.select(node, Select::new(relation, Filter::Predicate(predicate)))).await?;
        self.explain(&found, node, &rows).await
    }

    /// Stage 3's selections see the same snapshot whenever they run, so they run first, and a budget counts them.
    async fn find(&self) -> Result<Found<'_>> {
        let mut selected = self.run_selections().await?;
        let mut search = Search::new(self, selected.tenants(&self.program));
        selected.needed.iter().enumerate().for_each(|(node, rows)| search.add(Reach::Needed, node, rows));
        match self.set.budget {
            None => search.grow(&selected.seeds).await?,
            Some(budget) => (search, selected.seeds) = self.fit(budget, search, &selected.seeds).await?,
        }
        search.report();
        Ok(Found { selected, search })
    }

    /// Checks the rows against the set's guards, and works out what a load needs beside them.
    async fn complete(&self, found: &Found<'_>) -> Result<Extraction> {
        self.check_guards(found).await?;
        let whole = self.program.whole_tables();
        let chosen = |(node, seeds): (Node, &RowSet)| {
            let (rows, owned) = (found.search.rows(Reach::Needed, node), found.search.rows(Reach::Owned, node).len());
            Chosen { rows, seed: seeds.len(), owned, is_whole: whole[node], ..Chosen::default() }
        };
        let lacks_seeds = self.program.has_seeds() && found.selected.seeds.iter().all(RowSet::is_empty);
        let stated = self.program.links.edges.iter().filter(|edge| edge.link.key.is_none());
        let recorded = self
            .set
            .controllers
            .iter()
            .zip(&self.sources.list)
            .filter_map(|(it, source)| Some((it.structure.as_ref()?, source)));
        let mut extraction = Extraction {
            tables: found.selected.seeds.iter().enumerate().map(chosen).collect(),
            lacks_seeds,
            joins: stated
                .flat_map(|edge| joined([(edge.from, edge.link.near()), (edge.to, edge.link.far())]))
                .collect(),
            gained: recorded.flat_map(|(structure, source)| structure.gained(source.catalogue())).collect(),
        };
        for &node in &self.program.histories {
            let rows = self.select(node, Select::new(self.sources.locate(node).1, Filter::All)).await?;
            extraction.tables[node] = Chosen { rows: Arc::new(rows), history: true, ..Chosen::default() };
        }
        if lacks_seeds || extraction.is_empty() {
            self.progress.notice(Notice::NothingSelected);
        }
        self.cut_keys(&found.search, &mut extraction).await?;
        orphans::report_known(self.sources, &extraction, self.progress).await?;
        Ok(extraction)
    }

    async fn run_commands(&self, stage: Stage) -> Result<()> {
        let run = |rule: RuleLabel, controller: usize, command: &'r Command| {
            let work = async move { self.sources.list[controller].execute(command).await.map(|()| 0) };
            (rule, self.progress.rule(rule, "Command".to_owned(), self.scheduler.operation(work)))
        };
        let commands = self.program.commands.iter().filter(|command| command.stage == stage);
        self.scheduler.run_blocks(commands.map(|it| run(it.rule, it.controller, it.command)).collect()).await
    }

    /// Runs one operation on a table's source, and names the table in its error.
    async fn ask<T>(&self, node: Node, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.sources.readable(node)?;
        self.scheduler.operation(work).await.map_err(|error| error.in_table(self.sources.label(node)))
    }

    async fn select(&self, node: Node, request: Select<'_>) -> Result<RowSet> {
        if request.within.is_some_and(RowSet::is_empty) {
            return Ok(RowSet::default());
        }
        let may_quote = matches!(request.filter, Filter::Predicate(_));
        let outcome = self.ask(node, self.sources.source(node).select(request)).await;
        outcome.map_err(|error| if may_quote { self.progress.scrub_row(error) } else { error })
    }
}
