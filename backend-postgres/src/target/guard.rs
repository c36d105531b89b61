//! Makes sure, by what the servers say, that a target is not a source and that no other load is working on it.

use dbsubset_engine::{Error, Result};
use serde::Deserialize;

use crate::error::LOCK_TIMEOUT;
use crate::session::{Session, json};
use crate::source::{Snapshot, on_catalogue};
use crate::types::Oid;

/// The advisory lock that every connection of a load shares. It spells "dbsubset".
pub(super) const LOAD_LOCK: i64 = 0x6462_7375_6273_6574;

#[derive(Deserialize)]
pub(super) struct Identity {
    lineage: Option<String>,
    pub(super) started: String,
    version: u32,
    standby: bool,
    read_only: bool,
    wal: u64,
    database: Oid,
    pub(super) encoding: String,
    pub(super) collate: String,
    pub(super) ctype: String,
    pub(super) provider: Option<char>,
    pub(super) locale: Option<String>,
    pub(super) may_create_databases: bool,
}

impl Identity {
    pub(super) fn query() -> String {
        json(include_str!("../sql/identity.sql"))
    }

    pub(super) async fn of_source(source: &Snapshot) -> Result<Self> {
        source.pool.lease().await?.ask(on_catalogue(&Self::query())).await?.one()
    }

    pub(super) fn check_usable(&self, feed: Option<&Snapshot>) -> Result<()> {
        let (own, needed) = (self.version / 10_000, feed.map_or(0, |source| source.schema.server.version / 10_000));
        if self.standby || self.read_only {
            return Err(Error::refused("it is read-only for this role, or a standby")
                .advise("Name a database that can be written."));
        }
        if own < needed {
            return Err(Error::refused(format!("it runs PostgreSQL {own}, and the source {needed}"))
                .advise("Use a server that is no older than the source."));
        }
        Ok(())
    }
}

/// The source holds a lock that only a session of the very same database can fail to take.
///
/// It says whether the target is the source, which is an error unless it `may_be`.
pub(super) async fn check_not_source(
    target: &mut Session,
    source: &Snapshot,
    is_clone: bool,
    may_be: bool,
) -> Result<bool> {
    #[derive(Deserialize)]
    struct Attempt {
        taken: bool,
    }
    let attempt = json(&format!("SELECT pg_try_advisory_xact_lock({}) AS taken", source.pinned()?.marker));
    if !target.ask(attempt).await?.one::<Attempt>()?.taken {
        let advice = "Name another database as the target, or another schema with `--map-schema`.";
        return if may_be { Ok(true) } else { Err(Error::refused("it is the source").advise(advice)) };
    }
    if !source.schema.server.standby || is_clone {
        return Ok(false);
    }
    // Locks do not cross replication. A standby is never ahead of its primary, so a target that is behind is not that.
    let theirs = Identity::of_source(source).await?;
    let ours: Identity = target.ask(Identity::query()).await?.one()?;
    let unrelated = theirs.lineage.is_some() && ours.lineage.is_some() && theirs.lineage != ours.lineage;
    if unrelated || theirs.database != ours.database || ours.wal < theirs.wal {
        return Ok(false);
    }
    Err(Error::refused("the source is a standby, and this may be its primary")
        .advise("If it is a clone and not the primary, say so with `--target-is-clone`."))
}

/// Waits until no session of another load is left, a crashed one's included, and then holds the database.
pub(super) async fn claim(target: &mut Session, seconds: u32) -> Result<()> {
    let lock = format!("SELECT pg_advisory_xact_lock({LOAD_LOCK}); SELECT pg_advisory_lock_shared({LOAD_LOCK})");
    target.run(format!("SET LOCAL lock_timeout = '{seconds}s'; {lock}")).await.map_err(|error| match error.code() {
        Some(LOCK_TIMEOUT) => {
            Error::refused("another load is working on it, or it is given twice").advise("Wait for that load to end.")
        }
        _ => error,
    })
}
