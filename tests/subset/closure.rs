//! On random schemas and selections, the subset equals a naive closure that shares no code with the product.

use std::collections::BTreeSet;

use dbsubset::Subset;
use dbsubset::model::{KeyList, Limits};
use dbsubset_test_support::{Db, Engine};
use fastrand::Rng;
use itertools::Itertools;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::world::{Row, World};

type Rows = BTreeSet<Row>;

/// Tables and keys are given by their positions.
#[derive(Debug, Default)]
struct Selection {
    seeds: Rows,
    /// Whether the seeds of table 0 are tenants.
    tenant: bool,
    /// How many of the seeds of table 0 a sample keeps.
    sample: Option<usize>,
    whole: Vec<usize>,
    small: Option<usize>,
    never: Vec<usize>,
    skipped_tables: Vec<usize>,
    skipped_keys: Vec<usize>,
    followed: Vec<usize>,
    cut: Vec<usize>,
    /// Descents that take only rows whose `b` is not 1.
    conditional: Vec<usize>,
    /// Descents that take the two children with the highest `b`.
    capped: Vec<usize>,
}

fn of(rows: &Rows, table: usize) -> Vec<usize> {
    rows.iter().filter(|row| row.0 == table).map(|row| row.1).collect()
}

impl Selection {
    fn random(world: &World, rng: &mut Rng) -> Self {
        let (tables, keys, odds) = (world.tables.len(), world.keys.len(), [0, 2, 5][rng.usize(..3)]);
        let mut some = |count: usize, rarity: u8| (0..count).filter(|_| rng.u8(..rarity) < odds).collect_vec();
        let mut selection = Self {
            whole: some(tables, 40),
            never: some(tables, 80),
            skipped_tables: some(tables, 40),
            skipped_keys: some(keys, 30),
            followed: some(keys, 20),
            cut: some(keys, 12).into_iter().filter(|&key| world.keys[key].targets.contains(&None)).collect(),
            conditional: some(keys, 20),
            capped: some(keys, 15).into_iter().filter(|&key| world.has_primary_key(world.keys[key].child)).collect(),
            tenant: !some(1, 15).is_empty(),
            small: some(1, 15).first().map(|_| 15),
            sample: some(1, 15).first().map(|_| 2),
            ..Self::default()
        };
        for number in 0..rng.usize(1..6) {
            let table = if number % 2 == 0 { 0 } else { rng.usize(..tables) };
            selection.seeds.insert((table, rng.usize(..world.tables[table].rows)));
        }
        selection
    }

    /// The seeds alone, selected in one of several ways.
    fn seeded(&self, source: &Db, way: u64) -> Subset {
        let mut subset = Subset::of(source.source());
        for table in self.seeds.iter().map(|row| row.0).dedup() {
            let (name, rows) = (format!("t{table}"), of(&self.seeds, table));
            let composite = rows.iter().map(|n| vec![(n % 3).to_string(), (n / 3).to_string()]).collect();
            subset = match way % 4 {
                _ if self.tenant && table == 0 => subset.tenant(name, format!("n IN ({})", rows.iter().join(", "))),
                0 => rows.iter().fold(subset, |subset, n| subset.seed(&name, format!("n = {n}"))),
                1 => subset.keys(name, KeyList::Rows(vec!["B".into(), "a".into()], composite)),
                2 => subset.seed(&name, "a * 3 + b = :wanted").keys(&name, KeyList::of("wanted", rows)),
                _ => rows.iter().fold(subset, |subset, n| {
                    subset.seed(&name, format!("n = :p{table}_{n}")).param(format!("p{table}_{n}"), n)
                }),
            };
        }
        self.sample.into_iter().fold(subset, |subset, rows| subset.limit("t0", rows as u64))
    }

    fn subset(&self, world: &World, source: &Db, way: u64) -> Subset {
        let mut subset = self.seeded(source, way);
        let (table, key) = (|table: &usize| format!("t{table}"), |key: &usize| world.keys[*key].written(*key));
        subset = (0..world.keys.len()).fold(subset, |subset, at| world.keys[at].introduce(at, subset));
        subset = self.whole.iter().map(table).fold(subset, Subset::all);
        subset = self.small.iter().fold(subset, |subset, &rows| subset.all_small(rows as u64));
        subset = self.never.iter().map(table).fold(subset, Subset::never);
        subset =
            self.skipped_tables.iter().map(table).chain(self.skipped_keys.iter().map(key)).fold(subset, Subset::skip);
        subset = self.followed.iter().map(key).fold(subset, Subset::follow);
        subset = self.cut.iter().map(key).fold(subset, Subset::cut);
        subset = self
            .conditional
            .iter()
            .map(key)
            .fold(subset, |subset, key| subset.descend(key, Limits::matching("b <> 1")));
        self.capped
            .iter()
            .map(key)
            .fold(subset, |subset, key| subset.descend(key, Limits::default().first(2, "b DESC")))
    }

    /// The owned rows, and all chosen rows.
    fn naive(&self, world: &World, seeds: &Rows) -> (Rows, Rows) {
        let references = world.references();
        let meets = |key: usize, child: Row| !self.conditional.contains(&key) || child.1 % 3 != 1;
        let passes = |&&(key, child, parent): &&(usize, Row, Row)| {
            let rank = |row: Row| (2 - row.1 % 3, row.1);
            let ahead = references.iter().filter(|other| {
                other.0 == key && other.2 == parent && meets(key, other.1) && rank(other.1) < rank(child)
            });
            meets(key, child) && !(self.capped.contains(&key) && ahead.count() >= 2)
        };
        let downward = references.iter().filter(passes).collect_vec();
        let descends = |key: usize| {
            let table = world.keys[key].child;
            !(self.skipped_keys.contains(&key) || self.skipped_tables.contains(&table) || self.tenant && table == 0)
        };
        let is_fenced_out = |row: Row| {
            let named = references.iter().filter(|(_, child, parent)| *child == row && parent.0 == 0).collect_vec();
            self.tenant && !named.is_empty() && named.iter().all(|(.., parent)| !seeds.contains(parent))
        };
        let mut owned = seeds.clone();
        while downward
            .iter()
            .filter(|(key, child, parent)| {
                descends(*key)
                    && owned.contains(parent)
                    && !owned.contains(child)
                    && !is_fenced_out(*child)
                    && owned.insert(*child)
            })
            .count()
            > 0
        {}

        let mut reachable: BTreeSet<usize> = seeds.iter().map(|row| row.0).collect();
        let table_links = (0..world.keys.len())
            .filter(|&key| descends(key))
            .flat_map(|key| world.keys[key].parents().into_iter().map(move |parent| (parent, world.keys[key].child)))
            .collect_vec();
        while table_links
            .iter()
            .filter(|(parent, child)| reachable.contains(parent) && reachable.insert(*child))
            .count()
            > 0
        {}
        let is_small = |&table: &usize| {
            !reachable.contains(&table)
                && self.small.is_some_and(|most| world.tables[table].rows * world.copies(table) <= most)
        };
        let whole = self.whole.iter().copied().chain((0..world.tables.len()).filter(is_small));
        let mut chosen = owned.clone();
        chosen.extend(whole.flat_map(|table| (0..world.tables[table].rows).map(move |n| (table, n))));
        loop {
            let parents = references
                .iter()
                .filter(|(key, child, _)| !self.cut.contains(key) && chosen.contains(child))
                .map(|it| it.2);
            let children = downward
                .iter()
                .filter(|(key, _, parent)| self.followed.contains(key) && chosen.contains(parent))
                .map(|it| it.1);
            let new = parents.chain(children).filter(|row| !chosen.contains(row)).collect_vec();
            if new.is_empty() {
                return (owned, chosen);
            }
            chosen.extend(new);
        }
    }
}

async fn check(engine: Engine, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::random(&mut rng);
    let selection = Selection::random(&world, &mut rng);
    let source = engine.database(&world.sql(engine, None));
    let mut seeds = selection.seeds.clone();
    // Which rows a sample takes is the product's choice. It must only be that many of the seeds, and the same each time.
    if let Some(rows) = selection.sample {
        let alone = Selection {
            seeds: seeds.iter().copied().filter(|row| row.0 == 0).collect(),
            sample: Some(rows),
            ..Selection::default()
        };
        for n in of(&alone.seeds, 0) {
            if alone.seeded(&source, 0).skip("*").why("t0", format!("n = {n}")).await.unwrap().chain.len() != 1 {
                seeds.remove(&(0, n));
            }
        }
        assert_eq!(of(&seeds, 0).len(), alone.seeds.len().min(rows));
    }
    let (owned, chosen) = selection.naive(&world, &seeds);
    let must_refuse = selection.never.iter().any(|&table| !of(&chosen, table).is_empty())
        || selection.tenant && of(&chosen, 0) != of(&seeds, 0);
    let (full, subset) = (engine.database(&world.sql(engine, None)), selection.subset(&world, &source, seed));
    if let Some(&(table, n)) = chosen.last() {
        let chain = subset.clone().why(format!("t{table}"), format!("n = {n}")).await.unwrap().chain;
        assert_eq!(chain.last().unwrap().table, format!("t{table}"));
    }
    selection.cut.iter().for_each(|&key| world.keys[key].blank_unless(|parent| chosen.contains(&parent)));
    let everything =
        (0..world.tables.len()).map(|table| format!("SELECT {table}, * FROM t{table} ORDER BY n;")).join("");
    let expected = Engine::Sqlite.database(&world.sql(Engine::Sqlite, Some(&chosen))).run(&everything);
    // One run creates the schema, and the other replaces the rows of a full target.
    for (threads, target) in [(1, engine.missing()), (4, full)] {
        let summary = match subset.clone().threads(threads).copy_to(target.target()).replace(true).await {
            Err(error) if must_refuse && error.is_refusal() && error.to_string().contains("such as") => continue,
            outcome => outcome.unwrap(),
        };
        assert!(!must_refuse, "{selection:?}");
        assert_eq!(target.run(&everything), expected, "{selection:?}");
        for table in 0..world.tables.len() {
            let counted = summary.table(&format!("t{table}")).unwrap();
            assert_eq!(
                counted.seed + counted.owned,
                (of(&owned, table).len() * world.copies(table)) as u64,
                "{selection:?}"
            );
        }
    }
}

fn check_many(engine: Engine, cases: u32) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&proptest::num::u64::ANY, |seed| {
        runtime.block_on(check(engine, seed));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn postgres_equals_the_naive_closure() {
    check_many(Engine::Postgres, 50);
}

#[test]
fn sqlite_equals_the_naive_closure() {
    check_many(Engine::Sqlite, 400);
}
