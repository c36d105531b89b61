//! How many rows a table has. SQLite keeps no count, and counting reads the whole table.

use dbsubset_backend_sql::{Dialect, count_up_to};
use dbsubset_engine::backend::{Size, locked};
use dbsubset_model::TableId;
use rusqlite::Connection;

use crate::error::Outcome;
use crate::snapshot::{Snapshot, setting};

/// A table is counted this far, and every table of a file up to this size in full.
const CHEAP: (u64, u64) = (2_000, 64 << 20);
/// Gaps between rowids are measured at this many places, over this many rows each.
const PROBES: (i64, i64) = (4, 64);

pub(crate) fn file_bytes(db: &Connection) -> Outcome<u64> {
    Ok((setting::<i64>(db, "page_count")? * setting::<i64>(db, "page_size")?).cast_unsigned())
}

fn number(db: &Connection, sql: &str) -> Outcome<u64> {
    Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))?.cast_unsigned())
}

impl Snapshot {
    /// The span of the rowids is quick, and rarely far off.
    pub(crate) fn estimate(&self, db: &Connection, table: TableId, file_bytes: u64) -> Outcome<Size> {
        let (layout, item) = (self.schema.layout(table), self.schema.relation(table.into()));
        if layout.rowid.is_none() || layout.is_virtual {
            let rows = number(db, &count_up_to(&item, &[], CHEAP.0))?;
            return Ok(Size {
                rows: if rows < CHEAP.0 { rows } else { rows.max(file_bytes / 200) },
                exact: rows < CHEAP.0,
                bytes: 0,
            });
        }
        let id = self.schema.row_id(table, "t");
        let sql = format!("SELECT (SELECT min({id}) FROM {item} t), (SELECT max({id}) FROM {item} t)");
        let span =
            db.query_row(&sql, [], |row| Ok(row.get::<_, Option<i64>>(0)?.zip(row.get::<_, Option<i64>>(1)?)))?;
        locked(&self.rowids)[table.0] = span;
        let rows = span.map_or(0, |(low, high)| high.abs_diff(low).saturating_add(1).min(file_bytes / 8));
        Ok(Size { rows, exact: rows == 0, bytes: 0 })
    }

    /// Counts the table if that is cheap, and otherwise allows for the gaps in its rowids.
    pub(crate) fn measure(&self, db: &Connection, table: TableId, estimate: Size, file_bytes: u64) -> Outcome<Size> {
        let item = self.schema.relation(table.into());
        if estimate.rows <= CHEAP.0 || file_bytes <= CHEAP.1 {
            return Ok(Size { rows: number(db, &format!("SELECT count(*) FROM {item}"))?, exact: true, bytes: 0 });
        }
        let Some((low, high)) = locked(&self.rowids)[table.0] else { return Ok(estimate) };
        let id = self.schema.row_id(table, "t");
        let run = format!("SELECT {id} AS id FROM {item} t WHERE {id} >= ?1 ORDER BY 1 LIMIT {}", PROBES.1);
        let mut query = db.prepare(&format!("SELECT count(*), 1.0 + max(id) - min(id) FROM ({run})"))?;
        let (mut rows, mut width) = (0.0, 0.0);
        for probe in 0..PROBES.0 {
            let start = low.saturating_add((high / PROBES.0 - low / PROBES.0).saturating_mul(probe));
            let found = query.query_row([start], |row| Ok((row.get::<_, f64>(0)?, row.get::<_, Option<f64>>(1)?)))?;
            (rows, width) = (rows + found.0, width + found.1.unwrap_or(0.0));
        }
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "an estimate that is not negative")]
        let rows = ((high.abs_diff(low) as f64 + 1.0) * rows / width).round() as u64;
        Ok(Size { rows: rows.min(estimate.rows), ..estimate })
    }
}
