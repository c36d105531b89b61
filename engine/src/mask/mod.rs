//! Masking: replaces personal values, keyed and repeatably, as the rows are read.

mod column;
mod exposure;
mod json;
mod kinds;
mod permute;
mod rules;
mod scan;

use std::collections::HashMap;
use std::sync::Arc;

use crate::backend::Value;
use crate::{Error, Result, Runner};

pub(crate) use column::ColumnMask;
pub(crate) use rules::Masks;
pub use scan::Finding;

const KEY_VARIABLE: &str = "DBSUBSET_MASK_KEY";

/// A kind of mask that a program adds, by [`Runner::mask_kind`].
///
/// ```
/// use dbsubset_engine::{Mask, backend::Value};
///
/// struct Plate;
///
/// impl Mask for Plate {
///     fn mask(&self, _original: &Value, seed: &[u8; 32]) -> Value {
///         Value::Text(format!("TEST-{:02X}{:02X}", seed[0], seed[1]).into())
///     }
/// }
/// ```
pub trait Mask: Send + Sync {
    /// What stands in for a value that is not NULL. `seed` is a keyed hash of that value.
    ///
    /// The same arguments must give the same result. One that does not fit its column, or makes two keys equal, stops the run.
    fn mask(&self, original: &Value, seed: &[u8; 32]) -> Value;
}

/// A runner's key and its own kinds.
#[derive(Clone, Default)]
pub(crate) struct Masking {
    key: Option<[u8; 32]>,
    /// Stands in for a key that is not given, for one run.
    random: std::sync::OnceLock<[u8; 32]>,
    custom: HashMap<String, Arc<dyn Mask>>,
}

fn derive(secret: &[u8]) -> [u8; 32] {
    blake3::derive_key("dbsubset mask key 1", secret)
}

impl Masking {
    /// `needs_given` names what a random key would not do for.
    fn key(&self, needs_given: Option<&str>) -> Result<[u8; 32]> {
        let variable =
            || std::env::var_os(KEY_VARIABLE).filter(|it| !it.is_empty()).map(|it| derive(it.as_encoded_bytes()));
        match (self.key.or_else(variable), needs_given) {
            (Some(key), _) => Ok(key),
            (None, Some(what)) => {
                Err(Error::invalid(format!("{what} needs the key that the target's rows were masked with"))
                    .advise(format!("Set {KEY_VARIABLE}.")))
            }
            (None, None) => {
                let mut key = [0; 32];
                getrandom::fill(&mut key).map_err(|error| Error::failed(format!("cannot make a mask key: {error}")))?;
                Ok(*self.random.get_or_init(|| key))
            }
        }
    }
}

impl Runner {
    /// Masks with this secret, in place of `DBSUBSET_MASK_KEY`. With neither, each run has a random one.
    pub fn mask_key(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.masking.key = Some(secret.as_ref()).filter(|secret| !secret.is_empty()).map(derive);
        self
    }

    /// Adds a kind of mask, which rules name as [`MaskKind::Custom`](dbsubset_model::MaskKind::Custom).
    pub fn mask_kind(mut self, name: impl Into<String>, mask: impl Mask + 'static) -> Self {
        self.masking.custom.insert(name.into(), Arc::new(mask));
        self
    }
}
