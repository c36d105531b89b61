//! Which exact decimal numbers Oracle can hold.

use std::ops::RangeInclusive;

use dbsubset_engine::backend::Scientific;
use oracledb::OracleNumber;

/// Oracle stores up to this many pairs of digits, aligned at the decimal point.
const PAIRS: usize = 20;
/// From 1e-130 to just under 1e126.
const POINTS: RangeInclusive<i64> = -129..=126;

/// The driver reads no exponent, and aborts the process on a number that does not fit.
pub(super) fn for_driver(text: &str) -> Result<OracleNumber, &'static str> {
    let Scientific { negative, digits, point } = Scientific::parse(text.trim()).ok_or("is not a finite number")?;
    if !POINTS.contains(&point) {
        return Err("is beyond the range of NUMBER, 1e-130 to 1e126");
    }
    if (digits.len() + usize::from(point % 2 != 0)).div_ceil(2) > PAIRS {
        return Err("has more digits than NUMBER holds");
    }
    let (sign, places) = (if negative { "-" } else { "" }, usize::try_from(point.abs()).unwrap_or_default());
    let plain = match digits.split_at_checked(places) {
        _ if digits.is_empty() => "0".to_owned(),
        _ if point <= 0 => format!("{sign}0.{}{digits}", "0".repeat(places)),
        Some((whole, fraction)) if !fraction.is_empty() => format!("{sign}{whole}.{fraction}"),
        _ => format!("{sign}{digits:0<places$}"),
    };
    plain.parse().map_err(|_| "is not a number")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(text: &str) -> Result<String, &'static str> {
        for_driver(text).map(|number| number.to_string())
    }

    #[test]
    fn a_number_keeps_every_digit_or_is_refused() {
        for (text, plain) in
            [("1e5", "100000"), ("-0.0", "0"), ("+012.50", "12.5"), ("-25E-4", "-0.0025"), (".5", "0.5")]
        {
            assert_eq!(bound(text).unwrap(), plain);
        }
        for text in ["9".repeat(40), format!("0.{}1", "0".repeat(129)), format!("9{}", "0".repeat(125))] {
            assert_eq!(bound(&text).unwrap(), text);
        }
        for text in ["1e126", "1e130", "1e-131", "1e2000000000", "NaN", "", "1.2.3", &format!("9.{}", "9".repeat(39))] {
            assert!(bound(text).is_err(), "{text}");
        }
    }
}
