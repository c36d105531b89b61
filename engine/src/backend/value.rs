//! Rows on their way from a source to a target.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{BoxStream, TryStreamExt};

use crate::Result;

/// A string that keeps up to 24 bytes in place, which spares most values an allocation. `into()` makes one.
pub type Text = compact_str::CompactString;

/// One value in terms that no one database owns. Every backend converts to and from these alone.
///
/// What is not listed travels as [`Value::Text`], and the column's type says what it is: dates, times and intervals
/// in ISO 8601 form, with a space before the time and moments with their offset; UUIDs and JSON as usual; anything else as the
/// source spells it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A binary floating-point number, which may be infinite or NaN.
    Real(f64),
    /// An exact number of any length, in decimal digits.
    Decimal(Text),
    /// Characters.
    Text(Text),
    /// What the source holds as text although it is not valid UTF-8.
    RawText(Vec<u8>),
    /// Bytes.
    Bytes(Vec<u8>),
}

impl Value {
    /// Text from a database that does not check its encoding.
    pub fn text(bytes: &[u8]) -> Self {
        std::str::from_utf8(bytes).map_or_else(|_| Self::RawText(bytes.to_vec()), |text| Self::Text(text.into()))
    }

    /// Appends bytes that no other value, and no start of another, has.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (tag, word, tail): (u8, u64, &[u8]) = match self {
            Self::Null => (0, 0, &[]),
            Self::Boolean(truth) => (1, u64::from(*truth), &[]),
            Self::Integer(number) => (2, number.cast_unsigned(), &[]),
            Self::Real(number) => (3, number.to_bits(), &[]),
            Self::Decimal(text) => (4, text.len() as u64, text.as_bytes()),
            Self::Text(text) => (5, text.len() as u64, text.as_bytes()),
            Self::RawText(bytes) => (5, bytes.len() as u64, bytes),
            Self::Bytes(bytes) => (6, bytes.len() as u64, bytes),
        };
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(tail);
    }

    /// Its start, on one line, for a message.
    pub(crate) fn excerpt(&self) -> String {
        self.to_string().chars().take(40).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }

    /// Roughly the memory that it takes, for keeping a batch within [`Batch::BYTES`].
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Decimal(text) | Self::Text(text) => text.len(),
                Self::RawText(bytes) | Self::Bytes(bytes) => bytes.len(),
                _ => 0,
            }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Real(value) => value.fmt(f),
            Self::Decimal(text) | Self::Text(text) => f.write_str(text),
            Self::RawText(bytes) => String::from_utf8_lossy(bytes).fmt(f),
            Self::Bytes(bytes) => write!(f, "\\x{}", hex::encode(bytes)),
        }
    }
}

/// The form in which rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As [`Batch::Values`]. Every backend reads and writes this.
    Neutral,
    /// As [`Batch::Native`], in an encoding that a target has asked of a source of its own kind, by this name.
    Native(&'static str),
}

/// Some rows of one table.
#[derive(Clone, Debug, PartialEq)]
pub enum Batch {
    /// Whole rows, each with one value per column.
    Values(Vec<Vec<Value>>),
    /// The next bytes of a native encoding.
    Native(Bytes),
}

impl Batch {
    /// A source ends a batch with the row that takes it past this size.
    pub const BYTES: usize = 128 * 1024;

    /// The rows of a batch that was read as [`Format::Neutral`].
    pub fn into_values(self) -> Vec<Vec<Value>> {
        if let Self::Values(rows) = self { rows } else { Vec::new() }
    }
}

/// Rows as they are read. Nothing is read, and no connection taken, until the stream is first polled.
pub type BatchStream = BoxStream<'static, Result<Batch>>;

/// Changes rows in place.
pub type Edit<'a> = &'a dyn Fn(&mut [Vec<Value>]) -> Result<()>;

/// Lets an [`Edit`] change some columns in a batch of native bytes. In its rows, the other columns are NULL.
pub type Recoder = Arc<dyn Fn(&[u8], Edit<'_>) -> Result<Bytes> + Send + Sync>;

/// Reads a stream to its end for the sake of its errors.
pub async fn drain(rows: BatchStream) -> Result<()> {
    rows.try_for_each(|_| std::future::ready(Ok(()))).await
}
