//! The harness of PostgreSQL and SQLite.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use dbsubset::backend::Value;
use dbsubset::conformance::{Harness, Place, TableSpec};
use dbsubset::model::{Column, ColumnType};
use dbsubset::{Error, Result};
use dbsubset_test_support::{Db, Engine};
use itertools::Itertools;

pub(crate) struct Sql {
    engine: Engine,
    databases: Mutex<Vec<Db<'static>>>,
    /// How many schemas it has made, if each place is a schema of one database.
    schemas: Option<AtomicU32>,
}

impl Sql {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, databases: Mutex::default(), schemas: None }
    }

    pub(crate) fn in_schemas() -> Self {
        let engine = Engine::Postgres;
        Self { engine, databases: vec![engine.database("")].into(), schemas: Some(AtomicU32::new(0)) }
    }

    fn pick<T>(&self, postgres: T, sqlite: T) -> T {
        if self.engine == Engine::Postgres { postgres } else { sqlite }
    }

    fn run(&self, place: &Place, script: &str) -> Result<()> {
        let databases = self.databases.lock().unwrap();
        let database = databases.iter().find(|it| it.target() == place.url.expose()).unwrap();
        let path = place.schema.iter().map(|schema| format!("SET search_path = \"{schema}\";")).join("");
        database.try_run(&format!("{}{path}{script}", self.pick("SET ROLE app;", ""))).map(drop).map_err(Error::failed)
    }

    fn column(&self, column: &Column) -> String {
        let native = match &column.neutral_type {
            ColumnType::Integer { .. } => "bigint",
            ColumnType::Real { .. } => "double precision",
            ColumnType::Text { .. } => "varchar(100)",
            ColumnType::Bytes => self.pick("bytea", "blob"),
            ColumnType::Boolean => "boolean",
            ColumnType::Decimal { .. } => "numeric(30, 5)",
            ColumnType::Date => "date",
            ColumnType::Timestamp { .. } => "timestamp",
            other => panic!("the harness has no type for {other:?}"),
        };
        format!("{} {native}{}", column.name, if column.nullable { "" } else { " NOT NULL" })
    }

    fn table(&self, table: &TableSpec) -> String {
        let mut parts = table.columns.iter().map(|column| self.column(column)).collect_vec();
        if !table.primary_key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", table.primary_key.join(", ")));
        }
        parts.extend(table.keys.iter().map(|key| {
            let (columns, referenced) = (key.columns.join(", "), key.parent_columns.join(", "));
            format!("FOREIGN KEY ({columns}) REFERENCES {} ({referenced})", key.parent)
        }));
        let name = table.name;
        let indexes = table.indexed.iter().map(|it| format!("CREATE INDEX {name}_{it} ON {name} ({it});")).join("");
        format!("CREATE TABLE {name} ({}); {indexes}", parts.join(", "))
    }

    fn literal(&self, value: &Value) -> String {
        match value {
            Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
            Value::Real(number) => format!("{number:e}"),
            Value::Bytes(_) => self.pick(format!("'{value}'"), format!("x'{}'", &value.to_string()[2..])),
            _ => value.to_string(),
        }
    }
}

#[async_trait]
impl Harness for Sql {
    async fn create(&self, tables: &[TableSpec]) -> Result<Place> {
        // Only in WAL mode can SQLite be written while it is read.
        let script =
            self.pick("", "PRAGMA journal_mode = WAL;").to_owned() + &tables.iter().map(|it| self.table(it)).join("");
        if let Some(made) = &self.schemas {
            let schema = format!("Place {}", made.fetch_add(1, Ordering::Relaxed));
            let place = Place { url: self.databases.lock().unwrap()[0].target().into(), schema: Some(schema.clone()) };
            return self.run(&place, &format!("CREATE SCHEMA \"{schema}\"; {script}")).map(|()| place);
        }
        let database = self.engine.database(&script);
        let place = Place { url: database.target().into(), schema: None };
        self.databases.lock().unwrap().push(database);
        Ok(place)
    }

    async fn insert(&self, place: &Place, table: &TableSpec, rows: &[Vec<Value>]) -> Result<()> {
        let rows = rows.iter().map(|row| format!("({})", row.iter().map(|it| self.literal(it)).join(", "))).join(", ");
        self.run(place, &format!("INSERT INTO {} VALUES {rows}", table.name))
    }

    fn equals(&self, column: &str, number: i64) -> String {
        format!("{column} = {number}")
    }

    fn has_type(&self, _: &ColumnType) -> bool {
        self.engine == Engine::Postgres
    }

    async fn forbid_inserts(&self, place: &Place, table: &TableSpec) -> Result<bool> {
        let (function, action) = self.pick(
            (
                "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';",
                "EXECUTE FUNCTION no()",
            ),
            ("", "BEGIN SELECT RAISE(ABORT, 'no'); END"),
        );
        self.run(place, &format!("{function} CREATE TRIGGER no BEFORE INSERT ON {} {action}", table.name))
            .map(|()| true)
    }

    fn slow_predicate(&self) -> Option<String> {
        let endless = "(WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT max(n) FROM up) > 0";
        Some(self.pick("pg_sleep(60) IS NULL", endless).to_owned())
    }
}
