//! Turns the options that say which rows into an extraction set.

use std::str::FromStr;

use dbsubset::model::{Budget, ExtractionSet};
use dbsubset::{Error, Result, Subset};

use crate::args::Selection;

type Add = fn(Subset, String) -> Subset;

pub(crate) fn pairs(words: &[String]) -> std::slice::Iter<'_, [String; 2]> {
    words.as_chunks().0.iter()
}

fn number<T: FromStr>(option: &str, text: &str) -> Result<T> {
    text.parse()
        .map_err(|_| Error::invalid(format!("{option} takes a table and a number, and {text} is no such number")))
}

impl Selection {
    pub(crate) fn into_set(self) -> Result<ExtractionSet> {
        let mut it = match &self.set {
            Some(path) => Subset::from_file(path)?,
            None => Subset::of(self.from.unwrap_or_default()),
        };
        it = pairs(&self.seeds).fold(it, |it, [table, predicate]| it.seed(table, predicate));
        it = pairs(&self.keys).fold(it, |it, [table, file]| it.keys(table, file));
        it = pairs(&self.tenant).fold(it, |it, [table, predicate]| it.tenant(table, predicate));
        it = pairs(&self.percent).try_fold(it, |it, [table, n]| {
            number("--percent", n.trim_end_matches('%')).map(|n| it.percent(table, n))
        })?;
        it = pairs(&self.limit).try_fold(it, |it, [table, n]| number("--limit", n).map(|n| it.limit(table, n)))?;
        it = pairs(&self.reference).fold(it, |it, [key, parent]| it.reference(key, parent));
        it = pairs(&self.polymorphic_type).fold(it, |it, [name, table]| it.polymorphic_type(name, table));
        it = self.param.into_iter().fold(it, |it, (name, value)| it.param(name, value));
        it = self.all_small.into_iter().fold(it, Subset::all_small);
        let single: [(_, Add); 8] = [
            (self.all, Subset::all),
            (self.skip, Subset::skip),
            (self.follow, Subset::follow),
            (self.cut, Subset::cut),
            (self.polymorphic, Subset::polymorphic),
            (self.never, Subset::never),
            (self.schema, Subset::schema),
            (self.exclude_schema, Subset::exclude_schema),
        ];
        it = single.into_iter().fold(it, |it, (words, add)| words.into_iter().fold(it, add));
        it = self.snapshot.into_iter().fold(if self.everything { it.everything() } else { it }, Subset::snapshot);
        it = self.seed.into_iter().fold(it, Subset::sample_seed);
        it = self
            .max_rows
            .map(Budget::Rows)
            .or(self.max_size.map(|size| Budget::Bytes(size.0)))
            .into_iter()
            .fold(it, Subset::budget);
        Ok(self.threads.into_iter().fold(it, Subset::threads).into_set())
    }
}
