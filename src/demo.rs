//! A small made-up shop in SQLite, to try things on.

use std::fs::File;
use std::path::Path;

use dbsubset_engine::{Error, Result};
use dbsubset_model::{ExtractionRule, ExtractionSet, SourceController, Stage};

/// Creates the shop: 1,000 customers in ten countries, their orders, and the products in those.
///
/// It refuses to overwrite a file.
pub async fn create_shop(path: &Path) -> Result<()> {
    File::create_new(path)
        .map_err(|error| Error::refused(format!("cannot create {}: {error}", path.display())).caused_by(error))?;
    let script = ExtractionRule::Command(Stage::First, include_str!("demo.sql").into());
    let set = ExtractionSet::new(SourceController::new("shop", path).rule(1, script));
    crate::runner().extract(set).await.map(drop)
}
