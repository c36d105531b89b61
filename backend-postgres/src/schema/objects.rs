//! Turns the entries of a dump into objects, and says which of them may be created side by side.

use std::collections::HashMap;

use dbsubset_engine::backend::{Definition, Object, ObjectKind};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::archive::Entry;
use crate::catalogue::Schema;

/// Entries that must run in order share a transaction up to this many, which keeps its locks few.
const RUN_LENGTH: usize = 100;

/// Entries that run in order, in one transaction.
struct Group {
    kind: ObjectKind,
    stage: u32,
    /// Whether other groups may share its stage.
    parallel: bool,
    table: Option<TableName>,
    entries: Vec<Entry>,
}

#[derive(Default)]
struct Grouping {
    groups: Vec<Group>,
    /// The group of each entry, and whether that entry is a table.
    placed: HashMap<i64, (usize, bool)>,
    /// The latest group of each kind.
    latest: HashMap<ObjectKind, usize>,
}

impl Grouping {
    fn add(&mut self, entry: Entry, schema: &Schema) {
        let needed = entry.needs.iter().filter_map(|id| self.placed.get(id)).copied().collect_vec();
        let own_kind = match entry.kind.as_str() {
            _ if !entry.after_rows => ObjectKind::Schema,
            "INDEX" | "CONSTRAINT" => ObjectKind::Index,
            "INDEX ATTACH" | "CHECK CONSTRAINT" => ObjectKind::Constraint,
            "FK CONSTRAINT" => ObjectKind::ForeignKey,
            _ => ObjectKind::Trigger,
        };
        let kind = needed.iter().map(|&(group, _)| self.groups[group].kind).fold(own_kind, ObjectKind::max);
        let table = match entry.kind.as_str() {
            "TABLE" => schema.table_of(entry.object.1).cloned(),
            "FK CONSTRAINT" => {
                schema.keys.get(&entry.object.1).map(|(child, ..)| schema.catalogue[child.table()].name.clone())
            }
            _ => None,
        };
        let table = table.or_else(|| entry.needs.iter().find_map(|id| self.table_created_by(*id, schema)));
        let stands_alone = match entry.kind.as_str() {
            // Inheriting or attaching locks the parent, in any order.
            "TABLE" => !needed.iter().any(|&(_, is_table)| is_table),
            "SEQUENCE" | "SEQUENCE OWNED BY" => true,
            // Before version 15, the entry that sets a partition's trigger does not say that it needs its table's.
            "TRIGGER" => table
                .as_ref()
                .and_then(|it| schema.catalogue.find(it))
                .is_some_and(|it| !schema.layout(it.table).is_partitioned()),
            _ => kind == own_kind && matches!(kind, ObjectKind::Index | ObjectKind::ForeignKey),
        };
        let latest = self.latest.get(&kind).copied();
        let stage = latest.map_or(0, |group| self.groups[group].stage);
        let same_kind = needed
            .iter()
            .map(|&(group, _)| group)
            .filter(|&group| self.groups[group].kind == kind)
            .unique()
            .collect_vec();
        let in_stage = same_kind.iter().copied().filter(|&group| self.groups[group].stage == stage).collect_vec();
        let open = |group: &usize| self.groups[*group].parallel == stands_alone;
        let (joined, stage) = match (&in_stage[..], latest.filter(open)) {
            // A comment goes with the last thing that it needs.
            _ if entry.kind == "COMMENT" && !same_kind.is_empty() => (same_kind.iter().copied().max(), stage),
            (&[one], Some(_)) if stands_alone && kind == ObjectKind::Schema => (Some(one), stage),
            ([], Some(_)) if stands_alone => (None, stage),
            (_, Some(run)) if !stands_alone && self.groups[run].entries.len() < RUN_LENGTH => (Some(run), stage),
            _ => (None, stage + 1),
        };
        let group = joined.unwrap_or_else(|| {
            self.groups.push(Group {
                kind,
                stage,
                parallel: stands_alone,
                table: table.filter(|_| stands_alone),
                entries: Vec::new(),
            });
            self.latest.insert(kind, self.groups.len() - 1);
            self.groups.len() - 1
        });
        self.placed.insert(entry.id, (group, entry.kind == "TABLE"));
        self.groups[group].entries.push(entry);
    }

    /// The table that a placed entry creates, or creates a partition of.
    fn table_created_by(&self, id: i64, schema: &Schema) -> Option<TableName> {
        let &(group, _) = self.placed.get(&id).filter(|(_, is_table)| *is_table)?;
        schema.table_of(self.groups[group].entries.iter().find(|entry| entry.id == id)?.object.1).cloned()
    }
}

pub(super) fn from_entries(entries: Vec<Entry>, schema: &Schema) -> Vec<Object> {
    let mut grouping = Grouping::default();
    entries.into_iter().for_each(|entry| grouping.add(entry, schema));
    grouping.groups.into_iter().map(|group| object(group, schema)).collect()
}

fn object(group: Group, schema: &Schema) -> Object {
    let first = &group.entries[0];
    let on = group.entries.iter().map(|entry| entry.create.as_str()).join("\n");
    let off = if group.kind == ObjectKind::Schema {
        group.entries.iter().rev().filter_map(removal).join("\n")
    } else {
        String::new()
    };
    let key = schema.key_facts(first.object.1).filter(|_| first.kind == "FK CONSTRAINT" && group.parallel);
    // The tag of a constraint or trigger starts with its table's name.
    let family = group
        .table
        .iter()
        .filter_map(|table| schema.catalogue.find(table))
        .flat_map(|it| schema.layout(it.table).family());
    let own_name = family
        .filter(|_| first.kind != "INDEX")
        .find_map(|class| first.tag.strip_prefix(&class.name)?.strip_prefix(' '));
    let label = own_name.unwrap_or(&first.tag).to_owned();
    let mut object =
        Object::new(group.kind, group.table, format!("{}.{}", first.schema, first.tag), Definition { on, off });
    (object.label, object.stage, object.shares_table, object.key) = (label, group.stage, first.kind == "INDEX", key);
    object
}

/// Drops an object that may not exist. Defaults and constraints go with their tables.
fn removal(entry: &Entry) -> Option<String> {
    let keyword = match entry.kind.as_str() {
        "SHELL TYPE" => "TYPE",
        kind => kind,
    };
    let name = entry.drop.trim_end().strip_suffix(';')?.strip_prefix("DROP ")?.strip_prefix(keyword)?;
    Some(format!("DROP {keyword} IF EXISTS{} CASCADE;", name.strip_suffix(" CASCADE").unwrap_or(name)))
}
