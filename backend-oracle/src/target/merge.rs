//! Inserts or updates rows by primary key, with foreign keys on.

use std::sync::Arc;

use dbsubset_backend_sql::qualified;
use dbsubset_engine::Result;
use dbsubset_engine::backend::Value;
use dbsubset_model::TableName;
use itertools::Itertools;

use super::write::Shape;
use crate::dictionary::TableDef;
use crate::session::Session;
use crate::value::Placeholders;

pub(super) struct Part {
    pub(super) table: Arc<TableDef>,
    pub(super) shape: Shape,
    /// Positions in the shape.
    pub(super) key: Vec<usize>,
    /// Those that a row which is there already keeps.
    pub(super) cut: Vec<usize>,
    pub(super) rows: Vec<Vec<Value>>,
}

/// Oracle checks a key that is not deferrable after each row. So where rows may reference each other, they are first
/// written without those keys that may be NULL, parents first by the others, and then once more in full.
pub(super) fn merge(db: &Session, mut parts: Vec<Part>) -> Result<()> {
    db.change("SET CONSTRAINTS ALL DEFERRED", &[])?;
    let group = parts.iter().map(|part| part.table.name.clone()).collect_vec();
    let mut unfinished = Vec::new();
    while !parts.is_empty() {
        let is_ready = |part: &Part| !parts.iter().any(|other| part.must_follow(&other.table.name));
        let part = parts.remove(parts.iter().position(is_ready).unwrap_or(0));
        let (mut positions, held) = (part.shape.order(), part.held_back(&group));
        positions.retain(|at| !held.contains(at));
        part.shape.check_characters(db, &part.rows)?;
        part.write(db, &positions)?;
        unfinished.extend((!held.is_empty()).then_some(part));
    }
    for part in unfinished {
        part.write(db, &part.shape.order())?;
    }
    Ok(())
}

impl Part {
    /// The parent of each key that is checked at once, with those of the key's columns that can wait.
    fn strict_keys(&self) -> impl Iterator<Item = (&TableName, Vec<usize>)> {
        let keys = self.table.foreign_keys().filter(|(key, _)| key.is_enabled && !key.is_deferrable());
        keys.map(|(key, parent)| {
            let columns = self.shape.columns.iter().positions(|it| it.nullable && key.columns.contains(&it.name));
            (&parent.table, columns.filter(|at| !self.key.contains(at)).collect())
        })
    }

    fn must_follow(&self, table: &TableName) -> bool {
        *table != self.table.name && self.strict_keys().any(|(parent, columns)| parent == table && columns.is_empty())
    }

    fn held_back(&self, group: &[TableName]) -> Vec<usize> {
        self.strict_keys().filter(|(parent, _)| group.contains(parent)).flat_map(|(_, columns)| columns).collect()
    }

    fn write(&self, db: &Session, positions: &[usize]) -> Result<()> {
        let (shape, key) = (&self.shape, &self.key);
        if !shape.has_large(positions) {
            let rows: Vec<_> = self.rows.iter().map(|row| shape.binds(positions, &[], row.clone())).try_collect()?;
            return db.change_each(&shape.merge_statement(positions, key, &self.cut), &rows).map(drop);
        }
        let updated = positions.iter().copied().filter(|at| !self.cut.contains(at)).collect_vec();
        let for_update = updated.iter().filter(|at| !key.contains(at)).chain(key).copied().collect_vec();
        for row in &self.rows {
            let empties = shape.empties(row);
            let update = shape.update_statement(&updated, key, &empties);
            if db.change(&update, &shape.binds(&for_update, &empties, row.clone())?)? == 0 {
                db.change(
                    &shape.insert_statement(positions, &empties),
                    &shape.binds(positions, &empties, row.clone())?,
                )?;
            }
        }
        Ok(())
    }
}

impl Shape {
    /// MERGE takes no long parameter, and cannot compare LOBs.
    fn has_large(&self, positions: &[usize]) -> bool {
        positions.iter().any(|&at| self.columns[at].data_type.kind.is_large())
    }

    /// The statements that merge whole rows.
    pub(crate) fn merge_statements(&self, key: &[usize]) -> Vec<String> {
        let all = self.order();
        if self.has_large(&all) {
            vec![self.update_statement(&all, key, &[]), self.insert_statement(&all, &[])]
        } else {
            vec![self.merge_statement(&all, key, &[])]
        }
    }

    fn merge_statement(&self, positions: &[usize], key: &[usize], cut: &[usize]) -> String {
        let mut placeholders = Placeholders::default();
        let row = positions.iter().map(|&at| format!("{} AS v{at}", self.value(at, &[], &mut placeholders))).join(", ");
        let others = positions.iter().filter(|at| !key.contains(at) && !cut.contains(at)).collect_vec();
        let update = (!others.is_empty()).then(|| {
            format!(
                " WHEN MATCHED THEN UPDATE SET {} WHERE {}",
                others.iter().map(|&&at| format!("t.{} = s.v{at}", self.name(at))).join(", "),
                // DECODE takes two NULLs for equal.
                others.iter().map(|&&at| format!("DECODE(t.{}, s.v{at}, 0, 1) = 1", self.name(at))).join(" OR ")
            )
        });
        format!(
            "MERGE INTO {} t USING (SELECT {row} FROM dual) s ON ({}){} WHEN NOT MATCHED THEN INSERT ({}) VALUES ({})",
            qualified(&self.table),
            key.iter().map(|&at| format!("t.{} = s.v{at}", self.name(at))).join(" AND "),
            update.unwrap_or_default(),
            positions.iter().map(|&at| self.name(at)).join(", "),
            positions.iter().map(|at| format!("s.v{at}")).join(", ")
        )
    }

    fn update_statement(&self, positions: &[usize], key: &[usize], empties: &[bool]) -> String {
        let mut placeholders = Placeholders::default();
        let mut equation = |&at: &usize| format!("{} = {}", self.name(at), self.value(at, empties, &mut placeholders));
        let changes = positions.iter().filter(|at| !key.contains(at)).map(&mut equation).join(", ");
        format!("UPDATE {} SET {changes} WHERE {}", qualified(&self.table), key.iter().map(equation).join(" AND "))
    }
}
