//! Masks a place inside a JSON document, and leaves the text of all else as it is.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::{RawValue, to_raw_value};

use crate::backend::Value;
use crate::shape::fit::Misfit;

const MOST_DEPTH: usize = 128;

/// The keys and positions that lead to a place. `*` stands for any one, and `**` for any number of them.
pub(super) type Path = Vec<String>;

/// Divides `COLUMN->PATH` at the first arrow that is not within a quoted name.
pub(super) fn split_path(written: &str) -> (&str, Option<Path>) {
    let arrow = written.match_indices("->").find(|(at, _)| written[..*at].matches('"').count().is_multiple_of(2));
    arrow.map_or((written, None), |(at, _)| (&written[..at], Some(path(&written[at + 2..]))))
}

/// Reads `a.b[0].c`, with or without `$.` in front.
fn path(written: &str) -> Path {
    let steps = written.trim().trim_start_matches('$').split("->").flat_map(|part| part.split(['.', '[', ']']));
    let steps = steps.map(|step| step.trim_start_matches('>').trim_matches(['\'', '"'])).filter(|it| !it.is_empty());
    let mut path: Path = steps.map(str::to_owned).collect();
    // All below a place is masked anyway.
    while path.pop_if(|step| step == "**").is_some() {}
    path
}

/// Masks a value by the rule at a position.
type MaskBy<'m> = &'m dyn Fn(usize, &Value) -> Result<Value, Misfit>;

/// Gives `mask` each string, number and truth value at or below one of the paths, once, with the rule of the path that
/// ends nearest to it. An array that a path does not step into is looked through.
///
/// Text that is no JSON is one value, if a path could lead anywhere in it.
pub(super) fn rewrite(value: &Value, paths: &[(usize, &[String])], mask: MaskBy) -> Result<Value, Misfit> {
    let text = value.to_string();
    let leads_anywhere = |(_, path): &&(usize, &[String])| path.first().is_none_or(|step| step == "**");
    match serde_json::from_str(&text) {
        Ok(document) => Ok(Value::Text(walk(document, paths, mask, 0)?.get().into())),
        Err(_) if text.is_empty() => Ok(value.clone()),
        Err(_) => mask(paths.iter().find(leads_anywhere).ok_or("it is not valid JSON")?.0, value),
    }
}

/// What is left of a path after the step to a member or an item. There may be several ways to take that.
fn onward<'p>(path: &'p [String], name: &str, is_item: bool) -> Vec<&'p [String]> {
    match path {
        [] => vec![path],
        [step, rest @ ..] if step == "**" => [vec![path], onward(rest, name, false)].concat(),
        [step, rest @ ..] if step == "*" && is_item => vec![rest, path],
        [step, rest @ ..] if step == "*" || step == name => vec![rest],
        [step, ..] if is_item && step.parse::<usize>().is_err() => vec![path],
        _ => Vec::new(),
    }
}

fn walk(node: &RawValue, paths: &[(usize, &[String])], mask: MaskBy, depth: usize) -> Result<Box<RawValue>, Misfit> {
    let (text, invalid) = (node.get(), |_| Misfit::from("it is not valid JSON"));
    let below = |child: &RawValue, name: &str| {
        // Those that end at this step come before those that have ended above.
        let paths = paths.iter().sorted_by_key(|(_, path)| path.is_empty());
        let rests = paths
            .flat_map(|&(rule, path)| onward(path, name, text.starts_with('[')).into_iter().map(move |it| (rule, it)));
        let rests = rests.unique_by(|(rule, rest)| (*rule, rest.len())).collect_vec();
        if rests.is_empty() { Ok(child.to_owned()) } else { walk(child, &rests, mask, depth + 1) }
    };
    match text.as_bytes().first() {
        _ if depth > MOST_DEPTH => return Err(format!("its JSON is nested more than {MOST_DEPTH} deep").into()),
        Some(b'{') => {
            let members: IndexMap<String, &RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let masked = members.iter().map(|(name, child)| Ok((name, below(child, name)?)));
            to_raw_value(&masked.collect::<Result<IndexMap<_, _>, Misfit>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            to_raw_value(
                &items.iter().enumerate().map(|(at, it)| below(it, &at.to_string())).collect::<Result<Vec<_>, _>>()?,
            )
        }
        first => {
            let Some(&(rule, _)) = paths.iter().find(|(_, path)| path.is_empty() && text != "null") else {
                return Ok(node.to_owned());
            };
            let value = match first {
                Some(b'"') => Value::Text(serde_json::from_str::<String>(text).map_err(invalid)?.into()),
                Some(b't' | b'f') => Value::Boolean(text == "true"),
                _ if text.contains(['e', 'E']) => Value::Real(serde_json::from_str(text).map_err(invalid)?),
                _ => Value::Decimal(text.into()),
            };
            match mask(rule, &value)? {
                Value::Null => to_raw_value(&()),
                scalar @ (Value::Boolean(_) | Value::Integer(_) | Value::Real(_) | Value::Decimal(_)) => {
                    RawValue::from_string(scalar.to_string())
                }
                other => to_raw_value(&other.to_string()),
            }
        }
    }
    .map_err(invalid)
}
