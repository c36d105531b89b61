//! Runs blocking SQLite work off the async threads, and stops it when its future is dropped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use dbsubset_backend_sql::{Flavour, ScriptTransaction, Statement, TransactionEnd, split_transactions, statements};
use dbsubset_engine::backend::locked;
use dbsubset_engine::{Error, Result};
use dbsubset_model::Command;
use futures_util::future::{self, FutureExt};
use futures_util::stream::{self, BoxStream, StreamExt};
use rusqlite::Connection;
use tokio::sync::{Semaphore, mpsc};

use crate::error::{Fault, Outcome, codes};

/// How many steps SQLite takes between two looks at whether to stop.
const STEPS_BETWEEN_CHECKS: i32 = 20_000;

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Outcome<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|fault| fault.0)
}

type Opener = Box<dyn Fn() -> Option<Connection> + Send + Sync>;

/// Connections that all see the same data. More are opened as calls overlap, for as long as that works.
pub(crate) struct Connections {
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    open_another: Opener,
    closed: AtomicBool,
}

struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Connections {
    pub(crate) fn new(first: Connection, most: usize, open_another: Opener) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(most));
        Arc::new(Self { idle: Mutex::new(vec![first]), permits, open_another, closed: AtomicBool::new(false) })
    }

    pub(crate) async fn run<T, F>(self: &Arc<Self>, mut work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    {
        let stop = StopOnDrop(Arc::default());
        loop {
            let permit =
                self.permits.clone().acquire_owned().await.map_err(|_| Error::failed("the database is closed"))?;
            let (pool, stop) = (self.clone(), stop.0.clone());
            let attempt = blocking(move || {
                let idle = locked(&pool.idle).pop();
                let Some(mut db) = idle.or_else(&pool.open_another) else {
                    permit.forget();
                    return Ok(Err(work));
                };
                db.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || stop.load(Ordering::Relaxed)))?;
                let result = work(&db);
                let mut idle = locked(&pool.idle);
                if !pool.closed.load(Ordering::Relaxed) {
                    idle.push(db);
                }
                result.map(Ok)
            });
            match attempt.await? {
                Ok(value) => return Ok(value),
                Err(unstarted) => work = unstarted,
            }
        }
    }

    /// Runs work that gives its result piece by piece. It starts when the stream is first polled.
    pub(crate) fn stream<T, F>(self: &Arc<Self>, work: F) -> BoxStream<'static, Result<T>>
    where
        T: Send + 'static,
        F: FnOnce(&Connection, &dyn Fn(T) -> Outcome<()>) -> Outcome<()> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(2);
        let send = move |piece| sender.blocking_send(piece).map_err(|_| Fault(Error::failed("the reader has gone")));
        let pool = self.clone();
        let producer = async move { pool.run(move |db| work(db, &send)).await };
        let failure = producer.into_stream().filter_map(|result| future::ready(result.err().map(Err)));
        stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok), failure).boxed()
    }

    /// Closes the idle connections now, and each busy one when its work ends.
    pub(crate) async fn close(self: &Arc<Self>) {
        self.permits.close();
        let mut idle = locked(&self.idle).split_off(0);
        self.closed.store(true, Ordering::Relaxed);
        idle.append(&mut locked(&self.idle));
        drop(idle);
    }
}

/// Runs a user's script outside a load.
pub(crate) fn run_script(db: &Connection, command: &Command) -> Outcome<()> {
    statements(&command.script, Flavour::Sqlite)?.iter().try_for_each(|statement| run_statement(db, statement, command))
}

/// Runs a user's script inside the load's transaction. The script's own transactions become savepoints.
pub(crate) fn run_nested_script(db: &Connection, command: &Command) -> Outcome<()> {
    for ScriptTransaction { statements, end } in split_transactions(&command.script, Flavour::Sqlite)? {
        let (prologue, epilogue) = match end {
            TransactionEnd::Autocommit => ("", ""),
            TransactionEnd::Commit => ("SAVEPOINT dbsubset", "RELEASE dbsubset"),
            TransactionEnd::Rollback => ("SAVEPOINT dbsubset", "ROLLBACK TO dbsubset; RELEASE dbsubset"),
        };
        db.execute_batch(prologue)?;
        for statement in &statements {
            run_statement(db, statement, command)?;
            if db.is_autocommit() {
                return Err(statement.locate_error(Error::failed("its conflict clause rolled the load back")).into());
            }
        }
        db.execute_batch(epilogue)?;
    }
    Ok(())
}

fn run_statement(db: &Connection, statement: &Statement, command: &Command) -> Outcome<()> {
    let run = || db.prepare(statement.sql)?.query_map([], |_| Ok(()))?.collect::<rusqlite::Result<()>>();
    let is_ignored =
        |error: &_| codes(error).into_iter().flatten().any(|code| command.ignore.contains(&code.to_string()));
    match run() {
        Err(error) if !is_ignored(&error) => Err(statement.locate_error(Fault::from(error).0).into()),
        _ => Ok(()),
    }
}
