//! The journal, and the lock that keeps out a second load. Both are tables of the user that loads.

use std::sync::Arc;

use dbsubset_backend_sql::qualified;
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;
use itertools::Itertools;
use tokio::sync::Mutex;

use crate::dictionary::{JOURNAL, LOCK};
use crate::error::{BUSY, NAME_TAKEN, NO_SUCH_TABLE, number, unless};
use crate::pool::Pool;
use crate::session::Session;
use crate::value::Bind;

/// The start of each row that is no entry of the engine's, but says which rows of a table the load wrote.
const MARKER_PREFIX: &str = "rows ";

#[derive(Clone)]
pub(crate) struct Journal {
    table: String,
}

impl Journal {
    pub(crate) fn new(user: &str) -> Self {
        Self { table: qualified(&TableName::qualified(user, JOURNAL)) }
    }

    fn read_lines(&self, db: &Session, condition: &str) -> Result<Vec<String>> {
        match db.list(&format!("SELECT entry FROM {} WHERE entry {condition}", self.table), &[]) {
            Err(error) if number(&error) == Some(NO_SUCH_TABLE) => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    pub(super) fn read_entries(&self, db: &Session) -> Result<Vec<String>> {
        self.read_lines(db, &format!("NOT LIKE '{MARKER_PREFIX}%'"))
    }

    /// Fails while another session's transaction has changed it.
    pub(super) fn check_settled(&self, db: &Session) -> Result<()> {
        unless(NO_SUCH_TABLE, lock(db, &self.table)).and_then(|()| db.rollback())
    }

    /// Makes the change without a commit. Creating the table, if that is needed, commits what came before.
    pub(super) fn stage_write(&self, db: &Session, entries: &[String], replaces: bool) -> Result<()> {
        if !entries.is_empty() {
            unless(NAME_TAKEN, db.run(&format!("CREATE TABLE {} (entry CLOB)", self.table)))?;
        }
        if replaces {
            unless(NO_SUCH_TABLE, db.change(&format!("DELETE FROM {}", self.table), &[]).map(drop))?;
        }
        self.insert_lines(db, entries).map_err(|error| error.during("cannot write the journal"))
    }

    fn insert_lines(&self, db: &Session, lines: &[String]) -> Result<()> {
        let rows = lines.iter().map(|line| vec![Bind::text(line)]).collect_vec();
        db.change_each(&format!("INSERT INTO {} (entry) VALUES (:1)", self.table), &rows).map(drop)
    }

    pub(super) fn drop_if_empty(&self, db: &Session) -> Result<()> {
        match self.read_entries(db)?.is_empty() {
            true => unless(NO_SUCH_TABLE, db.run(&format!("DROP TABLE {} PURGE", self.table))),
            false => Ok(()),
        }
    }

    /// The name is in hexadecimal, so that LIKE finds no wildcard in it.
    fn build_marker_prefix(table: &TableName) -> String {
        format!("{MARKER_PREFIX}{} ", hex::encode(qualified(table)))
    }

    pub(super) fn read_marker(&self, db: &Session, table: &TableName) -> Result<Option<String>> {
        let prefix = Self::build_marker_prefix(table);
        let lines = self.read_lines(db, &format!("LIKE '{prefix}%'"))?;
        Ok(lines.first().and_then(|line| line.strip_prefix(&prefix)).map(str::to_owned))
    }

    pub(super) fn insert_marker(&self, db: &Session, table: &TableName, marker: &str) -> Result<()> {
        self.insert_lines(db, &[Self::build_marker_prefix(table) + marker])
    }

    pub(super) fn delete_marker(&self, db: &Session, table: &TableName) -> Result<()> {
        let prefix = Self::build_marker_prefix(table);
        db.change(&format!("DELETE FROM {} WHERE entry LIKE '{prefix}%'", self.table), &[]).map(drop)
    }
}

/// A lock on an empty table, held by a session that does nothing else. DBMS_LOCK would take a grant.
pub(super) struct LoadLock {
    table: String,
    keeper: Arc<Pool>,
    is_held: Mutex<bool>,
}

fn lock(db: &Session, table: &str) -> Result<()> {
    db.run(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE NOWAIT")).map_err(|error| match number(&error) {
        Some(BUSY) => Error::refused("another load is working on it").advise("Wait until that has ended."),
        _ => error,
    })
}

impl LoadLock {
    pub(super) fn new(user: &str, keeper: Arc<Pool>) -> Self {
        Self { table: qualified(&TableName::qualified(user, LOCK)), keeper, is_held: Mutex::new(false) }
    }

    /// Fails if another load holds it. It changes nothing.
    pub(super) async fn probe(&self, pool: &Arc<Pool>) -> Result<()> {
        let table = self.table.clone();
        pool.run(move |db| unless(NO_SUCH_TABLE, lock(db, &table)).and_then(|()| db.rollback())).await
    }

    pub(super) fn creation(&self) -> String {
        format!("CREATE TABLE {} (held NUMBER(1))", self.table)
    }

    pub(super) async fn take(&self) -> Result<()> {
        let (table, create) = (self.table.clone(), self.creation());
        self.keeper.run(move |db| unless(NAME_TAKEN, db.run(&create)).and_then(|()| lock(db, &table))).await?;
        *self.is_held.lock().await = true;
        Ok(())
    }

    /// A table that cannot be dropped does no harm: the lock goes with the session, and the next load drops it.
    pub(super) async fn release(&self) {
        if std::mem::take(&mut *self.is_held.lock().await) {
            let sql = format!("DROP TABLE {} PURGE", self.table);
            let _ = self.keeper.run(move |db| db.run(&sql)).await;
        }
        self.keeper.drain().await;
    }
}
