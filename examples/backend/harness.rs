//! Makes databases in memory for the conformance suite.

use async_trait::async_trait;
use dbsubset::Result;
use dbsubset::backend::{Value, locked};
use dbsubset::conformance::{Harness, Place, TableSpec};
use dbsubset::model::{Catalogue, ForeignKey, Index, KeyEnd, Naming, Table, TableName};

use super::memory::{Database, Memory};

fn table(spec: &TableSpec) -> Table {
    let mut table = Table::new(TableName::bare(spec.name), spec.columns.clone());
    table.primary_key = spec.positions(spec.primary_key);
    let index = |name: &&str| Index { name: name.to_string(), columns: spec.positions(&[name]), unique: false };
    table.indexes = spec.indexed.iter().map(index).collect();
    table
}

#[async_trait]
impl Harness for Memory {
    async fn create(&self, specs: &[TableSpec]) -> Result<Place> {
        let mut catalogue = Catalogue::new(Naming::default(), specs.iter().map(table).collect());
        for (spec, key) in specs.iter().flat_map(|spec| spec.keys.iter().map(move |key| (spec, key))) {
            let end = |table: &str, columns: &[&str]| -> Result<KeyEnd> {
                let relation = catalogue.resolve(table)?;
                Ok(KeyEnd { relation, columns: specs[relation.table.0].positions(columns) })
            };
            let (child, parent) = (end(spec.name, key.columns)?, end(key.parent, key.parent_columns)?);
            catalogue.add_key(ForeignKey { name: String::new(), child, parent, not_valid: false });
        }
        let name = format!("memory:{}", locked(&self.0).len());
        self.store(Database {
            name: name.clone(),
            catalogue,
            rows: vec![Vec::new(); specs.len()],
            ..Database::default()
        });
        Ok(Place { url: name.into(), schema: None })
    }

    async fn insert(&self, place: &Place, spec: &TableSpec, rows: &[Vec<Value>]) -> Result<()> {
        let mut database = self.copy_of(&place.url)?;
        let table = database.catalogue.resolve(spec.name)?.table;
        database.rows[table.0].extend_from_slice(rows);
        self.store(database);
        Ok(())
    }

    fn equals(&self, column: &str, number: i64) -> String {
        format!("{column} = {number}")
    }
}
