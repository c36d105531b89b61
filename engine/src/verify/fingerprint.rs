//! Hashes rows so that equal values give equal hashes, whichever database they were read from.

use std::collections::BTreeMap;

use dbsubset_model::{Column, ColumnType};
use jiff::fmt::temporal::Pieces;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use crate::backend::Value;
use crate::shape::number::{Scientific, shortest};

/// How deep a JSON document is looked into. A deeper one must be spelt the same.
const JSON_DEPTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passage {
    /// As the source has them, so that they must have kept their spelling too.
    Verbatim,
    /// Masked or computed, for the target to read as text.
    Spelt,
    /// Fitted to another kind of database.
    Fitted,
}

pub(super) struct Fingerprinter {
    /// By field: the target's column, and how its values got there.
    pub(super) fields: Vec<(Column, Passage)>,
    /// The fields that tell rows apart.
    pub(super) key: Option<Vec<usize>>,
}

impl Fingerprinter {
    /// The hashes of a row's key and of all its values. `bytes` is room to work in.
    pub(super) fn of(&self, row: &[Value], bytes: &mut Vec<u8>) -> (u128, u128) {
        let mut hash = |fields: &mut dyn Iterator<Item = usize>| {
            bytes.clear();
            for at in fields {
                let (column, passage) = &self.fields[at];
                respelt(&row[at], column, *passage).as_ref().unwrap_or(&row[at]).encode(bytes);
            }
            xxh3_128(bytes)
        };
        let whole = hash(&mut (0..row.len()));
        (self.key.as_ref().map_or(whole, |key| hash(&mut key.iter().copied())), whole)
    }
}

/// The one spelling of a value that a database may give back in another.
fn respelt(value: &Value, column: &Column, passage: Passage) -> Option<Value> {
    use ColumnType as Type;
    let kind = &column.neutral_type;
    Some(Value::Text(match (kind, value) {
        (Type::Timestamp { zoned: true }, Value::Text(text)) => {
            text.parse::<jiff::Timestamp>().ok()?.to_string().into()
        }
        _ if passage == Passage::Verbatim => return None,
        (Type::Text { length: Some(_) }, Value::Text(text)) if column.ignores_padding => {
            text.trim_end_matches(' ').into()
        }
        (Type::Integer { .. } | Type::Any { .. }, Value::Integer(_)) | (Type::Text { .. }, Value::Text(_)) => {
            return None;
        }
        (Type::Boolean, _) => {
            return (*value != Value::Null)
                .then(|| Value::Boolean(matches!(value.to_string().as_str(), "1" | "t" | "true")));
        }
        (Type::Integer { .. } | Type::Real { .. } | Type::Decimal { .. } | Type::Any { numeric: true }, _) => {
            let text = shortest(value)?;
            return Some(text.parse().map_or(Value::Text(text.into()), Value::Integer));
        }
        (Type::Date | Type::Timestamp { .. }, Value::Text(text)) => {
            Pieces::parse(text).ok().map(|it| it.date().to_datetime(it.time().unwrap_or_default()))?.to_string().into()
        }
        (Type::Time, Value::Text(text)) => text.parse::<jiff::civil::Time>().ok()?.to_string().into(),
        (Type::Json, Value::Text(text)) => json(serde_json::from_str(text).ok()?, JSON_DEPTH)?.into(),
        // A network type adds the length of a whole address.
        (Type::Other, Value::Text(text)) => text.trim_end_matches("/32").trim_end_matches("/128").into(),
        (Type::Bytes, Value::Text(text)) if passage == Passage::Spelt => {
            return Some(Value::Bytes(hex::decode(text.strip_prefix("\\x")?).ok()?));
        }
        (_, Value::Boolean(truth)) => return Some(Value::Integer((*truth).into())),
        (_, Value::Integer(_) | Value::Real(_) | Value::Decimal(_)) if !matches!(kind, Type::Any { .. }) => {
            value.to_string().into()
        }
        (_, Value::Decimal(text)) => text.clone(),
        _ => return None,
    }))
}

/// One spelling for a document. Numbers keep every digit, which they would not as `serde_json::Value`.
fn json(value: &RawValue, depth: usize) -> Option<String> {
    let (text, inner) = (value.get(), |it| json(it, depth.checked_sub(1)?));
    Some(match text.as_bytes().first()? {
        b'{' => {
            let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?.into_iter();
            format!(
                "{{{}}}",
                members.map(|(name, it)| Some(format!("{name:?}:{},", inner(it)?))).collect::<Option<String>>()?
            )
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter();
            format!("[{}]", items.map(|it| Some(inner(it)? + ",")).collect::<Option<String>>()?)
        }
        b'"' => format!("{:?}", serde_json::from_str::<String>(text).ok()?),
        b'-' | b'0'..=b'9' => format!("{:?}", Scientific::parse(text)?),
        _ => text.to_owned(),
    })
}
