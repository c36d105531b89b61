//! A subset as a page and a diagram, and what has changed since the last run.
//!
//! A [`Report`] renders a summary. A [`Recorder`] watches a run, so that it can also show a load that failed, keeps
//! the [`Counts`] beside a set file, and writes the files. Nothing here ever writes a value of a row.
//!
//! ```
//! # use dbsubset_engine::{Result, Runner};
//! # async fn plan(runner: Runner, set: dbsubset_model::ExtractionSet) -> Result<()> {
//! use dbsubset_report::Recorder;
//!
//! let recorder = Recorder::default().beside_set("extraction.xml").write("subset.html").write("subset.mmd");
//! let recorded = recorder.run(runner, async |runner| runner.plan(set).await).await?;
//! recorded.changes.iter().for_each(|changes| println!("{changes}"));
//! # Ok(()) }
//! ```

mod counts;
mod diagram_text;
mod graph;
mod layout;
mod output;
mod page;
mod recorder;
mod sheet;
mod timeline;
mod wording;

use dbsubset_engine::{Result, Summary};

pub use counts::{Change, Changes, Counts, Rows};
use graph::Graph;
pub use recorder::{Recorded, Recorder};
use timeline::Load;

/// What a run found, ready to be shown.
#[derive(Clone, Copy, Debug)]
pub struct Report<'r> {
    summary: &'r Summary,
    changes: Option<&'r Changes>,
    load: Option<&'r Load>,
}

impl<'r> Report<'r> {
    /// The report of a plan, an extraction or a copy.
    pub fn new(summary: &'r Summary) -> Self {
        Self { summary, changes: None, load: None }
    }

    /// Also shows what has changed since an earlier run.
    pub fn with_changes(self, changes: &'r Changes) -> Self {
        Self { changes: Some(changes), ..self }
    }

    /// One page that needs no other file and no network.
    pub fn html(&self) -> Result<String> {
        page::render(self)
    }

    /// The page's diagram as a Mermaid flowchart. Of a large subset, both show the main tables.
    pub fn mermaid(&self) -> String {
        diagram_text::mermaid(&Graph::of(self.summary))
    }

    /// A diagram of every table that has rows in the subset, for Graphviz.
    pub fn dot(&self) -> String {
        diagram_text::dot(&Graph::of(self.summary))
    }
}
