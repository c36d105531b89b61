//! The trait by which a source writes itself down as a script.

use std::io::Write;

use async_trait::async_trait;
use dbsubset_model::TableName;

use super::{Counter, Intent, SchemaPlan, Transfer, Value};
use crate::Result;

/// Spells a subset as a script that the database's own client restores. The same rows must give the same bytes.
#[async_trait]
pub trait Scribe: Send + Sync {
    /// What the script starts and ends with.
    fn frame(&self) -> [String; 2];

    /// The objects of the schema. The definition that switches each on is a piece of script, or empty.
    async fn plan_schema(&self) -> Result<SchemaPlan>;

    /// Fails if the script could not hold these rows.
    fn check(&self, _intent: Intent<'_>) -> Result<()> {
        Ok(())
    }

    /// What stands before and after the rows of a table.
    fn around_rows(&self, _transfer: &Transfer) -> [String; 2] {
        Default::default()
    }

    /// Appends some rows of a table.
    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>);

    /// Writes the data that the rows name but do not hold.
    async fn attachments(&self, _transfers: &[Transfer], _out: &mut (dyn Write + Send)) -> Result<()> {
        Ok(())
    }

    /// The statements that stand for [`reset_sequences`](super::LoadSession::reset_sequences).
    async fn settle(&self, tables: &[TableName], counters: &[Counter]) -> Result<String>;
}
