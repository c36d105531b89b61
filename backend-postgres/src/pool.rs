//! A bounded set of connections that are opened as calls overlap. Work on one that is dropped gets cancelled.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use dbsubset_backend_sql::{Flavour, statements};
use dbsubset_engine::backend::locked;
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::Command;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::address::Address;
use crate::session::{Calendar, Process, Session, json};

#[derive(Default)]
struct State {
    idle: Vec<Session>,
    /// Idle, lent, or being opened.
    count: usize,
    limit: usize,
    /// Connections are opened one at a time, so that a short run ends before it has paid for many.
    opening: bool,
    /// What a new connection runs first. It must give a [`Process`].
    greeting: String,
    failure: Option<Error>,
}

pub(crate) struct Pool {
    address: Address,
    state: Mutex<State>,
    /// One permit for each idle connection.
    available: Semaphore,
    /// Each call that waits holds a clone.
    waiting: Arc<()>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Pool {
    /// A pool of one connection, until [`Pool::allow`] is called.
    pub(crate) fn new(address: Address, first: Session) -> Arc<Self> {
        Self::tracked_by(TaskTracker::new(), address, first)
    }

    fn tracked_by(tasks: TaskTracker, address: Address, first: Session) -> Arc<Self> {
        let state = Mutex::new(State { idle: vec![first], count: 1, ..State::default() });
        Arc::new(Self {
            address,
            state,
            available: Semaphore::new(1),
            waiting: Arc::default(),
            closing: CancellationToken::new(),
            tasks,
        })
    }

    /// A pool of `session` alone. No other connection replaces it, so its transaction never ends unnoticed.
    pub(crate) fn dedicate(&self, address: Address, session: Session) -> Arc<Self> {
        Self::tracked_by(self.tasks.clone(), address, session)
    }

    pub(crate) fn allow(&self, limit: usize, greeting: String) {
        let mut state = locked(&self.state);
        (state.limit, state.greeting) = (limit, greeting);
    }

    /// Lends whichever connection is ready first: one that comes back, or a new one.
    pub(crate) async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let waiting = self.waiting.clone();
        if self.available.available_permits() == 0 {
            self.grow();
        }
        let permit = self.available.acquire().await.map(SemaphorePermit::forget);
        drop(waiting);
        let mut state = locked(&self.state);
        match permit.ok().and_then(|()| state.idle.pop()) {
            Some(session) => Ok(Lease { session: Some(session), pool: self.clone() }),
            None => Err(state
                .failure
                .take()
                .unwrap_or_else(|| Error::new(ErrorKind::Connection, "the connection is gone").advise("Run again."))),
        }
    }

    fn grow(self: &Arc<Self>) {
        let mut state = locked(&self.state);
        if state.opening || state.count >= state.limit {
            return;
        }
        (state.count, state.opening) = (state.count + 1, true);
        let (pool, greeting) = (self.clone(), state.greeting.clone());
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(async move {
            let greeted = greet(&pool.address, greeting).await;
            locked(&pool.state).opening = false;
            match greeted {
                Ok(session) => {
                    let others_wait = Arc::strong_count(&pool.waiting) > 2;
                    pool.put_back(session);
                    if others_wait {
                        pool.grow();
                    }
                }
                // The server is full, or a lock is queued behind ours: the connections that we have will do.
                Err(error) => pool.lose(Some(error)),
            }
        }));
    }

    fn put_back(&self, session: Session) {
        locked(&self.state).idle.push(session);
        self.available.add_permits(1);
    }

    fn lose(self: &Arc<Self>, failure: Option<Error>) {
        let mut state = locked(&self.state);
        state.count -= 1;
        if failure.is_some() {
            (state.limit, state.failure) = (state.count, failure);
        }
        match (state.count, state.limit) {
            (0, 0) => self.available.close(),
            (0, _) => {
                drop(state);
                self.grow();
            }
            _ => {}
        }
    }

    /// Closes every connection but one, as each comes back, to leave room on the server.
    pub(crate) async fn shrink(self: &Arc<Self>, keep: Option<i32>) -> Result<()> {
        locked(&self.state).limit = 1;
        while locked(&self.state).count > 1 {
            let mut lease = self.lease().await?;
            match lease.session.take_if(|session| session.pid != keep) {
                Some(session) => {
                    locked(&self.state).count -= 1;
                    session.close().await;
                }
                None => {
                    // It goes to the back of the queue, and the others get time to come back.
                    let mut state = locked(&self.state);
                    lease.session.take().into_iter().for_each(|session| state.idle.insert(0, session));
                    self.available.add_permits(1);
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Closes the connections, and waits until dropped work has been cancelled.
    pub(crate) async fn close(&self) {
        self.available.close();
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let idle = std::mem::take(&mut locked(&self.state).idle);
        join_all(idle.into_iter().map(Session::close)).await;
    }
}

pub(crate) async fn greet(address: &Address, greeting: String) -> Result<Session> {
    let mut session = Session::connect(address).await?;
    session.pid = Some(session.ask(greeting).await?.one::<Process>()?.pid);
    Ok(session)
}

pub(crate) struct Lease {
    /// Taken only when the lease ends.
    session: Option<Session>,
    pool: Arc<Pool>,
}

impl Lease {
    /// Takes the connection out of its pool.
    pub(crate) fn detach(mut self) -> Session {
        locked(&self.pool.state).count -= 1;
        self.session.take().unwrap_or_else(|| unreachable!("a lease holds its session until it is dropped"))
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_ref().unwrap_or_else(|| unreachable!("a lease holds its session until it is dropped"))
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Session {
        self.session.as_mut().unwrap_or_else(|| unreachable!("a lease holds its session until it is dropped"))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some(session), Ok(runtime)) = (self.session.take(), Handle::try_current()) else { return };
        // A shared connection must not pass an open transaction on to the next call.
        let has_stray_transaction = session.transaction_depth > 0 && locked(&self.pool.state).limit > 0;
        if !session.is_broken && !has_stray_transaction {
            return self.pool.put_back(session);
        }
        let address = self.pool.address.clone();
        // The session stays open meanwhile, so that its pid cannot pass to anyone else.
        let cancel = async move {
            if let (Some(pid), Ok(mut other)) = (session.pid, Session::connect(&address).await) {
                // If this fails, the server still stops when it notices that the socket has closed.
                let _ = other.run(format!("SELECT pg_cancel_backend({pid})")).await;
                other.close().await;
            }
            drop(session);
        };
        self.pool.tasks.spawn_on(cancel, &runtime);
        self.pool.lose(None);
    }
}

/// Runs a user's script in a source, on a connection of its own, which has none of our settings and keeps none of the script's.
pub(crate) async fn run_script(address: &Address, command: &Command, owner: &Pool) -> Result<()> {
    let statements = statements(&command.script, Flavour::Postgres)?;
    let mut first = greet(address, json("SELECT pg_backend_pid() AS pid")).await?;
    let calendar: Calendar = first.ask(json(&address.configured())).await?.one()?;
    first.run(calendar.settings(false)).await?;
    // The owner's `close` then waits for this script's cancellation too.
    let pool = owner.dedicate(address.clone(), first);
    let mut session = pool.lease().await?;
    for statement in statements {
        match session.run(statement.sql).await {
            Err(error) if !is_ignored(command, &error) => return Err(statement.locate_error(error)),
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn is_ignored(command: &Command, error: &Error) -> bool {
    error.code().is_some_and(|code| command.ignore.iter().any(|ignored| ignored.eq_ignore_ascii_case(code)))
}
