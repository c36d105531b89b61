//! Numbers as exact decimal digits.

use std::cmp::Ordering;
use std::fmt;

use crate::backend::Value;

/// A finite number, without leading or trailing zeros.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Digits<'t> {
    pub(crate) negative: bool,
    pub(crate) whole: &'t str,
    pub(crate) fraction: &'t str,
}

impl<'t> Digits<'t> {
    /// Reads plain digits, with a sign and a point if wanted.
    pub(crate) fn parse(text: &'t str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let is_plain =
            whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        is_plain.then(|| Self { negative: text.starts_with('-') && whole.len() + fraction.len() > 0, whole, fraction })
    }

    /// Whether a column with this many digits, in all and after the point, holds it without rounding.
    pub(crate) fn fits(&self, (precision, scale): (u16, i16)) -> bool {
        let length = |text: &str| i64::try_from(text.len()).unwrap_or(i64::MAX);
        let zeros = |digits: &str, trimmed: &str| length(digits) - length(trimmed);
        let last = if self.fraction.is_empty() {
            -zeros(self.whole, self.whole.trim_end_matches('0'))
        } else {
            length(self.fraction)
        };
        let first = if self.whole.is_empty() {
            -zeros(self.fraction, self.fraction.trim_start_matches('0'))
        } else {
            length(self.whole)
        };
        self.whole.len() + self.fraction.len() == 0
            || last <= scale.into() && first <= i64::from(precision) - i64::from(scale)
    }
}

impl fmt::Display for Digits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, point) = (if self.negative { "-" } else { "" }, if self.fraction.is_empty() { "" } else { "." });
        write!(f, "{sign}{}{point}{}", if self.whole.is_empty() { "0" } else { self.whole }, self.fraction)
    }
}

/// The exact number `0.digits` times ten to the power of `point`. Equal numbers have equal parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scientific {
    /// Whether it is below zero.
    pub negative: bool,
    /// Zero has none, and no other number's start or end with 0.
    pub digits: String,
    /// The exponent.
    pub point: i64,
}

impl Scientific {
    /// Reads digits, with a sign, a point and an exponent if wanted.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let Digits { negative, whole, fraction } = Digits::parse(mantissa)?;
        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches('0');
        let point = i64::try_from(digits.len()).ok()? - i64::try_from(fraction.len()).ok()?;
        let point = point.checked_add(exponent.parse().ok()?)?;
        Some(match digits.trim_end_matches('0') {
            "" => Self::default(),
            digits => Self { negative, digits: digits.to_owned(), point },
        })
    }
}

impl Ord for Scientific {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = |it: &Self| if it.negative { -1 } else { i8::from(!it.digits.is_empty()) };
        let size = (self.point, &self.digits).cmp(&(other.point, &other.digits));
        sign(self).cmp(&sign(other)).then(if self.negative { size.reverse() } else { size })
    }
}

impl PartialOrd for Scientific {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// NaN or an infinity, however it is spelt.
pub(crate) fn special(text: &str) -> Option<f64> {
    text.parse().ok().filter(|_| text.ends_with(|c: char| c.is_ascii_alphabetic()))
}

/// A number or truth value in its one shortest spelling. Text counts only if it could not mean something else.
pub(crate) fn shortest(value: &Value) -> Option<String> {
    let has_leading_zero = |text: &str| matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    match value {
        Value::Boolean(truth) => Some(u8::from(*truth).to_string()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Real(number) => Some((number + 0.0).to_string()),
        Value::Text(text) if has_leading_zero(text) || text.starts_with('+') => None,
        Value::Decimal(text) | Value::Text(text) => {
            Digits::parse(text).map(|digits| digits.to_string()).or_else(|| special(text).map(|it| it.to_string()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let sorted = ["-100", "-9.5", "-0.01", "0", "2e-3", "0.01", "9", "10", "10.5"];
        assert!(sorted.map(|text| Scientific::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
    }
}
