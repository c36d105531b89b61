//! The objects of a schema that a load switches, and the check that stands for switching a key on.

use dbsubset_backend_sql::{quote, violation_queries};
use dbsubset_engine::Notice;
use dbsubset_engine::backend::{Definition, Direction, KeyFacts, Link, Object, ObjectKind, SchemaPlan, Violation};
use dbsubset_model::{KeyEnd, KeyId, TableName};
use itertools::Itertools;
use rusqlite::Connection;

use crate::catalogue::{Entry, Module, Schema};
use crate::error::Outcome;
use crate::snapshot::Snapshot;
use crate::value::neutral;

impl Schema {
    fn object(&self, kind: ObjectKind, entry: &Entry) -> Object {
        let table = self.catalogue.find(&TableName::bare(&entry.table)).map(|table| self.catalogue.name(table).clone());
        let off = format!("DROP {} IF EXISTS main.{}", entry.kind.to_ascii_uppercase(), quote(&entry.name));
        Object::new(kind, table, &entry.name, Definition { on: entry.sql.clone(), off })
    }

    fn all_keys(&self) -> impl Iterator<Item = (&KeyEnd, &TableName, Option<KeyId>)> {
        let declared =
            self.catalogue.keys().map(|(id, key)| (&key.child, self.catalogue.name(key.parent.relation), Some(id)));
        declared.chain(self.catalogue.dangling_keys().iter().map(|key| (&key.child, &key.parent, None)))
    }

    fn key_facts(&self, child: &KeyEnd, parent: &TableName) -> KeyFacts {
        let (table, columns) = (self.catalogue.name(child.relation).clone(), self.catalogue.column_names(child));
        // SQLite enforces keys only on request, so it vouches for none.
        KeyFacts { child: table, columns, parent: parent.clone(), valid: false }
    }

    /// Indexes, triggers and keys. A load does not enforce keys, so switching one on is checking it.
    pub(crate) fn switchable(&self) -> Vec<Object> {
        let kind = |entry: &Entry| match entry.kind.as_str() {
            "index" => Some(ObjectKind::Index),
            "trigger" => Some(ObjectKind::Trigger),
            _ => None,
        };
        let mut objects = self.entries.iter().filter_map(|entry| Some(self.object(kind(entry)?, entry))).collect_vec();
        objects.extend(self.all_keys().map(|(child, parent, _)| key_check(self.key_facts(child, parent))));
        objects
    }
}

pub(crate) fn key_check(facts: KeyFacts) -> Object {
    let check =
        Definition { on: format!("PRAGMA main.foreign_key_check({})", quote(&facts.child.name)), off: String::new() };
    let mut object = Object::new(
        ObjectKind::ForeignKey,
        Some(facts.child.clone()),
        format!("({}) to {}", facts.columns.join(", "), facts.parent),
        check,
    );
    object.key = Some(facts);
    object
}

impl Snapshot {
    pub(crate) fn plan_schema(&self) -> SchemaPlan {
        let schema = &self.schema;
        let header = Definition { on: self.header.clone(), off: String::new() };
        let mut plan =
            SchemaPlan { objects: vec![Object::new(ObjectKind::Schema, None, "header", header)], notices: Vec::new() };
        for entry in schema.entries.iter().filter(|entry| matches!(entry.kind.as_str(), "table" | "view")) {
            let left_out = |object, reason: &str| Notice::LeftOut { object, reason: reason.to_owned() };
            match schema.modules.get(&entry.name) {
                Some(Module::Unavailable(reason)) => {
                    plan.notices.push(left_out(format!("virtual table {}", entry.name), reason));
                    continue;
                }
                Some(Module::Contentless) => {
                    plan.notices.push(left_out(
                        format!("the entries of {}", entry.name),
                        "a contentless index can be neither read nor rebuilt",
                    ));
                }
                _ => {}
            }
            let mut object = schema.object(ObjectKind::Schema, entry);
            object.definition.on.extend(self.table_options.get(&entry.name).cloned());
            plan.objects.push(object);
        }
        plan.objects.extend(schema.switchable());
        plan
    }
}

/// Runs SQLite's own check on each table, and looks at single keys only where that finds fault.
pub(crate) fn check_keys(db: &Connection, keys: &[Object]) -> Outcome<Vec<Violation>> {
    let mut suspects = Vec::new();
    for key in keys.iter().unique_by(|key| &key.table) {
        match db.prepare(&key.definition.on).and_then(|mut check| check.exists([])) {
            Ok(false) => {}
            // The check refuses a key to columns that are not unique.
            Err(error) if !error.to_string().contains("foreign key mismatch") => return Err(error.into()),
            _ => suspects.push(&key.table),
        }
    }
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let schema = Schema::read(db)?;
    let wanted =
        keys.iter().filter(|key| suspects.contains(&&key.table)).filter_map(|key| key.key.as_ref()).collect_vec();
    let mut violations = Vec::new();
    for (child, parent, id) in schema.all_keys() {
        let key = schema.key_facts(child, parent);
        if wanted.contains(&&key) {
            let link = id.map(|id| Link::along(&schema.catalogue, id, Direction::Up));
            let [count, values] = violation_queries(&schema, child, link.as_ref());
            let rows = db.query_row(&count, [], |row| row.get::<_, i64>(0))?.cast_unsigned();
            if rows > 0 {
                let values = db
                    .prepare(&values)?
                    .query_map([], |row| Ok(neutral(row.get_ref(0)?).to_string()))?
                    .try_collect()?;
                violations.push(Violation { key, rows, values });
            }
        }
    }
    Ok(violations)
}
