//! Database files: where they are, and whether two names are one file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;

/// The absolute path that a URL names. Being absolute, it is never taken for a `file:` URI.
pub(crate) fn path(url: &DatabaseUrl) -> Result<PathBuf> {
    let written = match url.scheme() {
        Some(scheme) => &url.expose()[scheme.len() + 1..],
        None => url.expose(),
    };
    let written = written.strip_prefix("//").unwrap_or(written);
    if written.is_empty() || written == ":memory:" {
        return Err(Error::invalid("it names no file").advise("Write sqlite:PATH."));
    }
    std::path::absolute(written).map_err(|error| Error::invalid(error.to_string()))
}

pub(crate) fn side_file(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Text that is equal for all names of one file, or of one that does not exist yet.
///
/// It never opens the file: closing any descriptor of it would drop this process's locks on it.
pub(crate) fn identity(path: &Path) -> io::Result<String> {
    match fs::metadata(path) {
        #[cfg(unix)]
        Ok(file) => {
            Ok(format!("{}:{}", std::os::unix::fs::MetadataExt::dev(&file), std::os::unix::fs::MetadataExt::ino(&file)))
        }
        #[cfg(not(unix))]
        Ok(_) => Ok(fs::canonicalize(path)?.display().to_string()),
        Err(error) => match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if folder.is_dir() => {
                Ok(fs::canonicalize(folder)?.join(name).display().to_string())
            }
            _ => Err(error),
        },
    }
}
