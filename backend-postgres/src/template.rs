//! Template databases for fixtures, and their throwaway clones.
//!
//! Each database that is made here says so in its comment, and no other is dropped. A draft that was killed before it
//! got one is known by the exact form of its name.

use std::time::{Duration, SystemTime};

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use crate::address::{self, Address};
use crate::session::{Answers, Session, json};
use crate::spare;

const TEMPLATE_MARK: &str = "dbsubset fixture template ";
const SCRATCH_MARK: &str = "dbsubset test database";
const SCRATCH_PREFIX: &str = "dbsubset_test_";
/// The age at which a clone that nobody is connected to is taken for that of a killed test.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);
/// Waiting for another process's build is no fault, and nothing here need survive a crash of the server.
const SETTINGS: &str = "SET statement_timeout = 0; SET lock_timeout = 0; SET synchronous_commit = off;";
const UNLOCK: &str = "SELECT pg_advisory_unlock_all();";

#[derive(Deserialize)]
struct Facts {
    comment: Option<String>,
    /// Each as `name=value`. A clone does not inherit them.
    settings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Named {
    datname: String,
}

/// A database under a name that no other has, which may not exist yet.
#[derive(Clone, Debug)]
pub struct Scratch {
    server: DatabaseUrl,
    name: String,
    url: DatabaseUrl,
}

fn scratch_prefix(age: Duration) -> String {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age);
    format!("{SCRATCH_PREFIX}{:012}_", time.as_secs())
}

impl Scratch {
    /// Picks a name on the server of another database.
    pub fn beside(server: &DatabaseUrl) -> Result<Self> {
        // A caller may have seeded the thread's generator.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let name = format!("{}{random:016x}", scratch_prefix(Duration::ZERO));
        let (mut url, options) = address::read(server)?;
        let query = url.query().map(|query| query.split('&').filter(|pair| !pair.starts_with("dbname=")).join("&"));
        url.set_query(query.as_deref().filter(|query| !query.is_empty()));
        url.set_path(&name);
        let url = DatabaseUrl::from(String::from(url)).attach(options.database(&name));
        Ok(Self { server: server.clone(), name, url })
    }

    /// Where it is.
    pub fn url(&self) -> &DatabaseUrl {
        &self.url
    }

    /// Drops it if it exists, and ends its sessions.
    pub async fn remove(&self) -> Result<()> {
        let script = format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", quote(&self.name));
        spare::give_back(self.server.clone(), spare::take(&self.server, &script).await?.0)
    }
}

/// One fixture's template, which may not exist yet, and the session that holds its lock.
pub struct Template {
    session: Session,
    name: String,
    lock: i64,
    facts: Option<Facts>,
}

/// Takes a lock, and then reads the [`Facts`] as they are by that time.
fn facts_after(locking: &str, name: &str) -> String {
    let facts = format!(
        "SELECT shobj_description(oid, 'pg_database') AS comment, \
         (SELECT setconfig FROM pg_db_role_setting WHERE setdatabase = it.oid AND setrole = 0) AS settings \
         FROM pg_database it WHERE datname = {}",
        literal(name)
    );
    let locking = json(&format!("SELECT {locking}::text"));
    format!("BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS} {locking} {} COMMIT", json(&facts))
}

fn facts(mut answers: Answers) -> Result<Option<Facts>> {
    answers.many::<IgnoredAny>()?;
    Ok(answers.many()?.pop())
}

impl Template {
    /// Waits until nobody is building the template. `server` is any database that the role may connect to.
    pub async fn share(server: &DatabaseUrl, fixture: &str) -> Result<Self> {
        let address = Address::parse(server)?;
        // An advisory lock holds within one database, and only its owner may clone a template.
        let id = xxh3_64([address.database(), address.user(), fixture].join("\0").as_bytes());
        let (name, lock) = (format!("dbsubset_fixture_{id:016x}"), (id >> 1).cast_signed());
        let script = facts_after(&format!("pg_advisory_lock_shared({lock})"), &name);
        let (session, answers) = spare::take(server, &script).await?;
        Ok(Self { session, name, lock, facts: facts(answers)? })
    }

    /// Gives the shared lock up, and waits until nobody else uses the template.
    pub async fn seize(&mut self) -> Result<()> {
        self.session.run(UNLOCK).await?;
        self.read_facts(&format!("pg_advisory_lock({})", self.lock)).await
    }

    async fn read_facts(&mut self, locking: &str) -> Result<()> {
        self.facts = facts(self.session.ask(facts_after(locking, &self.name)).await?)?;
        Ok(())
    }

    /// What [`Template::replace`] was given, if the template exists.
    pub fn label(&self) -> Result<Option<String>> {
        let Some(Facts { comment, .. }) = &self.facts else { return Ok(None) };
        match comment.as_deref().and_then(|comment| comment.strip_prefix(TEMPLATE_MARK)) {
            Some(label) => Ok(Some(label.to_owned())),
            None => Err(Error::refused(format!("the database {} is not marked as a fixture's template", self.name))
                .advise("Drop or rename it yourself, or give the fixture another name.")),
        }
    }

    /// Creates an empty database, for a template that starts from migrations.
    pub async fn create_empty(&mut self, draft: &Scratch) -> Result<()> {
        self.session.run(format!("CREATE DATABASE {} TEMPLATE template0", quote(&draft.name))).await
    }

    /// Puts a finished database in the template's place. [`Template::seize`] must have been called.
    pub async fn replace(&mut self, draft: &Scratch, label: &str) -> Result<()> {
        let (name, new) = (quote(&self.name), quote(&draft.name));
        if self.label()?.is_some() {
            self.session.run(format!("DROP DATABASE IF EXISTS {name}")).await?;
        }
        // A database that has a session can be neither renamed nor cloned.
        let close = format!(
            "ALTER DATABASE {new} ALLOW_CONNECTIONS false; \
             SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = {} AND usename = session_user",
            literal(&draft.name)
        );
        self.session.run(close).await?;
        let mark = literal(&format!("{TEMPLATE_MARK}{label}"));
        self.session.run(format!("COMMENT ON DATABASE {new} IS {mark}; ALTER DATABASE {new} RENAME TO {name}")).await?;
        self.remove_abandoned().await?;
        self.read_facts("NULL").await
    }

    async fn remove_abandoned(&mut self) -> Result<()> {
        let query = format!(
            "SELECT datname FROM pg_database WHERE starts_with(datname, '{SCRATCH_PREFIX}') AND datname < '{}' \
             AND pg_get_userbyid(datdba) = current_user AND coalesce(shobj_description(oid, 'pg_database') = '{SCRATCH_MARK}', \
             datname ~ '^{SCRATCH_PREFIX}[0-9]{{12}}_[0-9a-f]{{16}}$') \
             AND oid NOT IN (SELECT datid FROM pg_stat_activity WHERE datid IS NOT NULL)",
            scratch_prefix(ABANDONED)
        );
        for Named { datname } in self.session.rows(&query).await? {
            // Someone may have connected to it since, and then it stays.
            let _ = self.session.run(format!("DROP DATABASE IF EXISTS {}", quote(&datname))).await;
        }
        Ok(())
    }

    /// Creates `clone` as a copy of the template, and lets go of the lock.
    pub async fn clone_to(mut self, clone: &Scratch) -> Result<()> {
        let name = quote(&clone.name);
        self.session.run(format!("CREATE DATABASE {name} TEMPLATE {}", quote(&self.name))).await?;
        // A list, such as a search path, keeps its meaning only by way of the session's own setting.
        let settings = self.facts.iter().flat_map(|facts| facts.settings.iter().flatten());
        let settings = settings.filter_map(|it| it.split_once('=')).map(|(setting, value)| {
            let (text, value) = (literal(setting), literal(value));
            format!(
                "SELECT set_config({text}, {value}, true); ALTER DATABASE {name} SET {} FROM CURRENT;",
                quote(setting)
            )
        });
        let script =
            format!("COMMENT ON DATABASE {name} IS '{SCRATCH_MARK}'; {} {UNLOCK}", settings.collect::<String>());
        self.session.run(script).await?;
        spare::give_back(clone.server.clone(), self.session)
    }
}
