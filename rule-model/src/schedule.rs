//! Runs rules block by block, and their operations side by side under one limit.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::future::{Either, select};
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use itertools::Itertools;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{RuleLabel, TableName};

/// The run was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

/// A table that an operation locks in its database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    /// The position of the table's controller in its set.
    pub controller: usize,
    /// The table.
    pub table: TableName,
    /// Whether other shared locks on the table may be held meanwhile.
    pub shared: bool,
}

/// For each locked table, how many operations hold it and whether they share it.
type Holders = HashMap<(usize, TableName), (usize, bool)>;

/// Gives locks back when its operation ends or is dropped.
struct Held<'s>(&'s Scheduler, &'s [Lock]);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut holders = self.0.holders();
        for lock in self.1 {
            holders.entry((lock.controller, lock.table.clone())).and_modify(|(count, _)| *count -= 1);
        }
        self.0.released.notify_waiters();
    }
}

/// Decides when each rule and operation of one set runs.
#[derive(Debug)]
pub struct Scheduler {
    threads: usize,
    permits: Semaphore,
    holders: Mutex<Holders>,
    released: Notify,
    cancel: CancellationToken,
}

impl Scheduler {
    /// The most threads that a set may ask for.
    pub const MAX_THREADS: usize = 64;

    /// A scheduler that runs at most `threads` operations at once, and stops when `cancel` is cancelled.
    pub fn new(threads: usize, cancel: CancellationToken) -> Self {
        let threads = threads.clamp(1, Self::MAX_THREADS);
        Self { threads, permits: Semaphore::new(threads), holders: Mutex::default(), released: Notify::new(), cancel }
    }

    /// How many operations run at once.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `work` until it ends or the run is cancelled, which drops it.
    pub async fn cancellable<T, E: From<Cancelled>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        match select(pin!(self.cancel.cancelled()), pin!(work)).await {
            Either::Left(_) => Err(Cancelled.into()),
            Either::Right((result, _)) => result,
        }
    }

    /// Runs blocks in strict order, and the rules of a block side by side.
    ///
    /// The first failure drops the block's other rules, and no later block starts.
    pub async fn run_blocks<F, E>(&self, mut rules: Vec<(RuleLabel, F)>) -> Result<(), E>
    where
        F: Future<Output = Result<(), E>>,
        E: From<Cancelled>,
    {
        rules.sort_by_key(|(label, _)| *label);
        let mut rules = rules.into_iter().peekable();
        while let Some(block) = rules.peek().map(|(label, _)| label.block) {
            let running: FuturesUnordered<F> =
                rules.peeking_take_while(|(label, _)| label.block == block).map(|(_, rule)| rule).collect();
            self.cancellable(running.try_collect::<()>()).await?;
        }
        Ok(())
    }

    /// Runs one operation once a thread is free. Operations start in the order in which they ask.
    ///
    /// `work` must not start operations of its own: it could wait for the thread that it holds.
    pub async fn operation<T>(&self, work: impl Future<Output = T>) -> T {
        let _thread = self.permits.acquire().await;
        work.await
    }

    /// Runs one operation once no other holds a conflicting lock, so that none waits inside the database.
    pub async fn locking<T>(&self, locks: Vec<Lock>, work: impl Future<Output = T>) -> T {
        let _held = loop {
            let released = self.released.notified();
            match self.try_lock(&locks) {
                Some(held) => break held,
                None => released.await,
            }
        };
        self.operation(work).await
    }

    /// Takes all locks or none, so that no operation holds one while it waits for another.
    fn try_lock<'s>(&'s self, locks: &'s [Lock]) -> Option<Held<'s>> {
        let (mut holders, key) = (self.holders(), |lock: &Lock| (lock.controller, lock.table.clone()));
        let is_free =
            |lock: &Lock| holders.get(&key(lock)).is_none_or(|&(count, shared)| count == 0 || shared && lock.shared);
        if !locks.iter().all(is_free) {
            return None;
        }
        for lock in locks {
            let (count, shared) = holders.entry(key(lock)).or_default();
            (*count, *shared) = (*count + 1, lock.shared && (*count == 0 || *shared));
        }
        Some(Held(self, locks))
    }

    fn holders(&self) -> MutexGuard<'_, Holders> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs task `n` as soon as the tasks in `after[n]` have ended. The first failure drops the rest.
///
/// `after` must hold no cycle: tasks on one would never start.
pub async fn run_graph<F, E>(after: &[Vec<usize>], task: impl Fn(usize) -> F) -> Result<(), E>
where
    F: Future<Output = Result<(), E>>,
{
    let mut awaited = after.iter().map(Vec::len).collect_vec();
    let mut followers = vec![Vec::new(); after.len()];
    for (later, earlier) in after.iter().enumerate() {
        earlier.iter().for_each(|&earlier| followers[earlier].push(later));
    }
    let start = |number| {
        let work = task(number);
        async move { work.await.map(|()| number) }
    };
    let mut running: FuturesUnordered<_> = awaited.iter().positions(|&count| count == 0).map(start).collect();
    while let Some(ended) = running.try_next().await? {
        for &later in &followers[ended] {
            awaited[later] -= 1;
            if awaited[later] == 0 {
                running.push(start(later));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use futures_util::future::{join_all, pending};
    use tokio::task::yield_now;

    use super::*;
    use crate::Block;

    fn label(block: u16, number: u32) -> RuleLabel {
        RuleLabel { block: Block::Number(block), number }
    }

    async fn busy(running: &Cell<usize>, peak: &Cell<usize>) {
        running.update(|count| count + 1);
        peak.update(|peak| peak.max(running.get()));
        yield_now().await;
        yield_now().await;
        running.update(|count| count - 1);
    }

    #[tokio::test]
    async fn blocks_run_in_order_and_a_failure_stops_later_ones() {
        let log = &RefCell::new(Vec::new());
        let rule = |block, number| {
            (label(block, number), async move {
                log.borrow_mut().push(format!("start {number}"));
                yield_now().await;
                log.borrow_mut().push("end".to_owned());
                if number == 3 { Err(Cancelled) } else { Ok(()) }
            })
        };
        let rules = vec![rule(30, 4), rule(20, 3), rule(10, 1), rule(10, 2)];
        assert!(Scheduler::new(2, CancellationToken::new()).run_blocks(rules).await.is_err());
        assert_eq!(*log.borrow(), ["start 1", "start 2", "end", "end", "start 3", "end"]);
    }

    #[tokio::test]
    async fn operations_share_one_limit() {
        let (scheduler, running, peak) = (Scheduler::new(3, CancellationToken::new()), Cell::new(0), Cell::new(0));
        join_all((0..20).map(|_| scheduler.operation(busy(&running, &peak)))).await;
        assert_eq!(peak.get(), 3);
    }

    #[tokio::test]
    async fn a_cycle_of_locks_runs_one_at_a_time() {
        let (scheduler, running, peak) = (Scheduler::new(3, CancellationToken::new()), Cell::new(0), Cell::new(0));
        let lock = |name| Lock { controller: 0, table: TableName::bare(name), shared: false };
        let pairs = [["a", "b"], ["b", "c"], ["c", "a"]];
        join_all(pairs.map(|pair| scheduler.locking(pair.map(lock).into(), busy(&running, &peak)))).await;
        assert_eq!(peak.get(), 1);
    }

    #[tokio::test]
    async fn cancelling_ends_a_rule_that_never_would() {
        let cancel = CancellationToken::new();
        let scheduler = Scheduler::new(1, cancel.clone());
        let rule = async {
            cancel.cancel();
            pending().await
        };
        assert_eq!(scheduler.run_blocks(vec![(label(1, 1), rule)]).await, Err(Cancelled));
    }

    #[tokio::test]
    async fn a_task_waits_for_all_before_it() {
        let log = &RefCell::new(Vec::new());
        let task = |number| async move {
            yield_now().await;
            log.borrow_mut().push(number);
            Ok::<_, Cancelled>(())
        };
        run_graph(&[vec![1, 2], vec![2], vec![]], task).await.unwrap();
        assert_eq!(*log.borrow(), [2, 1, 0]);
    }
}
