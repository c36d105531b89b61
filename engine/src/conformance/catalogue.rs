//! The contract of a source's catalogue.

use std::mem::discriminant;

use dbsubset_model::{ColumnType, KeyEnd};
use itertools::Itertools;

use super::bench::{Bench, Pinned, ensure, same};
use crate::Result;

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    let pinned = bench.open(bench.original().await?).await?;
    let catalogue = pinned.source.catalogue();
    same("the number of tables", catalogue.tables().len(), bench.fixture.tables.len())?;
    same("Source::pin: the number of sizes", pinned.sizes.len(), catalogue.tables().len())?;
    for (table, spec) in bench.fixture.tables.iter().enumerate() {
        check_table(bench, &pinned, table).map_err(|error| error.in_table(spec.name))?;
    }
    let end = |table: usize, names: &[&str]| {
        pinned.named(table, names).map(|columns| KeyEnd { relation: pinned.tables[table].into(), columns })
    };
    for (child, key, parent) in bench.fixture.keys() {
        let (child, parent) = (end(child, key.columns)?, end(parent, key.parent_columns)?);
        ensure(
            catalogue.keys().any(|(_, it)| it.child == child && it.parent == parent),
            format!("the key from {} to {} is missing", catalogue.key_label(&child), catalogue.key_label(&parent)),
        )?;
    }
    same("the number of keys", catalogue.keys().len() + catalogue.dangling_keys().len(), bench.fixture.keys().count())?;
    pinned.source.release().await;
    Ok(())
}

fn check_table(bench: &Bench, pinned: &Pinned, at: usize) -> Result<()> {
    let (catalogue, spec, id) = (pinned.source.catalogue(), &bench.fixture.tables[at], pinned.tables[at]);
    let table = &catalogue[id];
    same("what its unquoted name resolves to", catalogue.resolve(spec.name)?.table, id)?;
    same("its obstacle", &table.obstacle, &None::<String>)?;
    let names = spec.columns.iter().map(|column| column.name.as_str()).collect_vec();
    same("the positions of its columns", pinned.named(at, &names)?, pinned.columns(at))?;
    for (position, wanted) in pinned.columns(at).into_iter().zip(&spec.columns) {
        let (column, name) = (&table.columns[position], &wanted.name);
        ensure(
            stands_for(&column.neutral_type, &wanted.neutral_type),
            format!(
                "column {name} was created as {:?}, but is listed as {:?}",
                wanted.neutral_type, column.neutral_type
            ),
        )?;
        same(format!("whether column {name} is nullable"), column.nullable, wanted.nullable)?;
    }
    same("its primary key", &table.primary_key, &pinned.named(at, spec.primary_key)?)?;
    for (column, name) in pinned.named(at, spec.indexed)?.into_iter().zip(spec.indexed) {
        let is_listed = table.indexes.iter().any(|index| index.columns == [column] && !index.unique);
        ensure(is_listed, format!("the index on {name} is missing, or is listed as unique"))?;
    }
    let size = pinned.sizes[id.0];
    ensure(!size.exact || size.rows == bench.fixture.rows[at].len() as u64, format!("{size:?} is not exact"))
}

/// Some databases have no whole numbers but decimal ones, and no days but those with a time.
fn stands_for(listed: &ColumnType, created: &ColumnType) -> bool {
    use ColumnType::{Date, Decimal, Integer, Timestamp};
    discriminant(listed) == discriminant(created)
        || matches!((listed, created), (Decimal { .. }, Integer { .. }) | (Timestamp { .. }, Date))
}
