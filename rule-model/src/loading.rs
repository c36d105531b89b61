//! How a Load Manager sends its rows, and what it does to them on the way.

use std::fmt;
use std::str::FromStr;

use crate::MaskRule;

/// How rows travel to a target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// The fastest way that each table allows.
    #[default]
    Fastest,
    /// Through this process.
    Stream,
    /// Through this process, as neutral values.
    Neutral,
    /// By `INSERT ... SELECT` in the target, which can see the source. The run is refused if it cannot.
    Direct,
    /// The target pulls them through the database link, or foreign server, of this name.
    Link(String),
}

impl Via {
    /// Whether it forbids that rows pass through this process.
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Direct | Self::Link(_))
    }
}

impl FromStr for Via {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("link:").filter(|name| !name.is_empty()) {
            Some(name) => Ok(Self::Link(name.to_owned())),
            None => [Self::Fastest, Self::Stream, Self::Neutral, Self::Direct]
                .into_iter()
                .find(|via| via.to_string() == text)
                .ok_or("fastest, stream, neutral, direct or link:NAME"),
        }
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fastest => "fastest",
            Self::Stream => "stream",
            Self::Neutral => "neutral",
            Self::Direct => "direct",
            Self::Link(name) => return write!(f, "link:{name}"),
        })
    }
}

/// The value that a transformation gives a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewValue {
    /// The same in every row. It is text, never SQL.
    Constant(String),
    /// An expression in the source's SQL, over the columns of the row.
    Expression(String),
}

/// A change to the shape or values of a table. Columns are written as `TABLE.COLUMN`, and the table may hold `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transform {
    /// Leaves a column out.
    Drop(String),
    /// Fills a column that only the target has.
    Add(String, NewValue),
    /// Gives a column another value.
    Replace(String, NewValue),
    /// Sends a column to the target's column of another name.
    RenameColumn(String, String),
    /// Sends a table to the target's table of another name.
    RenameTable(String, String),
}

/// The configuration of a Load Manager.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Loading {
    /// How the rows travel.
    pub via: Via,
    /// Whether rows are inserted or updated by primary key, with keys left on and nothing deleted.
    pub merge: bool,
    /// The rows in each transaction of a merge, if not [`Loading::BATCH`].
    pub batch: Option<u64>,
    /// Whether empty text may become NULL in a target that cannot tell the two apart.
    pub empty_as_null: bool,
    /// The changes to tables.
    pub transforms: Vec<Transform>,
    /// The columns to mask.
    pub masks: Vec<MaskRule>,
    /// Whether every text, binary or JSON column that is copied must be masked, or be among `unmasked`.
    pub mask_strict: bool,
    /// Columns that may be copied as they are, as `TABLE.COLUMN`. Both parts may hold `*`.
    pub unmasked: Vec<String>,
}

impl Loading {
    /// The usual number of rows in each transaction of a merge.
    pub const BATCH: u64 = 10_000;

    /// Adds what another configuration asks for.
    pub fn extend(&mut self, more: &Self) {
        if more.via != Via::Fastest {
            self.via = more.via.clone();
        }
        self.batch = more.batch.or(self.batch);
        self.merge |= more.merge;
        self.empty_as_null |= more.empty_as_null;
        self.mask_strict |= more.mask_strict;
        add_new(&mut self.transforms, &more.transforms);
        add_new(&mut self.masks, &more.masks);
        add_new(&mut self.unmasked, &more.unmasked);
    }
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    let new: Vec<T> = more.iter().filter(|item| !list.contains(item)).cloned().collect();
    list.extend(new);
}
