//! Moves sequences past what was loaded, and refreshes materialized views.

use std::collections::{BTreeMap, HashSet};

use dbsubset_backend_sql::{literal, qualified, quote};
use dbsubset_engine::backend::Counter;
use dbsubset_engine::{ErrorKind, Notice, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::create::options;
use super::objects::set_identity;
use crate::dictionary::{Dictionary, Sequence, Supply, owner};
use crate::session::Session;
use crate::site::Site;
use crate::types::Kind;

const VIEWS: &str = "SELECT DISTINCT owner, name, referenced_owner, referenced_name FROM all_dependencies \
                     WHERE type = 'MATERIALIZED VIEW' AND referenced_type = 'TABLE'";

/// What a sequence must get past, and how it is moved.
#[derive(Default)]
struct Demand<'d> {
    /// The least values that it may give next, if it ascends.
    next: Vec<i128>,
    /// The table, column and mode of its identity.
    identity: Option<(&'d TableName, &'d str, &'d str)>,
}

impl Sequence {
    /// Where to restart it so that it gives none of the values before these, if it still could.
    fn restart_for(&self, wanted: &[i128]) -> Option<i128> {
        let forward = |value: &i128| value * self.step.signum();
        let furthest = wanted.iter().copied().max_by_key(forward)?;
        // An instance may have cached values, so the next one given can lie that far back.
        let earliest = (self.next - self.cache.saturating_mul(self.step)).clamp(self.min, self.max);
        let start = std::cmp::max_by_key(furthest, self.next, forward);
        (forward(&furthest) > forward(&earliest)).then_some(start)
    }
}

pub(super) fn settle(db: &Session, site: &Site, tables: &[TableName], counters: &[Counter]) -> Result<Vec<Notice>> {
    let named: HashSet<&str> = tables.iter().chain(counters.iter().map(|counter| &counter.name)).map(owner).collect();
    let owners = site.schemas.iter().filter(|schema| named.contains(schema.as_str())).cloned().collect_vec();
    let dictionary = Dictionary::read(db, &owners)?;
    let loaded: HashSet<&TableName> = tables.iter().collect();
    let counter = |name: &TableName| counters.iter().find(|counter| counter.name == *name);
    let is_frozen = |name: &TableName| counter(name).is_some_and(|counter| counter.frozen);
    let source_next = |name: &TableName, sequence: &Sequence| {
        counter(name).and_then(|it| Some(i128::from(it.value?) + if it.used { sequence.step } else { 0 }))
    };

    let (mut demands, mut messages) = (BTreeMap::<&TableName, (&Sequence, Demand)>::new(), Vec::new());
    for sequence in dictionary.sequences.iter().filter(|it| !is_frozen(&it.name)) {
        let next = source_next(&sequence.name, sequence).into_iter().collect();
        demands.insert(&sequence.name, (sequence, Demand { next, identity: None }));
    }
    for table in &dictionary.tables {
        for column in table.columns.iter().filter(|it| matches!(it.data_type.kind, Kind::Whole | Kind::Number)) {
            let Some(name) = column.sequence(owner(&table.name)) else { continue };
            let Some((sequence, demand)) = demands.get_mut(&name) else {
                let is_missed = loaded.contains(&table.name) && !is_frozen(&name);
                messages.extend(is_missed.then(|| format!("sequence {name} cannot be seen, and stays where it is")));
                continue;
            };
            if let Supply::Identity { mode, .. } = column.supply {
                if is_frozen(&table.name) {
                    continue;
                }
                demand.identity = Some((&table.name, &column.name, mode));
                demand.next.extend(source_next(&table.name, sequence));
            }
            if loaded.contains(&table.name) {
                let last = if sequence.step > 0 { "FLOOR(MAX" } else { "CEIL(MIN" };
                let sql = format!("SELECT {last}({})) FROM {}", quote(&column.name), qualified(&table.name));
                demand
                    .next
                    .extend(db.list(&sql, &[])?.concat().parse().ok().map(|last| sequence.step.saturating_add(last)));
            }
        }
    }
    for (sequence, demand) in demands.into_values() {
        let Some(start) = sequence.restart_for(&demand.next) else { continue };
        let sql = match demand.identity {
            // This makes the sequence anew.
            Some((table, column, mode)) => {
                set_identity(table, column, mode, &format!(" (START WITH {start} {})", options(sequence)))
            }
            None => format!("ALTER SEQUENCE {} RESTART START WITH {start}", qualified(&sequence.name)),
        };
        if (sequence.min..=sequence.max).contains(&start) {
            messages.extend(attempt(db, &sql, format!("sequence {} stays where it is", sequence.name))?);
        } else {
            messages.push(format!("sequence {} ends before {start}, and stays where it is", sequence.name));
        }
    }
    messages.extend(refresh_views(db, &loaded)?);
    Ok(messages.into_iter().map(|message| Notice::Backend { message }).collect())
}

/// Runs a statement whose refusal is not worth taking the load back, and gives what the user should then know.
fn attempt(db: &Session, sql: &str, otherwise: String) -> Result<Option<String>> {
    match db.run(sql) {
        Err(error) if error.kind() != ErrorKind::Connection => Ok(Some(format!("{otherwise}: {error}"))),
        outcome => outcome.map(|()| None),
    }
}

fn refresh_views(db: &Session, loaded: &HashSet<&TableName>) -> Result<Vec<String>> {
    let stale = db.texts(VIEWS, &[])?.into_iter().filter_map(|[schema, name, table_schema, table]| {
        loaded.contains(&TableName::qualified(table_schema, table)).then(|| TableName::qualified(schema, name))
    });
    let refresh = |view: TableName| {
        let sql = format!("BEGIN DBMS_MVIEW.REFRESH({}, 'C'); END;", literal(&qualified(&view)));
        attempt(db, &sql, format!("materialized view {view} was not refreshed")).transpose()
    };
    stale.unique().filter_map(refresh).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_moves_past_its_cache_and_never_back() {
        let up = Sequence { name: TableName::bare("S"), min: 1, max: 999, step: 1, cache: 20, next: 41, cycles: false };
        assert_eq!([5, 21, 30, 90].map(|next| up.restart_for(&[2, next])), [None, None, Some(41), Some(90)]);
        let down = Sequence { min: -999, max: -1, step: -1, next: -41, ..up };
        assert_eq!([-5, -30, -90].map(|next| down.restart_for(&[next])), [None, Some(-41), Some(-90)]);
        assert_eq!(down.restart_for(&[]), None);
    }
}
