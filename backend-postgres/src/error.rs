//! Sorts PostgreSQL's errors into portable kinds, with advice for the common ones.

use dbsubset_engine::{Error, ErrorKind};
use sqlx::postgres::{PgDatabaseError, PgSeverity};

pub(crate) const MISSING_DATABASE: &str = "3D000";
pub(crate) const LOCK_TIMEOUT: &str = "55P03";
pub(crate) const DEADLOCK: &str = "40P01";

pub(crate) const STANDBY: &str =
    "Replay on the standby ended the read. Raise its max_standby_streaming_delay, or turn on hot_standby_feedback.";

fn from_server(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// Whether the server has answered in full, so that the connection can go on.
pub(crate) fn is_survivable(error: &sqlx::Error) -> bool {
    from_server(error).is_some_and(|error| error.severity() == PgSeverity::Error)
}

pub(crate) fn sorted(error: sqlx::Error) -> Error {
    let Some(server) = from_server(&error) else {
        return match error {
            sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => {
                Error::new(ErrorKind::Connection, error.to_string())
                    .advise("Check the host, the port and sslmode, and that the server is up.")
            }
            _ => Error::failed(error.to_string()),
        }
        .caused_by(error);
    };
    let (kind, advice) = match server.code() {
        "42501" => (ErrorKind::Denied, Some("Grant that right, or connect as a role that has it.")),
        "23503" => (ErrorKind::BrokenKey, Some("Take the parent rows too, or mend those rows in the source.")),
        "23514" => (
            ErrorKind::BrokenCheck,
            Some(
                "If a column of the check is cut, masked or replaced, change that. Otherwise drop the check in the target.",
            ),
        ),
        "23505" | "23P01" => (
            ErrorKind::Failed,
            Some("If a column of that key is masked or replaced, change that. Otherwise mend the rows."),
        ),
        "40001" | "40P01" if server.message().contains("recovery") => (ErrorKind::Failed, Some(STANDBY)),
        "53100" => (ErrorKind::Failed, Some("Free some space on the server, then run again.")),
        "53200" if server.message().contains("shared") => {
            (ErrorKind::Failed, Some("Raise max_locks_per_transaction on the server."))
        }
        "53300" => {
            (ErrorKind::Connection, Some("Free a connection on the server: one is enough, and pg_dump needs another."))
        }
        LOCK_TIMEOUT => {
            (ErrorKind::Failed, Some("Another session holds or awaits a strong lock. Run again when it has ended."))
        }
        MISSING_DATABASE => (ErrorKind::Invalid, Some("Check the database's name.")),
        code if code.starts_with("28") => {
            (ErrorKind::Connection, Some("Check the user and the password, which PGPASSWORD or ~/.pgpass may hold."))
        }
        code if code.starts_with("08") || code.starts_with("57P") => {
            (ErrorKind::Connection, Some("Run again when the server is back."))
        }
        _ => (ErrorKind::Failed, None),
    };
    let message = server
        .detail()
        .map_or_else(|| server.message().to_owned(), |detail| format!("{} ({detail})", server.message()));
    let advice = advice.or(server.hint()).map(str::to_owned);
    // The context of a value that COPY could not read is `COPY table, line 1, column name: "value"`.
    let place = server.r#where().and_then(|it| {
        it.lines().rfind(|line| line.starts_with("COPY "))?.split_once(", column ")?.1.split(": ").next()
    });
    let sorted = advice.into_iter().fold(Error::new(kind, message).with_code(server.code()), Error::advise);
    place.map(str::to_owned).into_iter().fold(sorted, Error::in_column).caused_by(error)
}

/// Blames a user's SQL for an error that its syntax, names or values explain.
pub(crate) fn in_users_sql(error: Error, what: &str) -> Error {
    let is_users = |code: &str| ["42", "22", "25", "0A", "08P01"].iter().any(|class| code.starts_with(class));
    match error.code() {
        Some(code) if is_users(code) && error.kind() != ErrorKind::Denied => {
            Error::invalid(format!("the {what} is not valid: {error}")).with_code(code).caused_by(error)
        }
        _ => error,
    }
}
