//! Follows links: by index, by a hashed scan, and round a cycle.

use dbsubset_backend_sql::Dialect;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Direction, Link, RowId, RowSet, RowSetBuilder, Step};
use dbsubset_model::Relation;
use futures_util::TryStreamExt;
use itertools::Itertools;

use super::Snapshot;
use super::select::IDS_PER_STATEMENT;
use crate::catalogue::Class;
use crate::dialect::{Part, union_all};
use crate::ids::Fields;

/// Looking a key up costs about as much as scanning this many rows.
const PROBE_COST: u64 = 12;
/// From this version on, a range of blocks can be scanned alone.
const TID_RANGES: u32 = 140_000;

fn aliased(parts: &[Part], side: fn(&Part) -> &String) -> String {
    parts.iter().enumerate().map(|(at, part)| format!("{} AS k{at}", side(part))).join(", ")
}

/// The condition that joins the keys of `n` to the row of `f`.
fn matching(parts: &[Part], used: impl Iterator<Item = usize>) -> String {
    used.map(|at| parts[at].compare(&format!("n.k{at}"), &parts[at].far)).join(" AND ")
}

/// The condition that joins the keys of `n` to the keys of `f`.
fn joining(parts: &[Part]) -> String {
    parts.iter().enumerate().map(|(at, part)| part.compare(&format!("n.k{at}"), &format!("f.k{at}"))).join(" AND ")
}

impl Snapshot {
    /// Runs a query of ours and gives each row to `each`, whose result is not looked at.
    pub(super) async fn copy_rows(
        &self,
        query: String,
        mut each: impl FnMut(Fields) -> Option<()> + Send,
    ) -> Result<()> {
        let mut session = self.pool.lease().await?;
        let statement = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
        drop(query);
        let mut rows = session.copy_out(&statement).await?;
        drop(statement);
        while let Some(message) = rows.try_next().await? {
            Fields::of(&message).and_then(&mut each);
        }
        drop(rows);
        session.copied();
        Ok(())
    }

    /// The blocks and the rows of each leaf.
    fn leaf_sizes(&self, relation: Relation) -> impl ExactSizeIterator<Item = (u64, u64)> {
        let layout = self.schema.layout(relation.table);
        let file =
            |leaf: &Class| self.pinned().ok()?.files.0.get(&leaf.oid).map(|file| (file.blocks, file.rows(layout)));
        layout.leaves[layout.leaf_range(relation)].iter().map(move |leaf| file(leaf).unwrap_or_default())
    }

    pub(super) fn probe_limit(&self, link: &Link) -> u64 {
        if self.schema.indexed_parts(link).is_empty() {
            return 0;
        }
        let sizes = self.leaf_sizes(link.far().relation);
        // A referenced key holds the partition key, so its lookup goes to one leaf. Any other may go to all.
        let leaves = if link.direction == Direction::Up && link.key.is_some() { 1 } else { sizes.len() as u64 };
        (sizes.map(|(_, rows)| rows).sum::<u64>() / PROBE_COST / leaves).max(1)
    }

    fn is_fully_indexed(&self, link: &Link) -> bool {
        self.schema.indexed_parts(link).len() == link.child.columns.len()
    }

    /// A FROM item `f` for the far rows that the keys of `n` lead to. OFFSET 0 keeps it one lookup per row of `n`.
    fn lateral(&self, link: &Link, condition: &str, extra: &str) -> String {
        format!(
            "LATERAL (SELECT f.tableoid, f.ctid{extra} FROM {} f WHERE {condition} OFFSET 0) f",
            self.schema.relation(link.far().relation)
        )
    }

    /// A query for `list` over the far rows `f` of one step.
    fn probe_query(&self, step: &Step, list: &str) -> String {
        let (link, parts) = (step.link, self.schema.parts(step.link, "t", "f"));
        let keys = self.schema.by_ids(link.near().table(), step.rows, &aliased(&parts, |part| &part.near));
        let indexed = self.schema.indexed_parts(link);
        if indexed.len() == parts.len() || indexed.is_empty() {
            let distinct = if link.direction == Direction::Up || link.key.is_none() { "DISTINCT" } else { "" };
            let far = self.lateral(link, &matching(&parts, 0..parts.len()), "");
            return format!("SELECT {list} FROM (SELECT {distinct} * FROM ({keys}) n) n, {far}");
        }
        // The index has only some of the columns. Looking each of their values up once reads no row twice.
        let leading = indexed.iter().map(|at| format!("k{at}")).join(", ");
        let far = self.lateral(
            link,
            &matching(&parts, indexed.into_iter()),
            &format!(", {}", aliased(&parts, |part| &part.far)),
        );
        format!(
            "WITH keys AS MATERIALIZED ({keys}) SELECT {list} FROM (SELECT f.* FROM (SELECT DISTINCT {leading} FROM keys) n, {far} OFFSET 0) f \
             WHERE EXISTS (SELECT FROM keys n WHERE {})",
            joining(&parts)
        )
    }

    async fn collect(&self, link: &Link, query: String) -> Result<RowSet> {
        let (layout, mut found) = (self.schema.layout(link.far().table()), RowSetBuilder::default());
        self.copy_rows(query, |mut fields| layout.read_id(&mut fields).map(|id| found.push(id))).await?;
        Ok(found.finish())
    }

    pub(super) async fn probe(&self, steps: &[Step<'_>]) -> Result<Vec<RowSet>> {
        let mut found = Vec::new();
        for step in steps {
            found.push(
                self.collect(step.link, self.probe_query(step, &self.schema.row_id(step.link.far().table(), "f")))
                    .await?,
            );
        }
        Ok(found)
    }

    /// The WHERE clause over `f` of one share, or `None` if the share holds nothing.
    fn share_filter(&self, relation: Relation, share: u64, of: u64) -> Option<String> {
        if of == 1 || self.schema.server.version < TID_RANGES {
            return (share == 0).then(String::new);
        }
        let blocks = self.leaf_sizes(relation).map(|(blocks, _)| blocks).max().unwrap_or(0);
        let end =
            if share + 1 < of { format!(" AND f.ctid < '({},0)'", blocks * (share + 1) / of) } else { String::new() };
        Some(format!(" WHERE f.ctid >= '({},0)'{end}", blocks * share / of))
    }

    /// A FROM item `f` with the id and the keys of the far rows. Behind OFFSET 0 it can only be read straight through.
    fn far_keys(&self, link: &Link, parts: &[Part], filter: &str) -> String {
        let (far, id) = (self.schema.relation(link.far().relation), self.schema.row_id(link.far().table(), "f"));
        format!("(SELECT {id}, {} FROM {far} f{filter} OFFSET 0) f", aliased(parts, |part| &part.far))
    }

    /// Reads one share of the far relation once for all steps, each of which sets one bit for the rows it reaches.
    pub(super) async fn scan(&self, steps: &[Step<'_>], share: u64, of: u64) -> Result<Vec<RowSet>> {
        let (schema, far) = (&self.schema, steps[0].link.far().relation);
        let mut found = vec![RowSet::default(); steps.len()];
        let Some(filter) = self.share_filter(far, share, of) else { return Ok(found) };
        let (id, mut tests) = (schema.row_id(far.table, "f"), Vec::new());
        for (bit, step) in steps.iter().enumerate() {
            let parts = schema.parts(step.link, "t", "f");
            let keys = schema.by_ids(step.link.near().table(), step.rows, &aliased(&parts, |part| &part.near));
            if steps.len() == 1 || !schema.is_hashable(step.link) {
                let (far, on) = (self.far_keys(step.link, &parts, &filter), joining(&parts));
                let query = format!("SELECT {id} FROM {far} WHERE EXISTS (SELECT FROM ({keys}) n WHERE {on})");
                drop(keys);
                found[bit] = self.collect(step.link, query).await?;
                continue;
            }
            // With a NULL on either side the server would search its hash table from end to end.
            let present = parts.iter().map(|part| format!("{} IS DISTINCT FROM NULL", part.far)).join(" AND ");
            let whole = (0..parts.len()).map(|at| format!("k{at} IS DISTINCT FROM NULL")).join(" AND ");
            let (key, operator) = (parts.iter().map(|part| &part.far).join(", "), &parts[0].operator);
            tests.push(format!("CASE WHEN {present} AND ({key}) {operator} ANY (SELECT * FROM ({keys}) n WHERE {whole}) THEN {} ELSE 0 END", 1 << bit));
        }
        if !tests.is_empty() {
            let (bits, from) = (tests.join(" + "), schema.relation(far));
            drop(tests);
            let query =
                format!("SELECT * FROM (SELECT {bits} AS bits, {id} FROM {from} f{filter} OFFSET 0) f WHERE bits > 0");
            drop(bits);
            let mut builders = steps.iter().map(|_| RowSetBuilder::default()).collect_vec();
            self.copy_rows(query, |mut fields| {
                let (bits, id) = (fields.number()?, schema.layout(far.table).read_id(&mut fields)?);
                builders
                    .iter_mut()
                    .enumerate()
                    .filter(|(bit, _)| bits >> bit & 1 == 1)
                    .for_each(|(_, builder)| builder.push(id));
                Some(())
            })
            .await?;
            found.iter_mut().zip(builders).for_each(|(rows, builder)| rows.add(&builder.finish()));
        }
        Ok(found)
    }

    pub(super) async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        let (schema, near, far) = (&self.schema, link.near().table(), link.far().table());
        let parts = schema.parts(link, "t", "f");
        let list = format!("{}, {}", schema.row_id(near, "t"), aliased(&parts, |part| &part.near));
        for rows in from.map_or(vec![None], |rows| rows.split(IDS_PER_STATEMENT).into_iter().map(Some).collect()) {
            let keys = match &rows {
                Some(rows) => schema.by_ids(near, rows, &list),
                None => format!("SELECT {list} FROM {} t OFFSET 0", schema.relation(link.near().relation)),
            };
            let joined =
                match rows.is_some_and(|rows| rows.len() <= self.probe_limit(link)) && self.is_fully_indexed(link) {
                    true => format!(", {}", self.lateral(link, &matching(&parts, 0..parts.len()), "")),
                    false => format!(" JOIN {} ON {}", self.far_keys(link, &parts, ""), joining(&parts)),
                };
            let query =
                format!("SELECT {}, {} FROM ({keys}) n{joined}", schema.row_id(near, "n"), schema.row_id(far, "f"));
            self.copy_rows(query, |mut fields| {
                sink(schema.layout(near).read_id(&mut fields)?, schema.layout(far).read_id(&mut fields)?);
                Some(())
            })
            .await?;
        }
        Ok(())
    }

    /// One recursive query for all links. Each of its rows is a far row, and the link that led to it.
    pub(super) async fn follow_cycle(&self, steps: &[Step<'_>]) -> Result<Option<Vec<RowSet>>> {
        if !steps.iter().all(|step| self.is_fully_indexed(step.link)) {
            return Ok(None);
        }
        let schema = &self.schema;
        let first = |(at, step): (usize, &Step)| {
            (!step.rows.is_empty()).then(|| self.probe_query(step, &format!("{at}, f.tableoid, f.ctid")))
        };
        let onward = |(at, step): (usize, &Step)| {
            let (link, near) = (step.link, step.link.near());
            let arriving = steps.iter().positions(|other| other.link.far().table() == near.table()).join(",");
            let leaf = if schema.layout(near.table()).is_partitioned() { " AND n.tableoid = r.leaf" } else { "" };
            let (parent, child) = link.orient("n", "f");
            let (near, far) =
                (schema.relation(near.relation), self.lateral(link, &schema.references(link, parent, child), ""));
            format!(
                "SELECT {at}, f.tableoid, f.ctid FROM {near} n, {far} WHERE r.link = ANY ('{{{arriving}}}') AND n.ctid = r.id{leaf}"
            )
        };
        let query = format!(
            "WITH RECURSIVE r (link, leaf, id) AS (({}) UNION SELECT s.* FROM r, LATERAL ({} OFFSET 0) s) SELECT * FROM r",
            union_all(steps.iter().enumerate().filter_map(first)),
            union_all(steps.iter().enumerate().map(onward)),
        );
        let mut found = steps.iter().map(|_| RowSetBuilder::default()).collect_vec();
        self.copy_rows(query, |mut fields| {
            let at = fields.number()? as usize;
            let layout = schema.layout(steps.get(at)?.link.far().table());
            if !layout.is_partitioned() {
                fields.next();
            }
            layout.read_id(&mut fields).map(|id| found[at].push(id))
        })
        .await?;
        Ok(Some(found.into_iter().map(RowSetBuilder::finish).collect()))
    }
}
