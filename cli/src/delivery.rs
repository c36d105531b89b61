//! The options that say where rows go and what is done to them, and the job that they make.

use std::path::PathBuf;

use clap::Args;
use dbsubset::model::{ExtractionSet, LoaderSet, SetFile, read_text};
use dbsubset::{CopyJob, Error, NewValue, Result, Runner, Via};

use crate::args::Selection;
use crate::selection::pairs;

/// The most that a script for `--after` may hold.
const SCRIPT_MIB: u64 = 64;

#[derive(Args)]
#[command(next_help_heading = "Where to")]
pub(crate) struct Targets {
    /// A target: a database, FILE.sql[.gz], csv:DIR or sqlldr:DIR. A missing or empty one gets the source's schema
    #[arg(long, value_name = "URL", required_unless_present = "loader")]
    to: Vec<String>,
    /// A loader set, in place of --to
    #[arg(long, value_name = "LOADER.xml", conflicts_with = "to")]
    loader: Option<PathBuf>,
    /// Neither empty, load nor compare this table
    #[arg(long, value_name = "TABLE")]
    keep: Vec<String>,
    /// Send one schema's tables to another, which may be in the source's own database
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"])]
    map_schema: Vec<String>,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Args)]
#[command(next_help_heading = "How")]
pub(crate) struct Manner {
    /// Delete the target's rows, or overwrite the output file, if the load commits
    #[arg(long)]
    replace: bool,
    /// Build the target anew, with the source's schema, and swap it in once it is complete
    #[arg(long)]
    recreate: bool,
    /// Insert or update rows by primary key, with keys left on, and delete nothing
    #[arg(long, conflicts_with_all = ["replace", "recreate"])]
    merge: bool,
    /// The rows in each transaction of a merge [default: 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    batch: Option<u64>,
    /// Let a prepared target's triggers fire on the rows
    #[arg(long)]
    fire_triggers: bool,
    /// How rows travel: fastest, stream, neutral, direct or link:NAME [default: fastest]
    #[arg(long, value_name = "WAY", value_parser = |text: &str| text.parse::<Via>().map_err(|wanted| format!("write {wanted}")))]
    via: Option<Via>,
    /// Run this script in the target as the last step
    #[arg(long, value_name = "FILE.sql")]
    after: Vec<PathBuf>,
    /// With a standby as source: the target is a clone of its primary, and not that primary
    #[arg(long)]
    target_is_clone: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Changes to the rows (COLUMN is TABLE.COLUMN)")]
struct Changes {
    /// Mask a column, or a place in its JSON as 'COLUMN->key.key'. KIND is null, constant:VALUE, hash, redact, email,
    /// first-name, last-name, full-name, phone, street, city, postcode, company, uuid, ip, date-shift[:DAYS],
    /// noise[:PERCENT], text or shape. DBSUBSET_MASK_KEY makes the results repeatable
    #[arg(long, num_args = 2, value_names = ["COLUMN", "KIND"])]
    mask: Vec<String>,
    /// Refuse to copy any text, binary or JSON column that is neither masked nor --unmasked
    #[arg(long)]
    mask_strict: bool,
    /// Allow a column to be copied as it is
    #[arg(long, value_name = "COLUMN")]
    unmasked: Vec<String>,
    /// Leave a column out
    #[arg(long, value_name = "COLUMN")]
    drop_column: Vec<String>,
    /// Fill a column that only the target has, by an expression in the source's SQL, or with a 'constant'
    #[arg(long, num_args = 2, value_names = ["COLUMN", "EXPRESSION"], allow_hyphen_values = true)]
    add_column: Vec<String>,
    /// Give a column the value of an expression in the source's SQL
    #[arg(long, num_args = 2, value_names = ["COLUMN", "EXPRESSION"], allow_hyphen_values = true)]
    replace_value: Vec<String>,
    /// Send a column to the target's column of another name
    #[arg(long, num_args = 2, value_names = ["COLUMN", "NAME"])]
    rename_column: Vec<String>,
    /// Send a table to the target's table of another name
    #[arg(long, num_args = 2, value_names = ["TABLE", "NAME"])]
    rename_table: Vec<String>,
    /// Let empty text become NULL in Oracle, which cannot tell the two apart
    #[arg(long)]
    empty_as_null: bool,
}

impl Targets {
    pub(crate) fn job(self, selection: Selection, runner: Runner) -> Result<CopyJob> {
        let mut loader = self.loader.map_or_else(|| Ok(LoaderSet::default()), |path| SetFile::open(path)?.loader())?;
        loader.threads = selection.threads.or(loader.threads);
        let mut job = self.to.into_iter().fold(CopyJob::new(runner, selection.into_set()?, loader), CopyJob::and_to);
        job = self.keep.into_iter().fold(job, CopyJob::keep);
        self.changes.apply(pairs(&self.map_schema).fold(job, |job, [from, to]| job.map_schema(from, to)))
    }
}

impl Manner {
    pub(crate) fn apply(self, mut job: CopyJob) -> Result<CopyJob> {
        for path in &self.after {
            let script =
                read_text(path, SCRIPT_MIB).map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))?;
            job = job.after(script.trim());
        }
        job = self.via.into_iter().fold(self.batch.into_iter().fold(job, CopyJob::batch), CopyJob::via);
        job = job.replace(self.replace).recreate(self.recreate).merge(self.merge);
        Ok(job.fire_triggers(self.fire_triggers).target_is_clone(self.target_is_clone))
    }

    pub(crate) fn apply_to_set(self, loader: LoaderSet) -> Result<LoaderSet> {
        Ok(self.apply(CopyJob::new(Runner::default(), ExtractionSet::default(), loader))?.into_sets().1)
    }
}

impl Changes {
    fn apply(self, mut job: CopyJob) -> Result<CopyJob> {
        for [column, kind] in pairs(&self.mask) {
            let unknown =
                |wanted| Error::invalid(format!("{kind} is no kind of mask")).advise(format!("Write {wanted}."));
            job = job.mask(column, kind.parse().map_err(unknown)?);
        }
        job = self
            .drop_column
            .into_iter()
            .fold(self.unmasked.into_iter().fold(job, CopyJob::unmasked), CopyJob::drop_column);
        job = pairs(&self.add_column)
            .fold(job, |job, [column, sql]| job.add_column(column, NewValue::Expression(sql.clone())));
        job = pairs(&self.replace_value)
            .fold(job, |job, [column, sql]| job.replace_value(column, NewValue::Expression(sql.clone())));
        job = pairs(&self.rename_column).fold(job, |job, [column, to]| job.rename_column(column, to));
        job = pairs(&self.rename_table).fold(job, |job, [table, to]| job.rename_table(table, to));
        Ok(job.mask_strict(self.mask_strict).empty_as_null(self.empty_as_null))
    }
}
