//! Names as a database stores them, and as a person writes them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The exact name of a table, or of something else that lives in a schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    /// `None` in a database that has no schemas.
    pub schema: Option<String>,
    /// The name inside the schema.
    pub name: String,
}

impl TableName {
    /// A name in a database that has no schemas.
    pub fn bare(name: impl Into<String>) -> Self {
        Self { schema: None, name: name.into() }
    }

    /// A name inside a schema.
    pub fn qualified(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: Some(schema.into()), name: name.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// What a database does with the letter case of a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Case {
    /// A name without quotes is read in lower case.
    #[default]
    Lower,
    /// A name without quotes is read in upper case.
    Upper,
    /// ASCII case never matters, and brackets and backticks quote too.
    Ignored,
}

/// How a database reads the names that a person writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// What happens to letter case.
    pub case: Case,
    /// The schemas in which a name without one is looked for first.
    pub search_path: Vec<String>,
}

impl Naming {
    /// The form in which two stored names are equal if the database takes them for the same.
    pub fn canonical(&self, stored: &str) -> String {
        if self.case == Case::Ignored { stored.to_ascii_lowercase() } else { stored.to_owned() }
    }

    /// A stored name as a person would write it: in quotes only if it needs them.
    pub fn write(&self, stored: &str) -> String {
        let plain = !stored.is_empty()
            && stored.chars().all(|c| c.is_alphanumeric() || c == '_')
            && self.fold(stored) == self.canonical(stored);
        if plain { stored.to_owned() } else { format!("\"{}\"", stored.replace('"', "\"\"")) }
    }

    /// The name that is stored for one that a person writes.
    pub fn stored(&self, written: &str) -> String {
        match self.word(written) {
            _ if self.case == Case::Ignored && !written.starts_with(['"', '`', '[']) => written.trim().to_owned(),
            Word::Exact(name) | Word::Pattern(name) => name,
        }
    }

    /// Whether `written`, which may hold `*`, means the stored name.
    pub fn means(&self, written: &str, stored: &str) -> bool {
        self.word(written).matches(&self.canonical(stored))
    }

    fn fold(&self, unquoted: &str) -> String {
        if self.case == Case::Upper { unquoted.to_ascii_uppercase() } else { unquoted.to_ascii_lowercase() }
    }

    fn closing_quote(&self, opening: char) -> Option<char> {
        match (opening, self.case) {
            ('"', _) | ('`', Case::Ignored) => Some(opening),
            ('[', Case::Ignored) => Some(']'),
            _ => None,
        }
    }

    /// Splits `text` at each `separator` that is outside quotes.
    pub(crate) fn split<'t>(&self, text: &'t str, separator: char) -> Vec<&'t str> {
        let mut awaited = None;
        text.split(|c| {
            awaited = match awaited {
                None if c == separator => return true,
                None => self.closing_quote(c),
                Some(closing) => (c != closing).then_some(closing),
            };
            false
        })
        .collect()
    }

    pub(crate) fn word(&self, written: &str) -> Word {
        let written = written.trim();
        let mut chars = written.chars();
        let closing = chars.next().and_then(|c| self.closing_quote(c));
        if let Some(closing) = closing
            && let Some(inside) = chars.as_str().strip_suffix(closing)
        {
            let single = closing.to_string();
            return Word::Exact(self.canonical(&inside.replace(&single.repeat(2), &single)));
        }
        let folded = self.fold(written);
        if folded.contains('*') { Word::Pattern(folded) } else { Word::Exact(folded) }
    }
}

/// One part of a written name, in canonical form.
#[derive(Debug)]
pub(crate) enum Word {
    Exact(String),
    Pattern(String),
}

impl Word {
    pub(crate) fn matches(&self, canonical: &str) -> bool {
        match self {
            Self::Exact(name) => name == canonical,
            Self::Pattern(pattern) => {
                let mut pieces = pattern.split('*');
                let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
                let middle = canonical.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
                middle
                    .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)))
                    .is_some()
            }
        }
    }
}

/// Whether some SQL holds a word, in any case, other than as a type or, if it `is_column`, as a whole string.
pub fn mentions(sql: &str, word: &str, is_column: bool) -> bool {
    let (sql, word) = (sql.to_lowercase(), word.to_lowercase().replace('"', "\"\""));
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(&word).map(|(at, _)| (&sql[..at], &sql[at + word.len()..])).any(|(before, after)| {
        let is_string = before.ends_with('\'') && after.starts_with('\'');
        !(before.ends_with(is_word) || after.starts_with(is_word) || before.ends_with("::") || is_column && is_string)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_name_reads_back() {
        for case in [Case::Lower, Case::Upper, Case::Ignored] {
            let naming = Naming { case, ..Naming::default() };
            for stored in ["plain", "Mixed", "UPPER", "a.b", "say \"hi\"", "a*", " padded ", "größe", "[x]"] {
                let written = naming.write(stored);
                assert_eq!(naming.split(&written, '.').len(), 1);
                assert!(naming.means(&written, stored), "{written}");
                assert!(!naming.means(&written, "another"));
            }
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        let naming = Naming::default();
        assert!(naming.means("*_BY", "created_by") && naming.means("a*b*c", "a_b_c") && naming.means("*", "X"));
        assert!(!naming.means("ab*ba", "aba") && !naming.means("\"*\"", "x"));
    }
}
