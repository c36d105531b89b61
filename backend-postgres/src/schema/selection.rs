//! Picks the entries of a dump that the target gets.

use std::collections::{HashMap, HashSet};

use dbsubset_backend_sql::quote;
use dbsubset_engine::{Error, ErrorKind, Notice, Result};
use itertools::Itertools;

use super::archive::Entry;
use super::baggage::{LEADS_BACK, LeftOut};
use super::room::Room;
use crate::source::Snapshot;

/// Entries about the dump or the database as a whole, and about rights.
const NOT_SCHEMA: [&str; 8] =
    ["ENCODING", "STDSTRINGS", "SEARCHPATH", "DATABASE", "DATABASE PROPERTIES", "ACL", "DEFAULT ACL", "SECURITY LABEL"];
/// The start of the kind of each entry that ties a database to others.
const TIES: [&str; 7] =
    ["PUBLICATION", "SUBSCRIPTION", "EVENT TRIGGER", "SERVER", "USER MAPPING", "FOREIGN TABLE", "FOREIGN DATA WRAPPER"];
/// The kinds whose names [`Room::taken`] lists.
const NAMED: [&str; 13] = [
    "TYPE",
    "SHELL TYPE",
    "DOMAIN",
    "FUNCTION",
    "PROCEDURE",
    "AGGREGATE",
    "VIEW",
    "MATERIALIZED VIEW",
    "SEQUENCE",
    "COLLATION",
    "OPERATOR",
    "TEXT SEARCH CONFIGURATION",
    "TEXT SEARCH DICTIONARY",
];

pub(super) fn select(
    entries: Vec<Entry>,
    source: &Snapshot,
    room: &Room,
    left_out: &LeftOut,
) -> Result<(Vec<Entry>, Vec<Notice>)> {
    let in_scope = |entry: &Entry| {
        let schema = if entry.kind == "SCHEMA" { &entry.tag } else { &entry.schema };
        schema.is_empty()
            || source.scope.admits(source.schema.catalogue.naming(), schema)
            || is_known_table(entry, source)
    };
    let mut notices = left_out.notices.clone();
    let mut dropped: HashSet<i64> = HashSet::new();
    for entry in &entries {
        let is_tie = TIES.iter().any(|tie| entry.kind.starts_with(tie));
        let reason = if is_tie { Some(LEADS_BACK) } else { left_out.reasons.get(&entry.object).map(String::as_str) };
        // A table that the catalogue lacks is newer than it: a Command's helper.
        let is_helper = entry.kind == "TABLE" && !is_known_table(entry, source);
        if reason.is_some()
            || is_helper
            || NOT_SCHEMA.contains(&entry.kind.as_str())
            || entry.needs.iter().any(|id| dropped.contains(id))
        {
            dropped.insert(entry.id);
        }
        if let Some(reason) = reason.filter(|_| in_scope(entry)) {
            notices.push(Notice::LeftOut {
                object: format!("{} {}", entry.kind.to_lowercase(), entry.tag),
                reason: reason.to_owned(),
            });
        }
    }
    let entries = entries.into_iter().filter(|entry| !dropped.contains(&entry.id)).collect_vec();
    let wanted = with_needs(&entries, in_scope);
    let mut entries =
        entries.into_iter().filter(|entry| wanted.contains(&entry.id) && !is_there(entry, room)).collect_vec();
    // The dump takes `public` for granted, and a target may have dropped it.
    entries.retain(|entry| !(entry.kind == "SCHEMA" && entry.tag == "public"));
    if !room.schemas.contains_key("public") && source.schema.server.schemas.iter().any(|schema| schema == "public") {
        let (create, drop) = ("CREATE SCHEMA public;".to_owned(), "DROP SCHEMA public;".to_owned());
        entries
            .insert(0, Entry { kind: "SCHEMA".to_owned(), tag: "public".to_owned(), create, drop, ..Entry::default() });
    }
    entries.iter().try_for_each(|entry| check_room(entry, room))?;
    Ok((entries, notices))
}

fn is_known_table(entry: &Entry, source: &Snapshot) -> bool {
    entry.kind == "TABLE" && source.schema.relations.contains_key(&entry.object.1)
}

/// The entries in the chosen schemas, the types and functions that they need from others, and what completes those.
fn with_needs(entries: &[Entry], in_scope: impl Fn(&Entry) -> bool) -> HashSet<i64> {
    let by_id: HashMap<i64, &Entry> = entries.iter().map(|entry| (entry.id, entry)).collect();
    let chosen_tables: HashSet<i64> =
        entries.iter().filter(|entry| entry.kind == "TABLE" && in_scope(entry)).map(|entry| entry.id).collect();
    // A partition in another schema comes with its table, and so do its indexes and keys.
    let is_part = |entry: &Entry| {
        (entry.after_rows || ["TABLE ATTACH", "DEFAULT"].contains(&entry.kind.as_str()))
            && entry.needs.iter().any(|id| chosen_tables.contains(id))
    };
    let mut open = entries
        .iter()
        .filter(|entry| entry.kind != "COMMENT" && (in_scope(entry) || is_part(entry)))
        .map(|entry| entry.id)
        .collect_vec();
    let mut wanted = HashSet::new();
    while let Some(id) = open.pop() {
        if wanted.insert(id) {
            open.extend(by_id.get(&id).iter().flat_map(|entry| &entry.needs));
        }
    }
    let is_on_wanted = |entry: &&Entry| {
        entry.kind == "COMMENT" && entry.needs.iter().all(|id| wanted.contains(id) || !by_id.contains_key(id))
    };
    let comments = entries.iter().filter(is_on_wanted).map(|entry| entry.id).collect_vec();
    wanted.extend(comments);
    wanted
}

/// Whether the target has this schema or extension, or this is a comment on one that it has and we do not own.
fn is_there(entry: &Entry, room: &Room) -> bool {
    let is_about = |kind: &str, name: &String| {
        [name.clone(), quote(name)].iter().any(|name| entry.tag == format!("{kind} {name}"))
    };
    match entry.kind.as_str() {
        "SCHEMA" => room.schemas.contains_key(&entry.tag),
        "EXTENSION" => room.extensions.contains_key(&entry.tag),
        // A host may install an extension in another role's name, and it brings its own comment anyway.
        "COMMENT" if entry.tag.starts_with("EXTENSION ") => true,
        "COMMENT" if entry.tag.starts_with("DATABASE ") => true,
        "COMMENT" => room.schemas.iter().any(|(name, rights)| !rights.owned && is_about("SCHEMA", name)),
        _ => false,
    }
}

fn check_room(entry: &Entry, room: &Room) -> Result<()> {
    let denied = |what: String| {
        Err(Error::new(ErrorKind::Denied, format!("this role may not create {what}"))
            .advise("Connect as the database's owner, or grant CREATE."))
    };
    let name = entry.tag.split('(').next().unwrap_or_default().to_owned();
    match entry.kind.as_str() {
        "SCHEMA" if !room.may_create => denied(format!("the schema {name}")),
        _ if room.schemas.get(&entry.schema).is_some_and(|rights| !rights.may_create) => {
            denied(format!("objects in the schema {}", entry.schema))
        }
        // Taking a failed load back would drop it.
        kind if NAMED.contains(&kind) && room.taken.contains(&(entry.schema.clone(), name.clone())) => {
            Err(Error::refused(format!(
                "it has no tables, but it has {}.{name}, which the source's schema would create",
                entry.schema
            ))
            .advise("Drop that, or create the whole schema yourself."))
        }
        _ => Ok(()),
    }
}
