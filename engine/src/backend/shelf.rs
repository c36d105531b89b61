//! The trait of a schema that keeps saved extractions in work tables.

use async_trait::async_trait;

use crate::Result;

/// The name of a work table is this, followed by its extraction's. No catalogue lists such a table.
pub const WORK_TABLE_PREFIX: &str = "dbsubset_work_";

/// The work tables of one schema. Each holds one text, in numbered parts.
///
/// A name is 1 to 16 lower-case ASCII letters, digits and underscores, without [`WORK_TABLE_PREFIX`].
#[async_trait]
pub trait Shelf: Send {
    /// The names that are there.
    async fn list(&mut self) -> Result<Vec<String>>;

    /// The parts under a name that is there, in order.
    async fn read(&mut self, name: &str) -> Result<Vec<String>>;

    /// Stores parts of at most 1,000 characters each, in place of what had that name.
    async fn write(&mut self, name: &str, parts: &[&str]) -> Result<()>;

    /// Drops the table of a name that is there.
    async fn remove(&mut self, name: &str) -> Result<()>;
}
