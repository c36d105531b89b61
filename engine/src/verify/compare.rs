//! Compares the rows of one table on two sides, in bounded memory.
//!
//! Sums of hashes show which buckets of keys differ. Only those are compared row by row, a few at a time.

use std::sync::Arc;

use dbsubset_model::Scheduler;
use futures_util::future::{try_join, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::{EitherOrBoth, Itertools};
use tokio_util::task::AbortOnDropHandle;

use super::Difference;
use super::fingerprint::{Fingerprinter, Passage};
use crate::backend::{Batch, BatchStream, Format, Output, Read, RowId, RowSet, Source};
use crate::shape::{Conversion, Shape};
use crate::{Error, Result};

const ROWS_PER_READ: u64 = 50_000;
/// The most rows whose hashes are held at once, unless one bucket has more.
const ROWS_IN_MEMORY: u64 = 200_000;
const BUCKETS: usize = 1 << 12;
const EXAMPLES: usize = 3;
/// How many columns name a row that has no key.
const SHOWN_COLUMNS: usize = 3;

pub(super) struct Side {
    pub(super) source: Arc<dyn Source>,
    pub(super) reads: Vec<Read>,
    pub(super) conversion: Option<Arc<Conversion>>,
}

/// The hashes of a row's key and of its values, and its id.
type Entry = (u128, u128, RowId);

fn bucket(entry: &Entry) -> usize {
    usize::from(entry.0.to_le_bytes()[0]) << 4 | usize::from(entry.0.to_le_bytes()[1] >> 4)
}

impl Side {
    fn pieces(&self) -> Vec<Read> {
        let split = |read: &Read| {
            read.rows
                .split(ROWS_PER_READ)
                .into_iter()
                .map(|rows| Read { table: read.table, rows, outputs: read.outputs.clone() })
                .collect_vec()
        };
        self.reads.iter().flat_map(split).collect()
    }

    fn len(&self) -> u64 {
        self.reads.iter().map(|read| read.rows.len()).sum()
    }

    fn batches(&self, read: &Read) -> BatchStream {
        Conversion::read(self.conversion.as_ref(), self.source.as_ref(), read, Format::Neutral, None)
    }
}

pub(super) struct Comparison<'a> {
    /// The subset, then the target.
    sides: [Side; 2],
    fingerprinter: Arc<Fingerprinter>,
    /// The fields that name a row, and whether each is masked.
    label: Vec<(usize, String, bool)>,
    is_alike: bool,
    scheduler: &'a Scheduler,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(
        sides: [Side; 2],
        shape: &Shape,
        key: Option<Vec<usize>>,
        is_alike: bool,
        scheduler: &'a Scheduler,
    ) -> Self {
        let is_masked = |at: usize| shape.conversion.as_ref().is_some_and(|it| it.masks(at));
        let passage = |at: usize| match shape.fields[at].output {
            _ if !is_alike => Passage::Fitted,
            Output::Column(_) if !is_masked(at) => Passage::Verbatim,
            _ => Passage::Spelt,
        };
        let fields = shape.fields.iter().enumerate().map(|(at, it)| (it.column.clone(), passage(at))).collect();
        let shown = key.clone().unwrap_or_else(|| (0..shape.fields.len().min(SHOWN_COLUMNS)).collect());
        let label = shown.into_iter().map(|at| (at, shape.fields[at].column.name.clone(), is_masked(at))).collect();
        Self { sides, fingerprinter: Arc::new(Fingerprinter { fields, key }), label, is_alike, scheduler }
    }

    /// The missing, the extra and the changed rows.
    pub(super) async fn run(&self) -> Result<[Difference; 3]> {
        let [expected, actual] = &self.sides;
        if self.is_alike && expected.conversion.is_none() && expected.len() == actual.len() {
            let (ours, theirs) = try_join(self.digest(expected), self.digest(actual)).await?;
            if ours.is_some() && ours == theirs {
                return Ok(Default::default());
            }
        }
        let mut found: [(u64, Vec<RowId>); 3] = Default::default();
        let mut note = |kind: usize, id: RowId| {
            found[kind].0 += 1;
            let ids = &mut found[kind].1;
            ids.insert(ids.partition_point(|other| *other < id), id);
            ids.truncate(EXAMPLES);
        };
        for buckets in self.differing_buckets().await? {
            let (ours, theirs) = try_join(self.entries(expected, &buckets), self.entries(actual, &buckets)).await?;
            let unequal =
                ours.into_iter().merge_join_by(theirs, |a, b| (a.0, a.1).cmp(&(b.0, b.1))).filter(|it| !it.is_both());
            let (ours, theirs): (Vec<_>, Vec<_>) = unequal.map(EitherOrBoth::left_and_right).unzip();
            for pair in ours.into_iter().flatten().merge_join_by(theirs.into_iter().flatten(), |a, b| a.0.cmp(&b.0)) {
                match pair {
                    EitherOrBoth::Left(entry) => note(0, entry.2),
                    EitherOrBoth::Right(entry) => note(1, entry.2),
                    EitherOrBoth::Both(_, entry) => note(2, entry.2),
                }
            }
        }
        let [missing, extra, changed] = found;
        Ok([self.name(expected, missing).await?, self.name(actual, extra).await?, self.name(actual, changed).await?])
    }

    async fn digest(&self, side: &Side) -> Result<Option<u128>> {
        let pieces = side.pieces();
        let digests =
            try_join_all(pieces.iter().map(|read| self.scheduler.operation(side.source.digest(read))).collect_vec())
                .await?;
        Ok(digests.into_iter().try_fold(0, |sum: u128, digest| Some(sum.wrapping_add(digest?))))
    }

    /// Sets of buckets, each as a flag for every bucket.
    async fn differing_buckets(&self) -> Result<Vec<Vec<bool>>> {
        if self.sides.iter().map(Side::len).sum::<u64>() <= ROWS_IN_MEMORY {
            return Ok(vec![vec![true; BUCKETS]]);
        }
        let sums = async |side| {
            let mut sums = vec![(0, 0_u128); BUCKETS];
            self.scan(side, |entry| {
                sums[bucket(&entry)] = (sums[bucket(&entry)].0 + 1, sums[bucket(&entry)].1.wrapping_add(entry.1))
            })
            .await?;
            Ok::<_, Error>(sums)
        };
        let (ours, theirs) = try_join(sums(&self.sides[0]), sums(&self.sides[1])).await?;
        let (mut sets, mut rows): (Vec<Vec<bool>>, u64) = (Vec::new(), ROWS_IN_MEMORY);
        for at in (0..BUCKETS).filter(|&at| ours[at] != theirs[at]) {
            if rows >= ROWS_IN_MEMORY {
                sets.push(vec![false; BUCKETS]);
                rows = 0;
            }
            rows += ours[at].0 + theirs[at].0;
            sets.last_mut().into_iter().for_each(|set| set[at] = true);
        }
        Ok(sets)
    }

    async fn entries(&self, side: &Side, buckets: &[bool]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.scan(side, |entry| entries.extend(buckets[bucket(&entry)].then_some(entry))).await?;
        entries.sort_unstable();
        Ok(entries)
    }

    async fn scan(&self, side: &Side, mut each: impl FnMut(Entry) + Send) -> Result<()> {
        let piece = |read: Read| {
            let work = hash_rows(side.batches(&read), read.rows, self.fingerprinter.clone());
            self.scheduler.operation(async { AbortOnDropHandle::new(tokio::spawn(work)).await? })
        };
        let mut pieces =
            stream::iter(side.pieces().into_iter().map(piece).collect_vec()).buffer_unordered(self.scheduler.threads());
        while let Some(entries) = pieces.try_next().await? {
            entries.into_iter().for_each(&mut each);
        }
        Ok(())
    }

    async fn name(&self, side: &Side, (rows, ids): (u64, Vec<RowId>)) -> Result<Difference> {
        let (ids, mut keys): (RowSet, _) = (ids.into_iter().collect(), Vec::new());
        for read in side.reads.iter().filter(|read| !read.rows.among(&ids).is_empty()) {
            let read = Read { table: read.table, rows: read.rows.among(&ids), outputs: read.outputs.clone() };
            for row in self.scheduler.operation(side.batches(&read).map_ok(Batch::into_values).try_concat()).await? {
                let part = |(at, name, is_masked): &(usize, String, bool)| {
                    format!("{name} = {}", if *is_masked { "***".to_owned() } else { row[*at].excerpt() })
                };
                keys.push(self.label.iter().map(part).join(", "));
            }
        }
        Ok(Difference { rows, keys })
    }
}

async fn hash_rows(mut batches: BatchStream, rows: RowSet, fingerprinter: Arc<Fingerprinter>) -> Result<Vec<Entry>> {
    let (mut entries, mut ids, mut bytes) = (Vec::new(), rows.iter(), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        for (row, id) in batch.into_values().iter().zip(&mut ids) {
            let (key, whole) = fingerprinter.of(row, &mut bytes);
            entries.push((key, whole, id));
        }
    }
    Ok(entries)
}
