//! Turns a neutral value into a parameter for a column, or says why the column cannot hold it.

use dbsubset_engine::backend::Value;
use dbsubset_engine::{Error, Result};
use oracledb::{OracleIntervalDS, OracleIntervalYM, OracleNumber, OracleTimestamp, ToDbValue};

use super::number;
use super::time::{Clock, Span};
use super::{REGION_MASK, untransportable};
use crate::dictionary::ColumnDef;
use crate::types::Kind;

/// A parameter. NULL has a type too, as all rows of a batch must agree in theirs.
#[derive(Clone, Debug)]
pub(crate) enum Bind {
    Text(Option<String>),
    Number(Option<OracleNumber>),
    Float(Option<f32>),
    Double(Option<f64>),
    Bytes(Option<Vec<u8>>),
    Boolean(Option<bool>),
    Timestamp(Option<OracleTimestamp>),
    Days(Option<OracleIntervalDS>),
    Months(Option<OracleIntervalYM>),
}

/// Why a value does not fit. It never quotes the value, which may be private.
type Unfit = &'static str;

impl Bind {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(Some(text.to_owned()))
    }

    pub(crate) fn whole(number: i64) -> Self {
        Self::Number(Some(number.into()))
    }

    /// A value that no column gives a type.
    pub(crate) fn untyped(value: Value) -> Result<Self> {
        let kind = match value {
            Value::Integer(_) | Value::Real(_) | Value::Decimal(_) | Value::Boolean(_) => Kind::Number,
            Value::Bytes(_) => Kind::Raw,
            _ => Kind::Text,
        };
        Self::convert(kind, value).map_err(|unfit| Error::invalid(format!("a placeholder's value {unfit}")))
    }

    /// A value to store in a column, or to compare with it.
    pub(crate) fn of(column: &ColumnDef, value: Value) -> Result<Self> {
        if column.data_type.kind == Kind::Opaque && value != Value::Null {
            return Err(untransportable(column));
        }
        Self::convert(column.data_type.kind, value).map_err(|unfit| {
            Error::failed(format!(
                "a value for column {}, which is {}, {unfit}",
                column.name, column.data_type.declared
            ))
            .advise("Give the column a type that holds the value, or give the column another value.")
        })
    }

    fn convert(kind: Kind, value: Value) -> Result<Self, Unfit> {
        let value = Some(value).filter(|value| *value != Value::Null);
        Ok(match kind {
            Kind::Whole | Kind::Number => Self::Number(value.map(number).transpose()?),
            #[expect(clippy::cast_possible_truncation, reason = "the column is that narrow")]
            Kind::Float => Self::Float(value.map(real).transpose()?.map(|number| number as f32)),
            Kind::Double => Self::Double(value.map(real).transpose()?),
            Kind::Raw | Kind::Blob | Kind::LongRaw => Self::Bytes(value.map(bytes)),
            Kind::Boolean => Self::Boolean(value.map(truth).transpose()?),
            Kind::Date => Self::convert(Kind::Timestamp(0), value.unwrap_or(Value::Null))?,
            Kind::Timestamp(digits) => Self::Timestamp(value.map(|it| local(it, digits)).transpose()?),
            Kind::Zoned(digits) | Kind::LocalZoned(digits) => {
                Self::Text(value.map(|it| clock(it, digits)).transpose()?.map(|it| it.with_region()))
            }
            Kind::Days(digits) => Self::Days(value.map(|it| days(it, digits)).transpose()?),
            Kind::Months => Self::Months(value.map(months).transpose()?),
            // A parameter is VARCHAR2, which equals CHAR only with the same trailing spaces.
            Kind::Padded { length, in_bytes } => Self::Text(value.map(text).transpose()?.map(|text| {
                let used = if in_bytes { text.len() } else { text.chars().count() };
                let missing = if used == 0 { 0 } else { length.saturating_sub(used) };
                text + &" ".repeat(missing)
            })),
            _ => Self::Text(value.map(text).transpose()?),
        })
    }

    pub(crate) fn lend(binds: &[Self]) -> Vec<&dyn ToDbValue> {
        binds.iter().map(Self::for_driver).collect()
    }

    fn for_driver(&self) -> &dyn ToDbValue {
        match self {
            Self::Text(it) => it,
            Self::Number(it) => it,
            Self::Float(it) => it,
            Self::Double(it) => it,
            Self::Bytes(it) => it,
            Self::Boolean(it) => it,
            Self::Timestamp(it) => it,
            Self::Days(Some(it)) => it,
            Self::Days(None) => &oracledb::DB_TYPE_INTERVAL_DS,
            Self::Months(Some(it)) => it,
            Self::Months(None) => &oracledb::DB_TYPE_INTERVAL_YM,
        }
    }
}

fn text(value: Value) -> Result<String, Unfit> {
    match value {
        Value::Text(text) | Value::Decimal(text) => Ok(text.into()),
        Value::RawText(bytes) | Value::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| "is not valid UTF-8"),
        other => Ok(other.to_string()),
    }
}

fn bytes(value: Value) -> Vec<u8> {
    match value {
        Value::Bytes(bytes) | Value::RawText(bytes) => bytes,
        other => other.to_string().into_bytes(),
    }
}

fn number(value: Value) -> Result<OracleNumber, Unfit> {
    match value {
        Value::Boolean(truth) => Ok(u8::from(truth).into()),
        other => number::for_driver(&text(other)?),
    }
}

fn real(value: Value) -> Result<f64, Unfit> {
    match value {
        Value::Real(number) => Ok(number),
        other => text(other)?.trim().parse().map_err(|_| "is not a number"),
    }
}

fn truth(value: Value) -> Result<bool, Unfit> {
    match text(value)?.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("is neither true nor false"),
    }
}

/// Oracle would round in silence.
fn keeps_fraction(nanoseconds: i128, digits: u32) -> Result<(), Unfit> {
    let is_kept = nanoseconds % 10_i128.pow(9_u32.saturating_sub(digits)) == 0;
    is_kept.then_some(()).ok_or("has more digits after the second than that keeps")
}

fn clock(value: Value, digits: u32) -> Result<Clock, Unfit> {
    let clock = Clock::parse(&text(value)?).ok_or("is not a date from 4712 BC to 9999, written as YYYY-MM-DD")?;
    keeps_fraction(clock.nanoseconds.into(), digits).map(|()| clock)
}

fn local(value: Value, digits: u32) -> Result<OracleTimestamp, Unfit> {
    let clock = clock(value, digits)?;
    if clock.zone.is_empty() { Ok(clock.for_driver()) } else { Err("has a time zone") }
}

fn span(value: Value) -> Result<Span, Unfit> {
    Span::parse(&text(value)?).ok_or("is not an interval in ISO 8601 form")
}

fn days(value: Value, digits: u32) -> Result<OracleIntervalDS, Unfit> {
    let span = span(value)?;
    keeps_fraction(span.nanoseconds, digits)?;
    span.as_days().ok_or("has months or years, or is too long")
}

fn months(value: Value) -> Result<OracleIntervalYM, Unfit> {
    span(value)?.as_months().ok_or("has days or a time, or is too long")
}

/// Numbers the placeholders of one statement. The driver fills them in the order in which they stand.
#[derive(Default)]
pub(crate) struct Placeholders(usize);

impl Placeholders {
    /// The next one, as an expression that makes a value of this kind from its [`Bind`].
    pub(crate) fn next(&mut self, kind: Kind) -> String {
        self.0 += 1;
        match kind {
            // Compared with a timestamp, a DATE column would lose its index.
            Kind::Date => format!("CAST(:{} AS DATE)", self.0),
            Kind::Zoned(_) | Kind::LocalZoned(_) => format!("TO_TIMESTAMP_TZ(:{}, '{REGION_MASK}')", self.0),
            _ => format!(":{}", self.0),
        }
    }
}
