//! Finds rows by a user's predicate or by tuples of values.

use dbsubset_backend_sql::{Dialect, Template};
use dbsubset_engine::Error;
use dbsubset_engine::backend::{Filter, RowId, Value};
use dbsubset_model::Relation;
use itertools::Itertools;
use rusqlite::{Connection, params_from_iter};

use crate::error::{Outcome, message};
use crate::follow::for_each_row;
use crate::snapshot::Snapshot;
use crate::value::Bound;

const TUPLES: &str = "temp.dbsubset_tuples";

impl Snapshot {
    /// Fails unless the predicate is one expression with just that many parameters.
    pub(crate) fn check_predicate(
        &self,
        db: &Connection,
        relation: Relation,
        predicate: &str,
        parameters: usize,
    ) -> Outcome<()> {
        let refuse = |cause: String| {
            Error::invalid(format!("the predicate is not valid: {cause}"))
                .advise("Write one condition, as it would follow WHERE.")
        };
        let bracketed = self.schema.condition(relation.table, Filter::Predicate(predicate), "");
        for form in [predicate, &bracketed] {
            if db
                .prepare(&self.schema.unbracketed(relation, form))
                .map_err(|error| refuse(message(&error)))?
                .parameter_count()
                != parameters
            {
                return Err(refuse("it holds a placeholder that has no value".to_owned()).into());
            }
        }
        Ok(())
    }

    /// Many tuples go into a temporary table, so that SQLite can make an index for the join if there is none.
    pub(crate) fn lookup(
        &self,
        db: &Connection,
        relation: Relation,
        template: &Template,
        tuples: Vec<Vec<Value>>,
        mut each: impl FnMut(usize, RowId) -> Outcome<()>,
    ) -> Outcome<()> {
        let (schema, table, width) = (&self.schema, relation.table, template.names.len());
        let numbered = template.render(|at| format!("?{}", at + 1));
        self.check_predicate(db, relation, &numbered, width)?;
        let alias = schema.own_alias(relation);
        let (id, rows) = (schema.row_id(table, &alias), format!("{} {alias}", schema.relation(relation)));
        let condition = |predicate: &str| schema.condition(table, Filter::Predicate(predicate), &alias);
        if let [tuple] = &tuples[..] {
            let mut query = db.prepare(&format!("SELECT {id} FROM {rows} WHERE {}", condition(&numbered)))?;
            let mut found = query.query(params_from_iter(tuple.iter().cloned().map(Bound)))?;
            while let Some(row) = found.next()? {
                each(0, self.ids.read(table, row, 0)?)?;
            }
            return Ok(());
        }
        let columns = (0..width).map(|at| format!(", dbsubset_{at}")).join("");
        db.execute_batch(&format!("DROP TABLE IF EXISTS {TUPLES}; CREATE TABLE {TUPLES} (dbsubset_position INTEGER PRIMARY KEY{columns}) WITHOUT ROWID"))?;
        let mut insert = db.prepare(&format!("INSERT INTO {TUPLES} VALUES (?{})", ", ?".repeat(width)))?;
        for (position, tuple) in (0..).zip(tuples) {
            insert.execute(params_from_iter([Value::Integer(position)].into_iter().chain(tuple).map(Bound)))?;
        }
        // With `+` a value has no affinity, and takes that of the column as a parameter would.
        let on = condition(&template.render(|at| format!("(+dbsubset_{at})")));
        let query = format!("SELECT dbsubset_position, {id} FROM {TUPLES} CROSS JOIN {rows} WHERE {on}");
        for_each_row(db, &query, None, |row| each(row.get::<_, u32>(0)? as usize, self.ids.read(table, row, 1)?))
    }
}
