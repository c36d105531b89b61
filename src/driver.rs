//! Files and SQLite, where this crate uses them without a backend.

use std::path::Path;

use dbsubset_engine::{Error, Result};
use tempfile::TempDir;

pub(crate) fn io_error(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::failed(format!("cannot use {}: {error}", path.display())).caused_by(error)
}

/// Only this user may look inside, as it may get the source's rows.
pub(crate) fn temporary_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("dbsubset-").tempdir().map_err(io_error(&std::env::temp_dir()))
}

pub(crate) fn sqlite_error(error: rusqlite::Error) -> Error {
    Error::failed(format!("SQLite reports: {error}")).caused_by(error)
}
