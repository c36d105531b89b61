//! The commands and their options.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};

use crate::delivery::{Manner, Targets};
use crate::saved;

/// Copies a small, referentially intact part of a big database into another.
#[derive(Parser)]
#[command(
    name = "dbsubset",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 refused with nothing changed, 130 interrupted."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Build a small shop in SQLite, subset it, and show the command that did so
    Demo {
        /// Where to put the two files [default: a new temporary folder]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Find a subset and load it into one or more targets
    #[command(override_usage = "dbsubset copy --from <URL> --to <URL> <WHICH ROWS> [OPTIONS]")]
    Copy {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        manner: Manner,
        /// Do the extraction and every check, print the load's operations, and change no target
        #[arg(long, help_heading = "How")]
        dry_run: bool,
        /// Also write the page of `report`, with the load's steps, whether or not the load succeeds
        #[arg(long, value_name = "FILE.html", help_heading = "How")]
        report: Option<PathBuf>,
    },
    /// Find a subset without loading it, and write a page that shows it
    #[command(override_usage = "dbsubset report --from <URL> <WHICH ROWS> --out <FILE> [OPTIONS]")]
    Report(crate::report::Options),
    /// Find a subset without loading it, and give its figures and advice
    #[command(override_usage = "dbsubset plan --from <URL> <WHICH ROWS> [OPTIONS]")]
    Plan {
        #[command(flatten)]
        selection: Selection,
    },
    /// Show a shortest chain of rows and rules from a seed to a row
    #[command(override_usage = "dbsubset why --from <URL> <WHICH ROWS> --row <TABLE> <PREDICATE> [OPTIONS]")]
    Why {
        /// The row to explain
        #[arg(long, num_args = 2, value_names = ["TABLE", "PREDICATE"], allow_hyphen_values = true, required = true, action = clap::ArgAction::Set)]
        row: Vec<String>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Write the options of `copy` as an extraction set and a loader set
    #[command(override_usage = "dbsubset init --from <URL> --to <URL> <WHICH ROWS> --out <DIR> [OPTIONS]")]
    Init {
        /// The folder for extraction.xml and loader.xml
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Overwrite those two files. `--replace` is an option of the load that they describe
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        manner: Manner,
    },
    /// Report every fault of some set files
    Check {
        /// Extraction sets and loader sets
        #[arg(value_name = "SET", required = true)]
        sets: Vec<PathBuf>,
    },
    /// Bring an extraction set's recorded structure, or a loader set's lists, or both, up to date
    Refresh {
        /// One set, or one of each kind
        #[arg(value_name = "SET", required = true, num_args = 1..=2)]
        sets: Vec<PathBuf>,
    },
    /// Run an extraction set, and save its rows' ids for `load`
    Extract(saved::Extract),
    /// Run a loader set on a saved extraction
    Load(saved::Load),
    /// List or drop the extractions that are saved in work tables
    WorkTables(saved::WorkTables),
    /// Compare targets with the subset. The exit status is 1 if they differ
    #[command(override_usage = "dbsubset verify --from <URL> --to <URL> <WHICH ROWS> [OPTIONS]",
        mut_arg("to", |to| to.help("A database to compare with the subset")))]
    Verify {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        targets: Targets,
    },
    /// List the columns that look personal or secret, each with a mask for it. No value is printed
    Scan {
        /// The source
        #[arg(long, value_name = "URL")]
        from: String,
        /// Look only at this schema
        #[arg(long, value_name = "NAME")]
        schema: Vec<String>,
        /// Add the masks to this loader set
        #[arg(long, value_name = "LOADER.xml")]
        loader: Option<PathBuf>,
    },
    /// Print one manager's configuration
    Export {
        /// The loader set
        set: PathBuf,
        /// The manager, such as 30-0006
        rule: String,
    },
    /// Give one manager a configuration that `export` printed
    Import {
        /// The loader set
        set: PathBuf,
        /// The manager, such as 30-0006
        rule: String,
        /// The configuration
        file: PathBuf,
    },
    /// Roll back a load that crashed: delete the rows that it wrote, and restore the earlier rows and definitions
    Repair {
        /// The target
        #[arg(long, value_name = "URL")]
        to: String,
        /// Also delete the rows that others have written to the load's tables since the crash
        #[arg(long)]
        replace: bool,
    },
    /// Print the script that completes commands and options in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder for them, such as ~/.local/share/man/man1
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

const RULE_OPTIONS: [&str; 18] = [
    "everything",
    "from",
    "seeds",
    "keys",
    "tenant",
    "percent",
    "limit",
    "all",
    "all_small",
    "follow",
    "cut",
    "reference",
    "polymorphic",
    "polymorphic_type",
    "never",
    "skip",
    "schema",
    "exclude_schema",
];

#[derive(Args)]
#[command(next_help_heading = "Which rows", group = clap::ArgGroup::new("rows").multiple(true).required(true))]
pub(crate) struct Selection {
    /// The source: postgres://USER@HOST/DATABASE, oracle://USER@HOST/SERVICE, sqlite:PATH or a path
    #[arg(long, value_name = "URL", required_unless_present = "set")]
    pub(crate) from: Option<String>,
    /// An extraction set, in place of --from and the options that add rules
    #[arg(long, value_name = "EXTRACTION.xml", group = "rows", conflicts_with_all = RULE_OPTIONS)]
    pub(crate) set: Option<PathBuf>,
    /// Seeds: the rows that meet a SQL condition. They bring their descendants, and all that those reference
    #[arg(long = "where", num_args = 2, value_names = ["TABLE", "PREDICATE"], allow_hyphen_values = true, group = "rows")]
    pub(crate) seeds: Vec<String>,
    /// Seeds: the rows that a CSV file names. Its header names columns, or the placeholders of that table's --where
    #[arg(long, num_args = 2, value_names = ["TABLE", "FILE"], group = "rows")]
    pub(crate) keys: Vec<String>,
    /// Seeds with a fence: the run is refused if any other row of TABLE would come
    #[arg(long, num_args = 2, value_names = ["TABLE", "PREDICATE"], allow_hyphen_values = true, group = "rows")]
    pub(crate) tenant: Vec<String>,
    /// A value for the placeholder :NAME in the seeds' predicates
    #[arg(long, value_name = "NAME=VALUE", value_parser = parameter)]
    pub(crate) param: Vec<(String, String)>,
    /// A repeatable N% of that table's seeds, or of all its rows if it has none
    #[arg(long, num_args = 2, value_names = ["TABLE", "N"], group = "rows")]
    pub(crate) percent: Vec<String>,
    /// A repeatable N of that table's seeds, or of all its rows if it has none
    #[arg(long, num_args = 2, value_names = ["TABLE", "N"], group = "rows")]
    pub(crate) limit: Vec<String>,
    /// Makes samples and budgets take other rows [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// Leave seeds out until the subset has at most this many rows
    #[arg(long, value_name = "N")]
    pub(crate) max_rows: Option<u64>,
    /// Leave seeds out until the subset's estimated size is at most this, such as 500MB
    #[arg(long, value_name = "SIZE", conflicts_with = "max_rows")]
    pub(crate) max_size: Option<ByteSize>,
    /// A whole table, without its children
    #[arg(long, value_name = "TABLE", group = "rows")]
    pub(crate) all: Vec<String>,
    /// Every row of every table, with no search
    #[arg(long, group = "rows", conflicts_with_all = ["seeds", "keys", "tenant", "percent", "limit", "skip", "cut"])]
    pub(crate) everything: bool,
    /// Each table of at most N rows that no descent can reach
    #[arg(long, value_name = "N", group = "rows")]
    pub(crate) all_small: Vec<u64>,
    /// Needed rows too bring their children on this key
    #[arg(long, value_name = "KEY")]
    pub(crate) follow: Vec<String>,
    /// Do not fetch this nullable key's parent; write NULL where that is not chosen anyway
    #[arg(long, value_name = "KEY")]
    pub(crate) cut: Vec<String>,
    /// A foreign key that the schema does not declare
    #[arg(long, num_args = 2, value_names = ["KEY", "PARENT(COLUMN)"])]
    pub(crate) reference: Vec<String>,
    /// A key whose type column names its parent's table
    #[arg(long, value_name = "TABLE(TYPE, ID)")]
    pub(crate) polymorphic: Vec<String>,
    /// The table of a polymorphic type whose name does not give it away
    #[arg(long, num_args = 2, value_names = ["NAME", "TABLE"])]
    pub(crate) polymorphic_type: Vec<String>,
    /// Refuse the run if any row of this table would be copied
    #[arg(long, value_name = "TABLE")]
    pub(crate) never: Vec<String>,
    /// Do not descend into this table, or along this key, written as 'table(column, ...)'
    #[arg(long, value_name = "TABLE|KEY")]
    pub(crate) skip: Vec<String>,
    /// Look only at this schema
    #[arg(long, value_name = "NAME")]
    pub(crate) schema: Vec<String>,
    /// Do not look at this schema
    #[arg(long, value_name = "NAME")]
    pub(crate) exclude_schema: Vec<String>,
    /// Read at a snapshot that a replication slot or another session has exported; in Oracle, at an SCN
    #[arg(long, value_name = "NAME")]
    pub(crate) snapshot: Option<String>,
    /// The most operations at once, and connections to each database [default: 4 to 8, by cores]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<usize>,
}

pub(crate) fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.trim_start_matches(':').to_owned(), value.to_owned()))
}
