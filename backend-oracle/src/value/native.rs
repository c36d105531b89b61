//! The encoding between two Oracle databases, in which a timestamp keeps its region.
//!
//! Each value is a tag, a length and that many bytes. A batch holds whole rows.

use dbsubset_engine::backend::{Format, Value};
use dbsubset_engine::{Error, Result};

pub(crate) const FORMAT: Format = Format::Native("oracle");

const NULL: u8 = 0;
const TEXT: u8 = 1;
const BYTES: u8 = 2;

pub(crate) fn encode<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut push = |tag, bytes: &[u8]| {
        out.push(tag);
        out.extend((bytes.len() as u64).to_le_bytes());
        out.extend(bytes);
    };
    for value in values {
        match value {
            Value::Null => push(NULL, &[]),
            Value::Bytes(bytes) => push(BYTES, bytes),
            other => push(TEXT, other.to_string().as_bytes()),
        }
    }
    out
}

/// Numbers and truth values come back as text, which binds to the same value.
pub(crate) fn decode(mut bytes: &[u8]) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    while let Some(&tag) = bytes.split_off_first() {
        let length = bytes.split_off(..8).and_then(|it| usize::try_from(u64::from_le_bytes(it.try_into().ok()?)).ok());
        let content = length.and_then(|length| bytes.split_off(..length));
        let content = content.ok_or_else(|| Error::failed("a batch of rows ends inside a value"))?.to_vec();
        values.push(match tag {
            NULL => Value::Null,
            TEXT => Value::text(&content),
            _ => Value::Bytes(content),
        });
    }
    Ok(values)
}
