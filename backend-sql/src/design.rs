//! The statements that create a neutral design, and the defaults that a source can put into one.

use dbsubset_engine::backend::{
    ColumnDefault, Design, IndexDesign, KeyAction, KeyDesign, KeyTiming, TableDesign, Value,
};
use dbsubset_engine::{Notice, Result};
use dbsubset_model::{Column, ColumnType, TableName};
use itertools::Itertools;
use sqlparser::tokenizer::Token;

use crate::script::tokens;
use crate::{Flavour, literal, qualified, quote, quoted_list};

/// `CREATE TABLE`, with what `spell` gives for each column's type and default, and then `constraints`.
pub fn create_table(
    table: &TableDesign,
    spell: impl Fn(&Column, Option<&ColumnDefault>) -> String,
    constraints: impl IntoIterator<Item = String>,
) -> String {
    let column = |(column, default): &(Column, Option<ColumnDefault>)| {
        let rule = if column.nullable { "" } else { " NOT NULL" };
        format!("{} {}{rule}", quote(&column.name), spell(column, default.as_ref()))
    };
    format!(
        "CREATE TABLE {} (\n  {}\n)",
        qualified(&table.name),
        table.columns.iter().map(column).chain(constraints).join(",\n  ")
    )
}

/// `CREATE INDEX`.
pub fn create_index(table: &TableName, index: &IndexDesign) -> String {
    let unique = if index.unique { "UNIQUE " } else { "" };
    format!("CREATE {unique}INDEX {} ON {} ({})", quote(&index.name), qualified(table), quoted_list(&index.columns))
}

/// What ends a constraint that is checked at this time.
pub fn timing_clause(timing: KeyTiming) -> &'static str {
    match timing {
        KeyTiming::Immediate => "",
        KeyTiming::Deferrable => " DEFERRABLE",
        KeyTiming::Deferred => " DEFERRABLE INITIALLY DEFERRED",
    }
}

/// A foreign key as a table's constraint.
pub fn key_constraint(key: &KeyDesign) -> String {
    let action = |(event, action)| match action {
        KeyAction::Refuse => String::new(),
        KeyAction::Restrict => format!(" ON {event} RESTRICT"),
        KeyAction::Cascade => format!(" ON {event} CASCADE"),
        KeyAction::SetNull => format!(" ON {event} SET NULL"),
        KeyAction::SetDefault => format!(" ON {event} SET DEFAULT"),
    };
    let timing = timing_clause(key.rules.timing);
    format!(
        "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({}){}{timing}",
        quote(&key.name),
        quoted_list(&key.facts.columns),
        qualified(&key.facts.parent),
        quoted_list(&key.parent_columns),
        [("DELETE", key.rules.on_delete), ("UPDATE", key.rules.on_update)].map(action).concat()
    )
}

/// When each foreign key of a `CREATE TABLE` statement is checked, in the order in which they are written.
pub fn key_timings(create_table: &str, flavour: Flavour) -> Result<Vec<KeyTiming>> {
    let word = |(token, ..): (Token, _, _)| match token {
        Token::Whitespace(_) => None,
        other => Some(other.to_string().to_ascii_uppercase()),
    };
    let words = tokens(create_table, flavour)?.into_iter().filter_map(word).collect_vec();
    let words = words.iter().map(String::as_str).collect_vec();
    let timing = |key: &[&str]| match key.iter().position(|&word| word == "DEFERRABLE").map(|at| key.split_at(at)) {
        None | Some(([.., "NOT"], _)) => KeyTiming::Immediate,
        Some((_, [_, "INITIALLY", "DEFERRED", ..])) => KeyTiming::Deferred,
        Some(_) => KeyTiming::Deferrable,
    };
    Ok(words.split(|&word| word == "REFERENCES").skip(1).map(timing).collect())
}

/// Lists the columns that are to get the next number, but of which `can_count` says that they cannot.
pub fn lost_counters(
    design: &Design,
    can_count: impl Fn(&TableDesign, &Column) -> bool,
    reason: &str,
) -> Option<Notice> {
    let columns = design.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let object = columns
        .filter(|(table, (column, default))| *default == Some(ColumnDefault::Serial) && !can_count(table, column))
        .map(|(table, (column, _))| format!("default of {}.{}", table.name, column.name))
        .join(", ");
    (!object.is_empty()).then(|| Notice::LeftOut { object, reason: reason.to_owned() })
}

/// The `DEFAULT` clause for a value or the current time, with a space before it. Any other default gives nothing.
pub fn default_clause(column: &Column, default: Option<&ColumnDefault>) -> String {
    let value = match (default, &column.neutral_type) {
        (Some(ColumnDefault::Today), _) | (Some(ColumnDefault::Now), ColumnType::Date) => "CURRENT_DATE".to_owned(),
        (Some(ColumnDefault::TimeOfDay), _) | (Some(ColumnDefault::Now), ColumnType::Time) => "CURRENT_TIME".to_owned(),
        (Some(ColumnDefault::Now), _) => "CURRENT_TIMESTAMP".to_owned(),
        (Some(ColumnDefault::Value(value @ (Value::Boolean(_) | Value::Integer(_)))), _) => value.to_string(),
        (Some(ColumnDefault::Value(Value::Null)), _) => return String::new(),
        (Some(ColumnDefault::Value(value)), _) => literal(&value.to_string()),
        _ => return String::new(),
    };
    format!(" DEFAULT {value}")
}

/// Reads a default that is a plain number, string or truth value, or the current time. Casts are passed over.
pub fn parse_default(sql: &str) -> Option<ColumnDefault> {
    const NOW: [&str; 7] = [
        "now()",
        "current_timestamp",
        "localtimestamp",
        "sysdate",
        "systimestamp",
        "datetime('now')",
        "transaction_timestamp()",
    ];
    let sql = sql.trim();
    let sql = sql.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(sql);
    let is_type = |name: &str| name.chars().all(|c| c.is_alphanumeric() || " _.\"[]".contains(c));
    let sql = sql.rsplit_once("::").filter(|(_, name)| is_type(name)).map_or(sql, |(value, _)| value);
    let string = sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let value = match (string, sql.to_ascii_lowercase().as_str()) {
        (Some(text), _) if !text.replace("''", "").contains('\'') => Value::Text(text.replace("''", "'").into()),
        (_, word) if NOW.contains(&word) => return Some(ColumnDefault::Now),
        (_, "current_date" | "date('now')") => return Some(ColumnDefault::Today),
        (_, "current_time" | "localtime" | "time('now')") => return Some(ColumnDefault::TimeOfDay),
        (_, "null") => Value::Null,
        (_, truth @ ("true" | "false")) => Value::Boolean(truth == "true"),
        _ if sql.parse::<f64>().is_ok_and(f64::is_finite) => {
            sql.parse().map_or_else(|_| Value::Decimal(sql.into()), Value::Integer)
        }
        _ => return None,
    };
    Some(ColumnDefault::Value(value))
}
