//! The `report` command, and what other commands record of a run.

use std::path::PathBuf;

use clap::Args;
use dbsubset::report::{Recorded, Recorder};
use dbsubset::{Notice, Result, Runner, Summary};

use crate::args::Selection;
use crate::output::Outcome;

#[derive(Args)]
pub(crate) struct Options {
    /// The file to write: .html for the page, .mmd for Mermaid or .dot for Graphviz. Give it once for each
    #[arg(long, value_name = "FILE", required = true)]
    out: Vec<PathBuf>,
    /// Overwrite that file even if it is not an earlier report
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Options {
    pub(crate) async fn run(self, runner: Runner) -> Result<Outcome> {
        let recorder = recorder(self.selection.set.as_ref(), self.out, self.replace);
        let plan = async |runner: Runner| runner.plan(self.selection.into_set()?).await;
        recorder.run(runner, plan).await.map(with_notes).map(Outcome::Planned)
    }
}

/// Where a run's counts and its page go. Its `--replace` is about rows, and lets no other file be overwritten.
pub(crate) struct Record {
    pub(crate) set: Option<PathBuf>,
    pub(crate) page: Option<PathBuf>,
}

impl Record {
    pub(crate) async fn run(
        self,
        runner: Runner,
        work: impl AsyncFnOnce(Runner) -> Result<Summary>,
    ) -> Result<Summary> {
        recorder(self.set.as_ref(), self.page, false).run(runner, work).await.map(with_notes)
    }
}

fn recorder(set: Option<&PathBuf>, outputs: impl IntoIterator<Item = PathBuf>, replace: bool) -> Recorder {
    let recorder = set.into_iter().fold(Recorder::default().replace(replace), Recorder::beside_set);
    outputs.into_iter().fold(recorder, Recorder::write)
}

/// What was recorded is printed with the summary's other notes.
fn with_notes(Recorded { mut summary, changes, written, problems, .. }: Recorded) -> Summary {
    let written = written.iter().map(|path| format!("wrote {}", path.display()));
    let notes = changes.iter().map(ToString::to_string).chain(problems.iter().map(ToString::to_string)).chain(written);
    summary.notices.extend(notes.map(|message| Notice::Recorded { message }));
    summary
}
