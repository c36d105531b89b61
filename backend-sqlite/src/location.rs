//! Tells other crates which file a URL names.

use std::path::PathBuf;

use dbsubset_engine::Result;
use dbsubset_model::DatabaseUrl;

/// The absolute path of the database at a URL.
pub fn path_of(url: &DatabaseUrl) -> Result<PathBuf> {
    crate::file::path(url)
}
