//! The ways to name a source or a target.

use std::path::{Path, PathBuf};

use dbsubset_model::DatabaseUrl;

/// Names a source or a target: a URL, a path, or with the `sqlx` feature a pool or connect options.
///
/// A run opens connections of its own, with a pool's options. So it does not see what the pool's connections have not
/// committed, and their `after_connect` hook does not apply to it.
pub trait Database {
    /// Where it is.
    fn into_url(self) -> DatabaseUrl;
}

macro_rules! by_conversion {
    ($($name:ty),*) => {$(
        impl Database for $name {
            fn into_url(self) -> DatabaseUrl {
                self.into()
            }
        }
    )*};
}

by_conversion!(&str, String, &String, &Path, &PathBuf, DatabaseUrl, &DatabaseUrl);
