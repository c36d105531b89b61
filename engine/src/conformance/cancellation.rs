//! The contract of calls that are dropped or fail, and of a run that is cancelled.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::bench::{Bench, ensure, same, within};
use super::fixture::{PERSON, SPECIMEN, TEAM};
use super::toggles::definitions;
use crate::backend::{BatchStream, Filter, Format, LoadMode, RollbackOutcome, Rows, Select};
use crate::{Error, ErrorKind, Event, Result, TargetState};

/// Time for a call to reach the database before it is dropped.
const HEAD_START: Duration = Duration::from_millis(300);
const PROMPTLY: Duration = Duration::from_secs(10);

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    check_dropped_select(bench).await?;
    check_broken_writes(bench).await?;
    check_cancelled_run(bench).await
}

async fn check_dropped_select(bench: &Bench<'_>) -> Result<()> {
    let Some(predicate) = bench.harness.slow_predicate() else {
        bench.skip("stopping a query, since the harness has no slow predicate");
        return Ok(());
    };
    let pinned = bench.open(bench.original().await?).await?;
    let select = pinned.source.select(Select::new(pinned.tables[PERSON], Filter::Predicate(&predicate)));
    if let Ok(answer) = timeout(HEAD_START, select).await {
        ensure(false, format!("the slow predicate ended at once, or its call blocks the runtime: {answer:?}"))?;
    }
    within(PROMPTLY, "Source::release after a dropped call", pinned.source.release()).await
}

async fn check_broken_writes(bench: &Bench<'_>) -> Result<()> {
    let place = bench.empty().await?;
    let load = bench.begin(&place).await?;
    let transfer = &load.transfers[SPECIMEN];
    let rows_then = |end: BatchStream| {
        Rows::Stream(Format::Neutral, load.feed.source.read(&transfer.read, Format::Neutral).chain(end).boxed())
    };
    let write = |end| load.session.bulk_copy(vec![(transfer, rows_then(end))]);
    let failed = write(stream::iter([Err(Error::failed("lost"))]).boxed()).await;
    ensure(failed.is_err(), "LoadSession::bulk_copy must fail if its rows end in an error")?;
    load.write(TEAM).await.map_err(|error| error.during("the call after a failed write"))?;

    let stalled = timeout(HEAD_START, write(stream::pending().boxed())).await;
    ensure(stalled.is_err(), "LoadSession::bulk_copy ended before its rows did")?;
    let is_transaction = load.mode == LoadMode::Transaction;
    let outcome = within(PROMPTLY, "LoadSession::rollback after a dropped write", load.roll_back()).await??;
    ensure(!is_transaction || outcome == RollbackOutcome::Complete, "a transaction must roll back completely")?;
    let left = bench.contents(&place).await?;
    let must_be_empty = if outcome == RollbackOutcome::Complete { left.concat() } else { left[SPECIMEN].clone() };
    same(format!("the rows left after a dropped write and RollbackOutcome::{outcome:?}"), must_be_empty, [0; 0])
}

async fn check_cancelled_run(bench: &Bench<'_>) -> Result<()> {
    let (place, cancel) = (bench.filled().await?, CancellationToken::new());
    let rows_before = bench.contents(&place).await?;
    let before = definitions(&place, &bench.inspect(&place).await?);
    let runner = bench.runner.clone().cancel_on(cancel.clone()).on_event(move |event| {
        if matches!(event, Event::RowsLoaded { .. }) {
            cancel.cancel();
        }
    });
    let (extraction, loader) = bench.sets(&place).await?;
    match runner.copy(extraction, loader).await {
        Ok(_) => return Err(Error::failed("a cancelled run went on to its end")),
        Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
        Err(error) => ensure(error.target_state() == TargetState::RolledBack, "a cancelled run was not rolled back")?,
    }
    let after = bench.inspect(&place).await?;
    same("the objects after a cancelled run", definitions(&place, &after), before)?;
    same("the journal after a cancelled run", after.journal, [""; 0])?;
    same("the rows after a cancelled run", bench.contents(&place).await?, rows_before)
}
