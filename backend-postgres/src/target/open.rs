//! Opens a target, and creates it if it is missing.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use dbsubset_backend_sql::literal;
use dbsubset_engine::backend::{OpenTarget, locked};
use dbsubset_engine::{Error, ErrorKind, Notice, Result};

use super::guard::{self, Identity, LOAD_LOCK};
use super::journal::Journal;
use super::superseded::Superseded;
use super::{PgTarget, database};
use crate::address::Address;
use crate::error::MISSING_DATABASE;
use crate::pool::{Pool, greet};
use crate::pooler;
use crate::schema::Dump;
use crate::session::{Calendar, Process, Session, json, later_settings, settings};
use crate::source::{Snapshot, snapshot_of};
use crate::types::Oid;

/// How many seconds a load waits for another to end.
const LOAD_TIMEOUT_S: u32 = 3;
/// How many seconds a recovery waits for the sessions of the failed load to end.
const RECOVERY_TIMEOUT_S: u32 = 60;
/// Only the last commit waits for the disk. Function bodies may name tables that are still to come. Our threads
/// keep the server busy already, so its parallel workers help only with a very large table.
const LOAD_SETTINGS: &str = "SET synchronous_commit = off; SET check_function_bodies = off; SET maintenance_work_mem = '128MB'; SET work_mem = '64MB'; \
     SET min_parallel_table_scan_size = '256MB';";

const IS_BARE: &str =
    "SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p')) AS is_bare";

#[derive(serde::Deserialize)]
struct Bare {
    is_bare: bool,
}

/// A schema that is made from the source's gets its rows under the source's settings, which its checks, generated
/// columns and views may depend on.
fn greeting(own: &Calendar, new_from: Option<&Snapshot>) -> String {
    let path = new_from.map(|source| {
        format!(
            "SELECT FROM set_config('search_path', {}, false) path WHERE path IS NULL;",
            literal(&source.schema.server.path_setting)
        )
    });
    let calendar = new_from.map_or(own, |source| &source.calendar).settings(false);
    format!("{} {LOAD_SETTINGS} {calendar} {} {}", settings(false), path.unwrap_or_default(), later_settings(false))
}

impl PgTarget {
    pub(crate) async fn open(request: OpenTarget<'_>) -> Result<Self> {
        let (address, source) = (Address::parse(request.url)?, request.feed.and_then(snapshot_of).cloned());
        let (mut session, exists) = match Session::connect(&address).await {
            Err(error) if error.code() == Some(MISSING_DATABASE) && request.feed.is_some() => {
                (database::connect_beside(&address).await?, false)
            }
            result => (result?, true),
        };
        let mut answers = session.ask(pooler::Backend::query() + &json(IS_BARE) + &json(&address.configured())).await?;
        let own_address = if exists { address.clone() } else { address.sibling("postgres") };
        answers.one::<pooler::Backend>()?.check_unshared(&mut session, &own_address).await?;
        let (bare, calendar) = (answers.one::<Bare>()?.is_bare || !exists || request.recreate, answers.one()?);
        let greeting = greeting(&calendar, source.as_deref().filter(|_| bare));
        // The dump is the longest part of a small copy, so it starts as soon as it is known to be needed.
        let dump = source.as_deref().filter(|_| bare).and_then(|source| Dump::start(source).ok());
        let mut answers = session.ask(format!("{greeting} {}", Identity::query())).await?;
        session.pid = Some(answers.one::<Process>()?.pid);
        let identity: Identity = answers.one()?;
        let mut is_source = false;
        for other in request.sources.iter().filter_map(snapshot_of).filter(|_| exists) {
            let may_be = !request.schemas.is_empty()
                && !request.recreate
                && source.as_ref().is_some_and(|feed| Arc::ptr_eq(feed, other));
            is_source |= guard::check_not_source(&mut session, other, request.is_clone, may_be).await?;
        }
        identity.check_usable(source.as_deref())?;
        let mut target = Self {
            is_source,
            mapped: request.schemas.iter().map(|(_, to)| to.clone()).collect(),
            has_feed: request.feed.is_some(),
            superseded: None,
            links: Mutex::default(),
            identity: format!("{} {}", identity.started, address.database()),
            address,
            source,
            threads: request.threads,
            greeting,
            pool: OnceLock::new(),
            transaction: OnceLock::new(),
            created: AtomicBool::new(false),
            is_masked: AtomicBool::new(false),
            dump: Mutex::new(dump),
            prepared: Mutex::default(),
            left_out: Mutex::default(),
            journal: Mutex::default(),
            notices: Mutex::default(),
        };
        if (!exists || request.recreate) && !identity.may_create_databases {
            let cause = if exists {
                "this role may not create the database that is to replace it"
            } else {
                "it does not exist, and this role may not create it"
            };
            return Err(Error::new(ErrorKind::Denied, cause).advise("Grant it CREATEDB."));
        }
        if !exists {
            session.close().await;
        } else if request.recreate {
            guard::claim(&mut session, LOAD_TIMEOUT_S).await?;
            let old = Superseded::survey(target.address.clone(), session).await?;
            (target.address, target.superseded) = (old.successor(), Some(old));
        } else {
            target.claim(session, if request.feed.is_some() { LOAD_TIMEOUT_S } else { RECOVERY_TIMEOUT_S }).await?;
        }
        Ok(target)
    }

    async fn claim(&self, mut session: Session, seconds: u32) -> Result<()> {
        guard::claim(&mut session, seconds).await?;
        let pool = self.pool.get_or_init(|| Pool::new(self.address.clone(), session));
        pool.allow(self.threads, format!("{} SELECT FROM pg_advisory_lock_shared({LOAD_LOCK});", self.greeting));
        Ok(())
    }

    /// Fails if another client has created tables since the target was inspected, as a recovery could drop those.
    pub(super) async fn check_no_new_tables(&self) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Table {
            oid: Oid,
        }
        let prepared = self.prepared();
        let known: HashSet<Oid> = prepared.iter().flat_map(|schema| &schema.classes).map(|class| class.oid).collect();
        let query =
            format!("SELECT oid FROM ({}) class WHERE kind IN ('r', 'p')", include_str!("../sql/relations.sql"));
        match self.lease().await?.rows::<Table>(&query).await?.iter().all(|table| known.contains(&table.oid)) {
            true => Ok(()),
            false => {
                Err(Error::refused("another client has created tables in it during the search").advise("Run again."))
            }
        }
    }

    pub(super) async fn create(&self) -> Result<()> {
        let like = match &self.source {
            Some(source) => Some(Identity::of_source(source).await?),
            None => None,
        };
        if let Some(old) = &self.superseded {
            old.check_clients().await?;
            old.clear().await?;
        }
        let outcome = database::create(&self.address, like.as_ref()).await;
        // If only the response was lost, the database exists.
        let may_exist = outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Connection);
        self.created.store(may_exist, Ordering::Relaxed);
        let explain_race = |error: Error| match error.code() {
            Some("42P04" | "23505") => {
                Error::refused("another client has created the database during the search").advise("Run again.")
            }
            _ => error,
        };
        if !outcome.map_err(explain_race)?
            && let Some(like) = like
        {
            let message = format!(
                "the target's server lacks the source's locale, {}, so text may sort differently",
                like.collate
            );
            locked(&self.notices).push(Notice::Backend { message });
        }
        let mut session = greet(&self.address, self.greeting.clone()).await?;
        match (&self.superseded, &self.source) {
            (Some(old), _) => old.endow().await?,
            (None, Some(source)) => database::adopt_settings(&mut session, &self.address, source).await?,
            (None, None) => {}
        }
        self.claim(session, LOAD_TIMEOUT_S).await?;
        let journal = self.lease().await?.ask(json(&Journal::query(&[]))).await?.one()?;
        *locked(&self.journal) = journal;
        Ok(())
    }
}
