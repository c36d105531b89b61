//! Lists of keys, from a program or from a CSV file as people save it.

use std::cmp::Reverse;
use std::fmt;
use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;

use crate::{nearest, read_text};

const MOST_MIB: u64 = 512;
const SEPARATORS: [u8; 4] = *b"|\t;,";
/// How many lines of titles and notes may stand above the header.
const TITLE_LINES: usize = 20;

/// Rows of values, under a header that names a table's columns or a predicate's placeholders.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyList {
    /// A CSV file, which is read when the set runs.
    File(PathBuf),
    /// The header and the rows themselves.
    Rows(Vec<String>, Vec<Vec<String>>),
}

/// What is wrong with a key list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{list}{}: {cause}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct KeyListError {
    /// The file.
    pub list: String,
    /// The line, if one is at fault.
    pub line: Option<u64>,
    /// The cause, and what to do.
    pub cause: String,
}

/// A key list that has been read.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    /// For each column of the list, its position among the names that were offered.
    pub columns: Vec<usize>,
    /// The other words of its header, whose columns are passed over.
    pub ignored: Vec<String>,
    /// Every value, row after row, in one allocation.
    values: StringRecord,
    lines: Vec<u64>,
}

impl Keys {
    /// Each row's line and values.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (u64, Vec<&str>)> + Clone {
        let width = self.columns.len();
        self.lines
            .iter()
            .enumerate()
            .map(move |(row, &line)| (line, (0..width).map(|at| &self.values[row * width + at]).collect()))
    }
}

impl KeyList {
    /// The values of one column.
    pub fn of(column: impl Into<String>, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::Rows(vec![column.into()], values.into_iter().map(|value| vec![value.to_string()]).collect())
    }

    /// An error in this list.
    pub fn error(&self, line: Option<u64>, cause: impl Into<String>) -> KeyListError {
        KeyListError { list: self.to_string(), line, cause: cause.into() }
    }

    /// Reads the list. Its header is the first line with the most words from `names`, in any letter case.
    pub fn read(&self, names: &[String]) -> Result<Keys, KeyListError> {
        match self {
            Self::File(path) => {
                let text = read_text(path, MOST_MIB).map_err(|cause| self.error(None, cause))?;
                self.parse(&text, names)
            }
            Self::Rows(header, rows) => {
                let mut table =
                    Table::new(header.iter().map(String::as_str), names).map_err(|cause| self.error(None, cause))?;
                for (line, row) in (1..).zip(rows) {
                    table.push(line, row.iter().map(String::as_str)).map_err(|cause| self.error(Some(line), cause))?;
                }
                Ok(table.keys)
            }
        }
    }

    fn parse(&self, text: &str, names: &[String]) -> Result<Keys, KeyListError> {
        let reader = |separator| {
            ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
        };
        let first_lines = |separator| {
            reader(separator)
                .into_records()
                .map_while(Result::ok)
                .take(TITLE_LINES)
                .enumerate()
                .map(move |(row, record)| (separator, row, record))
        };
        let lines = SEPARATORS.into_iter().flat_map(first_lines).collect_vec();
        // A title may be a column's name too, so the header is the first line with the most names.
        let headers = lines
            .iter()
            .filter_map(|(separator, row, record)| Some((*separator, *row, Table::new(record.iter(), names).ok()?)));
        let Some((separator, row, mut table)) = headers.max_by_key(|(_, row, table)| {
            (table.keys.columns.len(), Reverse(table.keys.ignored.len()), Reverse(*row), table.fields.len())
        }) else {
            // The line that comes nearest to a header explains best what is wrong.
            let records = lines.iter().rev().map(|(.., record)| record);
            let likeness = |record: &&StringRecord| {
                record
                    .iter()
                    .map(|word| {
                        2 * usize::from(position(word, names).is_some())
                            + usize::from(nearest(word, names.to_vec()).is_some())
                    })
                    .sum::<usize>()
            };
            let cause = records.max_by_key(likeness).and_then(|record| Table::new(record.iter(), names).err());
            return Err(self
                .error(None, cause.unwrap_or_else(|| "it is empty; its first line must name the columns".to_owned())));
        };
        let mut reader = reader(separator);
        reader.records().nth(row);
        let (mut record, mut lines) = (StringRecord::new(), LineCounter { text, offset: 0, line: 1 });
        while reader.read_record(&mut record).map_err(|error| self.error(None, error.to_string()))? {
            let line = lines.at(record.position().map_or(0, csv::Position::byte));
            if !record.iter().all(is_blank) {
                table.push(line, record.iter()).map_err(|cause| self.error(Some(line), cause))?;
            }
        }
        Ok(table.keys)
    }
}

/// The reader's own count is off after a CR and after empty lines.
struct LineCounter<'t> {
    text: &'t str,
    offset: usize,
    line: u64,
}

impl LineCounter<'_> {
    fn at(&mut self, byte: u64) -> u64 {
        let rest = self.text.get(usize::try_from(byte).unwrap_or(usize::MAX)..).unwrap_or_default();
        let start = self.text.len() - rest.trim_start_matches(['\r', '\n']).len();
        let passed = &self.text[self.offset..start];
        self.line += passed.matches('\n').count().max(passed.matches('\r').count()) as u64;
        self.offset = start;
        self.line
    }
}

/// An exact name wins. Otherwise case, spaces and punctuation do not matter, so `Customer ID` is `customer_id`.
fn position(word: &str, names: &[String]) -> Option<usize> {
    let plain =
        |name: &str| name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect::<String>();
    names
        .iter()
        .position(|name| name == word.trim())
        .or_else(|| names.iter().positions(|name| plain(name) == plain(word)).exactly_one().ok())
}

fn is_blank(field: &str) -> bool {
    field.trim().is_empty()
}

struct Table {
    keys: Keys,
    /// For each field of a line, whether its column is used; or `None` for the nameless ones that spreadsheets add.
    fields: Vec<Option<bool>>,
}

impl Table {
    fn new<'h>(header: impl Iterator<Item = &'h str>, names: &[String]) -> Result<Self, String> {
        let header = header.collect_vec();
        let known = header.iter().map(|word| position(word, names)).collect_vec();
        let columns = known.iter().flatten().copied().collect_vec();
        let ignored = header
            .iter()
            .zip(&known)
            .filter(|(word, at)| at.is_none() && !word.trim().is_empty())
            .map(|(word, _)| word.trim().to_owned())
            .collect_vec();
        // Passing over a misspelt column would select more rows than were meant.
        let unused = || names.iter().enumerate().filter(|(at, _)| !columns.contains(at)).map(|(_, name)| name);
        let resembles = |word: &String| {
            unused()
                .find(|name| strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &name.to_lowercase()) >= 0.7)
        };
        if let Some((word, name)) = ignored.iter().find_map(|word| Some((word, resembles(word)?))) {
            return Err(format!("its header has {word}; did you mean {name}?"));
        }
        if let Some(&twice) = columns.iter().duplicates().next() {
            return Err(format!("its header has {} twice", names[twice]));
        }
        if columns.is_empty() {
            return Err(format!(
                "its header has {}, but must have some of these names: {}",
                header.join(", "),
                names.join(", ")
            ));
        }
        let field = |(word, at): (&&str, &Option<usize>)| (!word.trim().is_empty()).then_some(at.is_some());
        Ok(Self {
            fields: header.iter().zip(&known).map(field).collect(),
            keys: Keys { columns, ignored, ..Keys::default() },
        })
    }

    fn push<'r>(&mut self, line: u64, fields: impl Iterator<Item = &'r str> + Clone) -> Result<(), String> {
        let role = |at: usize| self.fields.get(at).copied().flatten();
        if let Some((_, stray)) = fields.clone().enumerate().find(|&(at, field)| role(at).is_none() && !is_blank(field))
        {
            return Err(format!(
                "{stray} stands under no name of the header; put a value that holds the separator in quotes"
            ));
        }
        let values = fields.pad_using(self.fields.len(), |_| "").enumerate().filter(|&(at, _)| role(at) == Some(true));
        values.for_each(|(_, value)| self.keys.values.push_field(value));
        self.keys.lines.push(line);
        Ok(())
    }
}

impl fmt::Display for KeyList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Rows(..) => f.write_str("the key list"),
        }
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for KeyList {
    fn from(path: &P) -> Self {
        Self::File(path.as_ref().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<(u64, String)>, String> {
        let keys = KeyList::from("k.csv")
            .parse(text, &["order_id".into(), "line".into()])
            .map_err(|error| error.to_string())?;
        Ok(keys.rows().map(|(line, values)| (line, values.join("/"))).collect())
    }

    #[test]
    fn titles_separators_and_empty_rows_change_nothing() {
        assert_eq!(parse("order_id,line\n1,2\n3,4"), Ok(vec![(2, "1/2".into()), (3, "3/4".into())]));
        assert_eq!(
            parse("Line\r\n\r\n;Order ID;LINE;\r\n;1;2;\r\n;;;\r\n\r\n;3;\"4\"\r\n"),
            Ok(vec![(4, "1/2".into()), (7, "3/4".into())])
        );
        assert_eq!(parse("Line, exported, today\nwho;line\nAnn;7"), Ok(vec![(3, "7".into())]));
        assert_eq!(parse("sep=|\rline\r7\r"), Ok(vec![(3, "7".into())]));
    }

    #[test]
    fn faults_name_their_cause() {
        assert_eq!(parse("Orders\norder_id;lien\n1;2").unwrap_err(), "k.csv: its header has lien; did you mean line?");
        assert!(parse("line\n1\n2,5").unwrap_err().starts_with("k.csv, line 3: 5 stands under no name"));
        assert!(parse("17\n18").unwrap_err().contains("has 17, but must have some of these names: order_id, line"));
        assert!(parse("").unwrap_err().contains("empty"));
    }
}
