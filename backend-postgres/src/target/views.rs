//! Refreshes a target's materialized views.

use std::collections::HashSet;

use dbsubset_backend_sql::qualified;
use dbsubset_engine::{ErrorKind, Notice, Result};
use dbsubset_model::TableName;
use serde::Deserialize;

use crate::catalogue::Schema;
use crate::scribe::where_present;
use crate::session::{Session, json};
use crate::source::{Snapshot, on_catalogue};
use crate::types::Oid;

#[derive(Deserialize)]
struct View {
    oid: Oid,
    schema: String,
    name: String,
    populated: bool,
    owned: bool,
    /// The materialized views that it reads, itself among them.
    reads: Vec<Oid>,
    is_foreign: bool,
}

/// The statements that fill, in a copy of the source's schema, the views that are populated there.
pub(crate) async fn script(source: &Snapshot) -> Result<String> {
    let mut views =
        source.pool.lease().await?.ask(on_catalogue(&json(include_str!("../sql/views.sql")))).await?.many::<View>()?;
    let needed: HashSet<Oid> =
        views.iter().filter(|view| view.populated && !view.is_foreign).flat_map(|view| view.reads.clone()).collect();
    views.sort_by_key(|view| (view.reads.len(), view.schema.clone(), view.name.clone()));
    let names = views
        .iter()
        .filter(|view| needed.contains(&view.oid))
        .map(|view| qualified(&TableName::qualified(&view.schema, &view.name)));
    Ok(names
        .map(|name| where_present(&format!("SET LOCAL row_security = on; REFRESH MATERIALIZED VIEW {name};")))
        .collect())
}

/// Fills each view that is populated here or in the source. One that reads a foreign table is left alone.
pub(super) async fn refresh(
    session: &mut Session,
    source: Option<&Schema>,
    schemas: Option<&HashSet<&str>>,
) -> Result<Vec<Notice>> {
    let mut views = session.rows::<View>(include_str!("../sql/views.sql")).await?;
    views.retain(|view| !view.is_foreign && schemas.is_none_or(|schemas| schemas.contains(view.schema.as_str())));
    // A view reads more than any view that it reads.
    views.sort_by_key(|view| view.reads.len());
    let populated =
        source.iter().flat_map(|source| &source.classes).filter(|class| class.kind == 'm' && class.populated);
    let populated: HashSet<TableName> = populated.map(|class| class.table_name()).collect();
    let name = |view: &View| TableName::qualified(&view.schema, &view.name);
    let is_wanted = |view: &View| view.populated || populated.contains(&name(view));
    let needed: HashSet<Oid> =
        views.iter().filter(|view| is_wanted(view)).flat_map(|view| view.reads.clone()).collect();

    let (mut notices, mut to_clear) = (Vec::new(), String::new());
    let mut note = |view: &View, text: String| {
        notices.push(Notice::Backend { message: format!("materialized view {} {text}", name(view)) })
    };
    let (mut waiting, foreign): (Vec<_>, Vec<_>) =
        views.iter().filter(|view| needed.contains(&view.oid)).partition(|view| view.owned);
    foreign.into_iter().for_each(|view| note(view, "belongs to another role, and was not refreshed".to_owned()));
    let statement = |view: &View| format!("REFRESH MATERIALIZED VIEW {}", qualified(&name(view)));
    to_clear.extend(waiting.iter().filter(|view| !is_wanted(view)).map(|view| statement(view) + " WITH NO DATA;"));
    // One view may read another through a function, which no catalogue shows, so failures are tried again.
    loop {
        let mut failed = Vec::new();
        for &view in &waiting {
            // It should hold what a refresh by its owner would give.
            match session
                .run_atomically(&format!(
                    "SET LOCAL row_security = on; {}; SET LOCAL row_security = off",
                    statement(view)
                ))
                .await
            {
                Err(error) if error.kind() == ErrorKind::Connection => return Err(error),
                outcome => failed.extend(outcome.err().map(|error| (view, error))),
            }
        }
        if failed.len() == waiting.len() {
            for (view, error) in failed {
                note(view, format!("is unpopulated, because its query fails on these rows: {error}"));
                to_clear += &(statement(view) + " WITH NO DATA;");
            }
            break;
        }
        waiting = failed.into_iter().map(|(view, _)| view).collect();
    }
    if !to_clear.is_empty() {
        session.run(to_clear).await?;
    }
    Ok(notices)
}
