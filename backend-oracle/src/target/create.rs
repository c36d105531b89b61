//! Spells definitions as the objects that create them. No tablespace, storage option or grant comes along.

use std::collections::{BTreeSet, HashSet};

use dbsubset_backend_sql::{qualified, quote, quoted_list, timing_clause};
use dbsubset_engine::backend::{Definition, KeyAction, Object, ObjectKind};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::objects::{key_facts, object, state, strict_identity};
use crate::dictionary::{
    ALWAYS, BY_DEFAULT, ColumnDef, Constraint, Dictionary, IndexDef, Rule, Sequence, Supply, TableDef, owner,
};
use crate::site::Site;

/// The order among the objects of kind `Schema`.
const SEQUENCES: u32 = 0;
const TABLES: u32 = 1;
const GRANTS: u32 = 2;

/// The order among those of kind `Index`. A key adopts any index that starts with its columns.
const ADOPTED: u32 = 0;
const KEYS: u32 = 1;
const OTHER_INDEXES: u32 = 2;

/// Fails unless the user can create `wanted` beside what `present` lists. An undo would drop a namesake.
pub(crate) fn check_room(wanted: &Dictionary, present: &Dictionary, site: &Site) -> Result<()> {
    for schema in wanted.tables.iter().map(|table| owner(&table.name)).unique() {
        let advice = format!("To load into {0}, add `--map-schema {schema} {0}`.", site.home);
        if !site.schemas.iter().any(|it| it == schema) {
            return Err(Error::refused(format!("it has no user {schema}")).advise(format!("Create it. {advice}")));
        }
        let any = ["CREATE ANY TABLE", "CREATE ANY INDEX", "ALTER ANY TABLE", "INSERT ANY TABLE", "DROP ANY TABLE"];
        let reading = (!site.may_read_all(schema)).then_some("SELECT ANY TABLE");
        let missing = any.into_iter().filter(|privilege| !site.may(privilege, schema)).chain(reading).join(", ");
        if !missing.is_empty() {
            let message = format!("{} cannot create the tables of {schema} without {missing}", site.user);
            return Err(Error::new(ErrorKind::Denied, message).advise(format!("Load as {schema}. {advice}")));
        }
    }
    if let Some((parent, _)) = grants(wanted).into_iter().find(|(_, grantee)| *grantee == site.user) {
        let message = format!("{} needs REFERENCES on {parent}, and no user may grant that to itself", site.user);
        let advice = "Load as a user that owns none of the tables, or create them first.";
        return Err(Error::new(ErrorKind::Denied, message).advise(advice));
    }
    let sequences = present.sequences.iter().map(|it| &it.name);
    let taken: HashSet<_> = present
        .tables
        .iter()
        .map(|it| &it.name)
        .chain(present.others.iter().map(|it| &it.0))
        .chain(sequences)
        .collect();
    match wanted.tables.iter().find(|table| taken.contains(&table.name)) {
        Some(table) => Err(Error::refused("something else has this name").in_table(&table.name).advise("Drop that.")),
        None => Ok(()),
    }
}

/// Each parent in another schema, and the owner of its child, who needs REFERENCES on it whoever adds the key.
fn grants(wanted: &Dictionary) -> BTreeSet<(&TableName, &str)> {
    let keys =
        wanted.tables.iter().flat_map(|table| table.foreign_keys().map(|(_, to)| (&to.table, owner(&table.name))));
    keys.filter(|(parent, grantee)| owner(parent) != *grantee).collect()
}

/// Everything that gives a target the tables of `wanted`, and those of its sequences that `present` lacks.
pub(crate) fn objects(wanted: &Dictionary, present: &Dictionary) -> Vec<Object> {
    let bare = |stage, name: &TableName, on, off| {
        let mut object = Object::new(ObjectKind::Schema, None, name.to_string(), Definition { on, off });
        (object.stage, object.table) = (stage, (stage != SEQUENCES).then(|| name.clone()));
        object
    };
    let mut objects = Vec::new();
    for sequence in wanted.sequences.iter().filter(|it| !it.is_of_identity() && present.sequence(&it.name).is_none()) {
        let name = qualified(&sequence.name);
        let (on, off) = (format!("CREATE SEQUENCE {name} {}", options(sequence)), format!("DROP SEQUENCE {name}"));
        objects.push(bare(SEQUENCES, &sequence.name, on, off));
    }
    for table in &wanted.tables {
        let drop = format!("DROP TABLE {} CASCADE CONSTRAINTS PURGE", qualified(&table.name));
        objects.push(bare(TABLES, &table.name, create_table(table, wanted), drop));
        objects.extend(constraints(table).chain(indexes(table)).chain(strict_identity(table)));
    }
    for (parent, grantee) in grants(wanted) {
        let on = format!("GRANT REFERENCES ON {} TO {}", qualified(parent), quote(grantee));
        let mut grant = bare(GRANTS, parent, on, String::new());
        grant.name = format!("references from {grantee}");
        objects.push(grant);
    }
    objects
}

pub(super) fn options(sequence: &Sequence) -> String {
    let Sequence { min, max, step, cache, cycles, .. } = sequence;
    let cache = if *cache > 1 { format!("CACHE {cache}") } else { "NOCACHE".to_owned() };
    format!("INCREMENT BY {step} MINVALUE {min} MAXVALUE {max} {cache} {}CYCLE", if *cycles { "" } else { "NO" })
}

fn create_table(table: &TableDef, wanted: &Dictionary) -> String {
    let column = |column: &ColumnDef| {
        let supply = match &column.supply {
            Supply::Nothing => String::new(),
            Supply::Default { sql, on_null } => {
                format!(" DEFAULT {}{}", if *on_null { "ON NULL " } else { "" }, ended(sql))
            }
            Supply::Virtual(sql) => format!(" GENERATED ALWAYS AS ({}) VIRTUAL", ended(sql)),
            Supply::Identity { mode, .. } => {
                let sequence = column.sequence(owner(&table.name)).and_then(|name| wanted.sequence(&name));
                let options = sequence.map(|sequence| format!(" ({})", options(sequence))).unwrap_or_default();
                format!(" GENERATED {} AS IDENTITY{options}", if *mode == ALWAYS { BY_DEFAULT } else { mode })
            }
        };
        let visibility = if column.is_invisible { " INVISIBLE" } else { "" };
        let rule = if column.nullable { "" } else { " NOT NULL" };
        format!("{} {}{visibility}{supply}{rule}", quote(&column.name), column.data_type.declared)
    };
    let key = table.primary_key().filter(|_| table.is_index_organized).map(clause);
    // Without an overflow segment, a row could be no longer than half a block.
    let organization = if key.is_some() { " ORGANIZATION INDEX OVERFLOW" } else { "" };
    let parts = table.columns.iter().map(column).chain(key).join(",\n  ");
    format!("CREATE TABLE {} (\n  {parts}\n){organization}", qualified(&table.name))
}

/// An expression from the dictionary, which may end in a comment.
fn ended(sql: &str) -> String {
    if sql.contains("--") { format!("{sql}\n") } else { sql.to_owned() }
}

fn clause(constraint: &Constraint) -> String {
    let name = if constraint.is_named { format!("CONSTRAINT {} ", quote(&constraint.name)) } else { String::new() };
    let columns = quoted_list(&constraint.columns);
    let rule = match &constraint.rule {
        Rule::Primary => format!("PRIMARY KEY ({columns})"),
        Rule::Unique => format!("UNIQUE ({columns})"),
        Rule::Check(condition) => format!("CHECK ({})", ended(condition)),
        Rule::References(parent) => {
            let action = match parent.on_delete {
                KeyAction::Refuse | KeyAction::Restrict | KeyAction::SetDefault => "",
                KeyAction::Cascade => " ON DELETE CASCADE",
                KeyAction::SetNull => " ON DELETE SET NULL",
            };
            let (table, far) = (qualified(&parent.table), quoted_list(&parent.columns));
            format!("FOREIGN KEY ({columns}) REFERENCES {table} ({far}){action}")
        }
    };
    format!("{name}{rule}{}", timing_clause(constraint.timing))
}

// These objects go with their table, so none needs a statement that switches it off.
fn constraints(table: &TableDef) -> impl Iterator<Item = Object> {
    let later = table.constraints.iter().filter(|it| !(table.is_index_organized && it.rule == Rule::Primary));
    later.map(|constraint| {
        let on = format!("ALTER TABLE {} ADD {}{}", qualified(&table.name), clause(constraint), state(constraint));
        let (kind, key) = match &constraint.rule {
            Rule::Primary | Rule::Unique => (ObjectKind::Index, None),
            Rule::Check(_) => (ObjectKind::Constraint, None),
            Rule::References(parent) => (ObjectKind::ForeignKey, Some(key_facts(&table.name, constraint, parent))),
        };
        let mut object = object(kind, &table.name, &constraint.name, on, String::new());
        (object.key, object.supports_keys) = (key, kind == ObjectKind::Index);
        object.stage = if kind == ObjectKind::Index { KEYS } else { 0 };
        object
    })
}

fn indexes(table: &TableDef) -> impl Iterator<Item = Object> {
    // Oracle refuses a second index on the same columns, and gives each key its own unless it finds one.
    let keys = table.constraints.iter().filter(|it| it.is_enabled && matches!(it.rule, Rule::Primary | Rule::Unique));
    let mut covered: HashSet<&Vec<String>> = keys.clone().map(|key| &key.columns).collect();
    let is_adopted = move |index: &IndexDef| {
        let is_usual = |key: &Constraint| key.columns == index.columns && (index.is_unique || key.is_deferrable());
        keys.clone().any(|key| key.index.as_ref() == Some(&index.name.name) && !is_usual(key))
    };
    let wanted = table.indexes.iter().filter(|it| it.is_plain() && table.positions(&it.columns).is_some());
    let wanted = wanted.map(move |index| (index, is_adopted(index)));
    wanted.filter(move |(index, is_adopted)| covered.insert(&index.columns) || *is_adopted).map(
        |(index, is_adopted)| {
            let manner = match index.kind.as_str() {
                "BITMAP" => "BITMAP ",
                _ if index.is_unique => "UNIQUE ",
                _ => "",
            };
            let (name, columns) = (qualified(&index.name), quoted_list(&index.columns));
            let on = format!("CREATE {manner}INDEX {name} ON {} ({columns})", qualified(&table.name));
            let mut object = object(ObjectKind::Index, &table.name, &index.name.to_string(), on, String::new());
            (object.label, object.stage) = (index.name.name.clone(), if is_adopted { ADOPTED } else { OTHER_INDEXES });
            object
        },
    )
}
