//! The steps of a load, as its events tell them. A run that fails has no summary, so this is all there is of it.

use std::time::{Duration, Instant};

use dbsubset_engine::{Error, ErrorKind, Event, Notice, Summary};
use dbsubset_model::RuleLabel;

use crate::wording::{cause, counted};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) rule: RuleLabel,
    pub(crate) description: String,
    pub(crate) start: Instant,
    pub(crate) time: Duration,
    /// `None` if it did not run to its end.
    pub(crate) rows: Option<u64>,
    pub(crate) errors: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Load {
    pub(crate) steps: Vec<Step>,
    /// Why the run failed, and what it left.
    pub(crate) failure: Option<String>,
}

#[derive(Default)]
pub(crate) struct Timeline {
    extracted: Option<Summary>,
    notices: Vec<Notice>,
    /// `None` until the load starts.
    steps: Option<Vec<Step>>,
    undoing: Option<Instant>,
}

impl Timeline {
    pub(crate) fn note(&mut self, event: Event) {
        match (event, &mut self.steps) {
            (Event::Extracted(summary), _) => self.extracted = Some(*summary),
            (Event::TargetLoaded(target), _) => {
                self.extracted.iter_mut().for_each(|it| it.targets.push(*target.clone()))
            }
            (Event::Notice(notice), _) => self.notices.push(notice),
            (Event::LoadStarted { .. }, steps) => *steps = Some(Vec::new()),
            (Event::Undoing, _) => self.undoing = Some(Instant::now()),
            (Event::RuleStarted { rule, description }, Some(steps)) => {
                steps.push(Step {
                    rule,
                    description,
                    start: Instant::now(),
                    time: Duration::ZERO,
                    rows: None,
                    errors: None,
                });
            }
            (Event::RuleFinished(done), Some(steps)) => {
                if let Some(step) = steps.iter_mut().find(|step| step.rule == done.rule && step.rows.is_none()) {
                    (step.time, step.rows) = (done.time, Some(done.rows));
                }
            }
            _ => {}
        }
    }

    /// The load of a run that ended well, if it had one.
    pub(crate) fn succeeded(self) -> Option<Load> {
        self.steps.map(|steps| Load { steps, failure: None })
    }

    /// The figures and the load of a run that failed, if it came as far as having figures.
    pub(crate) fn failed(self, error: &Error, time: Duration) -> Option<(Summary, Load)> {
        let (mut summary, mut steps) = (self.extracted?, self.steps.unwrap_or_default());
        (summary.notices, summary.time) = (self.notices, time);
        let end = self.undoing.unwrap_or_else(Instant::now);
        for step in &mut steps {
            if step.rows.is_none() {
                step.time = end.saturating_duration_since(step.start);
            }
            step.errors = errors_of(step, error);
        }
        let rule = error.rule().map(|rule| format!("Rule {rule}: ")).unwrap_or_default();
        let failure = format!("{rule}{} {}", cause(error), error.describe_targets());
        Some((summary, Load { steps, failure: Some(failure) }))
    }
}

fn errors_of(step: &Step, error: &Error) -> Option<String> {
    let further = error.further_rules().iter().filter(|rule| **rule == step.rule).count() as u64;
    match (error.rule() == Some(step.rule), further) {
        (true, 0) => Some(cause(error)),
        (true, _) => Some(format!("{} And {}.", cause(error), counted(further, "more error"))),
        (false, 1..) => Some(format!("{}.", counted(further, "error"))),
        (false, 0) if step.rows.is_some() => None,
        (false, 0) if error.kind() == ErrorKind::Interrupted => Some("Interrupted.".to_owned()),
        (false, 0) => Some("Stopped before its end.".to_owned()),
    }
}
