//! How big the tables are: by their files and statistics, and by counting where that is cheap.

use std::collections::HashMap;

use dbsubset_backend_sql::Dialect;
use dbsubset_engine::Result;
use dbsubset_engine::backend::Size;
use itertools::Itertools;
use serde::Deserialize;

use super::{Snapshot, on_catalogue};
use crate::catalogue::Layout;
use crate::session::{Answers, json};
use crate::types::Oid;

/// A table of up to this many blocks is counted.
const COUNTED_BLOCKS: u64 = 500;
/// Keeps the locks of one savepoint few.
const TABLES_PER_QUERY: usize = 200;

#[derive(Clone, Copy, Deserialize)]
pub(super) struct LeafSize {
    oid: Oid,
    pub(super) blocks: u64,
    bytes: u64,
    /// Rows per block, if the table was ever analyzed.
    density: Option<f64>,
}

impl LeafSize {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "an estimate that is not negative")]
    pub(super) fn rows(&self, layout: &Layout) -> u64 {
        let guess = 8_000.0 / (28 + 12 * layout.types.len()) as f64;
        (self.blocks as f64 * self.density.unwrap_or(guess)).round() as u64
    }
}

/// The files of some tables. Looking at one locks it for a moment.
pub(super) struct Files(pub(super) HashMap<Oid, LeafSize>);

impl Files {
    pub(super) fn query<'l>(layouts: impl Iterator<Item = &'l Layout>) -> String {
        json(
            &include_str!("../sql/sizes.sql")
                .replace(":leaves", &layouts.flat_map(|layout| &layout.leaves).map(|leaf| leaf.oid).join(",")),
        )
    }

    pub(super) fn parse(answers: &mut Answers) -> Result<Self> {
        Ok(Self(answers.many::<LeafSize>()?.into_iter().map(|size| (size.oid, size)).collect()))
    }

    /// A table whose files were not looked at has the rows that its statistics say.
    pub(super) fn size(&self, layout: &Layout) -> Size {
        let leaves = || layout.leaves.iter().map(|leaf| (leaf, self.0.get(&leaf.oid)));
        let rows = leaves().map(|(leaf, file)| file.map_or(leaf.analyzed_rows, |file| file.rows(layout))).sum();
        Size { rows, exact: false, bytes: leaves().filter_map(|(_, file)| Some(file?.bytes)).sum() }
    }

    fn blocks(&self, layout: &Layout) -> u64 {
        layout.leaves.iter().filter_map(|leaf| self.0.get(&leaf.oid)).map(|file| file.blocks).sum()
    }
}

impl Snapshot {
    pub(super) async fn measure(&self) -> Result<Vec<Size>> {
        #[derive(Deserialize)]
        struct Counted {
            count: u64,
        }
        let (schema, mut sizes) = (&self.schema, Vec::new());
        for tables in schema.catalogue.tables().collect_vec().chunks(TABLES_PER_QUERY) {
            let readable = || tables.iter().filter(|(_, table)| table.obstacle.is_none()).map(|(id, _)| *id);
            let mut session = self.pool.lease().await?;
            let files = Files::parse(
                &mut session.ask(on_catalogue(&Files::query(readable().map(|id| schema.layout(id))))).await?,
            )?;
            let small = readable().filter(|&id| files.blocks(schema.layout(id)) <= COUNTED_BLOCKS).collect_vec();
            let counts =
                small.iter().map(|&id| json(&format!("SELECT count(*) FROM {}", schema.relation(id.into())))).join("");
            let mut answers = session.ask(on_catalogue(&counts)).await?;
            for (id, _) in tables {
                let size = files.size(schema.layout(*id));
                sizes.push(if small.contains(id) {
                    Size { rows: answers.one::<Counted>()?.count, exact: true, ..size }
                } else {
                    size
                });
            }
        }
        Ok(sizes)
    }
}
