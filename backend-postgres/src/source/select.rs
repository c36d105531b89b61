//! Finds rows by a filter or by values. A user's predicate runs where it can neither write nor leave anything behind.

use dbsubset_backend_sql::{Dialect, Flavour, Template};
use dbsubset_engine::backend::{Filter, Lookup, Matcher, RowId, RowSet, RowSetBuilder, Select, Value};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Relation, TableId};
use itertools::Itertools;
use serde::Deserialize;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, Row};

use super::snapshot::{END_SAVEPOINT, savepoint};
use super::{Snapshot, on_catalogue};
use crate::error::in_users_sql;
use crate::session::{Answers, Session, json};

/// The most ids that one statement holds.
pub(super) const IDS_PER_STATEMENT: u64 = 150_000;

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Snapshot {
    pub(super) async fn select(&self, request: Select<'_>) -> Result<RowSet> {
        let (schema, relation, table) = (&self.schema, request.relation, request.relation.table);
        let (layout, alias) = (schema.layout(table), schema.own_alias(relation));
        let condition = schema.condition(table, request.filter, &alias);
        let limit =
            request.limit.map(|limit| format!(" LIMIT {}", limit.min(i64::MAX.cast_unsigned()))).unwrap_or_default();
        let mut found = RowSetBuilder::default();
        let parts =
            request.within.map_or(vec![None], |rows| rows.split(IDS_PER_STATEMENT).into_iter().map(Some).collect());
        for part in parts {
            let from = part.map_or_else(|| schema.relation(relation), |rows| self.whole_rows(table, &rows));
            let rest = format!("FROM {from} {alias} WHERE {condition}{limit}");
            let Filter::Predicate(predicate) = request.filter else {
                let query = format!("SELECT {} {rest}", schema.row_id(table, &alias));
                self.copy_rows(query, |mut fields| layout.read_id(&mut fields).map(|id| found.push(id))).await?;
                continue;
            };
            let mut session = self.pool.lease().await?;
            self.begin_predicate(&mut session, relation, predicate).await?;
            let query = format!("SELECT {} {rest}", self.binary_id(table, &alias));
            run_predicate(&mut session, query, PgArguments::default(), |row| {
                layout.read_id(&mut fields(row)).map(|id| found.push(id))
            })
            .await?;
        }
        Ok(found.finish())
    }

    /// Values are sent as text, and cast to the types that the server infers for their placeholders.
    pub(super) async fn lookup(&self, request: Lookup<'_>, sink: &mut (dyn FnMut(usize, RowId) + Send)) -> Result<()> {
        let (schema, relation, table) = (&self.schema, request.relation, request.relation.table);
        let (template, alias) =
            (Template::of(schema, relation, request.matcher, Flavour::Postgres)?, schema.own_alias(relation));
        let mut session = self.pool.lease().await?;
        let inferred =
            self.begin_predicate(&mut session, relation, &template.render(|at| format!("${}", at + 1))).await?;
        // A key that is too large for its column matches nothing, and is no error.
        let wide = if matches!(request.matcher, Matcher::Columns(_)) {
            "CASE WHEN t IN (21, 23) THEN 20 ELSE t END"
        } else {
            "t"
        };
        let names = format!(
            "SELECT format_type({wide}, -1) AS name FROM unnest('{{{}}}'::oid[]) WITH ORDINALITY u (t, n) ORDER BY n",
            inferred.iter().join(",")
        );
        let types = session.rows::<Named>(&names).await?;
        if types.len() != template.names.len() {
            return Err(Error::invalid("the predicate is not valid: it mixes named and numbered placeholders"));
        }

        let mut arguments = PgArguments::default();
        for at in 0..types.len() {
            let texts = request
                .tuples
                .iter()
                .map(|tuple| (tuple[at] != Value::Null).then(|| tuple[at].to_string()))
                .collect_vec();
            arguments.add(texts).map_err(|error| Error::invalid(error.to_string()))?;
        }
        let (id, rows) = (self.binary_id(table, &alias), format!("{} {alias}", schema.relation(relation)));
        let condition = |predicate: String| schema.condition(table, Filter::Predicate(&predicate), &alias);
        // One tuple's values are constants to the planner, also inside a subquery of the predicate.
        let query = if request.tuples.len() == 1 {
            format!(
                "SELECT 1, {id} FROM {rows} WHERE {}",
                condition(template.render(|at| format!("((${})[1]::{})", at + 1, types[at].name)))
            )
        } else {
            let casts =
                types.iter().enumerate().map(|(at, it)| format!(", v{at}::{} AS dbsubset_{at}", it.name)).join("");
            let (arrays, values) = (
                (1..=types.len()).map(|at| format!("${at}")).join(", "),
                (0..types.len()).map(|at| format!("v{at}, ")).join(""),
            );
            let tuples = format!(
                "SELECT n::int4 AS dbsubset_position{casts} FROM unnest({arrays}) WITH ORDINALITY u ({values}n) OFFSET 0"
            );
            format!(
                "SELECT dbsubset_position, {id} FROM ({tuples}) dbsubset_tuples, {rows} WHERE {}",
                condition(template.render(|at| format!("dbsubset_{at}")))
            )
        };
        run_predicate(&mut session, query, arguments, |row| {
            let mut fields = fields(row);
            let position = u32::from_be_bytes(fields.next()?.try_into().ok()?) as usize;
            schema.layout(table).read_id(&mut fields).map(|id| sink(position - 1, id))
        })
        .await
    }

    pub(super) async fn sort(&self, table: TableId, rows: &RowSet, order: &[(usize, bool)]) -> Result<Vec<RowId>> {
        let (schema, mut sorted) = (&self.schema, Vec::new());
        let query = format!(
            "SELECT {} FROM {} t {}",
            schema.row_id(table, "t"),
            self.whole_rows(table, rows),
            schema.order_by(table, order, "t")
        );
        self.copy_rows(query, |mut fields| schema.layout(table).read_id(&mut fields).map(|id| sorted.push(id))).await?;
        Ok(sorted)
    }

    pub(super) async fn distinct(&self, relation: Relation, column: usize, limit: u64) -> Result<Vec<String>> {
        let query = on_catalogue(&json(&self.schema.distinct(relation, column, limit)));
        Ok(self.pool.lease().await?.ask(query).await?.many::<Named>()?.into_iter().map(|value| value.name).collect())
    }

    /// Gives the types of the predicate's parameters.
    async fn begin_predicate(&self, session: &mut Session, relation: Relation, predicate: &str) -> Result<Vec<u32>> {
        session.run(savepoint()).await?;
        session
            .parse(self.schema.unbracketed(relation, predicate))
            .await
            .map_err(|error| in_users_sql(error, "predicate"))
    }

    /// A FROM item that holds the given rows, with their ids and all their columns.
    fn whole_rows(&self, table: TableId, rows: &RowSet) -> String {
        let columns =
            (0..self.schema.catalogue[table].columns.len()).map(|column| self.schema.column(table, column, "t"));
        format!(
            "({})",
            self.schema.by_ids(table, rows, &["t.tableoid, t.ctid".to_owned()].into_iter().chain(columns).join(", "))
        )
    }

    /// A row's id in types that the driver knows, with the bytes that a binary COPY would give.
    fn binary_id(&self, table: TableId, alias: &str) -> String {
        let leaf =
            if self.schema.layout(table).is_partitioned() { format!("{alias}.tableoid, ") } else { String::new() };
        format!("{leaf}pg_catalog.tidsend({alias}.ctid)")
    }
}

fn fields(row: &PgRow) -> impl Iterator<Item = &[u8]> {
    (0..row.len()).map_while(|at| row.try_get_raw(at).ok()?.as_bytes().ok())
}

/// Runs the query, and ends the savepoint of `begin_predicate`. What `each` gives is not looked at.
async fn run_predicate(
    session: &mut Session,
    query: String,
    arguments: PgArguments,
    mut each: impl FnMut(&PgRow) -> Option<()> + Send,
) -> Result<()> {
    session
        .query(query, arguments, |row| {
            each(row);
            Ok(())
        })
        .await
        .map_err(|error| in_users_sql(error, "predicate"))?;
    // A predicate may read tables that we did not lock. One that was rewritten since the snapshot read as empty.
    check_not_rewritten(
        &mut session.ask(format!("{} {END_SAVEPOINT}", json(include_str!("../sql/rewritten.sql")))).await?,
    )
}

pub(super) fn check_not_rewritten(answers: &mut Answers) -> Result<()> {
    match answers.many::<Named>()?.pop() {
        Some(table) => Err(Error::failed(format!(
            "{} was created, truncated or rewritten after the snapshot was taken",
            table.name
        ))
        .advise("Run again. With `--snapshot`, export a new one first.")),
        None => Ok(()),
    }
}
