//! A file that a report is written to.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use dbsubset_engine::{Error, Result};
use dbsubset_model::write_whole;

use crate::Report;

/// Stands in a comment at the start of every file that we write, so that the next run may overwrite it.
pub(crate) const MARK: &str = "Written by dbsubset report.";
const MARK_WITHIN: u64 = 64;

#[derive(Clone, Copy)]
enum Format {
    Html,
    Mermaid,
    Dot,
}

pub(crate) struct Output {
    pub(crate) path: PathBuf,
    format: Format,
    /// Whether the user lets us replace a file that was there before the run.
    replaces: bool,
}

/// The first bytes of a plain file.
fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(MARK_WITHIN).read_to_end(&mut start));
    }
    start
}

fn is_ours(path: &Path) -> bool {
    String::from_utf8_lossy(&start_of(path)).contains(MARK)
}

/// Such a file may be a database, and even the run's own source or target.
fn is_binary(path: &Path) -> bool {
    start_of(path).contains(&0)
}

impl Output {
    /// Refuses now what would otherwise fail after the run.
    pub(crate) fn prepare(path: PathBuf, replace: bool) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display, advice: &str| {
            Err(Error::refused(format!("cannot write {}: {cause}", path.display())).advise(advice))
        };
        let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Format::Html,
            Some("mmd" | "mermaid") => Format::Mermaid,
            Some("dot" | "gv") => Format::Dot,
            _ => return refuse(&"its name gives no format", "End it in .html, in .mmd for Mermaid, or in .dot."),
        };
        let exists = path.exists();
        if exists && !path.is_file() {
            return refuse(&"it is not a plain file", "Name another.");
        }
        if is_binary(&path) {
            return refuse(&"it is not a text file", "Name another.");
        }
        if exists && !replace && !is_ours(&path) {
            return refuse(&"it exists, and is not an earlier report", "Name another, or delete it.");
        }
        let resolved = path.canonicalize().or_else(|_| std::path::absolute(&path));
        if resolved.and_then(|it| tempfile::tempfile_in(it.parent().unwrap_or(&it))).is_err() {
            return refuse(&"no file can be made there", "Check that its folder exists, and that you may write there.");
        }
        Ok(Self { path, format, replaces: replace && exists })
    }

    pub(crate) fn write(&self, report: &Report) -> Result<()> {
        let text = match self.format {
            Format::Html => report.html()?,
            Format::Mermaid => report.mermaid(),
            Format::Dot => report.dot(),
        };
        write_whole(&self.path, text.as_bytes(), self.replaces && !is_binary(&self.path) || is_ours(&self.path))
            .map_err(|error| Error::writing(&self.path, error))
    }
}
