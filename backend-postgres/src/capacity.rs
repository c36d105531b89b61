//! Which texts a type stores without a change. The server rounds or cuts many others without a word.

use dbsubset_engine::backend::holds;
use dbsubset_model::{ColumnType, TextTest};
use itertools::Itertools;

use crate::types::{Oid, Types};

/// The server would cut a longer name short without a word.
pub(crate) const NAME_BYTES: usize = 63;
/// The digits of a second that a type keeps, unless its modifier gives fewer.
const FULL_PRECISION: u32 = 6;

/// Lengths of time, in microseconds.
const SECOND: i128 = 1_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// The test for a column, if its neutral type and its spelling do not say all.
pub(crate) fn test(types: &Types, oid: Oid, modifier: i32) -> Option<TextTest> {
    let is_needed = match types.neutral(oid, modifier) {
        ColumnType::Interval | ColumnType::Array(_) | ColumnType::Other => true,
        // The spelling of a domain hides its precision.
        ColumnType::Time | ColumnType::Timestamp { .. } => types.base(oid, modifier).1 != modifier,
        _ => false,
    };
    let capacity = is_needed.then(|| Capacity::of(types, oid, modifier))?;
    Some(TextTest::new(move |text| capacity.holds(text)))
}

enum Capacity {
    /// A type, and the digits of a second that it keeps.
    Neutral(ColumnType, usize),
    Bytes(usize),
    OneByte,
    Unsigned,
    Money,
    /// Floating-point numbers of this width, among other characters.
    Floats(u8),
    ZonedTime(usize),
    /// The least step that it keeps.
    Interval(Span),
    Array(Box<Self>),
    /// One range or several.
    Ranges(Box<Self>),
    Record(Vec<Self>),
    Unlimited,
}

impl Capacity {
    fn of(types: &Types, oid: Oid, modifier: i32) -> Self {
        let (oid, modifier) = types.base(oid, modifier);
        let Some(row) = types.0.get(&oid) else { return Self::Unlimited };
        let precision = usize::try_from(modifier).unwrap_or(FULL_PRECISION as usize);
        match (types.neutral(oid, modifier), row.built_in_name()) {
            (ColumnType::Array(_), _) => Self::Array(Self::of(types, row.element, modifier).into()),
            (ColumnType::Interval, _) => Self::Interval(Span::least_in(modifier)),
            (ColumnType::Real { bits }, _) => Self::Floats(bits),
            (_, "point" | "line" | "lseg" | "box" | "path" | "polygon" | "circle") => Self::Floats(64),
            (_, "name") => Self::Bytes(NAME_BYTES),
            (_, "char") => Self::OneByte,
            (_, "oid" | "xid" | "cid") => Self::Unsigned,
            (_, "money") => Self::Money,
            (_, "timetz") => Self::ZonedTime(precision),
            (ColumnType::Other, _) => match (row.bound, &row.fields) {
                (Some(bound), _) => Self::Ranges(Self::of(types, bound, -1).into()),
                (_, Some(fields)) => Self::Record(fields.iter().map(|it| Self::of(types, it.0, it.1)).collect()),
                _ => Self::Unlimited,
            },
            (neutral, _) => Self::Neutral(neutral, precision),
        }
    }

    fn holds(&self, text: &str) -> bool {
        match self {
            Self::Neutral(kind, precision) => holds(kind, *precision, text),
            Self::Bytes(most) => text.len() <= *most,
            Self::OneByte => matches!(text.as_bytes(), [] | [_] | [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7']),
            Self::Unsigned => text.parse::<u32>().is_ok(),
            // Our sessions have the locale C, with its two digits after the point.
            Self::Money => {
                holds(&ColumnType::Decimal { digits: Some((19, 2)) }, 0, &text.replace(['$', ',', '(', ')'], ""))
            }
            Self::Floats(bits) => text
                .split(|c: char| c.is_whitespace() || "()[]{}<>,;".contains(c))
                .all(|number| number.is_empty() || is_exact_float(number, *bits)),
            // Without an offset, it would get that of the session.
            Self::ZonedTime(precision) => {
                text.split_once(['+', '-', 'Z']).is_some_and(|(time, _)| holds(&ColumnType::Time, *precision, time))
            }
            Self::Interval(least) => interval_parts(text).is_some_and(|parts| parts.iter().all(|it| least.keeps(it))),
            Self::Array(element) => {
                // Its bounds may come first.
                let elements = text.find('{').map(|start| parts(&text[start..], "{},"));
                elements.is_some_and(|it| element.holds_all(it.into_iter().map(str::trim), "NULL"))
            }
            Self::Ranges(bound) => bound.holds_all(parts(text, "{}[](),").into_iter().map(str::trim), "empty"),
            Self::Record(fields) => {
                let inner = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
                let is_held = |(field, part): (&Self, &str)| part.is_empty() || field.holds(&unquoted(part));
                inner.is_some_and(|inner| fields.iter().zip(parts(inner, ",")).all(is_held))
            }
            Self::Unlimited => true,
        }
    }

    /// `nothing` is the word that stands for no value.
    fn holds_all<'t>(&self, mut parts: impl Iterator<Item = &'t str>, nothing: &str) -> bool {
        parts.all(|part| part.is_empty() || part.eq_ignore_ascii_case(nothing) || self.holds(&unquoted(part)))
    }
}

/// Splits at each separator that is neither in quotes nor escaped.
fn parts<'t>(text: &'t str, separators: &str) -> Vec<&'t str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let separates = |c: char| {
        let is_plain = !std::mem::take(&mut is_escaped);
        is_escaped = is_plain && c == '\\';
        is_quoted ^= is_plain && c == '"';
        is_plain && !is_quoted && separators.contains(c)
    };
    text.split(separates).collect()
}

fn unquoted(part: &str) -> String {
    let (mut chars, mut text, mut is_quoted) = (part.chars().peekable(), String::new(), false);
    while let Some(c) = chars.next() {
        match c {
            '\\' => text.extend(chars.next()),
            '"' if is_quoted && chars.peek() == Some(&'"') => text.extend(chars.next()),
            '"' => is_quoted = !is_quoted,
            _ => text.push(c),
        }
    }
    text
}

/// Whether the nearest floating-point number has these digits. The server's own are not always the fewest.
fn is_exact_float(text: &str, bits: u8) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    let own = digits(text);
    let places = own.len().clamp(1, 17) - 1;
    let spellings = match bits {
        32 => text.parse::<f32>().map(|it| [format!("{it:e}"), format!("{it:.places$e}")]),
        _ => text.parse::<f64>().map(|it| [format!("{it:e}"), format!("{it:.places$e}")]),
    };
    spellings.is_ok_and(|spellings| spellings.iter().any(|it| digits(it) == own))
}

/// A length in one of the three measures that an interval keeps apart.
#[derive(Clone, Copy)]
enum Span {
    Months(i128),
    Days(i128),
    Microseconds(i128),
}

/// A number as it is written, and its unit. One without counts the least field of its column.
type Part<'t> = (&'t str, Option<Span>);

impl Span {
    /// The upper half of a modifier has a bit for each field, and the lower the digits of a second.
    fn least_in(modifier: i32) -> Self {
        let digits = u32::try_from(modifier & 0xffff).map_or(FULL_PRECISION, |it| it.min(FULL_PRECISION));
        let fields = [
            (12, Self::Microseconds(SECOND / 10_i128.pow(digits))),
            (11, Self::Microseconds(MINUTE)),
            (10, Self::Microseconds(HOUR)),
            (3, Self::Days(1)),
            (1, Self::Months(1)),
        ];
        fields.into_iter().find(|(bit, _)| modifier >> 16 >> bit & 1 == 1).map_or(Self::Months(12), |it| it.1)
    }

    fn named(word: &str) -> Option<Self> {
        Some(match word {
            "us" => Self::Microseconds(1),
            "ms" => Self::Microseconds(1_000),
            "s" => Self::Microseconds(SECOND),
            _ => match word.strip_suffix('s').unwrap_or(word) {
                "microsecond" | "usec" => Self::Microseconds(1),
                "millisecond" | "msec" => Self::Microseconds(1_000),
                "second" | "sec" => Self::Microseconds(SECOND),
                "minute" | "min" | "m" => Self::Microseconds(MINUTE),
                "hour" | "hr" | "h" => Self::Microseconds(HOUR),
                "day" | "d" => Self::Days(1),
                "week" | "w" => Self::Days(7),
                "month" | "mon" => Self::Months(1),
                "year" | "yr" | "y" => Self::Months(12),
                "decade" => Self::Months(120),
                "century" | "centurie" => Self::Months(1_200),
                "millennium" | "millennia" => Self::Months(12_000),
                _ => return None,
            },
        })
    }

    /// Whether a part is a whole number of such steps.
    fn keeps(self, &(number, unit): &Part) -> bool {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.trim_end_matches('0');
        let (Ok(count), Ok(places @ ..=18)) = (format!("0{whole}{fraction}").parse::<u64>(), fraction.len().try_into())
        else {
            return false;
        };
        let (size, step) = match (unit, self) {
            (None, Self::Microseconds(step @ ..=SECOND)) => (SECOND, step),
            (None, _) => (1, 1),
            (Some(Self::Months(size)), Self::Months(step))
            | (Some(Self::Days(size)), Self::Days(step))
            | (Some(Self::Microseconds(size)), Self::Microseconds(step)) => (size, step),
            (Some(Self::Months(size)), _) => (size, 1),
            (Some(Self::Days(size)), Self::Microseconds(step)) => (size * DAY, step),
            _ => return count == 0,
        };
        i128::from(count) * size % (step * 10_i128.pow(places)) == 0
    }
}

/// Reads `P1DT2H`, `1 day 2 hours ago`, `1 day 02:00:00` and `1-2 3 04:05:06`. Signs do not matter here.
fn interval_parts(text: &str) -> Option<Vec<Part<'_>>> {
    let is_number = |c: char| c.is_ascii_digit() || ".:+-".contains(c);
    let (is_iso, mut in_time) = (text.starts_with('P'), false);
    let mut rest = text.trim_start_matches(['P', '@', ' ']);
    let mut parts: Vec<Part> = Vec::new();
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_number(c)).unwrap_or(rest.len()));
        let after = after.trim_start();
        let length = after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len());
        let (word, after) = after.split_at(if is_iso { length.min(1) } else { length });
        let (number, word) = (number.trim_start_matches(['+', '-']), word.to_ascii_lowercase());
        rest = after.trim_start_matches([' ', ',']);
        match (number, word.as_str()) {
            ("", "t") if is_iso => in_time = true,
            ("", "ago" | "infinity") => {}
            ("", _) => return None,
            (_, "" | "ago") if number.contains(':') => {
                // A number before a time counts days.
                parts.last_mut().into_iter().for_each(|last| last.1 = last.1.or(Some(Span::Days(1))));
                let fields = number.split(':').collect_vec();
                let skipped = usize::from(fields.len() == 2 && number.contains('.'));
                let units = [HOUR, MINUTE, SECOND].map(|it| Some(Span::Microseconds(it)));
                parts.extend(fields.into_iter().zip(units.into_iter().skip(skipped)));
            }
            (_, "") => match number.split_once('-') {
                Some((years, months)) => parts.extend([(years, Span::named("year")), (months, Span::named("month"))]),
                None => parts.push((number, None)),
            },
            (_, "m") if is_iso && !in_time => parts.push((number, Span::named("month"))),
            _ => parts.push((number, Some(Span::named(&word)?))),
        }
    }
    (!text.trim().is_empty()).then_some(parts)
}
