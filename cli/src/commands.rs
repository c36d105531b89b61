//! Turns each command's options into a call of the library.

use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use dbsubset::model::SetFile;
use dbsubset::{Error, Result, Runner, Subset};

use crate::args::{Arguments, Command};
use crate::output::Outcome;
use crate::report::Record;
use crate::set_files;

pub(crate) async fn run(command: Command, runner: Runner) -> Result<Outcome> {
    match command {
        Command::Demo { out } => demo(out, runner).await,
        Command::Copy { selection, targets, manner, dry_run, report } => {
            let record = Record { set: selection.set.clone(), page: report };
            let copy = async |runner| manner.apply(targets.job(selection, runner)?)?.await;
            record.run(runner.dry_run(dry_run), copy).await.map(Outcome::Copied)
        }
        Command::Verify { selection, targets } => {
            let verification = targets.job(selection, runner)?.verify().await?;
            Ok(Outcome::Verified { equal: verification.is_equal(), verification })
        }
        Command::Scan { from, schema, loader } => {
            let file = loader.map(SetFile::open).transpose()?;
            let findings = schema.into_iter().fold(Subset::of(from), Subset::schema).runner(runner).scan().await?;
            Ok(Outcome::Scanned {
                added: file.map(|file| set_files::add_masks(file, &findings)).transpose()?,
                findings,
            })
        }
        Command::Report(options) => options.run(runner).await,
        Command::Plan { selection } => {
            let record = Record { set: selection.set.clone(), page: None };
            record.run(runner, async |runner| runner.plan(selection.into_set()?).await).await.map(Outcome::Planned)
        }
        Command::Why { row, selection } => {
            runner.why(selection.into_set()?, &row[0], &row[1]).await.map(Outcome::Explained)
        }
        Command::Init { out, overwrite, selection, targets, manner } => {
            let sets = manner.apply(targets.job(selection, runner.clone())?)?.into_sets();
            set_files::init(sets, &out, overwrite, &runner).await
        }
        Command::Check { sets } => set_files::check(&sets, &runner).await,
        Command::Refresh { sets } => set_files::refresh(&sets, &runner).await,
        Command::Extract(options) => options.run(runner).await,
        Command::Load(options) => options.run(runner).await,
        Command::WorkTables(options) => options.run(runner).await,
        Command::Export { set, rule } => {
            Ok(Outcome::Lines(vec![SetFile::open(set)?.export_manager(&rule)?.trim_end().to_owned()]))
        }
        Command::Import { set, rule, file } => set_files::import(&set, &rule, &file),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "dbsubset", &mut script);
            Ok(Outcome::Lines(vec![String::from_utf8_lossy(&script).into_owned()]))
        }
        Command::Man { out } => {
            let written =
                std::fs::create_dir_all(&out).and_then(|()| clap_mangen::generate_to(Arguments::command(), &out));
            written.map_err(|error| Error::writing(&out, error))?;
            Ok(Outcome::Lines(vec![format!("Wrote the pages to {}.", out.display())]))
        }
        Command::Repair { to, replace: false } => runner.repair(to).await.map(Outcome::Repaired),
        Command::Repair { to, replace: true } => runner.repair_with_replace(to).await.map(Outcome::Repaired),
    }
}

/// The command that is shown is the one that is parsed and run.
async fn demo(out: Option<PathBuf>, runner: Runner) -> Result<Outcome> {
    let folder = match out {
        Some(folder) => std::fs::create_dir_all(&folder).map(|()| folder),
        None => tempfile::Builder::new().prefix("dbsubset-demo-").tempdir().map(tempfile::TempDir::keep),
    };
    let folder = folder.map_err(|error| Error::failed(format!("cannot make a folder for the demo: {error}")))?;
    let [shop, small] = ["shop.db", "small.db"].map(|name| folder.join(name).display().to_string());
    dbsubset::demo::create_shop(shop.as_ref()).await?;
    let words = [
        "dbsubset",
        "copy",
        "--from",
        &shop,
        "--to",
        &small,
        "--where",
        "customer",
        "country = 'DE'",
        "--all",
        "setting",
    ];
    let Command::Copy { selection, targets, .. } = Arguments::parse_from(words).command else {
        unreachable!("the second word is `copy`")
    };
    let command = shlex::try_join(words).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(Outcome::Demo { command, summary: targets.job(selection, runner)?.await? })
}
