//! Sorts SQLite's errors into portable kinds.

use dbsubset_engine::{Error, ErrorKind};
use rusqlite::ErrorCode;

/// Lets `?` pass both the driver's errors and the engine's.
#[derive(Debug)]
pub(crate) struct Fault(pub(crate) Error);

pub(crate) type Outcome<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let message = message(&error);
        let sorted = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::refused(message)
                .advise("Another program or load is using it, or it is given twice. Try again when it is free."),
            Some(ErrorCode::NotADatabase) => {
                Error::invalid(message).advise("Name a SQLite file that is not encrypted.")
            }
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => {
                Error::new(ErrorKind::Denied, message).advise("Check the rights on the file and its folder.")
            }
            Some(ErrorCode::DiskFull) => Error::failed(message).advise("Free some space, then run again."),
            _ if message.starts_with("no such collation") || message.starts_with("no such function") => {
                Error::new(ErrorKind::Unsupported, message)
                    .advise("The schema needs code that only its application has, so it cannot be copied.")
            }
            _ => Error::failed(message),
        };
        let code = codes(&error).map(|[_, extended]| extended.to_string());
        Self(code.into_iter().fold(sorted, Error::with_code).caused_by(error))
    }
}

/// SQLite's own words, without the statement that the driver appends.
pub(crate) fn message(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

/// The primary and the extended result code.
pub(crate) fn codes(error: &rusqlite::Error) -> Option<[i32; 2]> {
    match error {
        rusqlite::Error::SqlInputError { error, .. } | rusqlite::Error::SqliteFailure(error, _) => {
            Some([error.extended_code & 0xff, error.extended_code])
        }
        _ => None,
    }
}
