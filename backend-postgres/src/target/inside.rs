//! Has the target fetch the rows itself, at the source's snapshot: from another schema, or through dblink.

use dbsubset_backend_sql::{Dialect, literal, qualified, quote, quoted_list};
use dbsubset_engine::backend::{Output, Transfer};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Column, ColumnType};
use itertools::Itertools;
use serde::Deserialize;

use crate::catalogue::Schema;
use crate::ids;
use crate::session::{Session, settings};
use crate::source::{Snapshot, planner_settings};

/// The name of our connection through a link, within one session.
const LINK: &str = "'dbsubset'";

pub(super) const STAGE: &str = "pg_temp.dbsubset_stage";

/// Whether a key or a trigger is on for a table. At the source's snapshot it would not see what has been loaded since,
/// so the rows then go by way of a temporary table.
async fn needs_stage(session: &mut Session, transfer: &Transfer) -> Result<bool> {
    let table = literal(&qualified(&transfer.table));
    let query = format!(
        "SELECT FROM pg_trigger WHERE tgenabled <> 'D' AND tgtype & 4 <> 0 \
         AND tgrelid IN (SELECT {table}::regclass UNION ALL SELECT relid FROM pg_partition_tree({table})) LIMIT 1"
    );
    Ok(session.count(query).await? > 0)
}

/// Whether the target's role sees every row of the source's table, as `target` has it in the same database.
pub(super) fn may_read(source: &Schema, target: &Schema, transfer: &Transfer) -> bool {
    let found = target.catalogue.find(&source.catalogue[transfer.read.table].name);
    found.is_some_and(|it| target.layout(it.table).family().all(|class| class.readable && !class.hides_rows))
}

/// Opens a transaction's view of the source as our own connections have it.
fn at_snapshot(source: &Snapshot) -> Result<String> {
    Ok(format!(
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{}'; {} {}",
        source.pinned()?.id,
        source.calendar.settings(true),
        planner_settings()
    ))
}

/// The query for a transfer's rows, and the target's column for each of its values.
fn query<'s>(
    source: &'s Snapshot,
    target: Option<&'s Schema>,
    transfer: &Transfer,
) -> Result<(String, Vec<&'s Column>)> {
    let (own, read) = (&source.schema, &transfer.read);
    let prepared = target.and_then(|it| Some((&it.catalogue, it.catalogue.find(&transfer.table)?.table)));
    let (catalogue, table) = prepared.unwrap_or((&own.catalogue, read.table));
    let columns =
        transfer.columns.iter().filter_map(|name| Some(&catalogue[table].columns[catalogue.find_column(table, name)?]));
    let list =
        if read.outputs.is_empty() { "NULL".to_owned() } else { own.projection(read.table, &read.outputs, "t")? };
    Ok((own.by_ids(read.table, &read.rows, &list), columns.collect()))
}

fn insert(transfer: &Transfer, list: &str, from: &str) -> String {
    let columns =
        if transfer.columns.is_empty() { String::new() } else { format!("({})", quoted_list(&transfer.columns)) };
    format!("INSERT INTO {} {columns} OVERRIDING SYSTEM VALUE SELECT {list} FROM {from};", qualified(&transfer.table))
}

/// The statements of a direct copy: what sets its transaction up, the FROM item of its rows, and their select list.
fn direct_parts(source: &Snapshot, target: Option<&Schema>, transfer: &Transfer) -> Result<[String; 3]> {
    let ((rows, columns), own) =
        (query(source, target, transfer)?, &source.schema.catalogue[transfer.read.table].columns);
    let value = |(at, (output, column)): (usize, (&Output, &&Column))| match (output, &column.neutral_type) {
        (Output::Column(from), _) if own[*from].native_type == column.native_type => format!("c{at}"),
        // A cast would cut a long text short, where storing it fails.
        (_, ColumnType::Text { length: Some(_) }) => format!("c{at}::text"),
        _ => format!("c{at}::text::{}", column.native_type),
    };
    let list = transfer.read.outputs.iter().zip(&columns).enumerate().map(value).join(", ");
    let names = (0..columns.len().max(1)).map(|at| format!("c{at}")).join(", ");
    let path = source
        .schema
        .catalogue
        .naming()
        .search_path
        .iter()
        .map(|it| quote(it))
        .chain(["pg_temp".to_owned()])
        .join(", ");
    Ok([format!("{} SET LOCAL search_path = {path};", at_snapshot(source)?), format!("({rows}) q ({names})"), list])
}

pub(super) fn direct_statement(source: &Snapshot, target: Option<&Schema>, transfer: &Transfer) -> Result<String> {
    let [opening, from, list] = direct_parts(source, target, transfer)?;
    Ok(format!("{opening} {}", insert(transfer, &list, &from)))
}

/// Reads the rows of a direct copy into the temporary table `stage`, in a transaction of its own. Returns the statement
/// that inserts them, which sees the target as it is then.
pub(super) async fn stage_rows(
    session: &mut Session,
    source: &Snapshot,
    target: Option<&Schema>,
    transfer: &Transfer,
    stage: &str,
) -> Result<String> {
    let [opening, from, list] = direct_parts(source, target, transfer)?;
    session.run(format!("{opening} CREATE TEMP TABLE {stage} AS SELECT * FROM {from}")).await?;
    Ok(insert(transfer, &list, stage))
}

/// Copies in a transaction of its own, in which `marker` runs too.
pub(super) async fn copy_directly(
    session: &mut Session,
    source: &Snapshot,
    target: Option<&Schema>,
    transfer: &Transfer,
    marker: &str,
) -> Result<u64> {
    if !needs_stage(session, transfer).await? {
        return session.count(direct_statement(source, target, transfer)? + marker).await;
    }
    session.run(format!("DROP TABLE IF EXISTS {STAGE}")).await?;
    let insert = stage_rows(session, source, target, transfer, STAGE).await?;
    session.count(format!("{marker} {insert} DROP TABLE {STAGE}")).await
}

/// A foreign server of the target, and the schema of the dblink extension.
pub(super) struct Link {
    server: String,
    extension: String,
}

impl Link {
    /// Finds the server, and makes sure that it leads to the source.
    pub(super) async fn open(session: &mut Session, source: &Snapshot, server: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Found {
            extension: Option<String>,
            servers: Vec<String>,
        }
        let query = "SELECT (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'dblink') AS extension, \
                     ARRAY(SELECT srvname FROM pg_foreign_server) AS servers";
        let Found { extension, servers } = session.ask(crate::session::json(query)).await?.one()?;
        let advice = "Have its DBA install dblink, and create a server and a user mapping that lead to the source.";
        let extension = extension.ok_or_else(|| Error::refused("it lacks the extension dblink").advise(advice))?;
        // Any other text would be taken for a connection string.
        let known = [server.to_owned(), source.schema.catalogue.naming().stored(server)]
            .into_iter()
            .find(|it| servers.contains(it));
        let link = Self {
            server: known.ok_or_else(|| Error::refused(format!("it has no foreign server {server}")).advise(advice))?,
            extension,
        };
        link.run(session, source, "").await.map_err(|error| {
            Error::refused(format!("the server {server} cannot read at the source's snapshot: {error}"))
                .advise("It must lead to the very database that `--from` names, and not to a standby or a copy of it.")
        })?;
        Ok(link)
    }

    /// Reads none of the transfers' rows, which shows that the link's own role may read them.
    pub(super) async fn check_rights(
        &self,
        session: &mut Session,
        source: &Snapshot,
        transfers: &[&Transfer],
    ) -> Result<()> {
        let trial = |Transfer { read, .. }: &&Transfer| {
            let first = |leaf| read.rows.within(ids::of_leaves(&(leaf..leaf + 1))).iter().next();
            let rows = (0..source.schema.layout(read.table).leaves.len()).filter_map(first).collect();
            // An expression has not been shown to be one yet.
            let columns = read.outputs.iter().filter(|it| matches!(it, Output::Column(_))).cloned().collect_vec();
            let list = source.schema.projection(read.table, &columns, "t")?;
            let query = format!("SELECT 1 FROM ({}) q LIMIT 0", source.schema.by_ids(read.table, &rows, &list));
            Ok(format!("SELECT FROM {}.dblink({LINK}, {}) q (c int);", self.extension, literal(&query)))
        };
        let trials = transfers.iter().map(trial).collect::<Result<String>>()?;
        let advice = "The role of its user mapping needs the same rights on the source as the one that `--from` names.";
        self.run(session, source, &trials).await.map(drop).map_err(|error| {
            Error::refused(format!("the server {} cannot read the subset: {error}", self.server)).advise(advice)
        })
    }

    pub(super) fn statement(&self, source: &Snapshot, target: Option<&Schema>, transfer: &Transfer) -> Result<String> {
        let (rows, columns) = query(source, target, transfer)?;
        let record = columns
            .iter()
            .enumerate()
            .map(|(at, it)| format!("c{at} {}", it.native_type))
            .pad_using(1, |_| "c0 text".to_owned())
            .join(", ");
        let from = format!("{}.dblink({LINK}, {}) q ({record})", self.extension, literal(&rows));
        Ok(insert(transfer, if columns.is_empty() { "" } else { "*" }, &from))
    }

    /// Runs a statement while the link is open, and gives the rows that it has inserted.
    pub(super) async fn run(&self, session: &mut Session, source: &Snapshot, statement: &str) -> Result<u64> {
        let (schema, server) = (&self.extension, literal(&self.server));
        session.run(format!("SELECT {schema}.dblink_connect({LINK}, {server})")).await?;
        let begin = literal(&format!("BEGIN READ ONLY; {} {}", at_snapshot(source)?, settings(true)));
        let outcome = match session.begin(&format!("SELECT {schema}.dblink_exec({LINK}, {begin})")).await {
            Ok(()) => {
                let outcome = session.count(statement).await;
                session.end(outcome).await
            }
            Err(error) => Err(error),
        };
        // Its transaction would keep its locks.
        if !session.is_broken {
            session.run(format!("SELECT {schema}.dblink_disconnect({LINK})")).await?;
        }
        outcome
    }
}
