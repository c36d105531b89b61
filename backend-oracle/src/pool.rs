//! Lends sessions to blocking work, off the async threads.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use dbsubset_engine::backend::locked;
use dbsubset_engine::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::address::Address;
use crate::session::Session;

/// Runs work on a thread of its own. Unlike tokio's, that does not keep a cancelled program from ending.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(work())))
        .map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
    receiver.await.map_err(|_| Error::new(ErrorKind::Connection, "the Oracle driver gave up on the connection"))?
}

fn closed() -> Error {
    Error::new(ErrorKind::Connection, "the connections to the database are closed")
}

/// Sessions that are opened as calls overlap. One that has failed is never replaced, as it may hold the snapshot.
pub(crate) struct Pool {
    pub(crate) address: Address,
    setup: &'static [&'static str],
    idle: Mutex<Vec<Session>>,
    /// For each session that is at work, the statement that stops it.
    busy: Mutex<HashSet<String>>,
    permits: Arc<Semaphore>,
    size: AtomicU32,
}

impl Pool {
    /// A pool of one session, which starts with the statements of `setup`.
    pub(crate) fn new(address: Address, setup: &'static [&'static str]) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(1));
        Arc::new(Self { address, setup, idle: Mutex::default(), busy: Mutex::default(), permits, size: 1.into() })
    }

    pub(crate) fn grow_to(&self, size: usize) {
        let size = u32::from(u16::try_from(size).unwrap_or(u16::MAX));
        self.permits.add_permits(size.saturating_sub(self.size.fetch_max(size, Ordering::Relaxed)) as usize);
    }

    pub(crate) async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| closed())?;
        let session = locked(&self.idle).pop();
        Ok(Lease(Some(Loan { pool: self.clone(), session, permit: Some(permit) })))
    }

    /// Runs work on any session. What it has not committed is rolled back.
    pub(crate) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.lease().await?.run(work).await
    }

    /// Asks the server to stop what still runs. The driver cannot, and the server does only for ALTER SYSTEM.
    async fn interrupt(&self) {
        let (address, cancellers) = (self.address.clone(), locked(&self.busy).clone());
        if !cancellers.is_empty() {
            let cancel = move |db: Session| cancellers.iter().for_each(|sql| drop(db.run(sql)));
            let _ = blocking(move || Session::open(&address, &[]).map(cancel)).await;
        }
    }

    /// Closes the idle sessions now, and each busy one when its statement ends.
    pub(crate) async fn close(&self) {
        self.permits.close();
        self.interrupt().await;
        let idle = std::mem::take(&mut *locked(&self.idle));
        let log_off = move || {
            drop(idle);
            Ok(())
        };
        let _ = blocking(log_off).await;
    }

    /// Closes all sessions, and returns only once none of them can change anything more.
    pub(crate) async fn drain(&self) {
        self.interrupt().await;
        let _all = self.permits.acquire_many(self.size.load(Ordering::Relaxed)).await;
        self.close().await;
    }
}

/// One session, for a transaction of several steps. Dropping it rolls that back.
pub(crate) struct Lease(Option<Loan>);

impl Lease {
    pub(crate) async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut loan = self.0.take().ok_or_else(closed)?;
        let (outcome, loan) = blocking(move || Ok((loan.serve(work), loan))).await?;
        self.0 = Some(loan);
        outcome
    }
}

struct Loan {
    pool: Arc<Pool>,
    session: Option<Session>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Loan {
    fn serve<T>(&mut self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(Session::open(&self.pool.address, self.pool.setup)?),
        };
        let canceller = session.canceller()?;
        locked(&self.pool.busy).insert(canceller.clone());
        let outcome = work(session);
        locked(&self.pool.busy).remove(&canceller);
        outcome
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(session) = self.session.take() else { return };
        let (pool, permit) = (self.pool.clone(), self.permit.take());
        if std::thread::panicking() {
            return pool.permits.close();
        }
        if !session.has_changes() && !pool.permits.is_closed() {
            return locked(&pool.idle).push(session);
        }
        // Both take a round trip. Without a thread, the session is dropped here, which rolls back too.
        let _ = std::thread::Builder::new().spawn(move || {
            let _ = session.rollback();
            if !pool.permits.is_closed() {
                locked(&pool.idle).push(session);
            }
            drop(permit);
        });
    }
}
