//! The contracts of a target's tables, of its guards, and of a whole run.

use super::bench::{Bench, ensure, same};
use super::fixture::{NOTE, PERSON, SPECIMEN, TEAM};
use super::toggles::definitions;
use crate::Result;
use crate::backend::{BACKUP_TABLE_PREFIX, Backup, Count, LoadMode};

pub(super) async fn check_tables(bench: &Bench<'_>) -> Result<()> {
    let place = bench.filled().await?;
    let load = bench.begin(&place).await?;
    let name = |table: usize| load.transfers[table].table.clone();
    let count = |table: usize, not_null: &[String]| Count { table: name(table), not_null: not_null.to_vec() };
    let requests = [count(TEAM, &[]), count(PERSON, &[]), count(PERSON, &load.transfers[PERSON].columns[2..])];
    same("Target::count_rows", load.target.count_rows(&requests, 100).await?, [4, 6, 4])?;
    same("Target::count_rows under a limit", load.target.count_rows(&requests, 5).await?, [4, 5, 4])?;

    let tables = [name(NOTE), name(SPECIMEN)];
    if load.mode == LoadMode::Transaction {
        load.session.truncate_tables(&tables).await?;
    } else {
        let names = ["0", "1"].map(|suffix| format!("{BACKUP_TABLE_PREFIX}{suffix}"));
        let backups: Vec<_> =
            tables.into_iter().zip(names.clone()).map(|(table, name)| Backup { table, name }).collect();
        load.as_journaled()?.back_up_tables(&backups).await?;
        load.as_journaled()?.drop_backups(&names).await?;
    }
    load.write(SPECIMEN).await?;
    load.commit().await?;
    let expected = [bench.fixture.ids(TEAM), bench.fixture.ids(PERSON), Vec::new(), bench.fixture.ids(SPECIMEN)];
    same("the rows after emptying two tables and a write to one", bench.contents(&place).await?, expected)
}

pub(super) async fn check_guards(bench: &Bench<'_>) -> Result<()> {
    let (original, place) = (bench.original().await?, bench.empty().await?);
    let load = bench.begin(&place).await?;
    for (place, what) in [(original, "is the source"), (&place, "another load is working on")] {
        match bench.open_target(&load.feed, place).await {
            Err(error) => {
                ensure(error.is_refusal(), format!("a target that {what} fails, but is not refused: {error}"))?
            }
            Ok(target) => {
                target.close().await;
                ensure(false, format!("Backend::target opened a target that {what}"))?;
            }
        }
    }
    let identity = load.metadata.identity.clone();
    load.roll_back().await?;
    same("the identity of a target that is opened again", bench.inspect(&place).await?.identity, identity.as_str())?;
    let is_distinct = place.schema.is_some() || bench.inspect(original).await?.identity != identity;
    ensure(is_distinct, format!("two databases have the identity {identity:?}"))
}

pub(super) async fn check_copy(bench: &Bench<'_>) -> Result<()> {
    let place = bench.filled().await?;
    let before = definitions(&place, &bench.inspect(&place).await?);
    let (extraction, loader) = bench.sets(&place).await?;
    bench.runner.copy(extraction, loader).await?;
    // Person 2 owns 3 and 4 and the notes of 3, and needs boss 1 and both their teams.
    let expected: [&[i64]; 4] = [&[1, 2], &[1, 2, 3, 4], &[2, 2], &[]];
    same("the rows of the target", bench.contents(&place).await?, expected)?;
    let after = bench.inspect(&place).await?;
    same("the target's objects", definitions(&place, &after), before)?;
    same("the target's journal", after.journal, [""; 0])
}
