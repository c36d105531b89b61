//! The contracts of selecting rows, and of the snapshot that they are selected in.

use itertools::Itertools;

use super::bench::{Bench, Pinned, blame_harness, ensure, same};
use super::fixture::{NOTE, PERSON};
use crate::Result;
use crate::backend::{Filter, Lookup, Matcher, RowSet, Select, Value};

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    let pinned = bench.open(bench.original().await?).await?;
    for (table, spec) in bench.fixture.tables.iter().enumerate() {
        let found = pinned.ids(table, &pinned.all(table).await?).await?;
        same(format!("Source::select: all rows of {}", spec.name), found, bench.fixture.ids(table))?;
    }
    check_filters(bench, &pinned).await?;
    check_optional_methods(bench, &pinned).await?;
    // This comes last, because a source need not work after an error.
    let nonsense = bench.harness.equals("no_such_column", 1);
    let answer = pinned.source.select(Select::new(pinned.tables[PERSON], Filter::Predicate(&nonsense))).await;
    pinned.source.release().await;
    ensure(answer.is_err(), format!("Source::select: `{nonsense}` must be an error"))
}

async fn expect(pinned: &Pinned, request: Select<'_>, ids: &[i64]) -> Result<()> {
    let what = format!("Source::select: {:?}{}", request.filter, request.within.map_or("", |_| " within some rows"));
    let rows = pinned.source.select(request).await.map_err(|error| error.during(&what))?;
    same(what, pinned.ids(PERSON, &rows).await?, ids)
}

async fn check_filters(bench: &Bench<'_>, pinned: &Pinned) -> Result<()> {
    let (person, team_key) = (pinned.tables[PERSON], pinned.named(PERSON, &["team_site", "team_code"])?);
    let (some, none) = (bench.harness.equals("boss_id", 1), bench.harness.equals("boss_id", 99));
    let candidates = pinned.having(PERSON, &[2, 3, 4]).await?;
    let cases: [(_, &[i64], &[i64]); 4] = [
        (Filter::All, &[1, 2, 3, 4, 5, 6], &[2, 3, 4]),
        (Filter::Predicate(&some), &[2, 5], &[2]),
        (Filter::Predicate(&none), &[], &[]),
        (Filter::NotNull(&team_key), &[1, 2, 3, 5], &[2, 3]),
    ];
    for (filter, among_all, among_candidates) in cases {
        expect(pinned, Select::new(person, filter), among_all).await?;
        expect(pinned, Select { within: Some(&candidates), ..Select::new(person, filter) }, among_candidates).await?;
    }
    let limited = pinned.source.select(Select { limit: Some(2), ..Select::new(person, Filter::All) }).await?;
    same("Source::select: the number of rows under a limit", limited.len(), 2)
}

async fn check_optional_methods(bench: &Bench<'_>, pinned: &Pinned) -> Result<()> {
    let (source, person) = (&pinned.source, pinned.tables[PERSON]);
    let (boss, code) = (pinned.named(PERSON, &["boss_id"])?, pinned.named(PERSON, &["team_code"])?[0]);

    let (tuples, mut matches) = ([1, 99, 3].map(|id| vec![Value::Integer(id)]), Vec::new());
    let request = Lookup { relation: person.into(), matcher: Matcher::Columns(&boss), tuples: &tuples };
    let answer = source.lookup(request, &mut |tuple, row| matches.push((tuple, row))).await;
    if bench.optional("Source::lookup", answer)?.is_some() {
        for (tuple, expected) in [&[2, 5][..], &[], &[4]].into_iter().enumerate() {
            let rows: RowSet = matches.iter().filter(|found| found.0 == tuple).map(|found| found.1).collect();
            same(format!("Source::lookup: the rows of tuple {tuple}"), pinned.ids(PERSON, &rows).await?, expected)?;
        }
    }

    let rows = pinned.having(PERSON, &[1, 2, 3, 4]).await?;
    if let Some(sorted) = bench.optional("Source::sort", source.sort(person, &rows, &[(boss[0], true)]).await)? {
        let mut ids = Vec::new();
        for row in sorted {
            ids.extend(pinned.ids(PERSON, &RowSet::from_iter([row])).await?);
        }
        same("Source::sort: descending, with NULL last", ids, [4, 3, 2, 1])?;
    }

    if let Some(texts) = bench.optional("Source::distinct", source.distinct(person.into(), code, 10).await)? {
        same("Source::distinct", texts.into_iter().sorted().collect_vec(), ["a", "b"])?;
        expect(pinned, Select::new(person, Filter::Equals(code, "b")), &[2, 3]).await?;
    }
    Ok(())
}

pub(super) async fn check_snapshot(bench: &Bench<'_>) -> Result<()> {
    let (place, mut expected) = (bench.filled().await?, bench.fixture.ids(NOTE));
    let pinned = bench.open(&place).await?;
    let late = [vec![Value::Integer(9), Value::Integer(1)]];
    bench.harness.insert(&place, &bench.fixture.tables[NOTE], &late).await.map_err(blame_harness)?;
    // Calls that overlap may take different connections, which must all see the same moment.
    let (first, second) = tokio::try_join!(pinned.all(NOTE), pinned.all(NOTE))?;
    for rows in [first, second] {
        same("the number of rows, after an insert that followed Source::pin", rows.len(), expected.len() as u64)?;
    }
    pinned.source.release().await;
    pinned.source.release().await;
    expected.push(9);
    same("the rows of a new snapshot", &bench.contents(&place).await?[NOTE], &expected)
}
