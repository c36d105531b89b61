//! A database that a new one is to replace, once that is complete.

use std::time::{Duration, Instant};

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::backend::{Count, listed};
use dbsubset_engine::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use itertools::Itertools;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::inheritance::Inheritance;
use super::{database, objects, tables};
use crate::address::Address;
use crate::session::{Session, json};
use crate::types::Oid;

const IN_USE: &str = "55006";
const IS_TEMPLATE: &str = "42809";
const CLIENT_ADVICE: &str =
    "Stop its other users, or grant this role pg_signal_backend. Only a superuser can end a superuser's session.";
/// How long a session that this role may not end gets to end by itself.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const CLIENT_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Facts {
    oid: Oid,
    owned: bool,
    rights: String,
    settings: String,
}

pub(super) struct Superseded {
    address: Address,
    facts: Facts,
    /// Holds the lock that keeps other loads out.
    session: Mutex<Option<Session>>,
    /// Where it is once the new database has its name.
    retired: Mutex<Option<Address>>,
    /// What the new database is still to get.
    inheritance: Mutex<Option<Inheritance>>,
    /// Its tables that hold rows, or may.
    pub(super) filled: Vec<String>,
}

async fn list_filled_tables(session: &mut Session) -> Result<Vec<String>> {
    let (schema, _) = objects::read(session).await?;
    let (readable, hidden): (Vec<_>, Vec<_>) =
        schema.catalogue.tables().partition(|(_, table)| table.obstacle.is_none());
    let requests = readable.iter().map(|(_, table)| Count::of_table(&table.name)).collect_vec();
    let counts = tables::count(session, &schema, &requests, 1).await?;
    let filled = readable.into_iter().zip(counts).filter(|(_, rows)| *rows > 0).map(|(table, _)| table).chain(hidden);
    let backups = schema.classes.iter().filter(|class| class.is_backup()).map(|class| class.name.clone());
    let large_objects =
        (session.count("SELECT FROM pg_largeobject_metadata LIMIT 1").await? > 0).then(|| "pg_largeobject".to_owned());
    Ok(filled.map(|(table, _)| schema.catalogue.label(table)).chain(backups).chain(large_objects).collect())
}

impl Superseded {
    pub(super) async fn survey(address: Address, mut session: Session) -> Result<Self> {
        let facts: Facts = session.ask(json(include_str!("../sql/superseded.sql"))).await?.one()?;
        if !facts.owned {
            return Err(Error::new(ErrorKind::Denied, "only its owner can recreate it").advise("Connect as its owner."));
        }
        let filled = list_filled_tables(&mut session).await?;
        let inheritance = Mutex::new(Some(Inheritance::read(&mut session, &address).await?));
        let old =
            Self { address, facts, session: Mutex::new(Some(session)), retired: Mutex::default(), inheritance, filled };
        old.check_clients().await.map(|()| old)
    }

    /// Fails if the database has a session that the swap could not end.
    pub(super) async fn check_clients(&self) -> Result<()> {
        let (start, mut session) = (Instant::now(), self.session.lock().await);
        while let Some(session) = session.as_mut() {
            let clients = database::list_clients(session).await?;
            let roles =
                clients.iter().filter(|client| !client.may_terminate).map(|client| &client.role).unique().collect_vec();
            if roles.is_empty() {
                break;
            }
            if start.elapsed() > CLIENT_TIMEOUT {
                let message = format!(
                    "`--recreate` must end the database's sessions, and this role may not end those of {}",
                    listed(&roles)
                );
                return Err(Error::new(ErrorKind::Denied, message).advise(CLIENT_ADVICE));
            }
            tokio::time::sleep(CLIENT_POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Gives the new database the old one's extensions and privileges, unless it has them already.
    pub(super) async fn apply_inheritance(&self, session: &mut Session) -> Result<()> {
        match self.inheritance.lock().await.take() {
            Some(inheritance) => inheritance.apply(session).await,
            None => Ok(()),
        }
    }

    /// Where the new database is built.
    pub(super) fn successor(&self) -> Address {
        self.address.sibling(&format!("dbsubset_new_{}", self.facts.oid))
    }

    /// Where the database goes that the one with this oid replaces.
    fn retired_by(&self, oid: Oid) -> Address {
        self.address.sibling(&format!("dbsubset_old_{oid}"))
    }

    /// Removes what an earlier run has left, if that was killed.
    pub(super) async fn clear(&self) -> Result<()> {
        database::remove(&self.successor()).await?;
        remove(&self.retired_by(self.facts.oid)).await
    }

    /// Gives the new database the owner and grants, before it has any rows, and tries the settings.
    pub(super) async fn endow(&self) -> Result<()> {
        let outcome = database::run_beside(
            &self.address,
            format!("BEGIN; {} COMMIT; BEGIN; {} ROLLBACK", self.facts.rights, self.facts.settings),
        )
        .await;
        outcome.map_err(|error| error.during("giving the new database the old one's owner, grants and settings").advise("A setting for another role, or one that only a superuser may make, needs a role with that right. `\\drds` in psql lists them."))
    }

    /// Lets other loads in.
    pub(super) async fn release(&self) {
        if let Some(session) = self.session.lock().await.take() {
            session.close().await;
        }
    }

    /// Ends the old database's sessions, and gives its name to the new one in the open transaction of `outside`.
    ///
    /// Unless `replace`, it fails if the old one has rows by now. Clients that connect meanwhile wait for the commit.
    pub(super) async fn swap(&self, outside: &mut Session, replace: bool) -> Result<()> {
        #[derive(Deserialize)]
        struct New {
            oid: Oid,
        }
        let inside = self.session.lock().await.take().ok_or_else(|| Error::failed("the old database is closed"))?;
        let successor = self.successor();
        let query = format!("SELECT oid::int8 FROM pg_database WHERE datname = {}", literal(successor.database()));
        let retired = self.retired_by(outside.ask(json(&query)).await?.one::<New>()?.oid);
        let [name, retired_name, successor_name] = [&self.address, &retired, &successor].map(|it| quote(it.database()));
        let rename = format!("ALTER DATABASE {name} RENAME TO {retired_name}");
        let outcome =
            database::run_after_check(outside, &rename, inside, move |inside| vacate(inside, replace).boxed()).await;
        outcome.map_err(|error| if error.code() == Some(IN_USE) { error.advise(CLIENT_ADVICE) } else { error })?;
        *self.retired.lock().await = Some(retired);
        outside.run(format!("{} ALTER DATABASE {successor_name} RENAME TO {name}", self.facts.settings)).await
    }

    /// Drops the old database, after the swap's commit.
    pub(super) async fn discard(&self) -> Result<()> {
        let Some(old) = self.retired.lock().await.take() else { return Ok(()) };
        let activity = format!("dropping the old database, now {}", old.database());
        remove(&old)
            .await
            .map_err(|error| error.during(activity).advise("Drop it, or let the next `--recreate` do that."))
    }
}

/// Ends all other sessions of the database of `session`. Unless `replace`, it fails if that has rows.
async fn vacate(session: &mut Session, replace: bool) -> Result<()> {
    while let clients @ [_, ..] = &database::list_clients(session).await?[..] {
        let pids = clients.iter().filter(|client| client.may_terminate).map(|client| client.pid).join(",");
        session.run(format!("SELECT pg_terminate_backend(pid) FROM unnest('{{{pids}}}'::int[]) pid")).await?;
        tokio::time::sleep(CLIENT_POLL_INTERVAL).await;
    }
    let filled = if replace { Vec::new() } else { list_filled_tables(session).await? };
    if filled.is_empty() { Ok(()) } else { Err(Error::occupied(&filled)) }
}

/// A template must become an ordinary database first.
async fn remove(old: &Address) -> Result<()> {
    match database::remove(old).await {
        Err(error) if error.code() == Some(IS_TEMPLATE) => {
            database::run_beside(old, format!("ALTER DATABASE {} IS_TEMPLATE false", quote(old.database()))).await?;
            database::remove(old).await
        }
        outcome => outcome,
    }
}
