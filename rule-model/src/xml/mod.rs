//! Sets as XML files.

mod edit;
mod read;
mod tree;
mod vocabulary;
mod write;

use std::fmt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use crate::{
    DatabaseUrl, ExtractionRule, ExtractionSet, KeyList, LoaderRule, LoaderSet, RuleLabel, read_text, write_whole,
};
use tree::{Element, Problem};
pub use vocabulary::xsd;

const MOST_MIB: u64 = 64;
/// The most characters of a line that a fault shows.
const EXCERPT: usize = 160;

/// Something that is wrong in a set file, or with `is_warning` probably not meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// The file.
    pub file: PathBuf,
    /// The line, counted from 1; or 0 if the file could not be read.
    pub line: usize,
    /// The column, counted from 1.
    pub column: usize,
    /// What is wrong, and what to do.
    pub message: String,
    /// The text of the line, without any password.
    pub text: String,
    /// Whether the set can run all the same.
    pub is_warning: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, severity) = (self.file.display(), if self.is_warning { "warning: " } else { "" });
        match self.line {
            0 => write!(f, "{file}: {severity}{}", self.message),
            line => write!(f, "{file}:{line}:{}: {severity}{}\n    {}", self.column, self.message, self.text),
        }
    }
}

/// Every fault of a set file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().join("\n"))]
pub struct Faults(pub Vec<Fault>);

/// What a set file holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Set {
    /// An extraction set.
    Extraction(ExtractionSet),
    /// A loader set.
    Loader(LoaderSet),
}

/// A set's file: its text as a person laid it out, and what that means.
///
/// ```
/// let text = r#"<extraction-set version="1"><controller name="shop" url="shop.db">
///     <where-clause table="customer">country = 'DE'</where-clause>
/// </controller></extraction-set>"#;
/// let set = dbsubset_model::SetFile::parse("shop.xml", text.to_owned())?.extraction()?;
/// assert_eq!(set.rules().count(), 1);
/// # Ok::<(), dbsubset_model::Faults>(())
/// ```
#[derive(Clone)]
pub struct SetFile {
    path: PathBuf,
    text: String,
    line_starts: Vec<usize>,
    root: Element,
    problems: Vec<Problem>,
}

impl SetFile {
    /// Reads a file. It fails only if that is not well-formed XML; [`SetFile::faults`] has the rest.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Faults> {
        let file = path.as_ref().to_owned();
        match read_text(&file, MOST_MIB) {
            Ok(text) => Self::parse(file, text),
            Err(message) => {
                Err(Faults(vec![Fault { file, line: 0, column: 0, message, text: String::new(), is_warning: false }]))
            }
        }
    }

    /// Like [`SetFile::open`], for text that stands for the file at `path`.
    pub fn parse(path: impl Into<PathBuf>, text: String) -> Result<Self, Faults> {
        let ends_line = |&(at, end): &(usize, &str)| end == "\n" || !text[at + 1..].starts_with('\n');
        let line_starts =
            [0].into_iter().chain(text.match_indices(['\n', '\r']).filter(ends_line).map(|(at, _)| at + 1)).collect();
        let mut file = Self { path: path.into(), text, line_starts, root: Element::default(), problems: Vec::new() };
        file.root = tree::parse(&file.text).map_err(|(at, message)| Faults(vec![file.fault(at, message, false)]))?;
        vocabulary::validate_root(&mut file.root, &mut file.problems);
        Ok(file)
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Writes its text back to its path, as UTF-8.
    pub fn save(&self) -> std::io::Result<()> {
        let (prolog, rest) = self.text.split_at(self.root.span.start);
        write_whole(&self.path, (prolog.replace("UTF-16", "UTF-8").replace("utf-16", "utf-8") + rest).as_bytes(), true)
    }

    /// What it holds, as written and as far as that has no faults.
    pub fn set(&self) -> Set {
        match self.root.name.as_str() {
            "loader-set" => Set::Loader(read::loader(&self.root)),
            _ => Set::Extraction(read::extraction(&self.root)),
        }
    }

    /// The faults and warnings that need no knowledge of a database, in the file's order.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults =
            self.problems.iter().map(|(at, message)| self.fault(*at, message.clone(), false)).collect_vec();
        let rules = self.rules();
        for (label, element) in rules.iter().duplicates_by(|(label, _)| *label) {
            faults.push(self.fault(
                element.span.start,
                format!("another rule is {label} too; give this one another id"),
                false,
            ));
        }
        for controller in self.root.all("controller").duplicates_by(|it| it.get("name")) {
            faults.push(self.fault(controller.span.start, "another controller has this name".to_owned(), false));
        }
        let has_password = |it: &&Element| it.get("url").is_some_and(|url| DatabaseUrl::from(url).for_file() != url);
        for controller in self.root.all("controller").filter(has_password) {
            faults.push(self.fault(
                controller.span.start,
                "the URL holds a password; write ${NAME} and set that variable".to_owned(),
                true,
            ));
        }
        if let Set::Loader(set) = self.set() {
            faults.extend(
                set.misordered()
                    .into_iter()
                    .map(|(rule, message)| Fault { is_warning: true, ..self.fault_in(Some(rule), message) }),
            );
        }
        faults.sort_by_key(|fault| (fault.line, fault.column));
        faults
    }

    /// A fault at a rule, or else at the start of the set.
    pub fn fault_in(&self, rule: Option<RuleLabel>, message: String) -> Fault {
        let element =
            self.rules().into_iter().find(|(label, _)| Some(*label) == rule).map_or(&self.root, |(_, element)| element);
        self.fault(element.span.start, message, false)
    }

    /// The extraction set, ready to run: with its variables filled in, and its key lists found from the file's folder.
    pub fn extraction(&self) -> Result<ExtractionSet, Faults> {
        self.expect("extraction-set")?;
        let mut set = read::extraction(&self.root);
        for (controller, element) in set.controllers.iter_mut().zip(self.root.all("controller")) {
            controller.url = self.expand(&controller.url, element)?;
            for rule in &mut controller.rules {
                if let ExtractionRule::WhereClause(selector) = &mut rule.action
                    && let Some(KeyList::File(path)) = &mut selector.keys
                {
                    *path = self.path.parent().unwrap_or(Path::new("")).join(&path);
                }
            }
        }
        Ok(set)
    }

    /// The loader set, with its variables filled in.
    pub fn loader(&self) -> Result<LoaderSet, Faults> {
        self.expect("loader-set")?;
        let mut set = read::loader(&self.root);
        for (controller, element) in set.controllers.iter_mut().zip(self.root.all("controller")) {
            controller.url = self.expand(&controller.url, element)?;
        }
        Ok(set)
    }

    fn refuse(&self, element: &Element, message: String) -> Faults {
        Faults(vec![self.fault(element.span.start, message, false)])
    }

    fn expand(&self, url: &DatabaseUrl, controller: &Element) -> Result<DatabaseUrl, Faults> {
        url.expand().map_err(|message| self.refuse(controller, message))
    }

    fn expect(&self, root: &str) -> Result<(), Faults> {
        let faults = self.faults().into_iter().filter(|fault| !fault.is_warning).collect_vec();
        match faults.is_empty() {
            true if self.root.name == root => Ok(()),
            true => Err(self.refuse(&self.root, format!("this is <{}>, and <{root}> is needed here", self.root.name))),
            false => Err(Faults(faults)),
        }
    }

    /// The elements of the enabled rules, with the labels that the set gives them.
    fn rules(&self) -> Vec<(RuleLabel, &Element)> {
        let block = if self.root.name == "loader-set" { LoaderRule::COMMAND_BLOCK } else { 1 };
        let elements = self
            .root
            .all("controller")
            .flat_map(|controller| &controller.children)
            .filter(|it| vocabulary::is_rule(&it.name));
        (1..)
            .zip(elements)
            .filter(|(_, it)| it.flag("enabled") != Some(false))
            .map(|(position, it)| (read::rule(it, block, ()).label(position), it))
            .collect()
    }

    fn fault(&self, at: usize, message: String, is_warning: bool) -> Fault {
        let at = self.text.floor_char_boundary(at);
        let line = self.line_starts.partition_point(|&start| start <= at);
        let (start, end) = (self.line_starts[line - 1], self.line_starts.get(line).copied().unwrap_or(self.text.len()));
        // Each word is masked alone, as a line may hold several URLs.
        let text = self.text[start..end]
            .split_whitespace()
            .take(EXCERPT)
            .map(|word| DatabaseUrl::from(word).to_string())
            .join(" ");
        let (column, text) = (self.text[start..at].chars().count() + 1, text.chars().take(EXCERPT).collect());
        Fault { file: self.path.clone(), line, column, message, text, is_warning }
    }
}
