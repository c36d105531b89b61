//! Shows a run's progress on standard error: as a bar on a terminal, and as plain lines elsewhere.

use std::io::IsTerminal;
use std::time::Duration;

use dbsubset::Event;
use dbsubset::model::Block;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::{count, to_stderr};

/// Away from a terminal, a rule that did nothing gets a line only if it took this long.
const NOTABLE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Progress(Option<ProgressBar>);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self(std::io::stderr().is_terminal().then(|| {
            let bar =
                ProgressBar::no_length().with_style(style("{spinner} {elapsed} {human_pos} rows found {wide_msg}"));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        }))
    }

    pub(crate) fn show(&self, event: &Event) {
        match (event, &self.0) {
            (Event::Notice(notice), _) => self.line(&format!("note: {notice}")),
            (Event::Undoing, _) => self.line("Rolling back..."),
            (Event::RuleStarted { rule, description }, Some(bar)) => bar.set_message(format!("{rule} {description}")),
            (Event::RowsFound { table, rows } | Event::RowsLoaded { table, rows }, Some(bar)) => {
                bar.set_message(table.clone());
                bar.inc(*rows);
            }
            (Event::LoadStarted { rows }, Some(bar)) => {
                bar.set_style(style("{spinner} {elapsed} [{bar:30}] {human_pos}/{human_len} rows loaded {wide_msg}"));
                bar.set_length(*rows);
                bar.set_position(0);
            }
            (Event::LoadStarted { rows }, None) => self.line(&format!("loading {} rows", count(*rows))),
            (Event::RuleFinished(rule), None)
                if rule.time >= NOTABLE || rule.rows > 0 && rule.rule.block != Block::ForeignKey =>
            {
                let rows = if rule.rows > 0 { format!("{} rows, ", count(rule.rows)) } else { String::new() };
                self.line(&format!("{} {}: {rows}{:.2} s", rule.rule, rule.description, rule.time.as_secs_f64()));
            }
            _ => {}
        }
    }

    fn line(&self, text: &str) {
        match &self.0 {
            Some(bar) => bar.suspend(|| to_stderr(text)),
            None => to_stderr(text),
        }
    }

    pub(crate) fn finish(&self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}
