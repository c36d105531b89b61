//! The masks of one column, with the check that keys stay keys.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use dbsubset_model::{Column, ColumnType, MaskKind};
use xxhash_rust::xxh3::xxh3_128;

use super::json::{self, Path};
use super::kinds::Masker;
use crate::backend::{Value, locked};
use crate::shape::fit::{Fit, Misfit};

/// For each result, the hash of the value that it came from. Columns that are joined share one.
pub(super) type Results = Arc<Mutex<foldhash::HashMap<u128, u128>>>;

pub(super) struct Place {
    pub(super) path: Option<Path>,
    pub(super) masker: Masker,
    /// Whether any value has been found there.
    pub(super) is_met: AtomicBool,
}

pub(crate) struct ColumnMask {
    pub(super) places: Vec<Place>,
    /// Whether it has been given any value but NULL.
    pub(super) is_used: AtomicBool,
    is_uuid: bool,
    /// For results that are not made to measure.
    fit: Option<Fit>,
    results: Option<Results>,
}

fn raise(flag: &AtomicBool) {
    // Reading is free, and writing makes threads wait for each other.
    if !flag.load(Ordering::Relaxed) {
        flag.store(true, Ordering::Relaxed);
    }
}

impl ColumnMask {
    pub(super) fn new(column: &Column, places: Vec<(Option<Path>, Masker)>, results: Option<Results>) -> Self {
        let is_free = |kind: &MaskKind| matches!(kind, MaskKind::Constant(_) | MaskKind::Custom(_));
        let is_whole = |kind: &MaskKind| *kind == MaskKind::Null || is_free(kind);
        let needs_fit = places.iter().any(|(path, it)| path.is_none() && is_free(&it.kind));
        let place = |(path, masker): (Option<Path>, Masker)| Place {
            // Any other kind on a whole document means each value in it.
            path: path.or_else(|| (*column.meant() == ColumnType::Json && !is_whole(&masker.kind)).then(Path::new)),
            masker,
            is_met: AtomicBool::new(false),
        };
        Self {
            places: places.into_iter().map(place).collect(),
            is_used: AtomicBool::new(false),
            is_uuid: *column.meant() == ColumnType::Uuid,
            fit: needs_fit.then(|| Fit::new(&ColumnType::Other, column)),
            results,
        }
    }

    pub(crate) fn apply(&self, value: &mut Value) -> Result<(), Misfit> {
        if *value == Value::Null {
            return Ok(());
        }
        raise(&self.is_used);
        let hash = |value: &Value| xxh3_128(&self.places[0].masker.canonical(value));
        let original = self.results.as_ref().map(|results| (results, hash(value)));
        let mask = |rule: usize, value: &Value| {
            let Place { path, masker, is_met } = &self.places[rule];
            raise(is_met);
            if path.is_some() { masker.mask_in_json(value) } else { masker.mask(value, self.is_uuid) }
        };
        // A mask of the whole value leaves nothing for a path to find.
        *value = match self.places.iter().position(|place| place.path.is_none()) {
            Some(whole) => mask(whole, value)?,
            None => {
                let paths: Vec<_> = self.places.iter().filter_map(|it| it.path.as_deref()).enumerate().collect();
                json::rewrite(value, &paths, &mask)?
            }
        };
        self.fit.iter().try_for_each(|fit| fit.apply(value))?;
        match original.filter(|_| *value != Value::Null) {
            Some((results, original)) if *locked(results).entry(hash(value)).or_insert(original) != original => {
                Err("it is a key, and its mask gives two different values the same result; `shape` never does".into())
            }
            _ => Ok(()),
        }
    }
}
