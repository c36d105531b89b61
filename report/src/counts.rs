//! The counts of a run as they are kept beside a set file, and how two runs' counts differ.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use dbsubset_engine::{Error, Result, Summary, TableSummary};
use dbsubset_model::{read_text, write_whole};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::wording::{count, counted, difference, table_name};

const FORMAT: &str = "dbsubset-counts";
const VERSION: u32 = 1;
const MOST_MIB: u64 = 64;

/// The chosen rows of one table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    /// Rows that a selection gave.
    pub seed: u64,
    /// Other rows that descend from a seed.
    pub owned: u64,
    /// Other rows that are referenced.
    pub needed: u64,
}

impl Rows {
    /// All of them.
    pub fn total(self) -> u64 {
        self.seed.saturating_add(self.owned).saturating_add(self.needed)
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [(self.seed, "seed"), (self.owned, "owned"), (self.needed, "needed")];
        let text =
            parts.iter().filter(|(rows, _)| *rows > 0).map(|(rows, how)| format!("{} {how}", count(*rows))).join(", ");
        f.write_str(if text.is_empty() { "none" } else { &text })
    }
}

impl From<&TableSummary> for Rows {
    fn from(table: &TableSummary) -> Self {
        Self { seed: table.seed, owned: table.owned, needed: table.needed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    controller: String,
    table: String,
    #[serde(flatten)]
    rows: Rows,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: String,
    version: u32,
    #[serde(default)]
    tables: T,
}

/// How many rows a run chose of each table. It holds names and numbers only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts(Vec<Entry>);

impl Counts {
    /// The counts of a run.
    pub fn of(summary: &Summary) -> Self {
        let entry =
            |it: &TableSummary| Entry { controller: it.controller.clone(), table: it.table.clone(), rows: it.into() };
        Self(summary.tables.iter().filter(|table| table.rows > 0).map(entry).collect())
    }

    /// Where a set file's counts are kept: `shop.xml` has `shop.counts.json`.
    pub fn path_beside(set: &Path) -> PathBuf {
        if set.extension().is_some_and(|it| it == "xml") {
            set.with_extension("counts.json")
        } else {
            set.with_added_extension("counts.json")
        }
    }

    /// Reads counts that were saved; `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        read_text(path, MOST_MIB).and_then(|text| Self::parse(&text)).map(Some).map_err(|cause| {
            Error::invalid(format!("cannot read {}: {cause}", path.display())).advise("Move it away to start afresh.")
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let foreign = |cause: &dyn fmt::Display| format!("it does not hold dbsubset's counts: {cause}");
        match serde_json::from_str::<Stored<serde_json::Value>>(text).map_err(|error| foreign(&error))? {
            Stored { format, .. } if format != FORMAT => Err(foreign(&"it has another format")),
            Stored { version: VERSION, tables, .. } => {
                serde_json::from_value(tables).map(Self).map_err(|it| foreign(&it))
            }
            Stored { version, .. } => {
                Err(format!("it has format version {version}, and this dbsubset reads {VERSION}"))
            }
        }
    }

    fn encode(&self) -> serde_json::Result<String> {
        let stored = Stored { format: FORMAT.to_owned(), version: VERSION, tables: &self.0 };
        serde_json::to_string_pretty(&stored).map(|text| text + "\n")
    }

    /// Writes them, in place of any file of that name.
    pub fn save(&self, path: &Path) -> Result<()> {
        let written = self.encode().map_err(Into::into).and_then(|text| write_whole(path, text.as_bytes(), true));
        written.map_err(|error| Error::writing(path, error))
    }

    /// How they differ from earlier counts.
    pub fn since(&self, earlier: &Self) -> Changes {
        let mut both: BTreeMap<_, [Rows; 2]> = BTreeMap::new();
        for (side, counts) in [earlier, self].into_iter().enumerate() {
            counts.0.iter().for_each(|it| both.entry((&it.controller, &it.table)).or_default()[side] = it.rows);
        }
        let is_alone = both.keys().map(|(controller, _)| controller).all_equal();
        let changed = both.into_iter().filter(|(_, [before, after])| before != after);
        let tables = changed
            .map(|((controller, table), [before, after])| Change {
                table: table_name(is_alone, controller, table),
                before,
                after,
            })
            .sorted_by_key(|change| Reverse(change.before.total().abs_diff(change.after.total())));
        let [before, after] =
            [earlier, self].map(|it| it.0.iter().map(|it| it.rows.total()).fold(0, u64::saturating_add));
        Changes { before, after, tables: tables.collect() }
    }
}

/// How a subset differs from that of an earlier run. `Display` gives a few lines for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The rows that it had.
    pub before: u64,
    /// The rows that it has.
    pub after: u64,
    /// The tables whose counts differ, the largest difference first.
    pub tables: Vec<Change>,
}

/// A table whose counts differ between two runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name, with its controller if there are several.
    pub table: String,
    /// Its rows in the earlier run.
    pub before: Rows,
    /// Its rows now.
    pub after: Rows,
}

impl Changes {
    pub(crate) fn headline(&self) -> String {
        let (before, after, tables) = (self.before, self.after, self.tables.len() as u64);
        match tables {
            0 => "no count has changed since the last run of this set".to_owned(),
            _ => format!(
                "{} changed since the last run of this set, from {} to {} in all ({})",
                counted(tables, "table"),
                count(before),
                counted(after, "row"),
                difference(before, after)
            ),
        }
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        f.write_str(&self.headline())?;
        let shown = || self.tables.iter().take(SHOWN);
        let width = shown().map(|change| change.table.chars().count()).max().unwrap_or(0);
        for Change { table, before, after } in shown() {
            write!(f, "\n    {table:width$} {:>11}  {before} -> {after}", difference(before.total(), after.total()))?;
        }
        match self.tables.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n    and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("counts-v1.json");

    #[test]
    fn version_1_stays_readable() {
        let counts = Counts::parse(VERSION_1).unwrap();
        assert_eq!(counts.0[0].rows, Rows { seed: 100, owned: 0, needed: 2 });
        assert_eq!(counts.encode().unwrap(), VERSION_1);
    }

    #[test]
    fn a_later_version_and_other_files_are_told_apart() {
        let later = Counts::parse(r#"{"format": "dbsubset-counts", "version": 2}"#).unwrap_err();
        assert!(later.contains("format version 2"), "{later}");
        for other in ["", "[]", r#"{"format": "other", "version": 1, "tables": []}"#] {
            assert!(Counts::parse(other).unwrap_err().contains("does not hold"), "{other}");
        }
    }

    #[test]
    fn tables_that_come_go_or_only_change_their_reason_are_changes() {
        let earlier = Counts::parse(VERSION_1).unwrap();
        let now =
            VERSION_1.replace("orders", "invoice").replace("100", "102").replace("\"needed\": 2", "\"needed\": 0");
        assert_eq!(
            Counts::parse(&now).unwrap().since(&earlier).to_string(),
            "3 tables changed since the last run of this set, from 502 to 502 rows in all (0)
    invoice         +400  none -> 400 owned
    orders          -400  400 owned -> none
    customer           0  100 seed, 2 needed -> 102 seed"
        );
        assert_eq!(earlier.since(&earlier).tables, []);
    }
}
