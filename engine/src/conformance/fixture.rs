//! The tables and rows that every check works on. Each table's first column is a number, `id`, that names the row.

use dbsubset_model::{Column, ColumnType};

use super::{Harness, KeySpec, TableSpec};
use crate::backend::Value;

/// Has a composite primary key.
pub(super) const TEAM: usize = 0;
/// References itself, by an indexed key; and a team, by columns in another order than the team's.
pub(super) const PERSON: usize = 1;
/// Has no primary key, and two rows that are alike.
pub(super) const NOTE: usize = 2;
/// Has a column of each type, and no keys to or from it.
pub(super) const SPECIMEN: usize = 3;

const INTEGER: ColumnType = ColumnType::Integer { bits: 64 };
const TEXT: ColumnType = ColumnType::Text { length: Some(100) };

pub(super) struct Fixture {
    pub(super) tables: Vec<TableSpec>,
    pub(super) rows: Vec<Vec<Vec<Value>>>,
}

impl Fixture {
    pub(super) fn new(harness: &dyn Harness) -> Self {
        let (tables, rows) = [team(), person(), note(), specimen(harness)].into_iter().unzip();
        Self { tables, rows }
    }

    /// The `id` of every row of a table, in order.
    pub(super) fn ids(&self, table: usize) -> Vec<i64> {
        self.rows[table].iter().filter_map(|row| number(&row[0])).collect()
    }

    /// Each key, with the positions of its child and its parent.
    pub(super) fn keys(&self) -> impl Iterator<Item = (usize, &KeySpec, usize)> + Send {
        let parent = |key: &KeySpec| self.tables.iter().position(|table| table.name == key.parent);
        let keys = self.tables.iter().enumerate().flat_map(|(at, table)| table.keys.iter().map(move |key| (at, key)));
        keys.filter_map(|(child, key)| Some((child, key, parent(key)?))).collect::<Vec<_>>().into_iter()
    }
}

/// A whole number, also from a database whose only numbers are decimal.
pub(super) fn number(value: &Value) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(*number),
        Value::Decimal(digits) => digits.parse().ok(),
        _ => None,
    }
}

type Filled = (TableSpec, Vec<Vec<Value>>);

fn table(name: &'static str, required: &[(&str, ColumnType)], nullable: &[(&str, ColumnType)]) -> TableSpec {
    let columns = [("id", INTEGER)].into_iter().chain(required.iter().chain(nullable).cloned()).enumerate();
    let column = |(at, (name, neutral))| {
        let mut column = Column::new(name, neutral, "");
        column.nullable = at > required.len();
        column
    };
    TableSpec { name, columns: columns.map(column).collect(), primary_key: &["id"], indexed: &[], keys: &[] }
}

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

fn maybe(number: Option<i64>) -> Value {
    number.map_or(Value::Null, Value::Integer)
}

fn team() -> Filled {
    let spec = TableSpec { primary_key: &["site", "code"], ..table("team", &[("site", INTEGER), ("code", TEXT)], &[]) };
    let rows = [(1, 1, "a"), (2, 1, "b"), (3, 2, "a"), (4, 2, "b")];
    (spec, rows.map(|(id, site, code)| vec![Value::Integer(id), Value::Integer(site), text(code)]).into())
}

fn person() -> Filled {
    let spec = TableSpec {
        indexed: &["boss_id"],
        keys: &[
            KeySpec { columns: &["boss_id"], parent: "person", parent_columns: &["id"] },
            KeySpec { columns: &["team_site", "team_code"], parent: "team", parent_columns: &["site", "code"] },
        ],
        ..table("person", &[], &[("boss_id", INTEGER), ("team_code", TEXT), ("team_site", INTEGER)])
    };
    let rows = [
        (1, None, Some("a"), Some(1)),
        (2, Some(1), Some("b"), Some(1)),
        (3, Some(2), Some("b"), Some(1)),
        (4, Some(3), None, Some(2)),
        (5, Some(1), Some("a"), Some(2)),
        (6, None, None, None),
    ];
    let row = |(id, boss, code, site): (i64, _, Option<&str>, _)| {
        vec![Value::Integer(id), maybe(boss), code.map_or(Value::Null, text), maybe(site)]
    };
    (spec, rows.map(row).into())
}

fn note() -> Filled {
    let spec = TableSpec {
        primary_key: &[],
        keys: &[KeySpec { columns: &["person_id"], parent: "person", parent_columns: &["id"] }],
        ..table("note", &[], &[("person_id", INTEGER)])
    };
    let rows = [(1, Some(1)), (2, Some(3)), (2, Some(3)), (3, None), (4, Some(5))];
    (spec, rows.map(|(id, person)| vec![Value::Integer(id), maybe(person)]).into())
}

fn specimen(harness: &dyn Harness) -> Filled {
    let texts = ["", " padded ", "it's \"\\N\", a\ttab\nand a line", "größe 漢字 🦀", "NULL", "007"];
    let decimals = ["1234567890123456789012345.12345", "-0.00001"];
    let always = [
        ("an_integer", INTEGER, [0, -1, i64::MAX, i64::MIN + 1].map(Value::Integer).to_vec()),
        ("a_real", ColumnType::Real { bits: 64 }, [0.1, -1.5e100, 1.0 / 3.0].map(Value::Real).into()),
        ("a_text", TEXT, texts.map(text).into()),
        ("some_bytes", ColumnType::Bytes, [vec![], vec![0], (0..=255).collect()].map(Value::Bytes).into()),
    ];
    let optional = [
        ("a_boolean", ColumnType::Boolean, [true, false].map(Value::Boolean).to_vec()),
        (
            "a_decimal",
            ColumnType::Decimal { digits: Some((30, 5)) },
            decimals.map(|it| Value::Decimal(it.into())).into(),
        ),
        ("a_date", ColumnType::Date, ["1900-01-01", "2024-02-29"].map(text).into()),
        ("a_timestamp", ColumnType::Timestamp { zoned: false }, vec![text("2024-02-29 23:59:59.123456")]),
    ];
    let columns: Vec<_> =
        always.into_iter().chain(optional.into_iter().filter(|(_, neutral, _)| harness.has_type(neutral))).collect();
    let types: Vec<_> = columns.iter().map(|(name, neutral, _)| (*name, neutral.clone())).collect();
    // The last row is all NULL.
    let row = |(at, id): (usize, i64)| {
        let values = columns.iter().map(|(.., values)| values.get(at).cloned().unwrap_or(Value::Null));
        [Value::Integer(id)].into_iter().chain(values).collect()
    };
    (table("specimen", &[], &types), (0..=texts.len()).zip(1..).map(row).collect())
}
