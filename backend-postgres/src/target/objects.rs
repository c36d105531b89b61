//! Lists and switches the keys, indexes and triggers of a target.

use dbsubset_backend_sql::{Flavour, statements, violation_queries};
use dbsubset_engine::backend::{Definition, Direction, KeyFacts, Link, Object, ObjectKind, Violation};
use dbsubset_engine::{ErrorKind, Result};
use dbsubset_model::{SchemaScope, Switch};
use itertools::Itertools;
use serde::Deserialize;

use super::tables::{lift_row_security, list_hiding};
use crate::catalogue::{Role, Schema};
use crate::session::{Session, json};
use crate::types::Oid;

#[derive(Deserialize)]
struct ObjectRow {
    kind: ObjectKind,
    oid: Oid,
    relation: Option<Oid>,
    name: String,
    label: String,
    switch_on: String,
    switch_off: String,
    obstacle: Option<String>,
    shares_table: bool,
    supports_keys: bool,
}

impl Schema {
    pub(crate) fn key_facts(&self, key: Oid) -> Option<KeyFacts> {
        let (child, parent, valid) = self.keys.get(&key)?;
        let (table, columns) = (self.catalogue.name(child.relation).clone(), self.catalogue.column_names(child));
        Some(KeyFacts { child: table, columns, parent: parent.clone(), valid: *valid })
    }
}

/// Reads a target's tables, and its objects with every name in full.
pub(super) async fn read(session: &mut Session) -> Result<(Schema, Vec<Object>)> {
    let mut answers =
        session.ask(format!("{} {}", Schema::queries(), json(include_str!("../sql/objects.sql")))).await?;
    let schema = Schema::parse(&mut answers, &SchemaScope::default(), Role::Target)?;
    let object = |row: ObjectRow| {
        // The tables of extensions are not in the catalogue, and their objects are not ours to switch.
        let table = row.relation.map_or(Some(None), |oid| schema.table_of(oid).cloned().map(Some))?;
        let mut object = Object::new(row.kind, table, row.name, Definition { on: row.switch_on, off: row.switch_off });
        (object.obstacle, object.shares_table, object.supports_keys) =
            (row.obstacle, row.shares_table, row.supports_keys);
        object.label = row.label;
        object.key = schema.key_facts(row.oid).filter(|_| row.kind == ObjectKind::ForeignKey);
        Some(object)
    };
    let objects = answers.many()?.into_iter().filter_map(object).collect();
    Ok((schema, objects))
}

pub(super) async fn toggle(session: &mut Session, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
    let definitions = objects.iter().map(|object| &object.definition);
    let script =
        definitions.map(|definition| if switch == Switch::On { &definition.on } else { &definition.off }).join("\n");
    let keys =
        objects.iter().filter(|_| switch == Switch::On).filter_map(|object| Some((object, object.key.as_ref()?)));
    // The server does not check a key that is added as NOT VALID.
    let mut unchecked_keys =
        keys.filter(|(object, _)| object.definition.on.contains(" NOT VALID")).map(|(_, key)| key).collect_vec();
    match session.run_atomically(&script).await {
        Err(error) if error.kind() == ErrorKind::BrokenKey => {
            for object in objects {
                match (session.run_atomically(&object.definition.on).await, &object.key) {
                    (Err(error), Some(key)) if error.kind() == ErrorKind::BrokenKey => {
                        // Before version 18 a partitioned table takes no such key, and the load cannot stay.
                        session.run_atomically(&unchecked(&object.definition.on)?).await.map_err(|_| error)?;
                        unchecked_keys.push(key);
                    }
                    (result, _) => result?,
                }
            }
        }
        result => result?,
    }
    if unchecked_keys.is_empty() { Ok(Vec::new()) } else { find_violations(session, &unchecked_keys).await }
}

fn unchecked(definition: &str) -> Result<String> {
    let statements = statements(definition, Flavour::Postgres)?;
    Ok(statements
        .iter()
        .map(|it| format!("{}{};", it.sql, if it.sql.starts_with("ALTER") { " NOT VALID" } else { "" }))
        .join(""))
}

async fn find_violations(session: &mut Session, keys: &[&KeyFacts]) -> Result<Vec<Violation>> {
    #[derive(Deserialize)]
    struct Found {
        rows: u64,
        keys: Vec<String>,
    }
    let schema = Schema::parse(
        &mut session.ask_and_roll_back(&Schema::queries()).await?,
        &SchemaScope::default(),
        Role::Target,
    )?;
    let (catalogue, mut violations) = (&schema.catalogue, Vec::new());
    for &key in keys {
        let is_child =
            |child: &_| catalogue.column_names(child) == key.columns && *catalogue.name(child.relation) == key.child;
        let twin =
            catalogue.keys().find(|(_, it)| is_child(&it.child) && catalogue[it.parent.table()].name == key.parent);
        // The parent may be an extension's table, whose rows we do not look at.
        let mut found = Found { rows: key.valid.into(), keys: Vec::new() };
        if let Some((id, twin)) = twin {
            let [count, values] =
                violation_queries(&schema, &twin.child, Some(&Link::along(catalogue, id, Direction::Up)));
            let query = format!(
                "SELECT rows, CASE rows WHEN 0 THEN '{{}}' ELSE ARRAY({values}) END AS keys FROM ({count}) counted (rows)"
            );
            let relations = [twin.child.relation, twin.parent.relation];
            found = session
                .ask_and_roll_back(&(lift_row_security(list_hiding(&schema, &relations)) + &json(&query)))
                .await?
                .one()?;
        }
        violations.extend((found.rows > 0).then(|| Violation {
            key: key.clone(),
            rows: found.rows,
            values: found.keys,
        }));
    }
    Ok(violations)
}
