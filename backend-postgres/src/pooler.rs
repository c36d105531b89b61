//! Tells a pooler that lends a server's session for one transaction at a time, as PgBouncer can.
//!
//! Through one, a session's settings and locks would pass to other clients, the application's among them.

use dbsubset_engine::{Error, Result};
use serde::Deserialize;

use crate::address::Address;
use crate::session::{Session, json};

#[derive(Deserialize)]
pub(crate) struct Backend {
    pid: i32,
    port: u16,
}

impl Backend {
    pub(crate) fn query() -> String {
        json("SELECT pg_backend_pid() AS pid, current_setting('port')::int AS port")
    }

    /// Fails if `session`, which is outside any transaction and has just given `self`, is not its own.
    ///
    /// A server that listens on the port which we called costs no further look.
    pub(crate) async fn check_unshared(&self, session: &mut Session, address: &Address) -> Result<()> {
        if self.port == address.port() {
            return Ok(());
        }
        // A quiet pool lends the same session to the next client. A busy one gives us another.
        let mut lent_on = false;
        if let Ok(mut other) = Session::connect(address).await {
            lent_on = other.ask(Self::query()).await?.one::<Self>()?.pid == self.pid;
            other.close().await;
        }
        if lent_on || session.ask(Self::query()).await?.one::<Self>()?.pid != self.pid {
            let advice = "Connect to the server directly, or through a pool in session mode.";
            return Err(
                Error::refused("it is behind a pooler that shares sessions between transactions").advise(advice)
            );
        }
        Ok(())
    }
}
