//! A schema in neutral terms: what a source says of its own, and the tables for a source of another kind.

use dbsubset_backend_sql::{
    Flavour, create_index, create_table, default_clause, key_constraint, key_timings, lost_counters, parse_default,
    quote, quoted_list,
};
use dbsubset_engine::backend::{
    ColumnDefault, Definition, Design, Details, KeyAction, KeyRules, Object, ObjectKind, SchemaPlan, TableDesign, Value,
};
use dbsubset_model::{Column, ColumnType, TableName};
use itertools::Itertools;
use rusqlite::Connection;

use crate::catalogue::{Module, Schema, pragma};
use crate::error::Outcome;
use crate::objects::key_check;

/// The digits that survive being stored as a floating-point number, and as an integer.
const EXACT_DIGITS: (u16, u16) = (15, 18);

/// A name whose affinity leaves every value of the type as it is.
fn spelling(kind: &ColumnType) -> String {
    match kind {
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::Integer { .. } => "INTEGER",
        ColumnType::Real { .. } => "REAL",
        ColumnType::Decimal { digits: Some((all, after @ 0..)) }
            if *all <= if *after == 0 { EXACT_DIGITS.1 } else { EXACT_DIGITS.0 } =>
        {
            return format!("NUMERIC({all}, {after})");
        }
        ColumnType::Bytes => "BLOB",
        ColumnType::Date => "DATE",
        ColumnType::Time => "TIME",
        ColumnType::Timestamp { zoned: false } => "TIMESTAMP",
        ColumnType::Timestamp { zoned: true } => "TIMESTAMPTZ",
        ColumnType::Uuid => "UUID",
        _ => "TEXT",
    }
    .to_owned()
}

pub(crate) fn plan(design: &Design) -> SchemaPlan {
    let column = |column: &Column, default: Option<&ColumnDefault>| {
        let collation = match column {
            Column { ignores_case: true, .. } => " COLLATE NOCASE",
            Column { ignores_padding: true, .. } => " COLLATE RTRIM",
            _ => "",
        };
        let default = match default {
            Some(ColumnDefault::Value(Value::Bytes(bytes))) => format!(" DEFAULT X'{}'", hex::encode(bytes)),
            Some(ColumnDefault::Value(Value::Real(number))) if number.is_infinite() => {
                format!(" DEFAULT {}e999", number.signum())
            }
            _ => default_clause(column, default),
        };
        format!("{}{collation}{default}", spelling(&column.neutral_type))
    };
    let mut objects = Vec::new();
    for table in &design.tables {
        let object = |kind, name: &str, on| {
            Object::new(kind, Some(table.name.clone()), name, Definition { on, off: String::new() })
        };
        let key = (!table.primary_key.is_empty()).then(|| format!("PRIMARY KEY ({})", quoted_list(&table.primary_key)));
        let sql = create_table(table, column, key.into_iter().chain(table.keys.iter().map(key_constraint)));
        objects.push(object(ObjectKind::Schema, &table.name.name, sql));
        objects.extend(
            table.indexes.iter().map(|index| object(ObjectKind::Index, &index.name, create_index(&table.name, index))),
        );
        objects.extend(table.keys.iter().map(|key| key_check(key.facts.clone())));
    }
    let is_rowid = |table: &TableDesign, column: &Column| {
        table.primary_key == [column.name.as_str()] && matches!(column.neutral_type, ColumnType::Integer { .. })
    };
    let lost = lost_counters(design, is_rowid, "SQLite gives the next number only to an INTEGER PRIMARY KEY");
    SchemaPlan { objects, notices: Vec::from_iter(lost) }
}

fn has_word(sql: &str, wanted: &str) -> bool {
    sql.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word.eq_ignore_ascii_case(wanted))
}

pub(crate) fn details(db: &Connection, schema: &Schema) -> Outcome<Details> {
    let (catalogue, mut details) = (&schema.catalogue, Details::default());
    let mut keys = catalogue.keys().map(|(id, key)| (key.child.table(), (id, key))).into_group_map();
    for (id, table) in catalogue.tables() {
        for (name, default) in pragma(db, "table_xinfo", &table.name.name, |row| {
            Ok((row.get::<_, String>(1)?, row.get::<_, Option<String>>(4)?))
        })? {
            let Some(at) = catalogue.find_column(id, &name) else { continue };
            let default = if schema.layout(id).rowid == Some(at) {
                Some(ColumnDefault::Serial)
            } else {
                default.as_deref().and_then(parse_default)
            };
            details.defaults.extend(default.map(|default| ((id, at), default)));
            let kind = match &table.columns[at].neutral_type {
                ColumnType::Any { .. } => table.columns[at].intended_type.clone(),
                ColumnType::Text { .. } => None,
                // Any column but the rowid may hold values of other types than it declares.
                declared => (schema.layout(id).rowid != Some(at)).then(|| declared.clone()),
            };
            details.intended.extend(kind.map(|kind| ((id, at), kind)));
        }
        let action = |text: String| match text.as_str() {
            "CASCADE" => KeyAction::Cascade,
            "SET NULL" => KeyAction::SetNull,
            "SET DEFAULT" => KeyAction::SetDefault,
            "RESTRICT" => KeyAction::Restrict,
            _ => KeyAction::Refuse,
        };
        let (sql, label) = (&schema.layout(id).sql, catalogue.label(id));
        // No pragma tells when a key is checked.
        let timings = if has_word(sql, "deferrable") { key_timings(sql, Flavour::Sqlite) } else { Ok(Vec::new()) };
        details.unportable.extend(timings.is_err().then(|| format!("deferral of the keys of {label}")));
        let timings = timings.unwrap_or_default();
        let read = |row: &rusqlite::Row| {
            // Keys are numbered from the last.
            let number = row.get::<_, u32>(0)? as usize;
            let timing = timings.iter().rev().nth(number).copied().unwrap_or_default();
            let rules = KeyRules { on_delete: action(row.get(6)?), on_update: action(row.get(5)?), timing };
            Ok((number, row.get::<_, String>(2)?, row.get::<_, String>(3)?, rules))
        };
        let parts = pragma(db, "foreign_key_list", &table.name.name, read)?;
        let mut declared = parts.chunk_by(|a, b| a.0 == b.0).rev();
        // The catalogue has them in this order too, but lacks those that lead nowhere.
        for (key_id, key) in keys.remove(&id).into_iter().flatten() {
            let found = declared.find(|parts| {
                let columns = parts.iter().filter_map(|part| catalogue.find_column(id, &part.2));
                catalogue.find(&TableName::bare(&parts[0].1)) == Some(key.parent.relation)
                    && columns.eq(key.child.columns.iter().copied())
            });
            details.key_rules.extend(found.map(|parts| (key_id, parts[0].3)));
        }
        let features = [("check", "checks"), ("collate", "collations"), ("conflict", "conflict clauses")];
        let features = features.into_iter().filter(|(word, _)| has_word(sql, word));
        details.unportable.extend(features.map(|(_, what)| format!("{what} of {label}")));
    }
    for entry in &schema.entries {
        let table = catalogue.find(&TableName::bare(&entry.table));
        let index = table.and_then(|it| catalogue[it.table].indexes.iter().find(|index| index.name == entry.name));
        let kind = match (entry.kind.as_str(), schema.modules.get(&entry.name)) {
            ("index", _) => match index {
                Some(index) if !index.unique && entry.sql.starts_with("CREATE UNIQUE") => {
                    "collation and uniqueness of index"
                }
                Some(_) if has_word(&entry.sql, "collate") => "collation of index",
                Some(_) => continue,
                None => "index",
            },
            ("table", None) => continue,
            ("table", Some(Module::Rows { .. })) => "search index of",
            ("table", _) => "virtual table",
            (kind, _) => kind,
        };
        details.unportable.push(format!("{kind} {}", quote(&entry.name)));
    }
    Ok(details)
}
