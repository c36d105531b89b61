//! What can be switched off in a table, each with the statement that brings back the very state it has.

use std::collections::HashSet;

use dbsubset_backend_sql::{qualified, quote};
use dbsubset_engine::backend::{Definition, KeyFacts, Object, ObjectKind};
use dbsubset_model::TableName;

use crate::dictionary::{ALWAYS, BY_DEFAULT, Constraint, Parent, Rule, Supply, TableDef, owner};
use crate::site::Site;

/// The tables on which the user has been granted ALTER.
pub(super) const ALTERABLE: &str = "SELECT table_schema, table_name FROM all_tab_privs WHERE privilege = 'ALTER'";

/// The end of a statement that checks the rows as it enables a constraint, and of one that does not.
pub(super) const CHECKED: &str = " ENABLE VALIDATE";
pub(super) const UNCHECKED: &str = " ENABLE NOVALIDATE";

pub(super) fn state(constraint: &Constraint) -> String {
    let state = match constraint {
        Constraint { is_enabled: false, .. } => " DISABLE",
        Constraint { is_validated: true, .. } => CHECKED,
        _ => UNCHECKED,
    };
    format!("{}{state}", if constraint.is_relied_on { " RELY" } else { "" })
}

pub(super) fn object(kind: ObjectKind, table: &TableName, name: &str, on: String, off: String) -> Object {
    Object::new(kind, Some(table.clone()), name, Definition { on, off })
}

pub(super) fn key_facts(table: &TableName, key: &Constraint, parent: &Parent) -> KeyFacts {
    KeyFacts { child: table.clone(), columns: key.columns.clone(), parent: parent.table.clone(), valid: key.holds() }
}

pub(super) fn set_identity(table: &TableName, column: &str, mode: &str, options: &str) -> String {
    format!("ALTER TABLE {} MODIFY ({} GENERATED {mode} AS IDENTITY{options})", qualified(table), quote(column))
}

/// The refusal of an identity column to take given values, if the table has one that does.
///
/// It counts as a trigger, so that it is off in a merge too, where constraints stay on.
pub(super) fn strict_identity(table: &TableDef) -> Option<Object> {
    let column = table.columns.iter().find(|it| matches!(it.supply, Supply::Identity { mode: ALWAYS, .. }))?;
    let [on, off] = [ALWAYS, BY_DEFAULT].map(|mode| set_identity(&table.name, &column.name, mode, ""));
    let mut identity = object(ObjectKind::Trigger, &table.name, &format!("identity {}", column.name), on, off);
    identity.label = column.name.clone();
    Some(identity)
}

/// The objects of a table that are on. `alterable` holds the result of [`ALTERABLE`].
pub(crate) fn switchable(table: &TableDef, site: &Site, alterable: &HashSet<TableName>) -> Vec<Object> {
    let lacking = |privilege: &str, schema: &str| {
        (!site.may(privilege, schema))
            .then(|| format!("{} may not alter it: load as {schema}, or GRANT {privilege}", site.user))
    };
    let mut objects: Vec<Object> = strict_identity(table).into_iter().collect();
    for constraint in table.constraints.iter().filter(|constraint| constraint.is_enabled) {
        let alter = format!("ALTER TABLE {} MODIFY CONSTRAINT {}", qualified(&table.name), quote(&constraint.name));
        let (on, off) = (format!("{alter}{}", state(constraint)), format!("{alter} DISABLE"));
        let mut found = object(ObjectKind::Constraint, &table.name, &constraint.name, on, off);
        match &constraint.rule {
            Rule::References(parent) => {
                (found.kind, found.key) = (ObjectKind::ForeignKey, Some(key_facts(&table.name, constraint, parent)));
            }
            // The source may have old rows that break it too.
            Rule::Check(_) if !constraint.is_validated => {}
            _ => continue,
        }
        found.obstacle = (table.partitioning_key.as_ref() == Some(&constraint.name))
            .then(|| "its table is partitioned by it, so Oracle cannot disable it".to_owned());
        objects.push(found);
    }
    let unalterable = lacking("ALTER ANY TABLE", owner(&table.name)).filter(|_| !alterable.contains(&table.name));
    objects.iter_mut().for_each(|object| object.obstacle = object.obstacle.take().or(unalterable.clone()));

    let mut elsewhere = |kind, name: &TableName, noun: &str, [on, off]: [&str; 2]| {
        let [on, off] = [on, off].map(|verb| format!("ALTER {noun} {} {verb}", qualified(name)));
        let mut found = object(kind, &table.name, &name.to_string(), on, off);
        (found.label, found.obstacle) = (name.name.clone(), lacking(&format!("ALTER ANY {noun}"), owner(name)));
        objects.push(found);
    };
    // An insert fails on a unique index that is unusable, and a domain index has a life of its own.
    for index in &table.indexes {
        let is_ordinary = index.kind.contains("NORMAL") || index.kind.contains("BITMAP");
        if is_ordinary && !index.is_unique && index.status == "VALID" && !table.backs_a_key(index) {
            elsewhere(ObjectKind::Index, &index.name, "INDEX", ["REBUILD", "UNUSABLE"]);
        }
    }
    for (trigger, _) in table.triggers.iter().filter(|(_, is_enabled)| *is_enabled) {
        elsewhere(ObjectKind::Trigger, trigger, "TRIGGER", ["ENABLE", "DISABLE"]);
    }
    objects
}
