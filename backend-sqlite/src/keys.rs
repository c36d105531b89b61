//! Key values as bytes that are equal exactly when SQLite's BINARY comparison says that the values are.

use dbsubset_engine::backend::Value;
use rusqlite::Row;
use rusqlite::types::ValueRef;

const INTEGER: u8 = 0;
const REAL: u8 = 1;
const TEXT: u8 = 2;
const BLOB: u8 = 3;

/// Replaces `key` with some columns of a row. It gives `false` if one is NULL, which equals nothing.
pub(crate) fn encode(row: &Row, columns: impl Iterator<Item = usize>, key: &mut Vec<u8>) -> rusqlite::Result<bool> {
    key.clear();
    for at in columns {
        let (tag, word, tail): (u8, u64, &[u8]) = match row.get_ref(at)? {
            ValueRef::Null => return Ok(false),
            ValueRef::Integer(number) => (INTEGER, number.cast_unsigned(), &[]),
            ValueRef::Real(number) => {
                whole(number).map_or((REAL, number.to_bits(), &[]), |it| (INTEGER, it.cast_unsigned(), &[]))
            }
            ValueRef::Text(bytes) => (TEXT, bytes.len() as u64, bytes),
            ValueRef::Blob(bytes) => (BLOB, bytes.len() as u64, bytes),
        };
        key.push(tag);
        key.extend_from_slice(&word.to_le_bytes());
        key.extend_from_slice(tail);
    }
    Ok(true)
}

/// The integer that a real number equals, as 1.0 equals 1.
#[expect(clippy::cast_possible_truncation, reason = "only whole numbers in range are converted")]
fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && (-(2f64.powi(63))..2f64.powi(63)).contains(&number)).then_some(number as i64)
}

pub(crate) fn decode(mut key: &[u8]) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        let tag = *key.split_off_first()?;
        let word = u64::from_le_bytes(key.split_off(..8)?.try_into().ok()?);
        let mut tail = || Some(key.split_off(..usize::try_from(word).ok()?)?.to_vec());
        Some(match tag {
            INTEGER => Value::Integer(word.cast_signed()),
            REAL => Value::Real(f64::from_bits(word)),
            TEXT => Value::RawText(tail()?),
            _ => Value::Bytes(tail()?),
        })
    })
}
