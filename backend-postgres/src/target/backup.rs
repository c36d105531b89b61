//! Keeps and restores the rows of a journaled load's tables.

use dbsubset_backend_sql::{Dialect, literal, qualified};
use dbsubset_engine::backend::{Backup, ForeignRows};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Relation, TableName};
use itertools::Itertools;

use super::journal::Journal;
use super::tables::{self, lift_row_security, list_hiding};
use crate::catalogue::Schema;
use crate::session::{Session, json};

/// A backup takes several locks, and a server that needs backups may have room for few.
const BACKUPS_PER_TRANSACTION: usize = 10;

/// Passes values to a DO block, as settings of its transaction.
fn build_parameters<const N: usize>(parameters: [(&str, String); N]) -> String {
    parameters.map(|(name, value)| format!("SELECT set_config('dbsubset.{name}', {}, true);", literal(&value))).concat()
}

fn build_foreign_query(journal: &Journal, from: &str) -> String {
    format!("SELECT FROM {from} WHERE NOT {} LIMIT 1", journal.build_loaded_condition())
}

pub(super) async fn find_foreign_rows(
    session: &mut Session,
    schema: &Schema,
    journal: &Journal,
    tables: &[TableName],
) -> Result<Vec<ForeignRows>> {
    // A table that this role cannot read is another role's.
    let is_readable =
        |name: &TableName| schema.catalogue.find(name).is_some_and(|it| schema.catalogue[it.table].obstacle.is_none());
    let readable = tables.iter().filter(|table| is_readable(table)).collect_vec();
    let build_query =
        |_, from: &str| format!("SELECT count(*) FROM ({}) foreign_row", build_foreign_query(journal, from));
    let mut counts = tables::query_counts(session, schema, &readable, build_query).await?.into_iter();
    let classify = |table| {
        if is_readable(table) && counts.next() == Some(0) { ForeignRows::Absent } else { ForeignRows::Separable }
    };
    Ok(tables.iter().map(classify).collect())
}

pub(super) async fn back_up_tables(
    session: &mut Session,
    schema: &Schema,
    journal: &Journal,
    backups: &[Backup],
) -> Result<()> {
    let names = backups.iter().map(|backup| backup.table.clone()).collect_vec();
    let mut scripts = Vec::new();
    for (Backup { table, name }, deletion) in
        backups.iter().zip(tables::truncate_statements(session, schema, &names).await?)
    {
        let parameters = build_parameters([("table", qualified(table)), ("backup", journal.qualify(name))]);
        scripts.push(parameters + include_str!("../sql/backup.sql") + &deletion);
    }
    for scripts in scripts.chunks(BACKUPS_PER_TRANSACTION) {
        session.begin(&scripts.concat()).await?;
        session.end(Ok(())).await?;
    }
    Ok(())
}

pub(super) async fn restore_table(
    session: &mut Session,
    journal: &Journal,
    table: &TableName,
    backup: Option<&str>,
    replace: bool,
) -> Result<()> {
    let parameters = [
        ("table", qualified(table)),
        ("backup", backup.map(|name| journal.qualify(name)).unwrap_or_default()),
        ("is_loaded", journal.build_loaded_condition()),
        ("replace", replace.to_string()),
    ];
    session.run(build_parameters(parameters) + include_str!("../sql/restore.sql")).await
}

/// Checks each table for foreign rows under the lock with which it is dropped.
pub(super) async fn drop_tables(
    session: &mut Session,
    schema: &Schema,
    journal: &Journal,
    tables: &[TableName],
    replace: bool,
) -> Result<()> {
    let relations: Vec<Relation> = tables.iter().map(|table| tables::find(schema, table)).try_collect()?;
    // Dropping a table drops those that inherit from it, so they are checked and dropped first.
    let inheritance_depth = |relation: &Relation| count_ancestors(schema, *relation);
    let relations = relations.into_iter().sorted_by_key(inheritance_depth).rev().collect_vec();
    for relations in relations.chunks(BACKUPS_PER_TRANSACTION) {
        let from_items = relations.iter().map(|&relation| schema.relation(relation)).collect_vec();
        session
            .begin(&format!("LOCK {}; {}", from_items.join(", "), lift_row_security(list_hiding(schema, relations))))
            .await?;
        let check_and_drop = async {
            if !replace {
                let mut answers = session
                    .ask(from_items.iter().map(|from| json(&build_foreign_query(journal, from))).join(""))
                    .await?;
                for &relation in relations {
                    if !answers.many::<serde::de::IgnoredAny>()?.is_empty() {
                        let error =
                            Error::failed("another client has written rows to it").advise("Run `dbsubset repair`.");
                        return Err(error.in_table(schema.catalogue.name(relation)));
                    }
                }
            }
            let names = relations.iter().map(|&relation| qualified(schema.catalogue.name(relation))).join(", ");
            session.run(format!("DROP TABLE {names} CASCADE")).await
        };
        let outcome = check_and_drop.await;
        session.end(outcome).await?;
    }
    Ok(())
}

/// Runs `script`, which drops objects of a half-created schema, unless it cascades to a column of a remaining table.
pub(super) async fn drop_unused_objects(session: &mut Session, script: &str) -> Result<()> {
    let count_columns = "SELECT FROM pg_attribute JOIN pg_class c ON c.oid = attrelid \
                         WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped";
    session.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    let drop_objects = async {
        let column_count = session.count(count_columns).await?;
        session.run(script).await?;
        match session.count(count_columns).await? == column_count {
            true => Ok(()),
            false => Err(Error::failed("a table that the load did not create uses a schema or a type that it did")
                .advise("Move or alter that table, and run `dbsubset repair`. `repair --replace` drops the table or column.")),
        }
    };
    let outcome = drop_objects.await;
    session.end(outcome).await
}

fn count_ancestors(schema: &Schema, relation: Relation) -> usize {
    let parents = schema.catalogue[relation.table].inherits.iter().filter_map(|name| schema.catalogue.find(name));
    parents.map(|parent| 1 + count_ancestors(schema, parent)).max().unwrap_or(0)
}

pub(super) async fn drop_backups(session: &mut Session, journal: &Journal, names: &[String]) -> Result<()> {
    for names in names.chunks(BACKUPS_PER_TRANSACTION) {
        session
            .run(format!("DROP TABLE IF EXISTS {}", names.iter().map(|name| journal.qualify(name)).join(", ")))
            .await?;
    }
    Ok(())
}
