//! Converts between SQLite's values and the neutral ones.

use dbsubset_engine::backend::Value;
use dbsubset_model::ColumnType;
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};

pub(crate) fn neutral(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::text(bytes),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

/// Appends bytes that no other value has.
pub(crate) fn encode(value: ValueRef, out: &mut Vec<u8>) {
    let (word, tail) = match value {
        ValueRef::Null => (0, &[][..]),
        ValueRef::Integer(number) => (number.cast_unsigned(), &[][..]),
        ValueRef::Real(number) => (number.to_bits(), &[][..]),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => (bytes.len() as u64, bytes),
    };
    out.push(value.data_type() as u8);
    out.extend_from_slice(&word.to_le_bytes());
    out.extend_from_slice(tail);
}

/// A neutral value as a parameter or a function's result.
pub(crate) struct Bound(pub(crate) Value);

impl ToSql for Bound {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match &self.0 {
            Value::Null => ValueRef::Null,
            Value::Boolean(truth) => ValueRef::Integer(i64::from(*truth)),
            Value::Integer(number) => ValueRef::Integer(*number),
            // SQLite would store it as NULL.
            Value::Real(number) if number.is_nan() => ValueRef::Text(b"NaN"),
            Value::Real(number) => ValueRef::Real(*number),
            Value::Decimal(text) | Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::RawText(bytes) => ValueRef::Text(bytes),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
            other => {
                return Err(rusqlite::Error::ToSqlConversionFailure(format!("SQLite cannot store {other}").into()));
            }
        }))
    }
}

/// What SQLite converts a value to before it stores it in a column or compares it with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    /// INTEGER and NUMERIC, which convert alike.
    Numeric,
    Real,
    Text,
    None,
}

/// Reads a declared type by SQLite's rules.
pub(crate) fn classify(declared: &str, strict: bool) -> (Affinity, ColumnType) {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match () {
        () if has(&["INT"]) => (Affinity::Numeric, ColumnType::Integer { bits: 64 }),
        () if has(&["CHAR", "CLOB", "TEXT"]) => (Affinity::Text, ColumnType::Text { length: None }),
        () if has(&["BLOB"]) => (Affinity::None, ColumnType::Bytes),
        () if declared.is_empty() || strict && declared == "ANY" => {
            (Affinity::None, ColumnType::Any { numeric: false })
        }
        () if has(&["REAL", "FLOA", "DOUB"]) => (Affinity::Real, ColumnType::Real { bits: 64 }),
        () => (Affinity::Numeric, ColumnType::Any { numeric: true }),
    }
}

/// What a declared type that SQLite does not know is commonly meant as.
pub(crate) fn intended(declared: &str) -> Option<ColumnType> {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    Some(match () {
        () if has(&["BOOL"]) => ColumnType::Boolean,
        () if has(&["DATETIME", "TIMESTAMP"]) => ColumnType::Timestamp { zoned: has(&["TZ", "WITH TIME"]) },
        () if has(&["DATE"]) => ColumnType::Date,
        () if has(&["TIME"]) => ColumnType::Time,
        () if has(&["NUM", "DEC", "MONEY"]) => ColumnType::Decimal { digits: None },
        () if has(&["UUID", "GUID"]) => ColumnType::Uuid,
        () if has(&["JSON"]) => ColumnType::Json,
        () => return None,
    })
}
