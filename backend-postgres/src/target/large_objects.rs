//! Copies the large objects that chosen rows name, and removes those that only replaced rows named.

use std::collections::BTreeSet;
use std::io::Write;

use dbsubset_backend_sql::Dialect;
use dbsubset_engine::backend::{Definition, Intent, Object, ObjectKind, Output, Transfer};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{SchemaScope, TableName};
use itertools::Itertools;
use serde::Deserialize;
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, Row};

use super::tables::lift_row_security;
use crate::catalogue::{Role, Schema};
use crate::session::{Session, json};
use crate::source::{Snapshot, on_catalogue};
use crate::types::Oid;

const COPY_PREFIX: &str = "copy the large objects ";
const RESTORE_PREFIX: &str = "restore the large objects ";
const READ_WRITE: u32 = 0x60000;
const CHUNK_BYTES: usize = 1 << 20;
/// Each is locked until its transaction ends.
const PER_TRANSACTION: usize = 200;
const ROWS_PER_QUERY: u64 = 100_000;

#[derive(Deserialize)]
struct Found {
    oid: Oid,
}

/// The large objects among the values that a query gives. Other oids are just numbers.
fn existing(values: &str) -> String {
    format!("SELECT oid::int8 FROM pg_largeobject_metadata WHERE oid IN ({values})")
}

fn unlink(oids: &[Oid]) -> String {
    let mine = "pg_has_role(lomowner, 'USAGE')";
    format!(
        "SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = ANY ('{{{}}}') AND {mine};",
        oids.iter().join(",")
    )
}

/// The large objects that the target's rows name, in the given tables or else in all others.
async fn named_by(session: &mut Session, schema: &Schema, tables: &[TableName], inside: bool) -> Result<BTreeSet<Oid>> {
    let mut oids = BTreeSet::new();
    for (id, table) in schema
        .catalogue
        .tables()
        .filter(|(_, table)| tables.contains(&table.name) == inside && table.obstacle.is_none())
    {
        for column in schema.layout(id).oid_columns() {
            let query = json(&existing(&format!(
                "SELECT {} FROM {} t",
                schema.column(id, column, "t"),
                schema.relation(id.into())
            )));
            let hiding = schema.layout(id).class.hides_rows.then(|| dbsubset_backend_sql::qualified(&table.name));
            oids.extend(
                session
                    .ask_and_roll_back(&(lift_row_security(hiding.into_iter()) + &query))
                    .await?
                    .many::<Found>()?
                    .iter()
                    .map(|it| it.oid),
            );
        }
    }
    Ok(oids)
}

/// The large objects to copy. Reading no bytes of each shows that we may read it.
pub(super) async fn of_rows(source: &Snapshot, transfers: &[Transfer]) -> Result<BTreeSet<Oid>> {
    let (schema, mut oids) = (&source.schema, BTreeSet::new());
    for read in transfers.iter().map(|transfer| &transfer.read) {
        for column in
            schema.layout(read.table).oid_columns().filter(|&column| read.outputs.contains(&Output::Column(column)))
        {
            for rows in read.rows.split(ROWS_PER_QUERY) {
                let named = existing(&schema.by_ids(read.table, &rows, &schema.column(read.table, column, "t")));
                let query = json(&format!("SELECT oid, length(lo_get(oid::oid, 0, 0)) FROM ({named} OFFSET 0) named"));
                let answers = source.pool.lease().await?.ask(on_catalogue(&query)).await;
                oids.extend(
                    answers
                        .map_err(|error| error.in_table(schema.catalogue.label(read.table)))?
                        .many::<Found>()?
                        .iter()
                        .map(|it| it.oid),
                );
            }
        }
    }
    Ok(oids)
}

/// Takes out those that the target has already, with the same content, as after an earlier merge.
pub(super) async fn pass_over_equal(source: &Snapshot, target: &mut Session, oids: &mut BTreeSet<Oid>) -> Result<()> {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    struct Digest {
        oid: Oid,
        hash: String,
    }
    let digests = |oids: String| {
        json(&format!(
            "SELECT oid, sha256(lo_get(oid::oid)) AS hash FROM ({}) present",
            existing(&format!("SELECT unnest('{{{oids}}}'::oid[])"))
        ))
    };
    let ours: BTreeSet<Digest> = target.ask(digests(oids.iter().join(","))).await?.many()?.into_iter().collect();
    let theirs = source
        .pool
        .lease()
        .await?
        .ask(on_catalogue(&digests(ours.iter().map(|it| it.oid).join(","))))
        .await?
        .many::<Digest>()?;
    theirs.iter().filter(|digest| ours.contains(digest)).for_each(|digest| _ = oids.remove(&digest.oid));
    Ok(())
}

/// An object of the target that has one of these numbers is overwritten only if it may be, and no staying row names it.
pub(super) async fn check_free(
    session: &mut Session,
    schema: Option<&Schema>,
    oids: &BTreeSet<Oid>,
    intent: &Intent<'_>,
) -> Result<()> {
    let taken =
        session.rows::<Found>(&existing(&format!("SELECT unnest('{{{}}}'::oid[])", oids.iter().join(",")))).await?;
    let staying = match schema {
        Some(schema) if !taken.is_empty() => named_by(session, schema, intent.emptied, false).await?,
        _ => BTreeSet::new(),
    };
    match taken.iter().find(|it| !intent.replace || staying.contains(&it.oid)) {
        Some(Found { oid }) => Err(Error::refused(format!("it has a large object {oid}, and so has the subset"))
            .advise("`--replace` overwrites it, unless a table that keeps its rows names it.")),
        None => Ok(()),
    }
}

pub(super) fn as_objects(oids: BTreeSet<Oid>) -> Vec<Object> {
    let object = |oids: &[Oid]| {
        let list = oids.iter().join(",");
        let definition = Definition { on: format!("{COPY_PREFIX}{list}"), off: format!("{RESTORE_PREFIX}{list}") };
        Object::new(ObjectKind::Attachment, None, format!("large objects from {}", oids[0]), definition)
    };
    oids.into_iter().collect_vec().chunks(PER_TRANSACTION).map(object).collect()
}

fn parse_oids(definition: &str, prefix: &str) -> Vec<Oid> {
    definition.trim_start_matches(prefix).split(',').filter_map(|oid| oid.parse().ok()).collect()
}

fn build_array(oids: &[Oid]) -> String {
    format!("'{{{}}}'::oid[]", oids.iter().join(","))
}

/// Empties the large objects that `query` gives. Unlike unlinking, that keeps their grants and takes no locks.
fn build_truncation(query: &str) -> String {
    format!(
        "SELECT lo_truncate(fd, 0), lo_close(fd) FROM (SELECT lo_open(oid::oid, {READ_WRITE}) AS fd FROM ({query}) o (oid) OFFSET 0) opened;"
    )
}

/// Copies the large objects of `object`, all or none. With a `journal` table, what they were before is kept there.
pub(super) async fn copy(
    source: &Snapshot,
    target: &mut Session,
    object: &Object,
    journal: Option<&str>,
) -> Result<()> {
    let oids = parse_oids(&object.definition.on, COPY_PREFIX);
    let (all, mut prologue) = (format!("SELECT unnest({})", build_array(&oids)), String::new());
    let (present, absent) = (existing(&all), format!("{all} EXCEPT SELECT oid FROM pg_largeobject_metadata"));
    if let Some(journal) = journal {
        prologue = format!(
            "INSERT INTO {journal} (large_object) {absent}; \
             INSERT INTO {journal} (large_object, start, data) SELECT oid, start, lo_get(oid::oid, start, {CHUNK_BYTES}) \
             FROM ({present} OFFSET 0) present, generate_series(0, lo_lseek64(lo_open(oid::oid, {READ_WRITE}), 0, 2), {CHUNK_BYTES}) start;"
        );
    }
    target
        .begin(&format!(
            "{prologue} {} SELECT lo_create(oid) FROM ({absent}) absent (oid);",
            build_truncation(&present)
        ))
        .await?;
    let copy_contents = async {
        let mut source = source.pool.lease().await?;
        for oid in oids {
            for offset in (0..).step_by(CHUNK_BYTES) {
                let (chunk, mut arguments) = (read_chunk(&mut source, oid, offset).await?, PgArguments::default());
                arguments.add(&chunk).map_err(|error| Error::failed(error.to_string()))?;
                target.query(format!("SELECT lo_put({oid}, {offset}, $1)"), arguments, |_| Ok(())).await?;
                if chunk.len() < CHUNK_BYTES {
                    break;
                }
            }
        }
        Ok(())
    };
    let outcome = copy_contents.await;
    target.end(outcome).await
}

/// Undoes [`copy`] from the `journal` table. A large object that was never copied, or that a row names, stays.
pub(super) async fn restore(target: &mut Session, object: &Object, journal: &str) -> Result<()> {
    let oids = build_array(&parse_oids(&object.definition.off, RESTORE_PREFIX));
    let rows = format!(
        "FROM {journal} WHERE large_object = ANY ({oids}) AND large_object IN (SELECT oid FROM pg_largeobject_metadata)"
    );
    let truncation = build_truncation(&format!("SELECT large_object {rows} AND start = 0"));
    target.run(format!("{truncation} SELECT lo_put(large_object, start, data) {rows} AND start IS NOT NULL")).await?;
    let created = target.rows::<Found>(&format!("SELECT large_object::int8 AS oid {rows} AND start IS NULL")).await?;
    unlink_unreferenced(target, &created.iter().map(|found| found.oid).collect()).await
}

pub(crate) async fn write_script(
    source: &Snapshot,
    transfers: &[Transfer],
    out: &mut (dyn Write + Send),
) -> Result<()> {
    for oid in of_rows(source, transfers).await? {
        for offset in (0..).step_by(CHUNK_BYTES) {
            let chunk = read_chunk(&mut *source.pool.lease().await?, oid, offset).await?;
            let line = format!("SELECT FROM {};\n", write_call(oid, offset, &format!("'\\x{}'", hex::encode(&chunk))));
            out.write_all(line.as_bytes())
                .map_err(|error| Error::failed(format!("cannot write the large object {oid}: {error}")))?;
            if chunk.len() < CHUNK_BYTES {
                break;
            }
        }
    }
    Ok(())
}

async fn read_chunk(source: &mut Session, oid: Oid, offset: u64) -> Result<Vec<u8>> {
    let (query, mut chunk) = (format!("SELECT lo_get({oid}, {offset}, {CHUNK_BYTES})"), Vec::new());
    source.query(query, PgArguments::default(), |row| row.try_get(0).map(|it| chunk = it)).await?;
    Ok(chunk)
}

fn write_call(oid: Oid, offset: u64, bytes: &str) -> String {
    if offset == 0 { format!("lo_from_bytea({oid}, {bytes})") } else { format!("lo_put({oid}, {offset}, {bytes})") }
}

/// The large objects that rows of `tables` name. There are none if a table that we cannot read may name them too.
pub(super) async fn find_replaced(
    session: &mut Session,
    schema: &Schema,
    tables: &[TableName],
) -> Result<BTreeSet<Oid>> {
    let may_hide_names = |(id, table): (_, &dbsubset_model::Table)| {
        table.obstacle.is_some() && schema.layout(id).oid_columns().next().is_some()
    };
    if !schema.layouts.iter().any(|layout| layout.oid_columns().next().is_some())
        || schema.catalogue.tables().any(may_hide_names)
    {
        return Ok(BTreeSet::new());
    }
    named_by(session, schema, tables, true).await
}

/// Unlinks those of `oids` that no row names now.
pub(super) async fn unlink_unreferenced(session: &mut Session, oids: &BTreeSet<Oid>) -> Result<()> {
    if oids.is_empty() {
        return Ok(());
    }
    // A script may have changed the tables.
    let schema = Schema::parse(
        &mut session.ask_and_roll_back(&Schema::queries()).await?,
        &SchemaScope::default(),
        Role::Target,
    )?;
    let referenced = named_by(session, &schema, &[], false).await?;
    for oids in oids.difference(&referenced).copied().collect_vec().chunks(PER_TRANSACTION) {
        session.run(unlink(oids)).await?;
    }
    Ok(())
}
