//! Finds the tables, columns and keys that a person's words mean, and writes names back in those words.

use itertools::Itertools;

use crate::name::Word;
use crate::{Catalogue, KeyEnd, Relation, TableId};

/// A written name that means nothing, or more than one thing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// Nothing has this name.
    #[error("there is no {what} {written}{}", .nearest.iter().map(|name| format!("; did you mean {name}?")).join(""))]
    Unknown {
        /// What kind of thing was looked for.
        what: &'static str,
        /// The name as it was written.
        written: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// Several tables have this name.
    #[error("{written} could be {}; write the one that you mean", .candidates.join(" or "))]
    Ambiguous {
        /// The name as it was written.
        written: String,
        /// The tables that it could mean.
        candidates: Vec<String>,
    },
    /// The name is that of a partition, where a whole table is needed.
    #[error("{partition} is a partition; name its table, {table}")]
    Partition {
        /// The partition.
        partition: String,
        /// Its table.
        table: String,
    },
    /// The text is not of the form `table(column, ...)`.
    #[error("{0} is not a key; write it as table(column, ...)")]
    NotAKey(String),
    /// The text is not of the form `table.column`.
    #[error("{0} is not a column; write it as table.column")]
    NotAColumn(String),
}

impl NameError {
    /// The error for a name that is none of `known`, with the nearest of those.
    pub fn unknown(what: &'static str, written: &str, known: impl IntoIterator<Item = String>) -> Self {
        Self::Unknown { what, written: written.to_owned(), nearest: nearest(written, known) }
    }
}

/// The name among `known` that `written` most likely stands for.
pub fn nearest(written: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let bare = |name: &str| name.to_lowercase().replace('"', "");
    let last_part = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let written = bare(written);
    let similarity = |name: &str| {
        let name = bare(name);
        strsim::normalized_damerau_levenshtein(&written, &name)
            + strsim::normalized_damerau_levenshtein(&last_part(&written), &last_part(&name))
    };
    let best = known.into_iter().map(|name| (similarity(&name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(score, _)| *score >= 0.6).map(|(_, name)| name)
}

impl Catalogue {
    /// The shortest way to write a table or partition that [`Catalogue::resolve`] reads back.
    pub fn label(&self, relation: impl Into<Relation>) -> String {
        let (naming, name) = (self.naming(), self.name(relation));
        let on_path = self.first_on_path(self.named(&naming.canonical(&name.name)));
        match &name.schema {
            Some(schema) if on_path.is_none_or(|first| self.name(first) != name) => {
                format!("{}.{}", naming.write(schema), naming.write(&name.name))
            }
            _ => naming.write(&name.name),
        }
    }

    /// One side of a key, written as `table(column, ...)`.
    pub fn key_label(&self, end: &KeyEnd) -> String {
        let columns = self.column_names(end).iter().map(|name| self.naming().write(name)).join(", ");
        format!("{}({columns})", self.label(end.relation))
    }

    /// The one table or partition that `written` means.
    pub fn resolve(&self, written: &str) -> Result<Relation, NameError> {
        self.resolve_all(written)?.into_iter().exactly_one().map_err(|many| self.ambiguous(written, many))
    }

    /// The tables and partitions that `written` means. With a `*` it may mean several.
    pub fn resolve_all(&self, written: &str) -> Result<Vec<Relation>, NameError> {
        let naming = self.naming();
        let (schema, name) = match naming.split(written, '.')[..] {
            [schema, name] if self.named(&naming.canonical(written)).is_empty() => (Some(schema), name),
            _ => (None, written),
        };
        let in_schema = |relation: &Relation| match (schema, &self.name(*relation).schema) {
            (None, _) => true,
            (Some(schema), Some(stored)) => naming.means(schema, stored),
            (Some(schema), None) => naming.search_path.iter().any(|stored| naming.means(schema, stored)),
        };
        let found: Vec<Relation> = match naming.word(name) {
            Word::Exact(name) if schema.is_none() => match (self.named(&name), self.first_on_path(self.named(&name))) {
                (_, Some(first)) => vec![first],
                (many @ [_, _, ..], None) => return Err(self.ambiguous(written, many.iter().copied())),
                (others, None) => others.to_vec(),
            },
            Word::Exact(name) => self.named(&name).iter().copied().filter(in_schema).collect(),
            pattern => {
                let matches = |relation: Relation| pattern.matches(&naming.canonical(&self.name(relation).name));
                // A partition is covered by its table, if that matches too.
                let adds = |r: &Relation| matches(*r) && (r.partition.is_none() || !matches(r.table.into()));
                self.relations().filter(in_schema).filter(adds).collect()
            }
        };
        if found.is_empty() {
            return Err(NameError::unknown("table", written, self.relations().map(|relation| self.label(relation))));
        }
        Ok(found)
    }

    /// The tables of `relations`, for a rule that cannot apply to a partition alone.
    pub fn whole_tables(&self, relations: &[Relation]) -> Result<Vec<TableId>, NameError> {
        let table = |&relation: &Relation| match relation.partition {
            None => Ok(relation.table),
            Some(_) => Err(NameError::Partition { partition: self.label(relation), table: self.label(relation.table) }),
        };
        relations.iter().map(table).collect()
    }

    /// The position of the column that `written` means.
    pub fn resolve_column(&self, table: TableId, written: &str) -> Result<usize, NameError> {
        let (naming, columns) = (self.naming(), &self[table].columns);
        columns.iter().positions(|column| naming.means(written, &column.name)).exactly_one().map_err(|_| {
            let known = columns.iter().map(|column| naming.write(&column.name));
            let nearest = nearest(written, known);
            NameError::Unknown {
                what: "column",
                written: format!("{} in {}", written.trim(), self.label(table)),
                nearest,
            }
        })
    }

    /// The table and the column of `written`, as `table.column`.
    pub fn split_dotted<'w>(&self, written: &'w str) -> Result<(&'w str, &'w str), NameError> {
        match self.naming().split(written, '.')[..] {
            [_, .., column] => Ok((&written[..written.len() - column.len() - 1], column)),
            _ => Err(NameError::NotAColumn(written.to_owned())),
        }
    }

    /// The columns that `written`, as `table.column`, means. Both parts may hold `*`. A partition stands for its table.
    pub fn resolve_dotted(&self, written: &str) -> Result<Vec<(TableId, usize)>, NameError> {
        let (tables, column) = self.split_dotted(written)?;
        let tables = self.resolve_all(tables)?.into_iter().map(|relation| relation.table).unique().collect_vec();
        let all = || {
            tables.iter().flat_map(|&table| self[table].columns.iter().enumerate().map(move |(at, it)| (table, at, it)))
        };
        let found = all()
            .filter(|(.., it)| !it.hidden && self.naming().means(column, &it.name))
            .map(|it| (it.0, it.1))
            .collect_vec();
        if found.is_empty() {
            let known = all().map(|(table, _, it)| format!("{}.{}", self.label(table), self.naming().write(&it.name)));
            return Err(NameError::unknown("column", written, known));
        }
        Ok(found)
    }

    /// Whether `written` has the form of a key, `table(column, ...)`, and not that of a table.
    pub fn is_key(&self, written: &str) -> bool {
        self.key_parts(written).is_ok()
    }

    /// The columns that `written`, as `table(column, ...)`, means in each table that has them all.
    ///
    /// If the table is no pattern, a column that it lacks is an error.
    pub fn resolve_columns(&self, written: &str) -> Result<Vec<KeyEnd>, NameError> {
        let (table, columns) = self.key_parts(written)?;
        let end = |relation: Relation| {
            let columns = columns.iter().map(|column| self.resolve_column(relation.table, column)).try_collect()?;
            Ok(KeyEnd { relation, columns })
        };
        let (found, mut lacking): (Vec<KeyEnd>, Vec<NameError>) =
            self.resolve_all(table)?.into_iter().map(end).partition_result();
        lacking.pop().filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }

    /// The columns and directions, `true` for descending, that an order such as `placed DESC, id` means.
    pub fn resolve_order(&self, table: TableId, written: &str) -> Result<Vec<(usize, bool)>, NameError> {
        let term = |term: &str| {
            let (column, descending) = match term.trim().rsplit_once(char::is_whitespace) {
                Some((column, word)) if word.eq_ignore_ascii_case("desc") => (column, true),
                Some((column, word)) if word.eq_ignore_ascii_case("asc") => (column, false),
                _ => (term, false),
            };
            Ok((self.resolve_column(table, column)?, descending))
        };
        self.naming().split(written, ',').into_iter().map(term).collect()
    }

    /// The positions in `ends` of the keys that `written` means. Its table and columns may hold `*`.
    pub fn resolve_keys(&self, written: &str, ends: &[&KeyEnd]) -> Result<Vec<usize>, NameError> {
        let (table, patterns) = self.key_parts(written)?;
        let relations = self.resolve_all(table)?;
        let matches = |end: &&KeyEnd| {
            let (naming, names) = (self.naming(), self.column_names(end));
            (relations.contains(&end.relation) || relations.contains(&end.table().into()))
                && names.iter().all(|name| patterns.iter().any(|pattern| naming.means(pattern, name)))
                && patterns.iter().all(|pattern| names.iter().any(|name| naming.means(pattern, name)))
        };
        let found = ends.iter().positions(matches).collect_vec();
        if found.is_empty() {
            return Err(NameError::unknown("foreign key", written, ends.iter().map(|end| self.key_label(end))));
        }
        Ok(found)
    }

    fn key_parts<'w>(&self, written: &'w str) -> Result<(&'w str, Vec<&'w str>), NameError> {
        match self.naming().split(written, '(')[..] {
            [table, rest] => rest.trim_end().strip_suffix(')').map(|list| (table, self.naming().split(list, ','))),
            _ => None,
        }
        .ok_or_else(|| NameError::NotAKey(written.to_owned()))
    }

    fn first_on_path(&self, candidates: &[Relation]) -> Option<Relation> {
        let in_schema = |schema| candidates.iter().copied().find(|&r| self.name(r).schema.as_ref() == Some(schema));
        self.naming().search_path.iter().find_map(in_schema)
    }

    fn ambiguous(&self, written: &str, candidates: impl Iterator<Item = Relation>) -> NameError {
        let candidates = candidates.take(5).map(|relation| self.label(relation)).collect();
        NameError::Ambiguous { written: written.to_owned(), candidates }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Naming, Table, TableName};

    fn catalogue() -> Catalogue {
        let names = [("public", "customer"), ("old", "customer"), ("a", "log"), ("b", "log"), ("a", "Order")];
        let tables = names.map(|(schema, name)| Table::new(TableName::qualified(schema, name), Vec::new()));
        Catalogue::new(Naming { search_path: vec!["public".into()], ..Naming::default() }, tables.into())
    }

    #[test]
    fn every_label_resolves_to_its_table() {
        let catalogue = catalogue();
        for relation in catalogue.relations() {
            assert_eq!(catalogue.resolve(&catalogue.label(relation)), Ok(relation));
        }
        assert_eq!(catalogue.resolve("CUSTOMER"), Ok(TableId(0).into()));
        assert_eq!(catalogue.resolve("\"Order\""), Ok(TableId(4).into()));
    }

    #[test]
    fn a_wrong_name_gets_the_nearest_and_a_shared_one_the_candidates() {
        let message = |written| catalogue().resolve(written).unwrap_err().to_string();
        assert_eq!(message("custmer"), "there is no table custmer; did you mean customer?");
        assert_eq!(message("Order"), "there is no table Order; did you mean a.\"Order\"?");
        assert_eq!(message("log"), "log could be a.log or b.log; write the one that you mean");
    }
}
