//! What all rules have in common.

use std::fmt;

use serde::{Serialize, Serializer};

/// A group of rules that run side by side. Numbered blocks run in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Block {
    /// A block that a set numbers itself.
    Number(u16),
    /// The Table-To-Table rules that foreign keys give.
    ForeignKey,
    /// The Table-To-Table rules that a set states.
    TableToTable,
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number:02}"),
            Self::ForeignKey => f.write_str("fk"),
            Self::TableToTable => f.write_str("tt"),
        }
    }
}

/// How a rule is shown: its block and number, such as `10-0002`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuleLabel {
    /// The rule's block.
    pub block: Block,
    /// The rule's number.
    pub number: u32,
}

impl fmt::Display for RuleLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:04}", self.block, self.number)
    }
}

impl Serialize for RuleLabel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One rule of a set: what it does, and when.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rule<A> {
    /// Its number. Without one it is numbered by its position in the set.
    pub id: Option<u32>,
    /// Its block.
    pub block: u16,
    /// Whether it runs.
    pub enabled: bool,
    /// A note for people.
    pub comment: Option<String>,
    /// What it does.
    pub action: A,
}

impl<A> Rule<A> {
    /// A rule in the given block.
    pub fn new(block: u16, action: A) -> Self {
        Self { id: None, block, enabled: true, comment: None, action }
    }

    pub(crate) fn label(&self, position: u32) -> RuleLabel {
        RuleLabel { block: Block::Number(self.block), number: self.id.unwrap_or(position) }
    }
}

/// Labels the enabled rules of each controller, and says which controller each belongs to.
pub(crate) fn labelled<'s, A: 's>(
    controllers: impl Iterator<Item = &'s Vec<Rule<A>>>,
) -> impl Iterator<Item = (RuleLabel, usize, &'s A)> {
    let rules = controllers.enumerate().flat_map(|(at, rules)| rules.iter().map(move |rule| (at, rule)));
    (1..)
        .zip(rules)
        .filter(|(_, (_, rule))| rule.enabled)
        .map(|(position, (at, rule))| (rule.label(position), at, &rule.action))
}

/// A script of SQL statements, run one by one in a controller's database.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    /// The statements.
    pub script: String,
    /// The database's error codes after which the script carries on.
    pub ignore: Vec<String>,
}

impl From<&str> for Command {
    fn from(script: &str) -> Self {
        Self { script: script.to_owned(), ignore: Vec::new() }
    }
}
