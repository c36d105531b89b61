//! The contract of reading and writing values.

use itertools::Itertools;

use super::Place;
use super::bench::{Bench, Pinned, ensure, same};
use super::fixture::{SPECIMEN, TEAM, number};
use crate::Result;
use crate::backend::{Format, Output, Read, Route, RowSet, Value};

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    let (original, neutral, preferred) = (bench.original().await?, bench.empty().await?, bench.empty().await?);
    let load = bench.begin(&neutral).await?;
    let empty_is_null = load.target.capabilities().empty_is_null;
    check_order_and_outputs(&load.feed).await?;
    compare(bench, original, empty_is_null).await.map_err(|error| error.during("Source::read"))?;

    load.write_by(SPECIMEN, Route::Stream(Format::Neutral)).await?;
    load.commit().await?;
    compare(bench, &neutral, empty_is_null).await.map_err(|error| error.during("after a write of neutral values"))?;

    let load = bench.begin(&preferred).await?;
    load.write(SPECIMEN).await?;
    load.commit().await?;
    compare(bench, &preferred, empty_is_null).await.map_err(|error| error.during("after a write by Target::route"))
}

async fn check_order_and_outputs(pinned: &Pinned) -> Result<()> {
    let (all, mut one_by_one) = (pinned.all(TEAM).await?, Vec::new());
    for row in all.iter() {
        one_by_one.extend(pinned.ids(TEAM, &RowSet::from_iter([row])).await?);
    }
    same("Source::read: rows in the order of their ids", pinned.ids_in_order(TEAM, &all).await?, one_by_one)?;
    let text = "it's not SQL";
    let read =
        Read { outputs: vec![Output::Null, Output::Text(text.into())], ..pinned.whole_rows(TEAM, all.spread(1)) };
    same("Source::read: constant outputs", pinned.read(&read).await?, [[Value::Null, Value::Text(text.into())]])
}

async fn compare(bench: &Bench<'_>, place: &Place, empty_is_null: bool) -> Result<()> {
    let (pinned, expected) = (bench.open(place).await?, &bench.fixture.rows[SPECIMEN]);
    let rows = pinned.read(&pinned.whole_rows(SPECIMEN, pinned.all(SPECIMEN).await?)).await?;
    pinned.source.release().await;
    same("the number of rows", rows.len(), expected.len())?;
    for (found, expected) in rows.iter().sorted_by_key(|row| number(&row[0])).zip(expected) {
        for ((found, expected), column) in found.iter().zip(expected).zip(&bench.fixture.tables[SPECIMEN].columns) {
            let expected = if empty_is_null && is_empty(expected) { &Value::Null } else { expected };
            ensure(means(found, expected), format!("column {}: expected {expected:?}, found {found:?}", column.name))?;
        }
    }
    Ok(())
}

fn is_empty(value: &Value) -> bool {
    *value == Value::Text(String::new().into()) || *value == Value::Bytes(Vec::new())
}

/// Allows for the types that may stand for others in a catalogue.
fn means(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Decimal(_), Value::Integer(whole)) => number(found) == Some(*whole),
        (Value::Text(found), Value::Text(day)) if found.strip_suffix(" 00:00:00") == Some(day) => true,
        _ => found == expected,
    }
}
