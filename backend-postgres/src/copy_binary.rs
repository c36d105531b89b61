//! Changes some columns of rows in the binary format of COPY, and passes the bytes of the others on.

use std::sync::Arc;

use bytes::Bytes;
use dbsubset_engine::backend::{Edit, Recoder, Value};
use dbsubset_engine::{Error, Result};

use crate::types::{self, Oid};

pub(crate) const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// The signature, the flags, and the length of an extension that is always empty.
const HEADER_BYTES: usize = SIGNATURE.len() + 8;
const TRAILER: &[u8] = b"\xff\xff";

#[derive(Clone, Copy)]
enum Codec {
    Text,
    Integer(usize),
}

/// `columns` has, for each field that is to be looked at, its position and its type.
pub(crate) fn recoder(width: usize, columns: impl Iterator<Item = (usize, Option<Oid>)>) -> Option<Recoder> {
    let mut codecs = vec![None; width];
    for (at, wire) in columns {
        codecs[at] = Some(match wire? {
            wire if types::is_plain_text(wire) => Codec::Text,
            wire => Codec::Integer(types::integer_bytes(wire)?),
        });
    }
    Some(Arc::new(move |batch, edit| recode(batch, &codecs, edit)))
}

fn recode(batch: &[u8], codecs: &[Option<Codec>], edit: Edit) -> Result<Bytes> {
    let malformed = || Error::failed("the server sent rows that are not in the binary format of COPY");
    let (header, mut rest) =
        batch.split_at_checked(if batch.starts_with(SIGNATURE) { HEADER_BYTES } else { 0 }).ok_or_else(malformed)?;
    let (mut fields, mut rows) = (Vec::new(), Vec::new());
    while !rest.is_empty() && rest != TRAILER {
        let count = rest.split_off(..2).ok_or_else(malformed)?;
        fields.push(count);
        let mut row = Vec::with_capacity(codecs.len());
        for codec in codecs {
            let length = i32::from_be_bytes(*rest.first_chunk().ok_or_else(malformed)?);
            let field = rest.split_off(..4 + usize::try_from(length).unwrap_or(0)).ok_or_else(malformed)?;
            row.push(match codec.filter(|_| length >= 0) {
                None => Value::Null,
                Some(Codec::Text) => Value::text(&field[4..]),
                Some(Codec::Integer(_)) => {
                    let start = field.get(4).map_or(0, |first| i64::from(first.cast_signed()));
                    Value::Integer(field.iter().skip(5).fold(start, |sum, &byte| sum << 8 | i64::from(byte)))
                }
            });
            fields.push(field);
        }
        rows.push(row);
    }
    edit(&mut rows)?;
    let mut out = Vec::with_capacity(batch.len() * 2);
    out.extend_from_slice(header);
    for (row, fields) in rows.iter().zip(fields.chunks(codecs.len() + 1)) {
        out.extend_from_slice(fields[0]);
        for ((value, field), codec) in row.iter().zip(&fields[1..]).zip(codecs) {
            let mut put = |bytes: &[u8]| {
                out.extend_from_slice(&u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_be_bytes());
                out.extend_from_slice(bytes);
            };
            match (codec, value) {
                (None, _) => out.extend_from_slice(field),
                (_, Value::Null) => out.extend_from_slice(&(-1_i32).to_be_bytes()),
                (Some(Codec::Integer(bytes)), Value::Integer(number)) => put(&number.to_be_bytes()[8 - bytes..]),
                (Some(Codec::Integer(_)), _) => {
                    return Err(Error::failed("a mask gave no whole number for a column of those"));
                }
                (_, Value::Text(text)) => put(text.as_bytes()),
                (_, Value::RawText(bytes)) => put(bytes),
                (_, other) => put(other.to_string().as_bytes()),
            }
        }
    }
    out.extend_from_slice(rest);
    Ok(out.into())
}
