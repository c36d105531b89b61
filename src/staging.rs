//! What comes before and after each run of a builder: files stand in for the SQLite pools that have none.

use dbsubset_engine::{Result, Summary};
use dbsubset_model::{ExtractionSet, LoaderSet};

/// The stand-ins of one run, which are deleted with this.
pub(crate) struct Staging {
    #[cfg(feature = "sqlx")]
    pools: crate::sqlx::StagedPools,
}

#[cfg_attr(not(feature = "sqlx"), expect(unused_variables, reason = "only sqlx has such pools"))]
impl Staging {
    /// Points the sets at the stand-ins.
    pub(crate) async fn begin(extraction: &mut ExtractionSet, loader: &mut LoaderSet) -> Result<Self> {
        crate::blocking::require_runtime()?;
        Ok(Self {
            #[cfg(feature = "sqlx")]
            pools: crate::sqlx::StagedPools::begin(extraction, loader).await?,
        })
    }

    /// Hands the loaded rows over to the pools.
    pub(crate) async fn finish(self, summary: Summary) -> Result<Summary> {
        #[cfg(feature = "sqlx")]
        let summary = self.pools.finish(summary).await?;
        Ok(summary)
    }
}
