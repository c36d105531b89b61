//! An Oracle database as a target. DDL commits, so a load is never one transaction: the journal protects it.

pub(crate) mod backup;
pub(crate) mod create;
pub(crate) mod design;
mod guard;
mod inspect;
mod journal;
pub(crate) mod likeness;
mod load;
mod merge;
pub(crate) mod objects;
pub(crate) mod pull;
mod settle;
pub(crate) mod toggle;
pub(crate) mod write;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use dbsubset_backend_sql::qualified;
use dbsubset_engine::backend::{Change, OpenTarget, Route, Source, Target, Transfer, unsupported};
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use crate::address::Address;
use crate::dictionary::TableDef;
use crate::pool::Pool;
use crate::session::{SETTINGS, Session};
use crate::site::Site;
use crate::source::{OracleSource, Schema};
use guard::Kinship;
use journal::{Journal, LoadLock};
use pull::Puller;
use write::Shape;

/// DDL would otherwise fail at once on a table that another of our sessions is just leaving.
const SETUP: &str = "ALTER SESSION SET DDL_LOCK_TIMEOUT = 30 SKIP_UNUSABLE_INDEXES = TRUE";

pub(crate) struct OracleTarget {
    pool: Arc<Pool>,
    site: Arc<Site>,
    journal: Journal,
    lock: LoadLock,
    /// The source, if it is an Oracle database.
    feed: Option<Arc<Schema>>,
    puller: Option<Arc<Puller>>,
    schemas: Vec<(String, String)>,
    is_alike: bool,
    is_source: bool,
    threads: usize,
    /// The tables that it has, and those that it is to get.
    tables: Mutex<HashMap<TableName, Arc<TableDef>>>,
    planned: Mutex<HashSet<TableName>>,
}

fn oracle(source: &Arc<dyn Source>) -> Option<&OracleSource> {
    source.native()?.downcast_ref()
}

impl OracleTarget {
    pub(crate) async fn open(request: OpenTarget<'_>) -> Result<Self> {
        if request.recreate {
            return Err(unsupported("be recreated").advise("Use `--replace`, which empties its tables."));
        }
        let pool = Pool::new(Address::parse(request.url)?, &[SETUP]);
        let site = Arc::new(pool.run(Site::read).await?);
        let kinship = |source: &OracleSource| Kinship::of(&site, &source.schema.site, request.is_clone);
        let feed = request.feed.and_then(oracle);
        // The engine keeps a mapped load away from its feed's schemas, but knows nothing of another source's.
        let is_excused = |source| !request.schemas.is_empty() && feed.is_some_and(|feed| std::ptr::eq(feed, source));
        request
            .sources
            .iter()
            .filter_map(oracle)
            .filter(|it| !is_excused(*it))
            .try_for_each(|it| kinship(it).refuse())?;
        let lock = LoadLock::new(&site.user, Pool::new(pool.address.clone(), &[]));
        lock.probe(&pool).await?;
        let mut puller = feed.and_then(|feed| feed.snapshot.get().cloned()).map(Puller::new);
        if feed.map(kinship) == Some(Kinship::Same) {
            let survey = move |db: &Session| Ok(puller.map(|puller| puller.surveyed(db)));
            puller = pool.run(survey).await?;
        }
        pool.grow_to(request.threads);
        Ok(Self {
            journal: Journal::new(&site.user),
            lock,
            feed: feed.map(|feed| feed.schema.clone()),
            puller: puller.map(Arc::new),
            schemas: request.schemas.to_vec(),
            is_alike: feed.is_some() || request.feed.is_none(),
            is_source: feed.is_some_and(|feed| kinship(feed) != Kinship::Other),
            threads: request.threads,
            tables: Mutex::default(),
            planned: Mutex::default(),
            pool,
            site,
        })
    }

    async fn shape(&self, transfer: &Transfer) -> Result<Shape> {
        Shape::new(&*self.table(&transfer.table).await?, &transfer.columns, &self.site)
    }

    /// What fetches these rows inside the target, or else why nothing can.
    fn puller_for(&self, transfer: &Transfer) -> Result<Arc<Puller>> {
        let refuse = |cause| {
            Error::refused(format!("the rows cannot come by {}: {cause}", transfer.via)).advise("Leave out `--via`.")
        };
        let puller = self.puller.clone().ok_or_else(|| refuse("the source is not an Oracle database"))?;
        puller.obstacle(transfer).map_or(Ok(puller), |obstacle| Err(refuse(obstacle)))
    }

    async fn statements(&self, change: Change<'_>) -> Result<Vec<String>> {
        Ok(match change {
            Change::Begin(..) => vec![SETTINGS.to_owned(), SETUP.to_owned(), self.lock.creation()],
            Change::Truncate(tables) => {
                tables.iter().map(|table| format!("DELETE FROM {}", qualified(table))).collect()
            }
            Change::Write(transfer) if self.route(transfer) == Route::Inside => {
                let puller = self.puller_for(transfer)?;
                let portions = puller.portions(transfer);
                let statements = portions.iter().map(|rows| puller.statement(transfer, rows).map(|it| it.sql));
                statements.process_results(|statements| statements.unique().collect())?
            }
            Change::Write(transfer) => {
                let shape = self.shape(transfer).await?;
                vec![shape.insert_statement(&shape.order(), &[])]
            }
            Change::Merge(transfer) => {
                let table = self.table(&transfer.table).await?;
                let is_key = |name: &String| table.primary_key().is_some_and(|key| key.columns.contains(name));
                self.shape(transfer).await?.merge_statements(&transfer.columns.iter().positions(is_key).collect_vec())
            }
            _ => Vec::new(),
        })
    }
}
