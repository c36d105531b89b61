//! The engine's conformance suite. Each of its places is a user of the one database.

use std::sync::Mutex;

use async_trait::async_trait;
use dbsubset::Result;
use dbsubset::backend::{Value, locked};
use dbsubset::conformance::{self, Contract, Harness, Place, TableSpec};
use dbsubset::model::{Column, ColumnType};
use itertools::Itertools;

use crate::server::{Server, Session, User};
use crate::shop::{FLASHBACK, READING};

struct Users<'s> {
    server: &'s Server,
    made: Mutex<Vec<User<'s>>>,
}

impl Users<'_> {
    fn session(&self, place: &Place) -> Session {
        locked(&self.made).iter().find(|user| place.schema.as_ref() == Some(&user.name)).unwrap().session()
    }
}

fn column(column: &Column) -> String {
    let native = match &column.neutral_type {
        ColumnType::Integer { .. } => "NUMBER(19)",
        ColumnType::Real { .. } => "BINARY_DOUBLE",
        ColumnType::Text { .. } => "VARCHAR2(100 CHAR)",
        ColumnType::Bytes => "RAW(1000)",
        ColumnType::Decimal { .. } => "NUMBER(30,5)",
        ColumnType::Date => "DATE",
        ColumnType::Timestamp { .. } => "TIMESTAMP(6)",
        other => panic!("the harness has no type for {other:?}"),
    };
    format!("{} {native}{}", column.name, if column.nullable { "" } else { " NOT NULL" })
}

fn creation(table: &TableSpec) -> String {
    let mut parts = table.columns.iter().map(column).collect_vec();
    parts.extend((!table.primary_key.is_empty()).then(|| format!("PRIMARY KEY ({})", table.primary_key.join(", "))));
    parts.extend(table.keys.iter().map(|key| {
        format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            key.columns.join(", "),
            key.parent,
            key.parent_columns.join(", ")
        )
    }));
    let name = table.name;
    let indexes = table.indexed.iter().map(|it| format!("\n/\nCREATE INDEX {name}_{it} ON {name} ({it})")).join("");
    format!("CREATE TABLE {name} ({}){indexes}", parts.join(", "))
}

fn literal((column, value): (&Column, &Value)) -> String {
    let text = value.to_string();
    match (&column.neutral_type, value) {
        (_, Value::Null) => text,
        (_, Value::Text(it)) if it.is_empty() => "NULL".to_owned(),
        (_, Value::Bytes(it)) if it.is_empty() => "NULL".to_owned(),
        (ColumnType::Date, _) => format!("DATE '{text}'"),
        (ColumnType::Timestamp { .. }, _) => format!("TIMESTAMP '{text}'"),
        (_, Value::Text(_)) => format!("'{}'", text.replace('\'', "''")),
        (_, Value::Real(number)) => format!("{number:e}d"),
        (_, Value::Bytes(_)) => format!("HEXTORAW('{}')", &text[2..]),
        _ => text,
    }
}

#[async_trait]
impl Harness for Users<'_> {
    async fn create(&self, tables: &[TableSpec]) -> Result<Place> {
        let user = self.server.user("PLACE", &[READING, FLASHBACK, &["ALTER SYSTEM"]].concat());
        user.session().run(&tables.iter().map(creation).join("\n/\n"));
        let place = Place { url: user.url().into(), schema: Some(user.name.clone()) };
        locked(&self.made).push(user);
        Ok(place)
    }

    async fn insert(&self, place: &Place, table: &TableSpec, rows: &[Vec<Value>]) -> Result<()> {
        let insert = |row: &Vec<Value>| {
            format!("INSERT INTO {} VALUES ({})", table.name, table.columns.iter().zip(row).map(literal).join(", "))
        };
        self.session(place).run(&rows.iter().map(insert).join("\n/\n"));
        Ok(())
    }

    fn equals(&self, column: &str, number: i64) -> String {
        format!("{column} = {number}")
    }

    /// Oracle 19c has no BOOLEAN.
    fn has_type(&self, neutral: &ColumnType) -> bool {
        *neutral != ColumnType::Boolean
    }

    async fn forbid_inserts(&self, place: &Place, table: &TableSpec) -> Result<bool> {
        let body = "FOR EACH ROW BEGIN RAISE_APPLICATION_ERROR(-20000, 'no'); END;";
        self.session(place).run(&format!("CREATE TRIGGER forbid BEFORE INSERT ON {} {body}", table.name));
        Ok(true)
    }

    fn slow_predicate(&self) -> Option<String> {
        let numbers = "(SELECT LEVEL AS n FROM dual CONNECT BY LEVEL <= 100000)";
        Some(format!("(SELECT SUM(a.n - b.n) FROM {numbers} a, {numbers} b) > 0"))
    }
}

#[tokio::test]
#[ignore = "needs an Oracle server: run scripts/test-oracle"]
async fn oracle_keeps_every_contract() {
    let server = Server::shared();
    let verdict = conformance::check(dbsubset::Oracle, &Users { server: &server, made: Mutex::default() }).await;
    assert!(verdict.kept == Contract::ALL, "{verdict}");
}
