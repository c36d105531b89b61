//! Fixes the moment at which a source is read.

use std::time::Duration;

use dbsubset_backend_sql::qualified;
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::TableName;

use crate::error::{DEFINITION_CHANGED, number};
use crate::session::{Session, count_up_to};

pub(super) const READ_ONLY: &str = "SET TRANSACTION READ ONLY";
/// Each of these takes a grant of its own.
const CURRENT_SCN: [&str; 2] =
    ["SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM dual", "SELECT current_scn FROM v$database"];
/// Oracle refuses to read a table at a moment within a few seconds of its last DDL.
const RETRIES: (u32, Duration) = (8, Duration::from_secs(1));

pub(super) fn parse_scn(text: &str) -> Result<u64> {
    text.trim().parse().map_err(|_| {
        Error::invalid(format!("the snapshot {text} is not an SCN")).advise(format!("`{}` gives one.", CURRENT_SCN[1]))
    })
}

/// A table in a FROM clause, perhaps through a database link.
pub(crate) fn as_of(table: &TableName, link: Option<&str>, scn: Option<u64>) -> String {
    let link = link.map(|link| format!("@{link}")).unwrap_or_default();
    format!("{}{link}{}", qualified(table), scn.map(|scn| format!(" AS OF SCN {scn}")).unwrap_or_default())
}

/// The SCN at which any session can read these tables. Without one, only this session's transaction holds a moment.
pub(super) fn fix(db: &Session, tables: &[&TableName], wanted: Option<u64>) -> Result<Option<u64>> {
    let mut retries = 0..RETRIES.0;
    loop {
        match try_to_fix(db, tables, wanted) {
            Err(error)
                if number(&error) == Some(DEFINITION_CHANGED) && wanted.is_none() && retries.next().is_some() =>
            {
                std::thread::sleep(RETRIES.1);
            }
            outcome => return outcome,
        }
    }
}

fn try_to_fix(db: &Session, tables: &[&TableName], wanted: Option<u64>) -> Result<Option<u64>> {
    db.rollback()?;
    // Asked for first, so that the transaction's moment is no earlier.
    let scn = wanted.or_else(|| CURRENT_SCN.iter().find_map(|sql| db.count(sql).ok()));
    db.run(READ_ONLY)?;
    let read = |scn| {
        tables.iter().try_for_each(|table| {
            db.count(&count_up_to(&as_of(table, None, scn), &[], 1)).map(drop).map_err(|error| error.in_table(table))
        })
    };
    match read(scn) {
        Err(error) if error.kind() == ErrorKind::Denied && wanted.is_some() => {
            Err(error.advise("Reading at an SCN takes the FLASHBACK grant on each table."))
        }
        Err(error) if error.kind() == ErrorKind::Denied && scn.is_some() => read(None).map(|()| None),
        outcome => outcome.map(|()| scn),
    }
}
