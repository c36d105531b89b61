//! Sessions that pass from one test to the next, as a new one would add a good part to the cost of a clone.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use dbsubset_engine::backend::locked;
use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;
use tokio::runtime::{Builder, Handle};

use crate::address::Address;
use crate::session::{Answers, Session};

/// A session left open for longer would be in the way of whoever drops or clones its database.
const KEPT_FOR: Duration = Duration::from_secs(1);

static SPARE: Mutex<Vec<(DatabaseUrl, Session, Instant)>> = Mutex::new(Vec::new());

/// A socket works only while the runtime that opened it lives, and each test has a runtime of its own.
static HOME: LazyLock<std::io::Result<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("dbsubset".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
});

fn home() -> Result<&'static Handle> {
    HOME.as_ref().map_err(|error| Error::failed(format!("cannot start a runtime: {error}")))
}

/// A session, with its answers to a script that does no harm if it runs twice.
pub(crate) async fn take(server: &DatabaseUrl, script: &str) -> Result<(Session, Answers)> {
    let spare = locked(&SPARE).extract_if(.., |(url, ..)| url == server).next();
    // The server may have ended it meanwhile.
    if let Some((_, mut session, _)) = spare
        && let Ok(answers) = session.ask(script).await
    {
        return Ok((session, answers));
    }
    let address = Address::parse(server)?;
    let mut session = home()?.spawn(async move { Session::connect(&address).await }).await??;
    let answers = session.ask(script).await?;
    Ok((session, answers))
}

/// Keeps a session that holds no lock for the next [`take`].
pub(crate) fn give_back(server: DatabaseUrl, session: Session) -> Result<()> {
    locked(&SPARE).push((server, session, Instant::now()));
    home()?.spawn(async {
        tokio::time::sleep(KEPT_FOR).await;
        let old: Vec<_> = locked(&SPARE).extract_if(.., |(.., since)| since.elapsed() >= KEPT_FOR).collect();
        for (_, session, _) in old {
            session.close().await;
        }
    });
    Ok(())
}
