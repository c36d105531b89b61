//! Inserts or updates rows by primary key, in one transaction and one statement.

use dbsubset_backend_sql::{qualified, quote, quoted_list};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Merge, Transfer};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::{copy_in, tables};
use crate::catalogue::Schema;
use crate::dialect::only;
use crate::session::Session;

fn stage(number: usize) -> TableName {
    TableName::qualified("pg_temp", format!("dbsubset_{number}"))
}

/// Keys are checked at the end of a statement, so one statement can write a cycle of them.
pub(super) fn statement(schema: &Schema, parts: &[(&Transfer, &[usize])]) -> Result<String> {
    let mut steps = Vec::new();
    for (at, (transfer, key)) in parts.iter().enumerate() {
        let (table, rows) =
            (only(&schema.layout(tables::find(schema, &transfer.table)?.table).class), qualified(&stage(at)));
        let (keys, others): (Vec<_>, Vec<_>) =
            transfer.columns.iter().map(|it| quote(it)).enumerate().partition(|it| key.contains(&it.0));
        let same = keys.iter().map(|(_, it)| format!("t.{it} = s.{it}")).join(" AND ");
        // Not every type has an equality, and some take different values for equal.
        let [old, new] = ["t", "s"]
            .map(|alias| format!("ROW({})::text", others.iter().map(|(_, it)| format!("{alias}.{it}")).join(", ")));
        let settings = others.iter().map(|(_, it)| format!("{it} = s.{it}")).join(", ");
        steps.extend((!others.is_empty()).then(|| {
            format!("u{at} AS (UPDATE {table} t SET {settings} FROM {rows} s WHERE {same} AND {old} <> {new})")
        }));
        steps.push(format!(
            "i{at} AS (INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT * FROM {rows} s WHERE NOT EXISTS (SELECT FROM {table} t WHERE {same}))",
            qualified(&transfer.table),
            quoted_list(&transfer.columns)
        ));
    }
    Ok(format!("WITH {} SELECT;", steps.join(",\n")))
}

pub(super) async fn merge(session: &mut Session, schema: &Schema, Merge { parts, off, .. }: Merge<'_>) -> Result<()> {
    let tables = parts.iter().map(|part| (part.transfer, part.key)).unique_by(|it| &it.0.table).collect_vec();
    let create = |(at, (transfer, _)): (usize, &(&Transfer, _))| {
        let (stage, columns, table) =
            (qualified(&stage(at)), quoted_list(&transfer.columns), qualified(&transfer.table));
        format!("CREATE TEMP TABLE {stage} ON COMMIT DROP AS SELECT {columns} FROM {table} WITH NO DATA;")
    };
    let (switch_off, switch_on) =
        (off.iter().map(|it| &it.definition.off).join(""), off.iter().map(|it| &it.definition.on).join(""));
    // A merge has no journal whose end would wait for the disk.
    let opening = format!(
        "BEGIN; SET LOCAL synchronous_commit = on; {switch_off} {}",
        tables.iter().enumerate().map(create).join("")
    );
    // The planner knows nothing of these rows, and might read the whole table for each batch.
    let by_index = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_seqscan = off;";
    let closing =
        format!("{by_index} {} SET CONSTRAINTS ALL IMMEDIATE; {switch_on} COMMIT", statement(schema, &tables)?);
    let work = async {
        session.run(opening).await?;
        for part in parts {
            let mut staged = part.transfer.clone();
            staged.table = stage(tables.iter().position(|it| it.0.table == staged.table).unwrap_or_default());
            copy_in(session, &staged, part.format, part.rows).await?;
        }
        session.run(closing).await
    };
    let outcome = work.await;
    if outcome.is_err() && !session.spoilt {
        session.run("ROLLBACK").await?;
    }
    outcome
}
