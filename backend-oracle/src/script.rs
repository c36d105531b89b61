//! Runs a user's script.

use std::sync::Arc;

use dbsubset_backend_sql::{Flavour, statements};
use dbsubset_engine::{Error, Result};
use dbsubset_model::Command;

use crate::error::{number, parse_number};
use crate::pool::Pool;
use crate::session::Session;

/// The statements that do not commit.
const DML_KEYWORDS: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "MERGE", "SELECT"];

/// Runs each statement and PL/SQL block, and commits at the end. It calls `before_commit` before each that may commit.
pub(crate) async fn run_script(pool: &Arc<Pool>, command: &Command, before_commit: impl Fn()) -> Result<()> {
    let is_ignored = |error: &Error| {
        number(error).is_some_and(|code| command.ignore.iter().any(|it| parse_number(it) == Some(code)))
    };
    let mut lease = pool.lease().await?;
    for statement in statements(&command.script, Flavour::Oracle)? {
        let sql = statement.sql.to_owned();
        if !DML_KEYWORDS.iter().any(|keyword| statement.starts_with(keyword)) {
            before_commit();
        }
        if let Err(error) = lease.run(move |db| db.change(&sql, &[]).and_then(|_| compiled(db))).await
            && !is_ignored(&error)
        {
            return Err(statement.locate_error(error));
        }
    }
    before_commit();
    lease.run(Session::commit).await
}

/// Oracle stores PL/SQL that does not compile, and only warns.
fn compiled(db: &Session) -> Result<()> {
    match db.warning()?.filter(|warning| warning.contains("compilation error")) {
        Some(warning) => Err(Error::invalid(warning).with_code("ORA-24344").advise("ALL_ERRORS lists the faults.")),
        None => Ok(()),
    }
}
