//! Finds out whether a commit whose response was lost took effect, and removes a database that a failed load created.

use std::time::{Duration, Instant};

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::backend::ForeignRows;
use dbsubset_engine::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use itertools::Itertools;
use serde::Deserialize;

use super::journal::Journal;
use super::{backup, database, guard, objects};
use crate::address::Address;
use crate::error::MISSING_DATABASE;
use crate::pool::greet;
use crate::session::{Session, json};

/// How long to keep asking a server that is restarting or unreachable.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The server has restarted, and has no record of the transaction.
const XID_IN_THE_FUTURE: &str = "22023";
/// How many seconds the sessions of the failed load get to end.
const CLAIM_TIMEOUT_S: u32 = 10;

/// A transaction that is ready to commit.
#[derive(Clone, Deserialize)]
pub(super) struct PendingCommit {
    xid: String,
    pid: i32,
}

impl PendingCommit {
    /// Runs `script` and the deferred checks in the session's transaction, whose commit will wait for the disk.
    pub(super) async fn prepare(session: &mut Session, script: &str) -> Result<Self> {
        let identify = json("SELECT pg_current_xact_id()::text AS xid, pg_backend_pid() AS pid");
        session
            .ask(format!("{script} SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL synchronous_commit = on; {identify}"))
            .await?
            .one()
    }

    /// Asks the server of `address` whether it has committed. A session that has not received the COMMIT is ended.
    pub(super) async fn has_committed(&self, address: &Address) -> Result<bool> {
        let start = Instant::now();
        loop {
            match self.query_status(address).await {
                Ok(Some(has_committed)) => return Ok(has_committed),
                Err(error) if error.code() == Some(XID_IN_THE_FUTURE) => return Ok(false),
                Err(error) if error.kind() != ErrorKind::Connection || start.elapsed() > STATUS_TIMEOUT => {
                    return Err(error);
                }
                Ok(None) if start.elapsed() > STATUS_TIMEOUT => {
                    return Err(Error::failed(format!("transaction {} is still in progress", self.xid)));
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn query_status(&self, address: &Address) -> Result<Option<bool>> {
        #[derive(Deserialize)]
        struct Status {
            has_committed: Option<bool>,
        }
        let (xid, pid) = (format!("{}::xid8", literal(&self.xid)), self.pid);
        let query = format!(
            "SELECT CASE pg_xact_status({xid}) WHEN 'committed' THEN true WHEN 'aborted' THEN false END AS has_committed, \
             (SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = {pid} AND backend_xid = {xid}::xid AND state <> 'active')"
        );
        let mut session = Session::connect(address).await?;
        let status = session.ask(json(&query)).await;
        session.close().await;
        Ok(status?.one::<Status>()?.has_committed)
    }
}

/// Drops the database at `address`, which the failed load created. It fails if another client has used that since.
pub(super) async fn drop_unused_database(address: &Address, greeting: &str) -> Result<()> {
    let mut session = match greet(address, greeting.to_owned()).await {
        Err(error) if error.code() == Some(MISSING_DATABASE) => return Ok(()),
        session => session?,
    };
    guard::claim(&mut session, CLAIM_TIMEOUT_S).await?;
    let journal: Journal = session.ask(json(&Journal::query(&[]))).await?.one()?;
    let (schema, _) = objects::read(&mut session).await?;
    // Without a journal, the tables are those of a later load.
    if journal.exists() && !schema.classes.iter().any(|class| class.is_backup()) {
        let tables = schema.catalogue.tables().map(|(_, table)| table.name.clone()).collect_vec();
        if backup::find_foreign_rows(&mut session, &schema, &journal, &tables)
            .await?
            .iter()
            .all(|rows| *rows == ForeignRows::Absent)
        {
            backup::drop_tables(&mut session, &schema, &journal, &tables, false).await?;
        }
    }
    let mut outside = database::connect_beside(address).await?;
    let statement = format!("DROP DATABASE {}", quote(address.database()));
    let outcome =
        database::run_after_check(&mut outside, &statement, session, |inside| check_unused(inside).boxed()).await;
    outside.close().await;
    outcome
}

async fn check_unused(session: &mut Session) -> Result<()> {
    let start = Instant::now();
    // A session that has just closed takes a moment to leave.
    while !database::list_clients(session).await?.is_empty() {
        if start.elapsed() > POLL_INTERVAL * 10 {
            return Err(Error::failed("another client is connected"));
        }
        tokio::time::sleep(POLL_INTERVAL / 10).await;
    }
    let (schema, _) = objects::read(session).await?;
    match schema.layouts.is_empty() && !schema.classes.iter().any(|class| class.is_backup()) {
        true => Ok(()),
        false => Err(Error::failed("another client has written to the database")),
    }
}
