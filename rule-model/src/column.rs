//! Columns, and the types in which all backends describe them.

use std::fmt;
use std::sync::Arc;

/// A column's type in terms that no one database owns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// A signed whole number.
    Integer {
        /// Its width.
        bits: u8,
    },
    /// A binary floating-point number.
    Real {
        /// Its width.
        bits: u8,
    },
    /// An exact decimal number.
    Decimal {
        /// The digits in all and after the point, if they are limited.
        digits: Option<(u16, i16)>,
    },
    /// Characters.
    Text {
        /// The most characters that fit.
        length: Option<u32>,
    },
    /// Raw bytes.
    Bytes,
    /// A day.
    Date,
    /// A time of day.
    Time,
    /// A day and a time.
    Timestamp {
        /// Whether it is a moment, not a reading of a local clock.
        zoned: bool,
    },
    /// A length of time.
    Interval,
    /// A UUID.
    Uuid,
    /// A JSON document.
    Json,
    /// Any number of values of one type.
    Array(Box<ColumnType>),
    /// Each value has its own type.
    Any {
        /// Whether text that looks like a number is stored as one.
        numeric: bool,
    },
    /// A type with no counterpart elsewhere. Its values travel as the database's own text.
    Other,
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "a truth value",
            Self::Integer { bits } => return write!(f, "an integer of {bits} bits"),
            Self::Real { bits } => return write!(f, "a floating-point number of {bits} bits"),
            Self::Decimal { .. } => "a decimal number",
            Self::Text { length: Some(length) } => return write!(f, "{length} characters"),
            Self::Bytes => "bytes",
            Self::Date => "a date",
            Self::Time => "a time",
            Self::Timestamp { .. } => "a timestamp",
            Self::Interval => "an interval",
            Self::Uuid => "a UUID",
            Self::Json => "JSON",
            Self::Array(_) => "an array",
            Self::Text { .. } | Self::Any { .. } | Self::Other => "text",
        })
    }
}

/// A backend's own test of whether a column stores a text without a change.
#[derive(Clone)]
pub struct TextTest(Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl TextTest {
    /// `passes` gets each value but NULL, as it is to be written.
    pub fn new(passes: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(passes))
    }

    /// Whether the column stores this text without a change.
    pub fn passes(&self, text: &str) -> bool {
        self.0(text)
    }
}

impl fmt::Debug for TextTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TextTest")
    }
}

impl PartialEq for TextTest {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Column {
    /// Its exact name.
    pub name: String,
    /// Its type in neutral terms.
    pub neutral_type: ColumnType,
    /// What its declared type is commonly meant as, if the database takes that for a looser one.
    pub intended_type: Option<ColumnType>,
    /// Its type as the database spells it.
    pub native_type: String,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Whether the database supplies a value when a row brings none.
    pub has_default: bool,
    /// Whether the database always computes it, so that it is never written.
    pub generated: bool,
    /// Whether it is written like any other, but made from other columns of its row, as a full-text vector is.
    pub derived: bool,
    /// Whether it takes only the labels of its type.
    pub is_enumerated: bool,
    /// Whether texts that differ only in letter case are equal in it.
    pub ignores_case: bool,
    /// Whether texts that differ only in the spaces at their ends are equal in it.
    pub ignores_padding: bool,
    /// Whether it is the database's own undeclared row number, which only a like database can take.
    pub hidden: bool,
    /// In a target: what values from another kind of database must pass, where the neutral type does not say all.
    pub text_test: Option<TextTest>,
}

impl Column {
    /// The type that its values are meant to have, even where the database does not hold them to one.
    pub fn meant(&self) -> &ColumnType {
        self.intended_type.as_ref().unwrap_or(&self.neutral_type)
    }

    /// Whether equal values in it are always the same value, as `1.1` and `1.10` are not.
    pub fn has_one_spelling(&self) -> bool {
        use ColumnType::{Boolean, Bytes, Date, Integer, Text, Timestamp, Uuid};
        matches!(self.neutral_type, Boolean | Bytes | Date | Integer { .. } | Text { .. } | Timestamp { .. } | Uuid)
            && !(self.ignores_case || self.ignores_padding)
    }

    /// The one number in brackets that its type is spelt with, such as a length. The database may not enforce it.
    pub fn stated_size(&self) -> Option<usize> {
        self.native_type.split(['(', ')']).nth(1)?.trim().parse().ok()
    }

    /// The two numbers in brackets that its type is spelt with: the digits in all, and after the point.
    pub fn stated_digits(&self) -> Option<(u16, i16)> {
        let (all, after) = self.native_type.split(['(', ')']).nth(1)?.split_once(',')?;
        Some((all.trim().parse().ok()?, after.trim().parse().ok()?))
    }

    /// A nullable, ordinary column.
    pub fn new(name: impl Into<String>, neutral_type: ColumnType, native_type: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            neutral_type,
            intended_type: None,
            native_type: native_type.into(),
            nullable: true,
            has_default: false,
            generated: false,
            derived: false,
            is_enumerated: false,
            ignores_case: false,
            ignores_padding: false,
            hidden: false,
            text_test: None,
        }
    }
}
