//! Creates, renames and drops databases.

use std::pin::pin;
use std::time::Duration;

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::Result;
use futures_util::future::{BoxFuture, Either, OptionFuture, select};
use serde::Deserialize;

use super::guard::Identity;
use crate::address::Address;
use crate::session::{Calendar, Process, Session, json};
use crate::source::Snapshot;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A connection to some other database of the same server.
pub(super) async fn connect_beside(address: &Address) -> Result<Session> {
    match Session::connect(&address.sibling("postgres")).await {
        Err(error) if error.code().is_some() => Session::connect(&address.sibling("template1")).await,
        result => result,
    }
}

/// Text must sort and compare as in the source, so the database gets its encoding and, if it can, its locale.
/// Says whether it did.
pub(super) async fn create(address: &Address, like: Option<&Identity>) -> Result<bool> {
    let Some(like) = like else {
        return run_beside(
            address,
            format!("CREATE DATABASE {} TEMPLATE template0 ENCODING 'UTF8'", quote(address.database())),
        )
        .await
        .map(|()| true);
    };
    let plain = format!(
        "CREATE DATABASE {} TEMPLATE template0 ENCODING {}",
        quote(address.database()),
        literal(&like.encoding)
    );
    let provider = match (like.provider, &like.locale) {
        (Some('i'), Some(locale)) => format!("LOCALE_PROVIDER icu ICU_LOCALE {}", literal(locale)),
        (Some('b'), Some(locale)) => format!("LOCALE_PROVIDER builtin BUILTIN_LOCALE {}", literal(locale)),
        (Some(_), _) => "LOCALE_PROVIDER libc".to_owned(),
        (None, _) => String::new(),
    };
    let mut session = connect_beside(address).await?;
    let exact = session
        .run(format!("{plain} LC_COLLATE {} LC_CTYPE {} {provider}", literal(&like.collate), literal(&like.ctype)))
        .await;
    let lacks_locale = exact.as_ref().is_err_and(|error| matches!(error.code(), Some("42809" | "22023" | "0A000")));
    let result = match lacks_locale {
        false => exact,
        true if like.encoding == "UTF8" => session.run(plain).await,
        true => session.run(format!("{plain} LC_COLLATE 'C' LC_CTYPE 'C'")).await,
    };
    session.close().await;
    result.map(|()| !lacks_locale)
}

/// The application finds its tables, and reads its times, as it does in the source. `session` has those settings.
pub(super) async fn adopt_settings(session: &mut Session, address: &Address, source: &Snapshot) -> Result<()> {
    let own: Calendar = session.ask(json(&address.configured())).await?.one()?;
    let differs = [
        ("timezone", own.zone != source.calendar.zone),
        ("search_path", source.schema.server.path_setting != "\"$user\", public"),
    ];
    for (name, _) in differs.iter().filter(|(_, differs)| *differs) {
        session.run(format!("ALTER DATABASE {} SET {name} FROM CURRENT", quote(address.database()))).await?;
    }
    Ok(())
}

pub(super) async fn remove(address: &Address) -> Result<()> {
    // The server itself waits a few seconds for our closed sessions to end.
    run_beside(address, format!("DROP DATABASE IF EXISTS {}", quote(address.database()))).await
}

/// Another session of a database.
#[derive(Deserialize)]
pub(super) struct Client {
    pub(super) pid: i32,
    pub(super) role: String,
    pub(super) may_terminate: bool,
}

pub(super) async fn list_clients(session: &mut Session) -> Result<Vec<Client>> {
    session.rows(include_str!("../sql/clients.sql")).await
}

/// Has `outside` run `statement`, which drops or renames the database of `inside`, if `check` passes there.
///
/// Such a statement keeps new sessions out, and then waits five seconds for the others to end. `check` runs in that
/// time, so nobody can write between it and the statement.
pub(super) async fn run_after_check(
    outside: &mut Session,
    statement: &str,
    inside: Session,
    check: impl for<'s> FnOnce(&'s mut Session) -> BoxFuture<'s, Result<()>>,
) -> Result<()> {
    let pid = outside.ask(json("SELECT pg_backend_pid() AS pid")).await?.one::<Process>()?.pid;
    outside.pid = Some(pid);
    // After a failed check, the session stays open until the statement has failed too.
    let (mut inside, mut check_error) = (Some(inside), None);
    let run_check = async {
        let Some(session) = &mut inside else { return Ok(()) };
        let is_locked = format!(
            "SELECT FROM pg_locks WHERE pid = {pid} AND classid = 'pg_database'::regclass AND mode = 'AccessExclusiveLock' AND granted"
        );
        while session.count(&is_locked).await? == 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        check_error = check(session).await.err();
        if check_error.is_some() {
            return session.run(format!("SELECT pg_cancel_backend({pid})")).await;
        }
        OptionFuture::from(inside.take().map(Session::close)).await;
        Ok(())
    };
    let outcome = match select(pin!(outside.run(statement)), pin!(run_check)).await {
        Either::Left((outcome, _)) | Either::Right((outcome @ Err(_), _)) => outcome,
        Either::Right((Ok(()), statement)) => statement.await,
    };
    check_error.map_or(outcome, Err)
}

pub(super) async fn run_beside(address: &Address, script: String) -> Result<()> {
    let mut session = connect_beside(address).await?;
    let result = session.run(script).await;
    session.close().await;
    result
}
