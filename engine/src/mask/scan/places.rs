//! Finds the places inside JSON documents that look personal, and names them by as few of their keys as will do.

use std::collections::{BTreeMap, HashSet};

use dbsubset_model::MaskKind;
use itertools::Itertools;
use serde_json::Value;

use super::clues::{by_name, by_values};
use super::{BY_NAME, BY_VALUES};

/// How deep, and how many, the places are that are looked at in one column.
const LIMITS: (usize, usize) = (6, 5_000);

/// The scalars of some documents, by the keys that lead to them. A key that is no word is written as `*`.
#[derive(Default)]
pub(super) struct Places(BTreeMap<Vec<String>, Vec<String>>);

fn is_word(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_- ".contains(c))
        && key.chars().filter(char::is_ascii_digit).count() <= 2
}

/// The end of a path, from the last word before its last `kept` keys. It reaches under keys that no sample has shown.
fn anchored(path: &[String], kept: usize) -> String {
    match path[..path.len().saturating_sub(kept)].iter().rposition(|key| key != "*") {
        Some(start) => format!("**.{}", path[start..].join(".")),
        None if path.is_empty() => "**".to_owned(),
        None => path.join("."),
    }
}

impl Places {
    /// With the texts that are no JSON. It is `None` unless most are objects or arrays, or the column `is_json`.
    pub(super) fn of(texts: &[String], is_json: bool) -> Option<(Self, Vec<String>)> {
        let (mut places, mut others) = (Self::default(), Vec::new());
        for text in texts {
            match serde_json::from_str(text).ok().filter(|_| is_json || text.starts_with(['{', '['])) {
                Some(document) => places.gather(&document, &mut Vec::new()),
                None => others.push(text.clone()),
            }
        }
        (is_json || others.len() * 2 < texts.len()).then_some((places, others))
    }

    fn gather(&mut self, node: &Value, path: &mut Vec<String>) {
        match node {
            _ if path.len() > LIMITS.0 || self.0.len() > LIMITS.1 => {}
            Value::Object(members) => {
                for (key, child) in members {
                    path.push(if is_word(key) { key } else { "*" }.to_owned());
                    self.gather(child, path);
                    path.pop();
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.gather(item, path)),
            Value::Null => _ = self.0.entry(path.clone()).or_default(),
            scalar => {
                let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
                self.0.entry(path.clone()).or_default().extend(Some(text).filter(|it| !it.is_empty()));
            }
        }
    }

    /// Each path to mask, with its kind and what gave it away.
    pub(super) fn proposals(&self, table: &str) -> Vec<(String, MaskKind, &'static str)> {
        let looks: BTreeMap<&[String], _> = self.0.iter().map(|(path, texts)| (&path[..], by_values(texts))).collect();
        // Members that all hold the same kind of thing may have people's names for keys.
        let members = looks.iter().filter_map(|(path, looks)| Some((path.split_last()?.1, looks))).into_group_map();
        let nesting: HashSet<_> = looks.keys().flat_map(|path| (1..path.len()).map(|end| &path[..end - 1])).collect();
        let is_map = |parent: &[String]| {
            members[parent].len() > 1 && members[parent].iter().all_equal() && !nesting.contains(parent)
        };
        // So may the parents of a key that holds the same kind of thing under several.
        let namesakes = looks.iter().map(|(path, looks)| (path.last(), looks)).counts();
        let propose = |(path, texts): (&Vec<String>, &Vec<String>)| {
            let named = |at: usize| Some((anchored(&path[..=at], 0), by_name(table, &path[at], texts)?, BY_NAME));
            let by_looks = || {
                let own = &looks[&path[..]];
                let place = match path.split_last() {
                    Some((_, parent)) if is_map(parent) => anchored(&[parent, &["*".to_owned()]].concat(), 0),
                    _ => anchored(path, usize::from(namesakes[&(path.last(), own)] == 1)),
                };
                Some((place, own.clone()?, BY_VALUES))
            };
            path.len()
                .checked_sub(1)
                .and_then(named)
                .or_else(by_looks)
                .or_else(|| (0..path.len()).rev().find_map(named))
        };
        let found = self.0.iter().filter_map(propose).sorted_by_key(|(path, kind, _)| (path.clone(), kind.to_string()));
        found.unique_by(|it| it.0.clone()).collect()
    }
}
