//! Extraction sets: which rows to take.

use crate::rule::labelled;
use crate::{DatabaseUrl, ExtractionRule, NameError, Naming, Rule, RuleLabel, Structure};

/// Says which rows to take from one or more databases.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ExtractionSet {
    /// How many operations may run at once.
    pub threads: Option<usize>,
    /// Decides which rows a sample or a budget takes. The same number takes the same rows of the same data.
    pub seed: u64,
    /// The most that the subset may hold. Seeds are left out until it fits.
    pub budget: Option<Budget>,
    /// A value for each named placeholder, such as `:since`, in the predicates of Where Clause rules.
    pub parameters: Vec<(String, String)>,
    /// The databases, each with its rules.
    pub controllers: Vec<SourceController>,
}

impl ExtractionSet {
    /// A set over one database.
    pub fn new(controller: SourceController) -> Self {
        Self { controllers: vec![controller], ..Self::default() }
    }

    /// The enabled rules, each with its label and the position of its controller.
    pub fn rules(&self) -> impl Iterator<Item = (RuleLabel, usize, &ExtractionRule)> {
        labelled(self.controllers.iter().map(|controller| &controller.rules))
    }
}

/// A limit on the size of a subset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// Rows, over all tables.
    Rows(u64),
    /// Estimated bytes of rows and their index entries.
    Bytes(u64),
}

/// One source database and the rules that run in it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourceController {
    /// The name by which other rules and loader sets refer to it.
    pub name: String,
    /// Where the database is.
    pub url: DatabaseUrl,
    /// Which of its schemas exist for this set.
    pub schemas: SchemaScope,
    /// A snapshot that another session has exported, to read in place of a new one.
    pub snapshot: Option<String>,
    /// Its rules.
    pub rules: Vec<Rule<ExtractionRule>>,
    /// The structure that it had when the set was written or refreshed. A run goes by the live one.
    pub structure: Option<Structure>,
}

impl SourceController {
    /// A controller with no rules.
    pub fn new(name: impl Into<String>, url: impl Into<DatabaseUrl>) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            schemas: SchemaScope::default(),
            snapshot: None,
            rules: Vec::new(),
            structure: None,
        }
    }

    /// Adds a rule to a block.
    pub fn rule(mut self, block: u16, action: ExtractionRule) -> Self {
        self.rules.push(Rule::new(block, action));
        self
    }
}

/// Which schemas of a database count. Names are written as in SQL and may hold `*`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchemaScope {
    /// The only schemas that count; all, if there are none here.
    pub include: Vec<String>,
    /// Schemas that do not count.
    pub exclude: Vec<String>,
}

impl SchemaScope {
    /// Whether the schema with this stored name counts.
    pub fn admits(&self, naming: &Naming, schema: &str) -> bool {
        let listed = |list: &[String]| list.iter().any(|written| naming.means(written, schema));
        (self.include.is_empty() || listed(&self.include)) && !listed(&self.exclude)
    }

    /// Fails if a name means none of the database's schemas.
    pub fn check(&self, naming: &Naming, schemas: &[String]) -> Result<(), NameError> {
        let mut written = self.include.iter().chain(&self.exclude);
        match written.find(|written| !schemas.iter().any(|schema| naming.means(written, schema))) {
            Some(unknown) => Err(NameError::unknown("schema", unknown, schemas.iter().map(|s| naming.write(s)))),
            None => Ok(()),
        }
    }
}
