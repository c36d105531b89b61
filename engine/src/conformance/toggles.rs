//! The contract of switching keys, indexes and triggers.

use dbsubset_model::Switch;
use itertools::Itertools;

use super::Place;
use super::bench::{Begun, Bench, blame_harness, ensure, same};
use super::fixture::{NOTE, SPECIMEN};
use crate::Result;
use crate::backend::{Object, ObjectKind, TargetMetadata, Violation};

/// The objects of the fixture's tables, in the order in which they are switched on.
fn objects(place: &Place, metadata: &TargetMetadata) -> Vec<Object> {
    let ours = metadata.objects.iter().filter(|object| object.table.as_ref().is_some_and(|table| place.holds(table)));
    ours.sorted_by_key(|object| (object.kind, object.stage)).cloned().collect()
}

/// Text that is the same as long as the objects are.
pub(super) fn definitions(place: &Place, metadata: &TargetMetadata) -> Vec<String> {
    let describe = |it: &Object| {
        let validity = if it.key.as_ref().is_some_and(|key| !key.valid) { " (not valid)" } else { "" };
        format!("{:?} {}{validity}: {}", it.kind, it.name, it.definition.on)
    };
    objects(place, metadata).iter().map(describe).sorted().collect()
}

async fn toggle(load: &Begun, switch: Switch, objects: &[Object]) -> Result<Vec<Violation>> {
    let mut stages = objects.chunk_by(|a, b| (a.kind, a.stage) == (b.kind, b.stage)).collect_vec();
    if switch == Switch::Off {
        stages.reverse();
    }
    let mut violations = Vec::new();
    for stage in stages {
        violations.extend(
            load.session
                .toggle_objects(switch, stage)
                .await
                .map_err(|error| error.during("LoadSession::toggle_objects"))?,
        );
    }
    Ok(violations)
}

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    check_off_and_on(bench).await?;
    check_broken_key(bench).await
}

async fn check_off_and_on(bench: &Bench<'_>) -> Result<()> {
    let place = bench.empty().await?;
    let has_trigger =
        bench.harness.forbid_inserts(&place, &bench.fixture.tables[SPECIMEN]).await.map_err(blame_harness)?;
    let load = bench.begin(&place).await?;
    let mut all = objects(&place, &load.metadata);
    let keys = all.iter().filter(|object| object.kind == ObjectKind::ForeignKey && object.key.is_some());
    same("Target::inspect: the number of foreign keys", keys.count(), bench.fixture.keys().count())?;
    if has_trigger {
        ensure(all.iter().any(|it| it.kind == ObjectKind::Trigger), "Target::inspect does not list a trigger")?;
    } else {
        bench.skip("triggers, of which the harness makes none");
    }
    all.retain(|object| object.obstacle.is_none());

    toggle(&load, Switch::Off, &all).await?;
    let still_on = objects(&place, &load.target.inspect().await?);
    // A key that is only ever checked has no state to show.
    let has_state = |object: &&Object| object.key.is_none() || !load.target.capabilities().ignores_keys;
    if let Some(object) =
        still_on.iter().filter(has_state).find(|on| all.iter().any(|it| it.identity() == on.identity()))
    {
        ensure(false, format!("{:?} {} is still on after it was switched off", object.kind, object.name))?;
    }
    for table in (0..load.transfers.len()).rev() {
        load.write(table).await.map_err(|error| error.during("with all objects off, and children first"))?;
    }
    same(
        "LoadSession::toggle_objects: the violations of rows that meet every key",
        toggle(&load, Switch::On, &all).await?,
        [],
    )?;
    let before = definitions(&place, &load.metadata);
    load.commit().await?;
    same("the objects that were switched off and on", definitions(&place, &bench.inspect(&place).await?), before)
}

async fn check_broken_key(bench: &Bench<'_>) -> Result<()> {
    let place = bench.empty().await?;
    let load = bench.begin(&place).await?;
    let mut keys = objects(&place, &load.metadata);
    keys.retain(|object| object.key.is_some() && object.table.as_ref() == Some(&load.transfers[NOTE].table));
    toggle(&load, Switch::Off, &keys).await?;
    load.write(NOTE).await?;
    let rows = toggle(&load, Switch::On, &keys).await?.iter().map(|violation| violation.rows).collect_vec();
    load.roll_back().await?;
    same("LoadSession::toggle_objects: the rows that break a key, of four orphans and a NULL", rows, [4])
}
