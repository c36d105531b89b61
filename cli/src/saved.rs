//! The commands that save an extraction, in a file or in work tables, and load it.

use std::path::PathBuf;

use clap::Args;
use dbsubset::model::SetFile;
use dbsubset::{Error, Notice, Result, Runner, SavedExtraction, Subset};

use crate::args::parameter;
use crate::delivery::Manner;
use crate::output::Outcome;
use crate::report::Record;

/// The name of an extraction in work tables that is given none.
const USUAL_NAME: &str = "subset";

#[derive(Args)]
pub(crate) struct Extract {
    /// The extraction set
    set: PathBuf,
    /// The file to save the extraction in; with --work-schema, its name there [default: subset]
    #[arg(long, value_name = "FILE", required_unless_present = "work_schema")]
    save: Option<String>,
    /// Save it in a table in this schema of the source
    #[arg(long, value_name = "NAME")]
    work_schema: Option<String>,
    /// A value for the placeholder :NAME in the seeds' predicates
    #[arg(long, value_name = "NAME=VALUE", value_parser = parameter)]
    param: Vec<(String, String)>,
    /// Overwrite an earlier saved extraction
    #[arg(long)]
    replace: bool,
}

#[derive(Args)]
pub(crate) struct Load {
    /// The loader set
    set: PathBuf,
    /// The file that `extract` saved; with --work-schema, the extraction's name there [default: subset]
    #[arg(long, value_name = "FILE", required_unless_present = "work_schema")]
    extraction: Option<String>,
    /// Read it from a table in this schema of the source
    #[arg(long, value_name = "NAME", requires = "from")]
    work_schema: Option<String>,
    /// The source, in place of the URL that was saved
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// Do every check, print the load's operations, and change no target
    #[arg(long)]
    dry_run: bool,
    /// Also write a page with the tables and the load's steps, whether or not the load succeeds
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub(crate) struct WorkTables {
    /// The source
    #[arg(long, value_name = "URL")]
    from: String,
    /// The schema that holds them
    #[arg(long, value_name = "NAME")]
    work_schema: String,
    /// Drop the extraction of this name
    #[arg(long, value_name = "NAME")]
    drop: Vec<String>,
}

impl Extract {
    pub(crate) async fn run(self, runner: Runner) -> Result<Outcome> {
        let set = self.param.iter().fold(Subset::from_file(&self.set)?, |it, (name, value)| it.param(name, value));
        let (set, place) = (set.into_set(), self.save.as_deref().unwrap_or(USUAL_NAME));
        let mut work_tables = match self.work_schema.as_ref().zip(set.controllers.first()) {
            Some((schema, source)) => Some(runner.work_tables(source.url.clone(), schema).await?),
            None => None,
        };
        match &mut work_tables {
            Some(tables) => tables.check_free(place, self.replace).await?,
            None => SavedExtraction::check_free(place, self.replace)?,
        }
        let extract = async |runner: Runner| {
            let (summary, saved) = runner.extract(set).await?;
            match &mut work_tables {
                Some(tables) => tables.save(place, &saved, self.replace).await?,
                None => saved.save(place, self.replace)?,
            }
            Ok::<_, Error>(summary)
        };
        let mut summary = Record { set: Some(self.set.clone()), page: None }.run(runner, extract).await?;
        summary.notices.push(Notice::Recorded { message: format!("saved the extraction as {place}") });
        Ok(Outcome::Copied(summary))
    }
}

impl Load {
    pub(crate) async fn run(self, runner: Runner) -> Result<Outcome> {
        let (loader, place) = (
            self.manner.apply_to_set(SetFile::open(self.set)?.loader()?)?,
            self.extraction.as_deref().unwrap_or(USUAL_NAME),
        );
        let saved = match (self.from, self.work_schema) {
            (Some(source), Some(schema)) => runner.work_tables(source, &schema).await?.open(place).await?,
            (source, _) => source.into_iter().fold(SavedExtraction::open(place)?, SavedExtraction::reached_by),
        };
        let load = async |runner: Runner| runner.load(saved, loader).await;
        Record { set: None, page: self.report }.run(runner.dry_run(self.dry_run), load).await.map(Outcome::Copied)
    }
}

impl WorkTables {
    pub(crate) async fn run(self, runner: Runner) -> Result<Outcome> {
        let mut tables = runner.work_tables(self.from, &self.work_schema).await?;
        for name in &self.drop {
            tables.remove(name).await?;
        }
        Ok(Outcome::Saved { dropped: self.drop, extractions: tables.list().await? })
    }
}
