//! Makes a value fit a column of another kind of database, or says why it would not arrive whole.

use std::borrow::Cow;

use dbsubset_model::{Column, ColumnType};
use jiff::civil::Time;
use serde::de::IgnoredAny;
use uuid::Uuid;

use super::moment::{Moment, time_of_day};
use super::number::{Digits, shortest, special};
use crate::backend::{Capabilities, Value};

/// The digits of a second that a column keeps, unless its type gives a number.
const USUAL_PRECISION: usize = 6;
/// No database has an earlier day than Julian day 0, later years than these, or an offset of this many seconds.
const FIRST_DAY: (i32, i8, i8) = (-4713, 11, 24);
const LAST_YEAR_OF_DATES: i32 = 5_874_897;
const LAST_YEAR_OF_TIMESTAMPS: i32 = 294_276;
const OFFSET_LIMIT: i32 = 16 * 3600;

pub(crate) struct Fit {
    given: ColumnType,
    column: Column,
    precision: usize,
    takes_raw_text: bool,
    trims: bool,
    /// What is tried first.
    meant: Option<Box<Fit>>,
    /// Set if the target has no empty values: whether they may become NULL.
    empty_as_null: Option<bool>,
}

/// Why a value does not fit. It never holds the value.
pub(crate) type Misfit = Cow<'static, str>;

/// Whether a type that keeps `precision` digits of a second stores a text without a change.
///
/// It is for the parts of a value, in a [`TextTest`](dbsubset_model::TextTest). A moment must have its offset there.
pub fn holds(kind: &ColumnType, precision: usize, text: &str) -> bool {
    let fit = Fit { precision, ..Fit::new(&ColumnType::Other, &Column::new("", kind.clone(), "")) };
    let lacks_offset =
        *kind == ColumnType::Timestamp { zoned: true } && Moment::parse(text).is_some_and(|it| it.offset.is_none());
    !lacks_offset && fit.convert(&mut Value::Text(text.into())).is_some()
}

impl Fit {
    pub(crate) fn new(given: &ColumnType, column: &Column) -> Self {
        let precision = column.stated_size().unwrap_or(USUAL_PRECISION);
        Self {
            given: given.clone(),
            column: column.clone(),
            precision,
            takes_raw_text: true,
            trims: false,
            meant: None,
            empty_as_null: None,
        }
    }

    /// For the results of an expression, which come as text: a loose column gets them as what it is meant for.
    pub(super) fn of_expression(self) -> Self {
        let is_respelt =
            |kind: &&ColumnType| matches!(kind, ColumnType::Boolean | ColumnType::Date | ColumnType::Timestamp { .. });
        let meant = self.column.intended_type.as_ref().filter(is_respelt);
        Self { meant: meant.map(|kind| Self::new(&self.given, &Column::new("", kind.clone(), "")).into()), ..self }
    }

    pub(super) fn within(self, capabilities: Capabilities, empty_as_null: bool, trims: bool) -> Self {
        Self {
            trims,
            takes_raw_text: capabilities.takes_raw_text,
            empty_as_null: capabilities.empty_is_null.then_some(empty_as_null),
            ..self
        }
    }

    pub(crate) fn apply(&self, value: &mut Value) -> Result<(), Misfit> {
        let is_empty =
            matches!(value, Value::Text(it) if it.is_empty()) || matches!(value, Value::Bytes(it) if it.is_empty());
        match (self.empty_as_null.filter(|_| is_empty), &mut *value) {
            (Some(true), _) => *value = Value::Null,
            (Some(false), _) => {
                return Err("it is empty, which the target stores as NULL; `--empty-as-null` allows that".into());
            }
            (_, Value::Text(text)) if self.trims => text.truncate(text.trim_end_matches(' ').len()),
            // Not every database reads an offset without its minutes.
            (_, Value::Text(text)) if self.given == (ColumnType::Timestamp { zoned: true }) => {
                if let reading @ [.., b'+' | b'-', _, _] = text.trim_end_matches(" BC").as_bytes() {
                    text.insert_str(reading.len(), ":00");
                }
            }
            _ => {}
        }
        if *value == Value::Null {
            return if self.column.nullable {
                Ok(())
            } else {
                Err("it is NULL, which the target's column forbids".into())
            };
        }
        self.meant.iter().for_each(|meant| _ = meant.convert(value));
        let Column { neutral_type, native_type, text_test, .. } = &self.column;
        let is_converted = self.convert(value).is_some() || *neutral_type == ColumnType::Other;
        if !is_converted || text_test.as_ref().is_some_and(|test| !test.passes(&value.to_string())) {
            return Err(format!("its {} cannot be stored as {native_type} without a change", kind(value)).into());
        }
        match value {
            Value::RawText(_) if !self.takes_raw_text => Err("its text is not valid UTF-8".into()),
            Value::Text(text) if !self.takes_raw_text && text.contains('\0') => {
                Err("its text holds a NUL character".into())
            }
            _ => Ok(()),
        }
    }

    /// Leaves the value as it is if it gives `None`.
    fn convert(&self, value: &mut Value) -> Option<()> {
        use ColumnType as Type;
        *value = match (&self.column.neutral_type, &*value) {
            (Type::Boolean, Value::Boolean(_))
            | (Type::Integer { bits: 64 }, Value::Integer(_))
            | (Type::Real { bits: 64 }, Value::Real(_))
            | (Type::Bytes, Value::Bytes(_))
            | (Type::Any { .. }, Value::Integer(_) | Value::Real(_) | Value::Bytes(_) | Value::RawText(_))
            | (Type::Any { numeric: false }, _)
            | (Type::Interval | Type::Array(_), Value::Text(_))
            | (Type::Text { length: None }, Value::Text(_) | Value::RawText(_)) => return Some(()),
            (Type::Decimal { .. }, Value::Decimal(_)) | (Type::Date | Type::Uuid | Type::Json, Value::Text(_))
                if self.given == self.column.neutral_type =>
            {
                return Some(());
            }
            (Type::Boolean, _) => Value::Boolean(match value.to_string().to_ascii_lowercase().as_str() {
                "1" | "t" | "true" => true,
                "0" | "f" | "false" => false,
                _ => return None,
            }),
            (Type::Integer { bits }, _) => {
                let number: i64 =
                    if let Value::Integer(number) = value { *number } else { shortest(value)?.parse().ok()? };
                matches!(number >> (bits - 1), 0 | -1).then_some(Value::Integer(number))?
            }
            (Type::Real { bits }, _) => Value::Real(real(&shortest(value)?, *bits)?),
            (Type::Decimal { digits }, _) => {
                let text = shortest(value)?;
                match (Digits::parse(&text), special(&text)) {
                    (Some(own), _) if digits.is_some_and(|digits| !own.fits(digits)) => return None,
                    (_, Some(number)) if number.is_infinite() && digits.is_some() => return None,
                    (_, Some(_)) => Value::Decimal(text.replace("inf", "Infinity").into()),
                    // The zeros at its end say how exact it is.
                    _ if digits.is_none() && matches!(value, Value::Decimal(_) | Value::Text(_)) => {
                        Value::Decimal(value.to_string().into())
                    }
                    _ => Value::Decimal(text.into()),
                }
            }
            (Type::Text { .. } | Type::Json, Value::Bytes(_) | Value::RawText(_)) => {
                return None;
            }
            (Type::Text { length }, _) => {
                let fits = |text: &str| {
                    length.is_none_or(|most| text.len() <= most as usize || text.chars().count() <= most as usize)
                };
                match &*value {
                    Value::Text(text) => return fits(text).then_some(()),
                    other => Some(other.to_string()).filter(|text| fits(text)).map(|text| Value::Text(text.into()))?,
                }
            }
            (Type::Bytes, Value::Text(text)) => Value::Bytes(match (&self.given, text.strip_prefix("\\x")) {
                // A column that is declared as UUID has no type of its own in some databases.
                (Type::Uuid | Type::Any { numeric: true }, _) if Uuid::try_parse(text).is_ok() => {
                    Uuid::try_parse(text).ok()?.into_bytes().into()
                }
                (Type::Other, Some(digits)) => hex::decode(digits).ok()?,
                _ => text.as_bytes().into(),
            }),
            (Type::Bytes, Value::RawText(bytes)) => Value::Bytes(bytes.clone()),
            (Type::Date | Type::Timestamp { .. }, Value::Text(text)) => Value::Text(self.moment(text)?.into()),
            (Type::Time, Value::Text(text)) => {
                return (time_of_day(text).is_some_and(|it| self.keeps(it)) || text == "24:00:00").then_some(());
            }
            (Type::Uuid, Value::Text(text)) => Value::Text(Uuid::try_parse(text).ok()?.to_string().into()),
            (Type::Uuid, Value::Bytes(bytes)) => Value::Text(Uuid::from_slice(bytes).ok()?.to_string().into()),
            (Type::Json, _) => Some(value.to_string())
                .filter(|it| serde_json::from_str::<IgnoredAny>(it).is_ok())
                .map(|text| Value::Text(text.into()))?,
            (Type::Any { .. }, Value::Text(text)) if !looks_numeric(text) => return Some(()),
            (Type::Any { .. }, Value::Decimal(text)) if special(text).is_some() => Value::Text(text.clone()),
            (Type::Any { .. }, _) => {
                let text = shortest(value)
                    .filter(|it| !matches!(value, Value::Text(own) if own != it && self.given != Type::Other))?;
                text.parse().ok().map(Value::Integer).or_else(|| real(&text, 64).map(Value::Real))?
            }
            _ => return None,
        };
        Some(())
    }

    fn keeps(&self, time: Time) -> bool {
        let step = (self.precision..9).fold(1, |step, _| step * 10);
        time.subsec_nanosecond() % step == 0
    }

    /// A time without an offset is taken for UTC where the column needs one.
    fn moment(&self, text: &str) -> Option<String> {
        if matches!(text, "infinity" | "-infinity") {
            return Some(text.to_owned());
        }
        let (moment, kind) = (Moment::parse(text)?, &self.column.neutral_type);
        let (day, time, offset) = (moment.day(), moment.time(), moment.offset.unwrap_or(0));
        let last_year = if *kind == ColumnType::Date { LAST_YEAR_OF_DATES } else { LAST_YEAR_OF_TIMESTAMPS };
        match kind {
            _ if !self.keeps(time) || day < FIRST_DAY || day.0 > last_year || offset.abs() >= OFFSET_LIMIT => None,
            ColumnType::Timestamp { zoned: true } => {
                let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
                let seconds = if size % 60 == 0 { String::new() } else { format!(":{:02}", size % 60) };
                Some(moment.spelt(format_args!(" {time}{sign}{:02}:{:02}{seconds}", size / 3600, size / 60 % 60)))
            }
            ColumnType::Timestamp { .. } => (offset == 0).then(|| moment.spelt(format_args!(" {time}"))),
            _ => (offset == 0 && time == Time::midnight()).then(|| moment.spelt("")),
        }
    }
}

/// The floating-point number whose shortest spelling this is.
fn real(text: &str, bits: u8) -> Option<f64> {
    let again = if bits == 32 { text.parse::<f32>().ok()?.to_string() } else { text.parse::<f64>().ok()?.to_string() };
    text.parse().ok().filter(|_| again == text)
}

fn looks_numeric(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok() && special(text.trim()).is_none()
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Text(_) | Value::RawText(_) => "text",
        Value::Bytes(_) => "binary value",
        _ => "number",
    }
}
