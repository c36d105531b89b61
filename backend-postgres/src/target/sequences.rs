//! Moves a target's sequences past the loaded keys and past the source's.

use std::collections::{HashMap, HashSet};

use dbsubset_backend_sql::{literal, qualified, quote};
use dbsubset_engine::backend::{Counter, Transfer, listed};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::TableName;
use itertools::Itertools;
use serde::Deserialize;

use super::tables::lift_row_security;
use crate::scribe::where_present;
use crate::session::{Session, json};
use crate::source::{Snapshot, on_catalogue};

const SEQUENCES: &str = include_str!("../sql/sequences.sql");
const SEQUENCES_PER_TRANSACTION: usize = 100;

#[derive(Deserialize)]
struct Sequence {
    schema: String,
    name: String,
    ascending: bool,
    increment: i64,
    owned: bool,
    lowest: i64,
    highest: i64,
    movable: bool,
    /// A table, its column, and whether row security hides its rows.
    columns: Vec<((String, String), String, bool)>,
}

impl Sequence {
    fn name(&self) -> TableName {
        TableName::qualified(&self.schema, &self.name)
    }

    /// Whether it, and each table that takes values from it, lies in `schemas`. `None` stands for all.
    fn is_within(&self, schemas: Option<&HashSet<&str>>) -> bool {
        let mut used = self.columns.iter().map(|((schema, _), ..)| schema).chain([&self.schema]);
        schemas.is_none_or(|schemas| used.all(|schema| schemas.contains(schema.as_str())))
    }

    /// Moves it forward to `value`, if that is not NULL.
    fn advance(&self, value: &str, used: bool) -> String {
        let name = qualified(&self.name());
        let (clamp, end, past) =
            if self.ascending { ("least", self.highest, '>') } else { ("greatest", self.lowest, '<') };
        let level = if used { "OR v = last_value AND NOT is_called" } else { "" };
        format!(
            "SELECT pg_catalog.setval({}, {clamp}(v, {end})::int8, {used}) FROM {name}, (SELECT ({value})::numeric AS v) wanted WHERE v {past} last_value {level};",
            literal(&name)
        )
    }
}

struct Mover<'a> {
    tables: HashSet<&'a TableName>,
    counters: HashMap<&'a TableName, &'a Counter>,
}

impl<'a> Mover<'a> {
    fn new(tables: &'a [TableName], counters: &'a [Counter]) -> Self {
        Self {
            tables: tables.iter().collect(),
            counters: counters.iter().map(|counter| (&counter.name, counter)).collect(),
        }
    }

    /// The loaded columns that take their values from a sequence, and whether row security hides their rows.
    fn columns<'s>(&self, sequence: &'s Sequence) -> Vec<(TableName, &'s String, bool)> {
        let columns = sequence
            .columns
            .iter()
            .map(|((schema, table), column, hides)| (TableName::qualified(schema, table), column, *hides));
        columns.filter(|(table, ..)| self.tables.contains(table)).collect()
    }

    fn is_frozen(&self, sequence: &Sequence) -> bool {
        self.counters.get(&sequence.name()).is_some_and(|counter| counter.frozen)
    }

    fn statements(&self, sequence: &Sequence) -> Vec<String> {
        let own =
            self.counters.get(&sequence.name()).and_then(|it| Some(sequence.advance(&it.value?.to_string(), it.used)));
        let extreme = if sequence.ascending { "max" } else { "min" };
        let past = |(table, column, _): (TableName, &String, bool)| {
            sequence.advance(&format!("SELECT {extreme}({}) FROM {}", quote(column), qualified(&table)), true)
        };
        own.into_iter().chain(self.columns(sequence).into_iter().map(past)).collect()
    }
}

/// Refuses a column that would take its default from a sequence which the source uses, in the source's own database.
pub(super) async fn check_unshared(session: &mut Session, transfers: &[Transfer], schemas: &[String]) -> Result<()> {
    let sequences = session.rows::<Sequence>(SEQUENCES).await?;
    let is_shared = |it: &&Sequence| {
        !it.columns.iter().map(|((schema, _), ..)| schema).chain([&it.schema]).all(|it| schemas.contains(it))
    };
    for (sequence, ((schema, table), column, _)) in
        sequences.iter().filter(is_shared).flat_map(|it| it.columns.iter().map(move |column| (it, column)))
    {
        let table = TableName::qualified(schema, table);
        if transfers.iter().any(|it| it.table == table && !it.columns.contains(column)) {
            return Err(Error::refused(format!(
                "its column {column} would take values from {}, which the source uses",
                sequence.name()
            ))
            .in_table(table)
            .advise("Give the column a sequence of its own, or a value."));
        }
    }
    Ok(())
}

/// The statements that move the sequences in a copy of the source's schema.
pub(crate) async fn script(source: &Snapshot, tables: &[TableName], counters: &[Counter]) -> Result<String> {
    let mut sequences = source.pool.lease().await?.ask(on_catalogue(&json(SEQUENCES))).await?.many::<Sequence>()?;
    sequences.sort_by_key(Sequence::name);
    let mover = Mover::new(tables, counters);
    let block = |sequence: &Sequence| {
        let forced = mover.columns(sequence).into_iter().filter(|it| {
            source.schema.catalogue.find(&it.0).is_some_and(|it| source.schema.layout(it.table).class.forces_security)
        });
        let tables = forced.map(|(table, ..)| qualified(&table)).collect_vec();
        let force = |word: &str| {
            tables.iter().map(|table| format!("ALTER TABLE ONLY {table} {word} FORCE ROW LEVEL SECURITY;")).join("")
        };
        let moves = mover.statements(sequence).iter().map(|sql| sql.replacen("SELECT", "PERFORM", 1)).join("");
        (!moves.is_empty()).then(|| where_present(&(force("NO") + &moves + &force(""))))
    };
    Ok(sequences.iter().filter(|it| !mover.is_frozen(it)).filter_map(block).collect())
}

/// `setval` and `nextval` survive a rollback. Altering a sequence gives it new storage, which does not.
fn build_rewrites<'s>(sequences: impl Iterator<Item = &'s Sequence>) -> String {
    let owned = sequences.filter(|sequence| sequence.owned);
    owned
        .map(|sequence| format!("ALTER SEQUENCE {} INCREMENT BY {};", qualified(&sequence.name()), sequence.increment))
        .join("")
}

/// Makes whatever moves a sequence within `schemas` part of the session's transaction.
pub(super) async fn make_transactional(session: &mut Session, schemas: Option<&HashSet<&str>>) -> Result<()> {
    let sequences = session.rows::<Sequence>(SEQUENCES).await?;
    session.run(build_rewrites(sequences.iter().filter(|sequence| sequence.is_within(schemas)))).await
}

/// With `schemas`, a sequence is left alone if it lies in another, or if a table in another takes values from it.
pub(super) async fn advance(
    session: &mut Session,
    tables: &[TableName],
    counters: &[Counter],
    schemas: Option<&HashSet<&str>>,
    makes_transactional: bool,
) -> Result<Vec<Notice>> {
    let (mover, mut unread, mut unmoved) = (Mover::new(tables, counters), Vec::new(), Vec::new());
    let mut sequences = session.rows::<Sequence>(SEQUENCES).await?;
    sequences.retain(|sequence| !mover.is_frozen(sequence) && sequence.is_within(schemas));
    if makes_transactional {
        session.run(build_rewrites(sequences.iter().filter(|sequence| !mover.statements(sequence).is_empty()))).await?;
    }
    for sequences in sequences.chunks(SEQUENCES_PER_TRANSACTION) {
        let (mut script, mut hiding) = (String::new(), Vec::new());
        for sequence in sequences {
            let (name, columns) = (sequence.name(), mover.columns(sequence));
            if !sequence.movable {
                unmoved.extend((!columns.is_empty()).then_some(name));
                continue;
            }
            unread.extend(mover.counters.get(&name).is_some_and(|it| it.value.is_none()).then_some(name));
            hiding.extend(columns.iter().filter(|(.., hides)| *hides).map(|(table, ..)| qualified(table)));
            script += &mover.statements(sequence).concat();
        }
        if !script.is_empty() {
            // A sequence keeps its new value through the rollback.
            session.ask_and_roll_back(&(lift_row_security(hiding.into_iter()) + &script)).await?;
        }
    }
    let notice = |names: Vec<TableName>, text: &str| {
        (!names.is_empty()).then(|| Notice::Backend { message: format!("{text}: {}", listed(&names)) })
    };
    let unread =
        notice(unread, "these sequences may not be read in the source, so they stand only past the loaded keys");
    Ok(unread
        .into_iter()
        .chain(notice(unmoved, "these sequences may not be moved by this role, and may hand out keys that are taken"))
        .collect())
}
