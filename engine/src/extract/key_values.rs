//! Reads the text of a key list or a parameter as values. What could mean two things is refused, not guessed.

use dbsubset_model::{Column, ColumnType};

use crate::backend::Value;

/// A number, if the text is exactly how that number is written. So `007` and `1.10` stay text.
pub(super) fn for_placeholder(text: &str) -> Value {
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(number), _) if number.to_string() == text => Value::Integer(number),
        (Err(_), Ok(number)) if number.is_finite() && text.contains('.') && number.to_string() == text => {
            Value::Real(number)
        }
        _ => Value::Text(text.into()),
    }
}

/// The value for a column. The `second` reading drops spaces around text, and takes a number for text.
pub(super) fn for_column(text: &str, column: &Column, second: bool) -> Result<Value, String> {
    let trimmed = text.trim();
    let refuse = |wanted: &str| format!("{trimmed} does not fit column {}; write {wanted}", column.name);
    Ok(match column.neutral_type {
        ColumnType::Text { .. } if !second => Value::Text(text.into()),
        ColumnType::Any { .. } if !second => for_placeholder(trimmed),
        ColumnType::Bytes => {
            let digits = trimmed.trim_start_matches("\\x").trim_start_matches("0x").replace('-', "");
            Value::Bytes(hex::decode(digits).map_err(|_| refuse("the bytes in hexadecimal"))?)
        }
        _ if trimmed.is_empty() => Value::Null,
        ColumnType::Integer { .. } => {
            Value::Integer(whole_number(trimmed).ok_or_else(|| refuse("a whole number in plain digits"))?)
        }
        ColumnType::Real { .. } | ColumnType::Decimal { .. } => {
            trimmed.parse::<f64>().map_err(|_| refuse("a number with a decimal point and no other separator"))?;
            Value::Decimal(trimmed.into())
        }
        ColumnType::Date | ColumnType::Timestamp { .. } if !starts_with_year(trimmed) => {
            return Err(refuse("the date as YYYY-MM-DD"));
        }
        _ => Value::Text(trimmed.into()),
    })
}

/// Spreadsheets write 17 as `17.0` or `17.00`. But `17.000` may be seventeen thousand.
fn whole_number(text: &str) -> Option<i64> {
    let digits = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    digits.parse().ok()
}

fn starts_with_year(text: &str) -> bool {
    text.split(['-', '/', '.'])
        .next()
        .is_some_and(|year| year.len() >= 4 && year.bytes().all(|byte| byte.is_ascii_digit()))
}
