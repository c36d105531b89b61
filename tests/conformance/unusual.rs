//! Databases in memory with Oracle's habits: names in upper case, only decimal numbers, and no empty values.

use async_trait::async_trait;
use dbsubset::Result;
use dbsubset::backend::Value;
use dbsubset::conformance::{Harness, Place, TableSpec};
use dbsubset::model::{Case, Catalogue, ColumnType, Naming, Table};

use crate::memory::Memory;

#[derive(Default)]
pub(crate) struct Unusual(pub(crate) Memory);

fn folded(mut table: Table) -> Table {
    table.name.name.make_ascii_uppercase();
    for column in &mut table.columns {
        column.name.make_ascii_uppercase();
        if matches!(column.neutral_type, ColumnType::Integer { .. }) {
            column.neutral_type = ColumnType::Decimal { digits: Some((19, 0)) };
        }
    }
    table
}

fn stored(value: &Value) -> Value {
    match value {
        Value::Integer(number) => Value::Decimal(number.to_string().into()),
        Value::Text(text) if text.is_empty() => Value::Null,
        Value::Bytes(bytes) if bytes.is_empty() => Value::Null,
        other => other.clone(),
    }
}

#[async_trait]
impl Harness for Unusual {
    async fn create(&self, tables: &[TableSpec]) -> Result<Place> {
        let place = self.0.create(tables).await?;
        let mut database = self.0.copy_of(&place.url)?;
        let (plain, naming) = (database.catalogue, Naming { case: Case::Upper, ..Naming::default() });
        database.catalogue = Catalogue::new(naming, plain.tables().map(|(_, table)| folded(table.clone())).collect());
        plain.keys().for_each(|(_, key)| database.catalogue.add_key(key.clone()));
        self.0.store(database);
        Ok(place)
    }

    async fn insert(&self, place: &Place, table: &TableSpec, rows: &[Vec<Value>]) -> Result<()> {
        let rows: Vec<Vec<Value>> = rows.iter().map(|row| row.iter().map(stored).collect()).collect();
        self.0.insert(place, table, &rows).await
    }

    fn equals(&self, column: &str, number: i64) -> String {
        self.0.equals(column, number)
    }
}
