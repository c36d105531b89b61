//! Follows links: by index, by a scan against keys held in memory, and round a cycle.

use dbsubset_backend_sql::Dialect;
use dbsubset_engine::backend::{Direction, Link, RowId, RowSet, RowSetBuilder, locked};
use dbsubset_model::TableId;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rusqlite::{Connection, Row};

use crate::dialect::Coverage;
use crate::error::Outcome;
use crate::snapshot::Snapshot;
use crate::{ids, keys};

/// A link and its starting rows, owned so that they can move to a blocking thread.
pub(crate) type OwnedStep = (Link, RowSet);

/// Calls `each` for the rows of a query, which starts from [`Schema::by_ids`](crate::catalogue::Schema::by_ids)
/// if there are `ids`.
pub(crate) fn for_each_row(
    db: &Connection,
    sql: &str,
    ids: Option<&RowSet>,
    mut each: impl FnMut(&Row) -> Outcome<()>,
) -> Outcome<()> {
    let mut statement = db.prepare(sql)?;
    let mut drain = |mut rows: rusqlite::Rows| {
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    };
    match ids {
        None => drain(statement.query([])?),
        Some(ids) => ids::chunks(ids).try_for_each(|chunk| drain(statement.query([chunk])?)),
    }
}

impl Snapshot {
    fn join_condition(&self, link: &Link) -> String {
        let (parent, child) = link.orient("near", "far");
        self.schema.references(link, parent, child)
    }

    pub(crate) fn pairs(
        &self,
        db: &Connection,
        link: &Link,
        from: Option<&RowSet>,
        mut each: impl FnMut(RowId, RowId) -> Outcome<()>,
    ) -> Outcome<()> {
        let (schema, near, far) = (&self.schema, link.near().table(), link.far().table());
        // Only the parent's side can always be looked up, if need be in an index that SQLite makes on the spot.
        let from_children =
            link.direction == Direction::Down && (from.is_none() || schema.coverage(link) == Coverage::None);
        let (near_item, far_item) = (schema.relation(near.into()), schema.relation(far.into()));
        let tables = match from {
            _ if from_children => format!("{far_item} far CROSS JOIN {near_item} near"),
            Some(_) => format!("{} CROSS JOIN {far_item} far", schema.by_ids("main", near, "near")),
            None => format!("{near_item} near CROSS JOIN {far_item} far"),
        };
        let (near_id, far_id) = (schema.row_id(near, "near"), schema.row_id(far, "far"));
        let sql = format!("SELECT {near_id}, {far_id} FROM {tables} ON {}", self.join_condition(link));
        for_each_row(db, &sql, from.filter(|_| !from_children), |row| {
            let start = self.ids.read(near, row, 0)?;
            if from_children && from.is_some_and(|rows| !rows.contains(start)) {
                return Ok(());
            }
            each(start, self.ids.read(far, row, schema.id_width(near))?)
        })
    }

    pub(crate) fn probe(&self, db: &Connection, (link, rows): &OwnedStep) -> Outcome<RowSet> {
        let mut found = RowSetBuilder::default();
        self.pairs(db, link, Some(rows), |_, far| {
            found.push(far);
            Ok(())
        })?;
        Ok(found.finish())
    }

    /// Reads one share of the far table once, for all steps.
    pub(crate) fn scan(&self, db: &Connection, steps: &[OwnedStep], share: u64, of: u64) -> Outcome<Vec<RowSet>> {
        let (schema, far) = (&self.schema, steps[0].0.far().table());
        let Some(filter) = self.share_filter(far, share, of) else { return Ok(vec![RowSet::default(); steps.len()]) };
        let plain = steps.iter().filter(|(link, _)| schema.compares_plainly(link)).collect_vec();
        let wanted: Vec<_> = plain.iter().map(|step| self.keys_of(db, step)).try_collect()?;
        let mut found = plain.iter().map(|_| RowSetBuilder::default()).collect_vec();
        if !plain.is_empty() {
            let columns = plain.iter().flat_map(|(link, _)| &link.far().columns).copied().unique().collect_vec();
            let place = |column: &usize| columns.iter().position(|it| it == column).unwrap_or_default();
            let places = plain.iter().map(|(link, _)| link.far().columns.iter().map(place).collect_vec()).collect_vec();
            let list = columns.iter().map(|&column| schema.column(far, column, "far")).join(", ");
            let sql = format!(
                "SELECT {list}, {} FROM {} far{filter}",
                schema.row_id(far, "far"),
                schema.relation(far.into())
            );
            let mut key = Vec::new();
            for_each_row(db, &sql, None, |row| {
                for ((places, wanted), found) in places.iter().zip(&wanted).zip(&mut found) {
                    if keys::encode(row, places.iter().copied(), &mut key)? && wanted.contains(&key[..]) {
                        found.push(self.ids.read(far, row, columns.len())?);
                    }
                }
                Ok(())
            })?;
        }
        let mut found = found.into_iter().map(RowSetBuilder::finish);
        let answer = |step: &OwnedStep| match schema.compares_plainly(&step.0) {
            true => Ok(found.next().unwrap_or_default()),
            false if share == 0 => self.probe(db, step),
            false => Ok(RowSet::default()),
        };
        steps.iter().map(answer).collect()
    }

    fn keys_of(&self, db: &Connection, (link, rows): &OwnedStep) -> Outcome<HashSet<Box<[u8]>>> {
        let near = link.near();
        let sql = format!(
            "SELECT {} FROM {}",
            self.schema.columns(near, "near"),
            self.schema.by_ids("main", near.table(), "near")
        );
        let (mut wanted, mut key) = (HashSet::default(), Vec::new());
        for_each_row(db, &sql, Some(rows), |row| {
            if keys::encode(row, 0..near.columns.len(), &mut key)? && !wanted.contains(&key[..]) {
                wanted.insert(Box::from(&key[..]));
            }
            Ok(())
        })?;
        Ok(wanted)
    }

    /// The WHERE clause of one share, or `None` if the share holds nothing.
    fn share_filter(&self, table: TableId, share: u64, of: u64) -> Option<String> {
        let Some((low, high)) = locked(&self.rowids)[table.0].filter(|_| of > 1) else {
            return (share == 0).then(String::new);
        };
        let start = |share: u64| {
            i128::from(low) + (i128::from(high) - i128::from(low) + 1) * i128::from(share) / i128::from(of)
        };
        let (first, last) = (start(share), start(share + 1) - 1);
        (first <= last).then(|| format!(" WHERE {} BETWEEN {first} AND {last}", self.schema.row_id(table, "far")))
    }

    /// Follows indexed links row by row. A step costs one prepared lookup, as there is no server to wait for.
    pub(crate) fn follow_cycle(&self, db: &Connection, steps: &[OwnedStep]) -> Outcome<Vec<RowSet>> {
        let schema = &self.schema;
        let prepare = |(link, _): &OwnedStep| {
            let (near, far) = (link.near().table(), link.far().table());
            let (near_item, far_item) = (schema.relation(near.into()), schema.relation(far.into()));
            let (far_id, on, start) =
                (schema.row_id(far, "far"), self.join_condition(link), schema.has_id(near, "near", "?1"));
            db.prepare(&format!(
                "SELECT {far_id} FROM {near_item} near CROSS JOIN {far_item} far ON {on} WHERE {start}"
            ))
        };
        let mut lookups: Vec<_> = steps.iter().map(prepare).try_collect()?;
        let leaving = |(link, _): &OwnedStep| {
            steps.iter().positions(|next| next.0.near().table() == link.far().table()).collect_vec()
        };
        let onward = steps.iter().map(leaving).collect_vec();
        let mut open =
            steps.iter().enumerate().flat_map(|(at, (_, rows))| rows.iter().map(move |id| (at, id))).collect_vec();
        let mut seen: HashMap<TableId, RowSet> = HashMap::default();
        let mut found = steps.iter().map(|_| RowSetBuilder::default()).collect_vec();
        while let Some((at, start)) = open.pop() {
            let far = steps[at].0.far().table();
            let mut rows = lookups[at].query([ids::to_sql(start)])?;
            while let Some(row) = rows.next()? {
                let id = self.ids.read(far, row, 0)?;
                found[at].push(id);
                if seen.entry(far).or_default().insert(id) {
                    open.extend(onward[at].iter().map(|&next| (next, id)));
                }
            }
        }
        Ok(found.into_iter().map(RowSetBuilder::finish).collect())
    }
}
