//! Converts between the text format of COPY and neutral values.

use std::borrow::Cow;
use std::io::Write;

use dbsubset_engine::backend::{Value, in_utc};
use dbsubset_engine::{Error, Result};
use dbsubset_model::ColumnType;

pub(crate) fn parse_row(line: &[u8], types: &[ColumnType]) -> Result<Vec<Value>> {
    let (mut row, mut start) = (Vec::with_capacity(types.len()), 0);
    // Most rows are text with nothing escaped, and one look at the whole is cheaper than one at each field.
    let plain = std::str::from_utf8(line).ok().filter(|_| memchr::memchr(b'\\', line).is_none());
    for (end, kind) in memchr::memchr2_iter(b'\t', b'\n', line).zip(types) {
        let value = match (plain, &line[start..end]) {
            (Some(text), _) => parse_field(&text[start..end], kind),
            (_, b"\\N") => Some(Value::Null),
            (_, field) => match Value::text(&unescape(field)) {
                Value::Text(text) => parse_field(&text, kind),
                raw => Some(raw),
            },
        };
        let Some(value) = value else {
            return Err(Error::failed(format!("the server sent a value that is not {kind}")));
        };
        row.push(value);
        start = end + 1;
    }
    Ok(row)
}

fn parse_field(text: &str, kind: &ColumnType) -> Option<Value> {
    Some(match kind {
        ColumnType::Boolean => Value::Boolean(text == "t"),
        ColumnType::Integer { .. } => Value::Integer(text.parse().ok()?),
        ColumnType::Real { .. } => Value::Real(text.parse().ok()?),
        ColumnType::Decimal { .. } => Value::Decimal(text.into()),
        ColumnType::Bytes => Value::Bytes(hex::decode(text.strip_prefix("\\x")?).ok()?),
        ColumnType::Timestamp { zoned: true } => Value::Text(without_zone(text).into()),
        ColumnType::Array(element) if **element == (ColumnType::Timestamp { zoned: true }) => {
            // Each moment stands in quotes, which may be escaped.
            let pieces = text
                .split_inclusive(['"', '\\'])
                .map(|piece| piece.split_at(piece.trim_end_matches(['"', '\\']).len()));
            Value::Text(pieces.flat_map(|(piece, mark)| [without_zone(piece), mark.into()]).collect())
        }
        _ => Value::Text(text.into()),
    })
}

/// The offset that a moment comes with is only the session's, which must stay as it is for the user's SQL.
fn without_zone(text: &str) -> Cow<'_, str> {
    if text.ends_with("+00") { text.into() } else { in_utc(text).map_or(text.into(), Cow::Owned) }
}

fn unescape(field: &[u8]) -> Vec<u8> {
    if !field.contains(&b'\\') {
        return field.to_vec();
    }
    let mut bytes = field.iter().copied();
    let mut text = Vec::with_capacity(field.len());
    while let Some(byte) = bytes.next() {
        text.push(match if byte == b'\\' { bytes.next() } else { None } {
            Some(b'b') => 8,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 11,
            Some(b'f') => 12,
            Some(b'r') => b'\r',
            other => other.unwrap_or(byte),
        });
    }
    text
}

pub(crate) fn write_rows(rows: &[Vec<Value>], out: &mut Vec<u8>) {
    for row in rows {
        for (at, value) in row.iter().enumerate() {
            out.extend((at > 0).then_some(b'\t'));
            write_field(value, out);
        }
        out.push(b'\n');
    }
}

fn write_field(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend(b"\\N"),
        Value::Text(text) | Value::Decimal(text) => escape(text.as_bytes(), out),
        Value::RawText(bytes) => escape(bytes, out),
        Value::Integer(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        // Writing to memory cannot fail.
        Value::Real(number) => drop(write!(out, "{number:?}")),
        other => escape(other.to_string().as_bytes(), out),
    }
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    if !text.iter().fold(false, |found, &byte| found | (byte == b'\\' || byte < b' ')) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}
