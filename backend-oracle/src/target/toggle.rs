//! Switches objects. Each of these statements commits.

use dbsubset_backend_sql::{qualified, quote};
use dbsubset_engine::backend::{KeyFacts, Object, ObjectKind, Violation};
use dbsubset_engine::{Error, Result};
use dbsubset_model::Switch;
use itertools::Itertools;

use super::objects::{CHECKED, UNCHECKED};
use crate::dictionary::{Dictionary, owner};
use crate::error::{NO_SUCH_SEQUENCE, NO_SUCH_TABLE, ORPHANS_FOUND, number, unless};
use crate::session::Session;

pub(super) fn toggle(db: &Session, switch: Switch, object: &Object) -> Result<Option<Violation>> {
    let sql = if switch == Switch::On { &object.definition.on } else { &object.definition.off };
    if sql.is_empty() {
        return Ok(None);
    }
    match (db.run(sql), &object.key, sql.strip_suffix(CHECKED)) {
        // It may never have been created.
        (outcome, ..) if switch == Switch::Off && object.kind == ObjectKind::Schema => {
            unless(NO_SUCH_SEQUENCE, unless(NO_SUCH_TABLE, outcome)).map(|()| None)
        }
        (Err(error), Some(key), Some(start)) if number(&error) == Some(ORPHANS_FOUND) => {
            db.run(&format!("{start}{UNCHECKED}"))?;
            find_violation(db, key)
        }
        // Oracle does not check a key that is enabled without validation.
        (Ok(()), Some(key), _) if sql.ends_with(UNCHECKED) => find_violation(db, key),
        (outcome, ..) => outcome.map(|()| None).map_err(|error| error.during(&object.label)),
    }
}

fn find_violation(db: &Session, key: &KeyFacts) -> Result<Option<Violation>> {
    let dictionary = Dictionary::read(db, &[owner(&key.child).to_owned()])?;
    let mut keys = dictionary.tables.iter().filter(|table| table.name == key.child).flat_map(|it| it.foreign_keys());
    let (_, parent) = keys
        .find(|(found, parent)| found.columns == key.columns && parent.table == key.parent)
        .ok_or_else(|| Error::failed(format!("the key to {} has gone", key.parent)))?;
    let [count, values] = orphan_queries(key, &parent.columns);
    match db.count(&count)? {
        0 => Ok(None),
        rows => Ok(Some(Violation { key: key.clone(), rows, values: db.list(&values, &[])? })),
    }
}

/// Two queries on the rows that reference nothing: their number, and their distinct keys as text.
pub(crate) fn orphan_queries(key: &KeyFacts, parent_columns: &[String]) -> [String; 2] {
    let columns = key.columns.iter().map(|column| format!("c.{}", quote(column))).collect_vec();
    let rows = format!(
        "FROM {} c WHERE {} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {} p WHERE {})",
        qualified(&key.child),
        columns.join(" IS NOT NULL AND "),
        qualified(&key.parent),
        parent_columns.iter().zip(&columns).map(|(p, c)| format!("p.{} = {c}", quote(p))).join(" AND ")
    );
    let text = columns.iter().map(|column| format!("TO_CHAR({column})")).join(" || ', ' || ");
    [
        format!("SELECT COUNT(*) {rows}"),
        format!("SELECT DISTINCT {text} {rows} FETCH FIRST {} ROWS ONLY", Violation::MAX_VALUES),
    ]
}
