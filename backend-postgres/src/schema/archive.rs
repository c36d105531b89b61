//! Reads the table of contents of an archive in `pg_dump`'s custom format. With no data, that is all of it.

use std::ops::RangeInclusive;

use dbsubset_engine::{Error, ErrorKind, Result};

use crate::types::Oid;

/// The archive versions that `pg_dump` 13 to 18 write.
const VERSIONS: RangeInclusive<(u8, u8)> = (1, 14)..=(1, 16);
const POST_DATA: i64 = 4;

pub(super) const PG_CLASS: Oid = 1259;

/// An object in a database: its system catalogue, and its oid there.
pub(super) type ObjectId = (Oid, Oid);

#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    pub(super) id: i64,
    pub(super) object: ObjectId,
    /// Its name.
    pub(super) tag: String,
    /// Its kind, such as `TABLE` or `FK CONSTRAINT`.
    pub(super) kind: String,
    pub(super) after_rows: bool,
    pub(super) create: String,
    pub(super) drop: String,
    pub(super) schema: String,
    /// The ids of the entries that it needs.
    pub(super) needs: Vec<i64>,
}

struct Reader<'a> {
    rest: &'a [u8],
    integer_size: usize,
}

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn integer(&mut self) -> Option<i64> {
        let negative = self.byte()? != 0;
        let size =
            self.rest.split_off(..self.integer_size)?.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte));
        Some(if negative { -size } else { size })
    }

    /// The inner `None` is a NULL.
    fn nullable(&mut self) -> Option<Option<String>> {
        let Ok(length) = usize::try_from(self.integer()?) else { return Some(None) };
        String::from_utf8(self.rest.split_off(..length)?.to_vec()).ok().map(Some)
    }

    fn text(&mut self) -> Option<String> {
        self.nullable().map(Option::unwrap_or_default)
    }

    fn skip_texts(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.nullable().map(drop))
    }
}

pub(super) fn parse(archive: &[u8]) -> Result<Vec<Entry>> {
    let unreadable = || Error::failed("pg_dump wrote an archive that cannot be read");
    let Some(&[major, minor, _, integer_size, offset_size, _, ref rest @ ..]) = archive.strip_prefix(b"PGDMP") else {
        return Err(unreadable());
    };
    if !VERSIONS.contains(&(major, minor)) {
        let error = Error::new(
            ErrorKind::Unsupported,
            format!("pg_dump writes archive version {major}.{minor}, which is not known"),
        );
        return Err(error
            .advise("Set PG_BIN to the folder of a pg_dump from 13 to 18, or create the target's schema yourself."));
    }
    entries(&mut Reader { rest, integer_size: integer_size.into() }, minor, offset_size.into()).ok_or_else(unreadable)
}

fn entries(reader: &mut Reader, minor: u8, offset_size: usize) -> Option<Vec<Entry>> {
    // The compression, the seven parts of the time, then the database's name and two versions.
    if minor >= 15 { reader.byte().map(drop) } else { reader.integer().map(drop) }?;
    (0..7).try_for_each(|_| reader.integer().map(drop))?;
    reader.skip_texts(3)?;
    (0..reader.integer()?).map(|_| entry(reader, minor, offset_size)).collect()
}

fn entry(reader: &mut Reader, minor: u8, offset_size: usize) -> Option<Entry> {
    let (id, _has_data) = (reader.integer()?, reader.integer()?);
    let object = (reader.text()?.parse().ok()?, reader.text()?.parse().ok()?);
    let (tag, kind, after_rows) = (reader.text()?, reader.text()?, reader.integer()? == POST_DATA);
    let (create, drop, _copy, schema) = (reader.text()?, reader.text()?, reader.text()?, reader.text()?);
    // The tablespace and access method, the kind of relation, then the owner and a flag that is always false.
    reader.skip_texts(2)?;
    if minor >= 16 {
        reader.integer()?;
    }
    reader.skip_texts(2)?;
    let mut needs = Vec::new();
    while let Some(id) = reader.nullable()? {
        needs.push(id.parse().ok()?);
    }
    reader.rest.split_off(..1 + offset_size)?;
    Some(Entry { id, object, tag, kind, after_rows, create, drop, schema, needs })
}
