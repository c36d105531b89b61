//! Counts and empties the tables of a target.

use std::collections::HashSet;

use dbsubset_backend_sql::{Dialect, count_up_to, literal, qualified};
use dbsubset_engine::backend::{Count, listed};
use dbsubset_engine::{Error, Notice, Result};
use dbsubset_model::{Relation, TableName};
use itertools::Itertools;
use serde::Deserialize;

use crate::catalogue::{Class, Schema};
use crate::dialect::only;
use crate::session::{Session, json};
use crate::types::Oid;

/// Keeps the locks of one transaction few.
const TABLES_PER_TRANSACTION: usize = 100;
/// Up to this size, deleting the rows is quicker than making new files for a table and its indexes.
const SMALL_BYTES: u64 = 64 * 1024;

pub(super) fn find(schema: &Schema, table: &TableName) -> Result<Relation> {
    schema.catalogue.find(table).ok_or_else(|| Error::failed("it no longer exists").in_table(table))
}

/// The statements after which the owner sees the rows that forced row security hides in `tables`.
pub(super) fn lift_row_security(tables: impl Iterator<Item = String>) -> String {
    tables.map(|table| format!("ALTER TABLE ONLY {table} NO FORCE ROW LEVEL SECURITY;")).join("")
}

pub(super) fn list_hiding<'s>(schema: &'s Schema, relations: &'s [Relation]) -> impl Iterator<Item = String> + 's {
    let classes = relations.iter().map(|relation| &schema.layout(relation.table).class);
    classes.filter(|class| class.hides_rows).map(|class| qualified(&class.table_name()))
}

/// Runs a query that gives a `count` for each table. `build_query` gets the table's index and its FROM item.
pub(super) async fn query_counts(
    session: &mut Session,
    schema: &Schema,
    tables: &[&TableName],
    build_query: impl Fn(usize, &str) -> String,
) -> Result<Vec<u64>> {
    #[derive(Deserialize)]
    struct Counted {
        count: u64,
    }
    let mut counts = Vec::new();
    for tables in tables.chunks(TABLES_PER_TRANSACTION) {
        let relations: Vec<Relation> = tables.iter().map(|table| find(schema, table)).try_collect()?;
        let queries = relations
            .iter()
            .zip(counts.len()..)
            .map(|(&relation, index)| json(&build_query(index, &schema.relation(relation))));
        let script = lift_row_security(list_hiding(schema, &relations)) + &queries.collect::<String>();
        let mut answers = session.ask_and_roll_back(&script).await?;
        for _ in tables {
            counts.push(answers.one::<Counted>()?.count);
        }
    }
    Ok(counts)
}

pub(super) async fn count(session: &mut Session, schema: &Schema, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
    let tables = requests.iter().map(|request| &request.table).collect_vec();
    query_counts(session, schema, &tables, |index, from| count_up_to(from, &requests[index].not_null, limit)).await
}

pub(super) async fn truncate_statements(
    session: &mut Session,
    schema: &Schema,
    tables: &[TableName],
) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Deletable {
        oid: Oid,
    }
    let classes: Vec<&Class> =
        tables.iter().map(|table| find(schema, table).map(|it| &schema.layout(it.table).class)).try_collect()?;
    let query =
        include_str!("../sql/deletable.sql").replace(":tables", &classes.iter().map(|class| class.oid).join(","));
    let deletable: HashSet<Oid> = session
        .rows::<Deletable>(&query.replace(":small", &SMALL_BYTES.to_string()))
        .await?
        .iter()
        .map(|it| it.oid)
        .collect();
    let statement = |class: &&Class| {
        format!("{} {};", if deletable.contains(&class.oid) { "DELETE FROM" } else { "TRUNCATE" }, only(class))
    };
    Ok(classes.iter().map(statement).collect())
}

/// The planner's statistics quote the rows that were replaced. Those of an empty table outlive ANALYZE.
pub(super) async fn forget_statistics(session: &mut Session, tables: &[TableName]) -> Result<Option<Notice>> {
    #[derive(Deserialize)]
    struct Stale {
        name: String,
    }
    let names = tables.iter().map(|table| literal(&qualified(table))).join(", ");
    let family = format!(
        "SELECT coalesce(relid, name) FROM unnest(ARRAY[{names}]::regclass[]) name LEFT JOIN pg_partition_tree(name) ON true"
    );
    let analyzed = format!(
        "SELECT c.oid::regclass::text AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid IN ({family}) \
         AND EXISTS (SELECT FROM pg_stats WHERE schemaname = n.nspname AND tablename = c.relname)"
    );
    for stale in session.rows::<Stale>(&analyzed).await?.chunks(TABLES_PER_TRANSACTION) {
        session.run(format!("ANALYZE {}", stale.iter().map(|it| &it.name).join(", "))).await?;
    }
    let left = session
        .rows::<Stale>(&format!("{analyzed} AND c.reltuples <= 0"))
        .await?
        .into_iter()
        .map(|it| it.name)
        .collect_vec();
    let removal = format!(
        "DELETE FROM pg_statistic WHERE starelid = ANY (ARRAY[{}]::regclass[])",
        left.iter().map(|it| literal(it)).join(", ")
    );
    if left.is_empty() || session.run_atomically(&removal).await.is_ok() {
        return Ok(None);
    }
    let message = format!(
        "pg_stats still quotes earlier rows of these empty tables, which only a superuser or `--recreate` can clear: {}",
        listed(&left)
    );
    Ok(Some(Notice::Backend { message }))
}
