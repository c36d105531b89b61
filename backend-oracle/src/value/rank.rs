//! Orders values as Oracle's binary sort does.

use dbsubset_engine::backend::{Scientific, Value};

use super::time::{Clock, Span};
use crate::types::Kind;

/// A value in a form that compares rightly with others of its column. Moments must have been read in UTC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Number(Scientific),
    Real(u64),
    Clock(Clock),
    Span(Span),
    Bytes(Vec<u8>),
}

impl Rank {
    /// `None` for NULL.
    pub(crate) fn of(kind: Kind, value: Value) -> Option<Self> {
        match (kind, value) {
            (_, Value::Null) => None,
            (_, Value::Bytes(bytes)) => Some(Self::Bytes(bytes)),
            (_, Value::Real(number)) if number.is_nan() => Some(Self::Real(u64::MAX)),
            (_, Value::Real(number)) => {
                Some(Self::Real(if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 }))
            }
            (Kind::Whole | Kind::Number, value) => Scientific::parse(&value.to_string()).map(Self::Number),
            (Kind::Date | Kind::Timestamp(_) | Kind::Zoned(_) | Kind::LocalZoned(_), value) => {
                Clock::parse(&value.to_string()).map(Self::Clock)
            }
            (Kind::Days(_) | Kind::Months, value) => Span::parse(&value.to_string()).map(Self::Span),
            (_, value) => Some(Self::Bytes(value.to_string().into_bytes())),
        }
    }
}
