//! Opens the one moment that all connections to a source read.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use dbsubset_backend_sql::{literal, qualified};
use dbsubset_engine::backend::{Counter, OpenSource, Size, Source};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::{SchemaScope, TableId, TableName};
use itertools::Itertools;
use serde::Deserialize;

use super::select::check_not_rewritten;
use super::size::Files;
use crate::address::Address;
use crate::catalogue::{Role, Schema};
use crate::dialect::only;
use crate::pool::Pool;
use crate::pooler;
use crate::session::{Calendar, Process, Session, json, later_settings, settings};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;";
const OLDEST_VERSION: u32 = 130_000;
/// We know how many rows each of our statements starts from and the planner does not, so we leave it no choices.
/// The threads are ours to spend too.
pub(super) const PLANNER: [(&str, &str); 5] = [
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_nestloop", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("work_mem", "'32MB'"),
];
const SEQUENCES_PER_QUERY: usize = 200;

#[derive(Deserialize)]
struct Exported {
    id: String,
    moment: String,
}

pub(crate) struct Pinned {
    pub(crate) id: String,
    /// The key of an advisory lock that we hold. A target that cannot take it is this database.
    pub(crate) marker: i64,
    /// The session that exported the snapshot, and must stay.
    pub(crate) holder: Option<i32>,
    pub(super) files: Files,
}

pub(crate) struct Snapshot {
    pub(crate) address: Address,
    /// Whether it is behind a transaction pooler. All that we do fits in transactions, but not all that `pg_dump` does.
    pub(crate) shares_sessions: bool,
    pub(crate) calendar: Calendar,
    pub(crate) schema: Schema,
    pub(crate) scope: SchemaScope,
    pub(crate) pool: Arc<Pool>,
    threads: usize,
    /// The name of another session's snapshot, which is older than our locks.
    imported: Option<String>,
    pinned: OnceLock<Pinned>,
}

impl Snapshot {
    pub(super) async fn open(request: OpenSource<'_>) -> Result<Self> {
        let address = Address::parse(request.url)?;
        let mut session = Session::connect(&address).await?;
        let mut answers = session
            .ask(format!(
                "{BEGIN} {} {} {} {} ROLLBACK",
                settings(true),
                pooler::Backend::query(),
                json(&address.configured()),
                Schema::queries()
            ))
            .await?;
        let shares_sessions = answers.one::<pooler::Backend>()?.check_unshared(&mut session, &address).await.is_err();
        let own = answers.one()?;
        let calendar = request.compared_with.and_then(snapshot_of).map_or(own, |other| other.calendar.clone());
        let schema = Schema::parse(&mut answers, request.schemas, Role::Source)?;
        if schema.server.version < OLDEST_VERSION {
            return Err(Error::new(ErrorKind::Unsupported, "it is older than PostgreSQL 13"));
        }
        request.schemas.check(schema.catalogue.naming(), &schema.server.schemas)?;
        let (pool, scope) = (Pool::new(address.clone(), session), request.schemas.clone());
        Ok(Self {
            address,
            shares_sessions,
            calendar,
            schema,
            scope,
            pool,
            threads: request.threads,
            imported: request.snapshot.map(str::to_owned),
            pinned: OnceLock::new(),
        })
    }

    pub(crate) fn pinned(&self) -> Result<&Pinned> {
        self.pinned.get().ok_or_else(|| Error::failed("the source's snapshot is not open"))
    }

    /// The locks come before the snapshot: after a TRUNCATE or a rewrite, an older snapshot sees an empty table.
    pub(super) async fn pin(&self, tables: &[TableId]) -> Result<Vec<Size>> {
        let layouts = || tables.iter().map(|&table| self.schema.layout(table));
        let lock = |wait: &str| match tables {
            [] => String::new(),
            _ => {
                format!("LOCK {} IN ACCESS SHARE MODE {wait};", layouts().map(|layout| only(&layout.class)).join(", "))
            }
        };
        let planner = planner_settings();
        let import = self.imported.iter().map(|name| format!("SET TRANSACTION SNAPSHOT {};", literal(name))).join("");
        let rewritten = self.imported.iter().map(|_| json(include_str!("../sql/rewritten.sql"))).join("");
        let (before, after, marker) =
            (settings(true) + &self.calendar.settings(true), later_settings(true), fastrand::i64(..));
        let export = json(&format!(
            "SELECT pg_export_snapshot() AS id, txid_current_snapshot()::text AS moment, pg_try_advisory_xact_lock({marker})"
        ));
        let sizes = Files::query(layouts());

        let mut session = self.pool.lease().await?;
        let mut answers = session
            .ask(format!("{BEGIN} {before} {} {import} {after} {export} {rewritten} {sizes} {planner}", lock("")))
            .await
            .map_err(|error| match (&self.imported, error.code()) {
                (Some(name), Some("22023" | "42704")) => Error::invalid(format!("the source has no snapshot {name}"))
                    .advise("The session that exported it must stay open, and run nothing else."),
                _ => error,
            })?;
        session.pid = Some(answers.one::<Process>()?.pid);
        let Exported { id, moment } = answers.one()?;
        if self.imported.is_some() {
            check_not_rewritten(&mut answers)?;
        }
        if moment != self.schema.server.moment || self.imported.is_some() || self.schema.server.standby {
            let mut answers = session.ask(on_catalogue(&Schema::queries())).await?;
            self.check_unchanged(&Schema::parse(&mut answers, &self.scope, Role::Source)?, tables)?;
        }
        // If someone's DDL is queued behind our lock, a new connection would wait for it, and it for us.
        self.pool.allow(
            self.threads,
            format!("{BEGIN} SET TRANSACTION SNAPSHOT '{id}'; {before} {} {after} {planner}", lock("NOWAIT")),
        );

        let files = Files::parse(&mut answers)?;
        let pinned = self.pinned.get_or_init(|| Pinned { id, marker, holder: session.pid, files });
        Ok(self.schema.layouts.iter().map(|layout| pinned.files.size(layout)).collect())
    }

    fn check_unchanged(&self, now: &Schema, tables: &[TableId]) -> Result<()> {
        let changed =
            |name| Err(Error::failed("it was altered while the run was starting").in_table(name).advise("Run again."));
        let oids = |schema: &Schema, table| schema.layout(table).family().map(|class| class.oid).collect_vec();
        for &table in tables {
            let was = &self.schema.catalogue[table];
            let same =
                |it: TableId| now.catalogue[it].columns == was.columns && oids(now, it) == oids(&self.schema, table);
            if !now.catalogue.find(&was.name).is_some_and(|found| same(found.table)) {
                return changed(&was.name);
            }
        }
        let pinned: HashSet<&TableName> = tables.iter().map(|&table| &self.schema.catalogue[table].name).collect();
        for (one, other) in [(&self.schema, now), (now, &self.schema)] {
            for (child, parent, _) in
                one.keys.iter().filter(|(oid, _)| !other.keys.contains_key(oid)).map(|(_, key)| key)
            {
                let child = &one.catalogue[child.table()].name;
                // A key from a table that is newer than the catalogue, such as a Command's helper, is no part of it.
                if self.schema.catalogue.find(child).is_some() && (pinned.contains(child) || pinned.contains(parent)) {
                    return changed(child);
                }
            }
        }
        Ok(())
    }

    /// Reads each sequence as a relation, which takes only a reader's lock, and gives the locks back.
    pub(super) async fn counters(&self) -> Result<Vec<Counter>> {
        #[derive(Deserialize)]
        struct Position {
            last_value: i64,
            is_called: bool,
        }
        let (readable, hidden): (Vec<_>, Vec<_>) =
            self.schema.classes.iter().filter(|class| class.kind == 'S').partition(|class| class.readable);
        let mut counters = hidden
            .iter()
            .map(|class| Counter { name: class.table_name(), value: None, used: false, frozen: false })
            .collect_vec();
        for classes in readable.chunks(SEQUENCES_PER_QUERY) {
            let queries = classes
                .iter()
                .map(|class| json(&format!("SELECT last_value, is_called FROM {}", qualified(&class.table_name()))))
                .join("");
            let mut answers = self.pool.lease().await?.ask(on_catalogue(&queries)).await?;
            for class in classes {
                let Position { last_value, is_called } = answers.one()?;
                counters.push(Counter {
                    name: class.table_name(),
                    value: Some(last_value),
                    used: is_called,
                    frozen: false,
                });
            }
        }
        Ok(counters)
    }
}

pub(crate) fn snapshot_of(source: &Arc<dyn Source>) -> Option<&Arc<Snapshot>> {
    source.native()?.downcast_ref()
}

pub(crate) fn planner_settings() -> String {
    PLANNER.iter().map(|(name, value)| format!("SET LOCAL {name} = {value};")).join("")
}

/// Opens a savepoint in which the planner is free again.
pub(super) fn savepoint() -> String {
    format!("SAVEPOINT dbsubset; {}", PLANNER.iter().map(|(name, _)| format!("SET LOCAL {name} = DEFAULT;")).join(""))
}

/// Ends a [`savepoint`], and with it any lock or setting that was taken inside.
pub(super) const END_SAVEPOINT: &str = "ROLLBACK TO dbsubset; RELEASE dbsubset;";

/// Wraps ordinary queries for a connection that is set up for the search.
pub(crate) fn on_catalogue(queries: &str) -> String {
    format!("{} {queries} {END_SAVEPOINT}", savepoint())
}
