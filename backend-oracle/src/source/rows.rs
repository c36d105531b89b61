//! Runs a source's queries. Each call to the pool is one statement, so that a dropped future starts no further one.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::sync::Arc;

use dbsubset_backend_sql::{Dialect, Flavour, Template};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{
    Batch, BatchStream, Filter, Format, Link, Lookup, Matcher, Output, Read, RowId, RowSet, RowSetBuilder, Select,
    Value,
};
use dbsubset_model::{KeyEnd, Table, TableId};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::ids::{Among, LIST};
use super::snapshot::Snapshot;
use crate::pool::Pool;
use crate::session::Session;
use crate::value::{Bind, Field, Rank, Zones, native};

/// The rows of one query are in memory at once, and a LOB may be of any size.
const LARGE_ROWS: usize = 16;
const TUPLES_PER_LOOKUP: usize = 200;

/// Whether an index starts with one of these columns.
pub(super) fn is_indexed(table: &Table, end: &KeyEnd) -> bool {
    table.indexes.iter().any(|index| index.columns.first().is_some_and(|first| end.columns.contains(first)))
}

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) pool: Arc<Pool>,
    pub(super) snapshot: Arc<Snapshot>,
}

impl Reader {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshot, &Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.snapshot.clone();
        self.pool.run(move |db| work(&snapshot, db)).await
    }

    /// The ids that a query gives.
    async fn ids(&self, table: TableId, sql: String, binds: Vec<Bind>) -> Result<RowSet> {
        self.run(move |snapshot, db| {
            let mut found = RowSetBuilder::default();
            db.for_each(&sql, &binds, |row| snapshot.ids(table).read(row, &mut 0).map(|id| found.push(id)))?;
            Ok(found.finish())
        })
        .await
    }

    async fn parse(&self, statements: Vec<String>) -> Result<()> {
        self.run(move |_, db| statements.iter().try_for_each(|sql| db.parse(sql))).await
    }

    pub(super) async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        let (snapshot, relation, table) = (&self.snapshot, request.relation, request.relation.table);
        if let Filter::Predicate(predicate) = request.filter {
            self.parse(vec![snapshot.unbracketed(relation, predicate)]).await?;
        }
        let condition = snapshot.filter(relation, request.filter);
        let Some(within) = request.within else {
            let limit = request.limit.map(|limit| format!(" AND ROWNUM <= {limit}")).unwrap_or_default();
            return self.ids(table, snapshot.select_query(relation, &(condition + &limit)), Vec::new()).await;
        };
        let mut found = RowSet::default();
        for rows in within.split(LIST as u64) {
            let Among { sql, binds } = snapshot.ids(table).listed(&rows, &snapshot.own_alias(relation))?;
            found.add(
                &self.ids(table, snapshot.select_query(relation, &format!("{sql} AND {condition}")), binds).await?,
            );
        }
        Ok(found)
    }

    /// Conditions on a link's near rows. Without an index each costs a scan of the far table, so there are few.
    fn starts<'r>(&'r self, link: &Link, rows: &RowSet) -> impl Iterator<Item = Result<Among>> + use<'r> {
        let (ids, far) = (self.snapshot.ids(link.near().table()), link.far());
        let most = if is_indexed(&self.snapshot.catalogue()[far.table()], far) { LIST } else { ids.most_packed() };
        rows.split(most as u64).into_iter().map(|rows| ids.packed(&rows, "n"))
    }

    pub(super) async fn follow(&self, link: &Link, rows: &RowSet) -> Result<RowSet> {
        let mut found = RowSet::default();
        for among in self.starts(link, rows) {
            let Among { sql, binds } = among?;
            found.add(&self.ids(link.far().table(), self.snapshot.link_query(link, false, Some(&sql)), binds).await?);
        }
        Ok(found)
    }

    pub(super) async fn pairs(
        &self,
        link: &Link,
        from: Option<&RowSet>,
        sink: &mut (dyn FnMut(RowId, RowId) + Send),
    ) -> Result<()> {
        let (near, far) = (link.near().table(), link.far().table());
        let mut ask = async |among: Option<Among>| {
            let sql = self.snapshot.link_query(link, true, among.as_ref().map(|among| among.sql.as_str()));
            let pairs = self.run(move |snapshot, db| {
                db.query(&sql, &among.map(|among| among.binds).unwrap_or_default(), |row| {
                    let at = &mut 0;
                    Ok((snapshot.ids(near).read(row, at)?, snapshot.ids(far).read(row, at)?))
                })
            });
            pairs.await.map(|pairs| pairs.into_iter().for_each(|(near, far)| sink(near, far)))
        };
        let Some(rows) = from else { return ask(None).await };
        for among in self.starts(link, rows) {
            ask(Some(among?)).await?;
        }
        Ok(())
    }

    pub(super) async fn lookup(&self, request: Lookup<'_>, sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        let (snapshot, relation, table) = (&self.snapshot, request.relation, request.relation.table);
        let columns = match request.matcher {
            Matcher::Columns(columns) => columns,
            Matcher::Predicate(predicate) => {
                let (condition, positions) = number_placeholders(predicate)?;
                self.parse(vec![snapshot.unbracketed(relation, &condition)]).await?;
                let sql = snapshot.select_query(relation, &snapshot.filter(relation, Filter::Predicate(&condition)));
                for (at, tuple) in request.tuples.iter().enumerate() {
                    let bind = |&position: &usize| Bind::untyped(tuple.get(position).cloned().unwrap_or(Value::Null));
                    let binds = positions.iter().map(bind).try_collect()?;
                    self.ids(table, sql.clone(), binds).await?.iter().for_each(|id| sink(at, id));
                }
                return Ok(());
            }
        };
        for (first, tuples) in (0..).step_by(TUPLES_PER_LOOKUP).zip(request.tuples.chunks(TUPLES_PER_LOOKUP)) {
            let values = tuples.iter().flat_map(|tuple| columns.iter().zip(tuple));
            let binds: Vec<_> =
                values.map(|(&at, value)| Bind::of(snapshot.definition(table, at), value.clone())).try_collect()?;
            let sql = snapshot.lookup_query(table, columns, tuples.len());
            let matches = self.run(move |snapshot, db| {
                db.query(&sql, &binds, |row| {
                    Ok((row.get::<usize>(0).map_err(crate::error::explain)?, snapshot.ids(table).read(row, &mut 1)?))
                })
            });
            matches.await?.into_iter().for_each(|(at, id)| sink(first + at, id));
        }
        Ok(())
    }

    /// Up to [`LIST`] rows, in the order of their ids.
    async fn fetch(&self, table: TableId, fields: Arc<[Field]>, rows: RowSet) -> Result<Vec<(RowId, Vec<Value>)>> {
        self.run(move |snapshot, db| {
            let Among { sql, binds } = snapshot.ids(table).listed(&rows, &snapshot.own_alias(table.into()))?;
            let mut rows = db.query(&snapshot.read_query(table, &fields, &sql), &binds, |row| {
                let at = &mut 0;
                Ok((snapshot.ids(table).read(row, at)?, fields.iter().map(|field| field.read(row, at)).try_collect()?))
            })?;
            rows.sort_unstable_by_key(|(id, _)| *id);
            Ok(rows)
        })
        .await
    }

    /// The server could sort only what one statement names, so the rows are sorted here.
    pub(super) async fn sort(&self, table: TableId, rows: &RowSet, order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        let outputs = order.iter().map(|&(column, _)| Output::Column(column)).collect_vec();
        let fields: Arc<[Field]> = self.snapshot.fields(table, &outputs, Zones::Utc)?.into();
        let rank = |(&(at, _), value): (&(usize, bool), _)| {
            Rank::of(self.snapshot.definition(table, at).data_type.kind, value)
        };
        let mut ranked = Vec::new();
        for rows in rows.split(LIST as u64) {
            let fetched = self.fetch(table, fields.clone(), rows).await?;
            ranked
                .extend(fetched.into_iter().map(|(id, values)| (id, order.iter().zip(values).map(rank).collect_vec())));
        }
        // The sort is stable, so ties stay in the order of their ids.
        ranked.sort_by(|(_, a), (_, b)| compare(a, b, order));
        Ok(ranked.into_iter().map(|(id, _)| id).collect())
    }

    pub(super) fn read(self, request: Read, format: Format) -> BatchStream {
        let Read { table, rows, outputs, .. } = request;
        let open = async move {
            let zones = if format == native::FORMAT { Zones::Region } else { Zones::Offset };
            let fields: Arc<[Field]> = self.snapshot.fields(table, &outputs, zones)?.into();
            self.parse(self.snapshot.expression_checks(table, &outputs, &self.snapshot.own_alias(table.into())))
                .await?;
            let most = if fields.iter().any(Field::is_large) { LARGE_ROWS } else { LIST };
            let fetch = move |rows| {
                let (reader, fields) = (self.clone(), fields.clone());
                async move { reader.fetch(table, fields, rows).await }
            };
            let batches = move |rows| stream::iter(batches(rows, format).into_iter().map(Ok));
            Ok::<_, dbsubset_engine::Error>(
                stream::iter(rows.split(most as u64)).then(fetch).map_ok(batches).try_flatten(),
            )
        };
        stream::once(open).try_flatten().boxed()
    }
}

/// NULL comes last in either direction.
fn compare(a: &[Option<Rank>], b: &[Option<Rank>], order: &[(usize, bool)]) -> Ordering {
    a.iter().zip(b).zip(order).fold(Ordering::Equal, |so_far, ((a, b), &(_, descending))| {
        so_far.then(a.is_none().cmp(&b.is_none())).then_with(|| if descending { b.cmp(a) } else { a.cmp(b) })
    })
}

/// The predicate with a number for each placeholder that stands in it, and for each the position of its name.
fn number_placeholders(predicate: &str) -> Result<(String, Vec<usize>)> {
    let positions = RefCell::new(Vec::new());
    let condition = Template::parse(predicate, Flavour::Oracle)?.render(|position| {
        positions.borrow_mut().push(position);
        format!(":{}", positions.borrow().len())
    });
    Ok((condition, positions.into_inner()))
}

fn batches(rows: Vec<(RowId, Vec<Value>)>, format: Format) -> Vec<Batch> {
    let (mut groups, mut bytes) = (Vec::<Vec<Vec<Value>>>::new(), Batch::BYTES);
    for (_, row) in rows {
        if bytes >= Batch::BYTES {
            groups.push(Vec::new());
            bytes = 0;
        }
        bytes += row.iter().map(Value::size).sum::<usize>();
        if let Some(group) = groups.last_mut() {
            group.push(row);
        }
    }
    let batch = |rows: Vec<Vec<Value>>| match format {
        Format::Neutral => Batch::Values(rows),
        Format::Native(_) => Batch::Native(native::encode(rows.iter().flatten()).into()),
    };
    groups.into_iter().map(batch).collect()
}
