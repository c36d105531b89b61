//! Another kind of database's schema as an empty Oracle target is to have it.

use std::collections::HashSet;

use dbsubset_backend_sql::literal;
use dbsubset_engine::backend::{ColumnDefault, Design, KeyAction, KeyRules, KeyTiming, TableDesign, Value};
use dbsubset_model::{ColumnType, TableName};
use itertools::Itertools;

use crate::dictionary::{BY_DEFAULT, ColumnDef, Constraint, Dictionary, IndexDef, Parent, Rule, Supply, TableDef};
use crate::site::Site;
use crate::types::{DataType, Kind};

/// The most bytes in VARCHAR2 and in RAW, unless the database allows extended types.
const TEXT_BYTES: usize = 4_000;
const RAW_BYTES: usize = 2_000;
/// The bytes for text in one index entry. Oracle allows some 6,400 for all of it, with blocks of 8 kB.
const KEY_BYTES: usize = 6_000;
const BYTES_PER_CHARACTER: usize = 4;
const FIRST_WITH_BOOLEAN: usize = 23;

/// The definitions, and what is left out.
pub(crate) fn definitions(design: &Design, site: &Site) -> (Dictionary, Vec<String>) {
    let mut left_out = Vec::new();
    let tables = design.tables.iter().map(|it| table(it, site, &mut left_out)).collect();
    (Dictionary { tables, ..Dictionary::default() }, left_out)
}

fn placed(name: &TableName, site: &Site) -> TableName {
    TableName::qualified(name.schema.as_ref().unwrap_or(&site.home), &name.name)
}

fn table(design: &TableDesign, site: &Site, left_out: &mut Vec<String>) -> TableDef {
    let mut table = TableDef::new(placed(&design.name, site));
    let keys =
        design.indexes.iter().map(|index| &index.columns).chain(design.keys.iter().map(|key| &key.facts.columns));
    let keys = keys.chain([&design.primary_key]).collect_vec();
    let mut has_identity = false;
    for (column, default) in &design.columns {
        let widest_key = keys.iter().filter(|key| key.contains(&column.name)).map(|key| key.len()).max();
        let data_type = DataType::new(spell(&column.neutral_type, widest_key.map(|width| KEY_BYTES / width), site));
        let supply = match default {
            // A table can have only one.
            Some(ColumnDefault::Serial) if !std::mem::replace(&mut has_identity, true) => {
                Some(Supply::Identity { mode: BY_DEFAULT, sequence: String::new() })
            }
            Some(default) => default_sql(default, data_type.kind).map(|sql| Supply::Default { sql, on_null: false }),
            None => Some(Supply::Nothing),
        };
        left_out.extend(supply.is_none().then(|| format!("the default of {}.{}", table.name, column.name)));
        let (nullable, supply) = (column.nullable, supply.unwrap_or(Supply::Nothing));
        table.columns.push(ColumnDef { nullable, supply, ..ColumnDef::new(&column.name, data_type) });
    }
    if !design.primary_key.is_empty() {
        let key = Constraint::new("primary key", Rule::Primary, design.primary_key.clone());
        table.constraints.push(Constraint { is_named: false, ..key });
    }
    let mut unique = HashSet::from([&design.primary_key]);
    for index in &design.indexes {
        let columns = index.columns.clone();
        if !index.unique {
            let name = TableName { name: index.name.clone(), ..table.name.clone() };
            table.indexes.push(IndexDef {
                name,
                kind: "NORMAL".into(),
                is_unique: false,
                status: "VALID".into(),
                columns,
            });
        } else if unique.insert(&index.columns) {
            // A foreign key cannot reference a mere index.
            table.constraints.push(Constraint::new(&index.name, Rule::Unique, columns));
        }
    }
    for key in &design.keys {
        let KeyRules { on_delete, on_update, timing } = key.rules;
        let refuses =
            |action| action == KeyAction::Refuse || action == KeyAction::Restrict && timing == KeyTiming::Immediate;
        let has_on_delete = refuses(on_delete) || matches!(on_delete, KeyAction::Cascade | KeyAction::SetNull);
        left_out.extend((!has_on_delete).then(|| format!("ON DELETE of key {}", key.name)));
        left_out.extend((!refuses(on_update)).then(|| format!("ON UPDATE of key {}", key.name)));
        let parent = Parent { table: placed(&key.facts.parent, site), columns: key.parent_columns.clone(), on_delete };
        let constraint = Constraint::new(&key.name, Rule::References(parent), key.facts.columns.clone());
        table.constraints.push(Constraint { is_validated: key.facts.valid, timing, ..constraint });
    }
    table
}

/// `key_bytes` is the column's share of an index entry, if it is in any key. No LOB can be.
pub(crate) fn spell(neutral: &ColumnType, key_bytes: Option<usize>, site: &Site) -> String {
    let length = if let ColumnType::Text { length: Some(length) } = neutral { *length as usize } else { usize::MAX };
    let room = key_bytes.unwrap_or(TEXT_BYTES).min(TEXT_BYTES);
    match (neutral, key_bytes) {
        (ColumnType::Boolean, _) if site.release >= FIRST_WITH_BOOLEAN => "BOOLEAN".into(),
        (ColumnType::Boolean, _) => "NUMBER(1)".into(),
        (ColumnType::Integer { bits: ..=16 }, _) => "NUMBER(5)".into(),
        (ColumnType::Integer { bits: ..=32 }, _) => "NUMBER(10)".into(),
        (ColumnType::Integer { .. }, _) => "NUMBER(19)".into(),
        (ColumnType::Real { bits: ..=32 }, _) => "BINARY_FLOAT".into(),
        (ColumnType::Real { .. }, _) => "BINARY_DOUBLE".into(),
        (ColumnType::Decimal { digits: Some((all @ 1..=38, scale @ -84..=127)) }, _) => {
            format!("NUMBER({all},{scale})")
        }
        (ColumnType::Decimal { .. }, _) => "NUMBER".into(),
        (ColumnType::Bytes, Some(bytes)) => format!("RAW({})", bytes.min(RAW_BYTES)),
        (ColumnType::Bytes, None) => "BLOB".into(),
        (ColumnType::Date, _) => "DATE".into(),
        (ColumnType::Time, _) => "VARCHAR2(18 CHAR)".into(),
        (ColumnType::Timestamp { zoned: false }, _) => "TIMESTAMP(9)".into(),
        // The type that keeps its zone can be no unique key.
        (ColumnType::Timestamp { .. }, Some(_)) => "TIMESTAMP(9) WITH LOCAL TIME ZONE".into(),
        (ColumnType::Timestamp { .. }, None) => "TIMESTAMP(9) WITH TIME ZONE".into(),
        (ColumnType::Interval, _) => "INTERVAL DAY(9) TO SECOND(9)".into(),
        (ColumnType::Uuid, _) => "VARCHAR2(36 CHAR)".into(),
        _ if length <= room / BYTES_PER_CHARACTER => format!("VARCHAR2({length} CHAR)"),
        (_, Some(_)) => format!("VARCHAR2({room} BYTE)"),
        (_, None) => "CLOB".into(),
    }
}

/// `None` for a default that Oracle would read in another way, or by the session's locale.
fn default_sql(default: &ColumnDefault, kind: Kind) -> Option<String> {
    match (default, kind) {
        (ColumnDefault::Now, Kind::Date)
        | (ColumnDefault::Today, Kind::Date | Kind::Timestamp(_) | Kind::Zoned(_) | Kind::LocalZoned(_)) => {
            Some("TRUNC(CURRENT_DATE)".to_owned())
        }
        (ColumnDefault::Now, Kind::Timestamp(_) | Kind::Zoned(_) | Kind::LocalZoned(_)) => {
            Some("CURRENT_TIMESTAMP".to_owned())
        }
        (ColumnDefault::Value(Value::Null), _) => Some("NULL".to_owned()),
        (ColumnDefault::Value(Value::Boolean(truth)), Kind::Whole) => Some(u8::from(*truth).to_string()),
        (ColumnDefault::Value(Value::Boolean(truth)), Kind::Boolean) => Some(truth.to_string()),
        (ColumnDefault::Value(value), Kind::Whole | Kind::Number | Kind::Float | Kind::Double) => {
            Some(value.to_string()).filter(|text| text.parse().is_ok_and(f64::is_finite))
        }
        (ColumnDefault::Value(value), Kind::Text | Kind::Clob) => Some(literal(&value.to_string())),
        _ => None,
    }
}
