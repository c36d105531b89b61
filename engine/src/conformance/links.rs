//! The contract of following links. The right answers are worked out from the fixture's values.

use std::collections::HashMap;

use dbsubset_model::KeyEnd;
use itertools::Itertools;

use super::KeySpec;
use super::bench::{Bench, Pinned, same};
use super::fixture::{PERSON, number};
use crate::Result;
use crate::backend::{Direction, Follow, Link, Method, RowId, RowSet, Step, Value};

struct Case {
    link: Link,
    label: String,
    near: usize,
    far: usize,
    /// The `id`s of each near row and each far row that it leads to.
    pairs: Vec<(i64, i64)>,
}

impl Case {
    fn new(
        bench: &Bench,
        pinned: &Pinned,
        (child, key, parent): (usize, &KeySpec, usize),
        direction: Direction,
    ) -> Result<Self> {
        let (catalogue, fixture) = (pinned.source.catalogue(), &bench.fixture);
        let end = |table: usize, names| {
            pinned.named(table, names).map(|columns| KeyEnd { relation: pinned.tables[table].into(), columns })
        };
        let (child_end, parent_end) = (end(child, key.columns)?, end(parent, key.parent_columns)?);
        let id = catalogue.keys().find(|(_, it)| it.child == child_end).map(|(id, _)| id);
        let link = Link { child: child_end, parent: parent_end, key: id, direction };
        let keyed = |table: usize, names| {
            let columns = fixture.tables[table].positions(names);
            let values = |row: &Vec<Value>| columns.iter().map(|&at| row[at].clone()).collect_vec();
            fixture.rows[table].iter().filter_map(|row| Some((number(&row[0])?, values(row)))).collect_vec()
        };
        // A parent's key has no NULL, so a child's that has one equals none.
        let joined = keyed(parent, key.parent_columns).into_iter().cartesian_product(keyed(child, key.columns));
        let pairs = joined.filter(|(p, c)| p.1 == c.1).map(|(p, c)| link.orient(p.0, c.0)).sorted().collect();
        let label = format!("{} to {}", catalogue.key_label(link.near()), catalogue.key_label(link.far()));
        let (near, far) = link.orient(parent, child);
        Ok(Self { link, label, near, far, pairs })
    }

    fn pairs_from(&self, ids: &[i64]) -> Vec<(i64, i64)> {
        self.pairs.iter().copied().filter(|(near, _)| ids.contains(near)).collect()
    }

    /// Compares the rows that were reached from the near rows that have these `id`s.
    async fn expect(&self, pinned: &Pinned, what: &str, from: &[i64], reached: &RowSet) -> Result<()> {
        let expected = self.pairs_from(from).into_iter().map(|(_, far)| far).collect_vec();
        let rows = pinned.having(self.far, &expected).await?;
        let what = format!("{what}: {} from rows {from:?}", self.label);
        same(what, pinned.ids(self.far, reached).await?, pinned.ids(self.far, &rows).await?)
    }
}

/// The near rows of most checks: some but not all of each table, and among them keys that hold a NULL.
const SOME: &[i64] = &[1, 3, 4];

pub(super) async fn check(bench: &Bench<'_>) -> Result<()> {
    let (pinned, mut cases) = (bench.open(bench.original().await?).await?, Vec::new());
    for key in bench.fixture.keys() {
        cases.push(Case::new(bench, &pinned, key, Direction::Down)?);
        cases.push(Case::new(bench, &pinned, key, Direction::Up)?);
    }
    for case in &cases {
        check_pairs(bench, &pinned, case).await?;
        for from in [SOME, &bench.fixture.ids(case.near)] {
            check_follow(&pinned, &[case], from, &[Method::Scan { share: 0, of: 1 }]).await?;
            if pinned.source.probe_limit(&case.link) > 0 {
                check_follow(&pinned, &[case], from, &[Method::Probe]).await?;
            }
        }
    }
    let to_person = cases.iter().filter(|case| case.far == PERSON).collect_vec();
    check_follow(&pinned, &to_person, SOME, &[0, 1].map(|share| Method::Scan { share, of: 2 })).await?;
    for case in cases.iter().filter(|case| case.near == case.far) {
        check_cycle(bench, &pinned, case).await?;
    }
    // A user's own reference has no key behind it.
    for case in &mut cases {
        case.link.key = None;
        check_follow(&pinned, &[case], SOME, &[Method::Scan { share: 0, of: 1 }]).await?;
    }
    pinned.source.release().await;
    Ok(())
}

/// Follows several links in each call, and joins the answers of several calls.
async fn check_follow(pinned: &Pinned, cases: &[&Case], from: &[i64], methods: &[Method]) -> Result<()> {
    let mut starts = Vec::new();
    for case in cases {
        starts.push(pinned.having(case.near, from).await?);
    }
    let steps = cases.iter().zip(&starts).map(|(case, rows)| Step { link: &case.link, rows }).collect_vec();
    let mut reached = vec![RowSet::default(); steps.len()];
    for &method in methods {
        let answers = pinned.source.follow(Follow { steps: &steps, method }).await?;
        same("Source::follow: the number of answers", answers.len(), steps.len())?;
        reached.iter_mut().zip(&answers).for_each(|(rows, answer)| rows.add(answer));
    }
    for (case, rows) in cases.iter().zip(&reached) {
        case.expect(pinned, &format!("Source::follow by {methods:?}"), from, rows).await?;
    }
    Ok(())
}

async fn ids_by_row(pinned: &Pinned, table: usize) -> Result<HashMap<RowId, i64>> {
    let all = pinned.all(table).await?;
    let ids = pinned.ids_in_order(table, &all).await?;
    Ok(all.iter().zip(ids).collect())
}

async fn check_pairs(bench: &Bench<'_>, pinned: &Pinned, case: &Case) -> Result<()> {
    let (near, far) = (ids_by_row(pinned, case.near).await?, ids_by_row(pinned, case.far).await?);
    let (some, all) = (pinned.having(case.near, SOME).await?, bench.fixture.ids(case.near));
    for (rows, ids) in [(Some(&some), SOME), (None, &all)] {
        let mut found = Vec::new();
        let mut sink = |from, to| found.push((near.get(&from).copied(), far.get(&to).copied()));
        pinned.source.pairs(&case.link, rows, &mut sink).await?;
        found.sort_unstable();
        let expected = case.pairs_from(ids).into_iter().map(|(from, to)| (Some(from), Some(to))).collect_vec();
        same(format!("Source::pairs: {} from rows {ids:?}", case.label), found, expected)?;
    }
    Ok(())
}

async fn check_cycle(bench: &Bench<'_>, pinned: &Pinned, case: &Case) -> Result<()> {
    // Persons 1 to 4 are a chain of bosses. Each start has two steps of it ahead.
    let visited: &[i64] = case.link.orient(&[2, 3, 4], &[3, 2, 1]).0;
    let start = pinned.having(case.near, &visited[..1]).await?;
    let answers = match pinned.source.probe_limit(&case.link) {
        0 => None,
        _ => pinned.source.follow_cycle(&[Step { link: &case.link, rows: &start }]).await?,
    };
    let Some(answers) = answers else {
        bench.skip("Source::follow_cycle, which the backend leaves to the engine");
        return Ok(());
    };
    same("Source::follow_cycle: the number of answers", answers.len(), 1)?;
    case.expect(pinned, "Source::follow_cycle", visited, &answers[0]).await
}
