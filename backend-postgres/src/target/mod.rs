//! A PostgreSQL database as a target.

mod backup;
mod commit;
mod copy;
mod database;
mod design;
mod fit;
mod guard;
mod inheritance;
mod inside;
mod inspect;
mod journal;
pub(crate) mod large_objects;
mod load;
mod locks;
mod merge;
mod objects;
mod open;
mod script;
pub(crate) mod sequences;
mod superseded;
mod tables;
pub(crate) mod views;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use dbsubset_engine::backend::{Transfer, locked};
use dbsubset_engine::{Error, ErrorKind, Notice, Result};
use dbsubset_model::{TableName, Via};

use crate::address::Address;
use crate::catalogue::Schema;
use crate::pool::{Lease, Pool};
use crate::schema::Dump;
use crate::source::Snapshot;
pub(crate) use copy::copy_statement;
use inside::Link;
use journal::Journal;
use superseded::Superseded;

pub(crate) struct PgTarget {
    address: Address,
    source: Option<Arc<Snapshot>>,
    identity: String,
    /// Whether it is the source's own database, of which only some schemas are the target.
    is_source: bool,
    /// The schemas that others are mapped to.
    mapped: Vec<String>,
    /// Whether it is opened for a load, and not for a repair.
    has_feed: bool,
    /// The database that this one is to replace.
    superseded: Option<Superseded>,
    /// The links that have been shown to lead to the source, by the names that the user gave.
    links: Mutex<HashMap<String, Arc<Link>>>,
    threads: usize,
    /// What each connection runs first.
    greeting: String,
    /// Unset while the database is missing.
    pool: OnceLock<Arc<Pool>>,
    /// The one connection that has the load's transaction, or its last. Once it is set, every call uses it.
    transaction: OnceLock<Arc<Pool>>,
    created: AtomicBool,
    is_masked: AtomicBool,
    dump: Mutex<Option<Dump>>,
    /// The tables that it had when it was inspected, if it had any.
    prepared: Mutex<Option<Arc<Schema>>>,
    /// The source's tables that a new schema will lack, and why.
    left_out: Mutex<HashMap<TableName, String>>,
    journal: Mutex<Journal>,
    notices: Mutex<Vec<Notice>>,
}

impl PgTarget {
    fn pool(&self) -> Result<&Arc<Pool>> {
        self.pool.get().ok_or_else(|| Error::failed("the load has not begun"))
    }

    async fn lease(&self) -> Result<Lease> {
        self.transaction.get().map_or_else(|| self.pool(), Ok)?.lease().await
    }

    async fn close_connections(&self) {
        for pool in self.transaction.get().into_iter().chain(self.pool.get()) {
            pool.close().await;
        }
    }

    fn get_journal(&self) -> Journal {
        locked(&self.journal).clone()
    }

    fn source(&self) -> Result<&Snapshot> {
        self.source
            .as_deref()
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "its source is not a PostgreSQL database"))
    }

    fn link(&self, transfer: &Transfer) -> Option<Arc<Link>> {
        if let Via::Link(name) = &transfer.via { locked(&self.links).get(name).cloned() } else { None }
    }

    fn inside_statement(&self, transfer: &Transfer) -> Result<String> {
        let (source, prepared) = (self.source()?, self.prepared());
        match self.link(transfer) {
            Some(link) => link.statement(source, prepared.as_deref(), transfer),
            None => inside::direct_statement(source, prepared.as_deref(), transfer),
        }
    }

    fn prepared(&self) -> Option<Arc<Schema>> {
        locked(&self.prepared).clone()
    }
}
