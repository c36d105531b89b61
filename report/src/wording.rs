//! Figures, notices and errors in words that hold no value of any row.

use bytesize::ByteSize;
use dbsubset_engine::{Error, ErrorKind, Notice, Summary};
use itertools::Itertools;

pub(crate) fn count(number: u64) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// A number with its noun, such as `1 row`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn difference(before: u64, after: u64) -> String {
    let sign = if after < before {
        "-"
    } else if after > before {
        "+"
    } else {
        ""
    };
    format!("{sign}{}", count(before.abs_diff(after)))
}

/// Never rounds to none or to all.
pub(crate) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        100.0.. => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        percent => format!("{:.1}%", percent.min(99.9)),
    }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// Each table's name, with its controller if there are several.
pub(crate) fn table_names(summary: &Summary) -> Vec<String> {
    summary.tables.iter().map(|table| summary.label(table)).collect()
}

pub(crate) fn table_name(is_only_controller: bool, controller: &str, table: &str) -> String {
    if is_only_controller { table.to_owned() } else { format!("{controller}: {table}") }
}

/// The parameters of a URL may hold secrets other than the password that it hides.
pub(crate) fn address(url: &str) -> &str {
    url.split('?').next().unwrap_or(url)
}

/// Only notices that are known to hold nothing but names and counts are quoted.
pub(crate) fn notice(notice: &Notice) -> String {
    match notice {
        Notice::NothingSelected
        | Notice::KeyLeaves { .. }
        | Notice::SourceOrphans { .. }
        | Notice::Drift { .. }
        | Notice::KeyAtRisk { .. }
        | Notice::OverBudget { .. }
        | Notice::KeyCut { .. }
        | Notice::MaskUnused { .. }
        | Notice::LeftOut { .. } => notice.to_string(),
        Notice::UnmatchedKeys { list, lines, .. } => format!("keys in {list} that match no row: {lines}"),
        // What is taken for a header may be a line of values.
        Notice::IgnoredColumns { list, columns } => format!("columns of {list} that are not used: {}", columns.len()),
        Notice::Repaired { target } => format!("took back an unfinished load in {}", address(target)),
        _ => "the run printed a further note, which is left out here because it could quote rows".to_owned(),
    }
}

/// An error without its message, which may quote rows.
pub(crate) fn cause(error: &Error) -> String {
    let kind = match error.kind() {
        ErrorKind::Invalid => "A name, predicate or set is not valid",
        ErrorKind::Refused => "A safety rule refused the load",
        ErrorKind::Occupied => "The target already holds rows",
        ErrorKind::Mismatch => "The target's schema does not fit the rows",
        ErrorKind::Denied => "A right is missing",
        ErrorKind::Unsupported => "The database cannot do what was asked",
        ErrorKind::Connection => "A connection failed",
        ErrorKind::BrokenKey => "Rows break a foreign key",
        ErrorKind::BrokenCheck => "Rows break a check",
        ErrorKind::Interrupted => "The run was interrupted",
        _ => "An operation failed",
    };
    let table = error.table().map(|table| format!(", in table {table}")).unwrap_or_default();
    let code = error.code().map(|code| format!(" (code {code})")).unwrap_or_default();
    format!("{kind}{table}{code}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_do_not_mislead() {
        assert_eq!([0, 999, 1_000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0.0, 0.000_01, 0.1, 0.999_99, 1.0].map(percent), ["0%", "<0.1%", "10.0%", "99.9%", "100%"]);
        assert_eq!([difference(5, 2), difference(2, 1_002), difference(2, 2)], ["-3", "+1,000", "0"]);
    }

    #[test]
    fn a_notice_that_could_quote_rows_is_not_quoted() {
        let (list, secret) = ("keys.csv".to_owned(), "s3cret".to_owned());
        for quoting in [
            Notice::UnmatchedKeys { list: list.clone(), lines: 1, examples: vec![secret.clone()] },
            Notice::IgnoredColumns { list, columns: vec![secret.clone()] },
            Notice::Repaired { target: format!("postgres://db/shop?token={secret}") },
            Notice::Backend { message: secret.clone() },
        ] {
            assert!(quoting.to_string().contains(&secret) && !notice(&quoting).contains(&secret), "{quoting:?}");
        }
    }
}
