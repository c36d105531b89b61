//! Sorts the driver's errors into kinds, and says what to do about the common ones.

use dbsubset_engine::{Error, ErrorKind};
use oracledb::ErrorKind as Driver;

pub(crate) const BUSY: usize = 54;
pub(crate) const NO_SUCH_TABLE: usize = 942;
pub(crate) const NAME_TAKEN: usize = 955;
pub(crate) const DEFINITION_CHANGED: usize = 1466;
const COMMIT_FAILED: usize = 2091;
pub(crate) const NO_SUCH_SEQUENCE: usize = 2289;
pub(crate) const ORPHANS_FOUND: usize = 2298;

/// The number of an ORA error.
pub(crate) fn number(error: &Error) -> Option<usize> {
    error.code().and_then(parse_number)
}

/// Reads `ORA-00942` or `942`.
pub(crate) fn parse_number(code: &str) -> Option<usize> {
    code.to_ascii_uppercase().trim_start_matches("ORA-").parse().ok()
}

/// Takes one ORA error for success.
pub(crate) fn unless(code: usize, outcome: Result<(), Error>) -> Result<(), Error> {
    outcome.or_else(|error| if number(&error) == Some(code) { Ok(()) } else { Err(error) })
}

/// The driver's error is no `std::error::Error`, so only its message and its code are kept.
pub(crate) fn explain(error: oracledb::Error) -> Error {
    let (kind, advice) = match error.kind() {
        Driver::DbError(reported) => {
            let (kind, advice) = classify(cause(reported.code(), reported.message()));
            let plain =
                Error::new(kind, reported.message().trim_end()).with_code(format!("ORA-{:05}", reported.code()));
            return advice.into_iter().fold(plain, Error::advise);
        }
        Driver::InvalidConnectString(..) | Driver::TnsAliasNotFound(..) | Driver::NoConfigDir => {
            (ErrorKind::Invalid, Some("Name a host and a service, or set TNS_ADMIN to the folder of tnsnames.ora."))
        }
        Driver::ParseError(..) => (ErrorKind::Invalid, Some("Close every quote and comment.")),
        Driver::WrongNumPositionalBinds(..) => (ErrorKind::Invalid, Some("Give each :placeholder a value.")),
        Driver::InvalidServiceName(..) | Driver::InvalidSid(..) => {
            (ErrorKind::Connection, Some("`lsnrctl services` on the server lists its services."))
        }
        Driver::DeadConnection
        | Driver::NotConnected
        | Driver::StreamOperation
        | Driver::TlsOperation
        | Driver::UnableToRecover
        | Driver::ListenerRefusedConnection(..) => (ErrorKind::Connection, None),
        Driver::ServerVersionNotSupported => (ErrorKind::Unsupported, Some("Oracle 19c or later is needed.")),
        _ => (ErrorKind::Failed, None),
    };
    advice.into_iter().fold(Error::new(kind, error.to_string()), Error::advise)
}

/// A commit that a deferred constraint stops has its cause on the message's next line.
fn cause(code: usize, message: &str) -> usize {
    let next = || parse_number(message.lines().nth(1)?.split(':').next()?);
    if code == COMMIT_FAILED { next().unwrap_or(code) } else { code }
}

fn classify(code: usize) -> (ErrorKind, Option<&'static str>) {
    use ErrorKind::{BrokenCheck, BrokenKey, Connection, Denied, Failed, Invalid};
    let (kind, advice) = match code {
        1 | 1452 | 2299 | 2437 => (
            Failed,
            "Rows repeat a unique key. Oracle takes two keys of several columns for equal even where both hold NULL.",
        ),
        18 | 20 | 2391 | 12516 | 12519 | 12520 => (Connection, "The server takes no more sessions: lower `--threads`."),
        28 | 1012 | 1089 | 1092 | 2396 | 3113 | 3114 | 3135 => return (Connection, None),
        BUSY | 4021 => (Failed, "Another session has an open transaction on the table. End it, and run again."),
        904 => (Invalid, "A name without quotes is read in upper case."),
        NO_SUCH_TABLE => (Invalid, "Oracle also says this of a table on which the user has no grant."),
        900..=999 | 1722 | 1756 | 1830..=1861 | 3048 | 3049 | 6550 => return (Invalid, None),
        1017 => (Denied, "Check the user and the password. A password from before Oracle 12c must be set anew."),
        1031 | 41900 => (Denied, "The Oracle page of the manual lists the grants that a source and a target need."),
        1045 => (Denied, "GRANT CREATE SESSION to the user."),
        1400 | 1407 => (Failed, "Oracle stores empty text as NULL, so a NOT NULL column cannot take it."),
        1410 | 8103 | DEFINITION_CHANGED => {
            (Failed, "The table was altered, moved or truncated around the moment that is being read. Run again.")
        }
        1438 | 12899 => (Failed, "Widen the column. A length in BYTE holds fewer characters in a Unicode database."),
        1461 => (
            Failed,
            "The value is too long to bind to its column's type, such as XMLTYPE. Use `--via direct` or a link.",
        ),
        1536 | 1950 => (Denied, "Give the table's owner a quota: ALTER USER ... QUOTA UNLIMITED ON its tablespace."),
        1555 | 8180 | 8181 => {
            (Failed, "Oracle cannot show the data as of that SCN. Raise UNDO_RETENTION, or run at a quieter time.")
        }
        1652..=1654 | 30036 => (Failed, "Add space to that tablespace, or take a smaller subset."),
        2019 => (Invalid, "Create the database link in the target, as the user that loads it."),
        2020 => (Failed, "Raise OPEN_LINKS in the target."),
        2290 | 2293 => return (BrokenCheck, None),
        2291 | 2292 | ORPHANS_FOUND => return (BrokenKey, None),
        16000 => (Denied, "The database is open for reading only, as a standby is."),
        28000 | 28001 => (Denied, "Have the account unlocked, or its password set anew."),
        32795 => (Failed, "GENERATED ALWAYS is switched off with the triggers, so those must be off for this load."),
        _ => return (Failed, None),
    };
    (kind, Some(advice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deferred_key_breaks_like_any_other() {
        let message = "ORA-02091: transaction rolled back\nORA-02291: integrity constraint (A.B) violated";
        assert_eq!(classify(cause(2091, message)).0, ErrorKind::BrokenKey);
        assert_eq!(cause(2091, "ORA-02091: transaction rolled back"), 2091);
    }
}
