//! Watches a run, and keeps its counts and its report.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use dbsubset_engine::backend::locked;
use dbsubset_engine::{Advice, Error, Result, Runner, Summary};
use itertools::Itertools;

use crate::output::Output;
use crate::timeline::Timeline;
use crate::{Changes, Counts, Report};

/// Says what to keep of a run.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Recorder {
    counts: Option<PathBuf>,
    outputs: Vec<PathBuf>,
    replace: bool,
}

/// A run that ended well, and what was kept of it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// The run's own result.
    pub summary: Summary,
    /// What has changed, if an earlier run of the set kept its counts.
    pub changes: Option<Changes>,
    /// The reports that were written.
    pub written: Vec<PathBuf>,
    /// What could not be kept, but was no reason to fail the run: the counts, or a report after a load.
    pub problems: Vec<Error>,
}

impl Recorder {
    /// Compares the run with the counts beside this set file, and keeps its own there if it ends well.
    pub fn beside_set(self, set: impl AsRef<Path>) -> Self {
        // A set that comes through a pipe has nothing beside it.
        let file = set.as_ref().canonicalize().ok().filter(|path| path.is_file());
        Self { counts: file.as_deref().map(Counts::path_beside), ..self }
    }

    /// Writes a report: the page for `.html`, Mermaid for `.mmd`, or DOT for `.dot`.
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.outputs.push(path.into());
        self
    }

    /// Whether any file may be overwritten. An earlier report always may.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Does `work`, which must run one plan, extraction, copy or load on the runner that it is given.
    ///
    /// A report that could not be written is refused first. If a copy fails after its search, the reports are still
    /// written, and the error is the copy's.
    pub async fn run(self, runner: Runner, work: impl AsyncFnOnce(Runner) -> Result<Summary>) -> Result<Recorded> {
        let outputs: Vec<_> = self.outputs.into_iter().map(|path| Output::prepare(path, self.replace)).try_collect()?;
        let (start, timeline) = (Instant::now(), Arc::new(Mutex::new(Timeline::default())));
        let watcher = timeline.clone();
        let runner = if outputs.is_empty() {
            runner
        } else {
            runner.measure(true).on_event(move |it| locked(&watcher).note(it))
        };
        let outcome = work(runner).await;
        let timeline = std::mem::take(&mut *locked(&timeline));
        let earlier = self.counts.as_deref().map_or(Ok(None), Counts::open);
        let compare = |summary: &Summary| Some(Counts::of(summary).since(earlier.as_ref().ok()?.as_ref()?));
        let worded = |mut summary: Summary| {
            summary.advice.iter_mut().filter(|_| self.counts.is_some()).for_each(Advice::word_for_set);
            summary
        };
        let summary = match outcome {
            Ok(summary) => worded(summary),
            Err(error) => {
                if let Some((summary, load)) = timeline.failed(&error, start.elapsed()) {
                    let (changes, summary) = (compare(&summary), worded(summary));
                    let report = Report { summary: &summary, changes: changes.as_ref(), load: Some(&load) };
                    // The run's own error matters more than one in reporting it.
                    outputs.iter().for_each(|output| _ = output.write(&report));
                }
                return Err(error);
            }
        };

        let (changes, load) = (compare(&summary), timeline.succeeded());
        let report = Report { summary: &summary, changes: changes.as_ref(), load: load.as_ref() };
        let (mut written, mut problems) = (Vec::new(), Vec::new());
        for output in outputs {
            match output.write(&report) {
                Ok(()) => written.push(output.path),
                Err(error) if summary.targets.is_empty() => return Err(error),
                Err(error) => problems.push(error),
            }
        }
        if let Some(path) = &self.counts {
            // A file that we cannot read is not ours to overwrite.
            let kept = earlier.and_then(|_| Counts::of(&summary).save(path));
            problems.extend(kept.err().map(|error| error.during("the counts of this run are not kept")));
        }
        Ok(Recorded { summary, changes, written, problems })
    }
}
