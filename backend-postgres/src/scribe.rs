//! Spells a subset as a script for `psql`.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset_backend_sql::{CALLING_CHECKS, literal};
use dbsubset_engine::Result;
use dbsubset_engine::backend::{
    Counter, Definition, Intent, Object, ObjectKind, SchemaPlan, Scribe, Transfer, Value, locked,
};
use dbsubset_model::TableName;
use itertools::Itertools;
use serde::Deserialize;

use crate::copy_text;
use crate::schema::{self, Dump};
use crate::session::{json, settings};
use crate::source::{Snapshot, TEXT, on_catalogue};
use crate::target::{copy_statement, large_objects, sequences, views};
use crate::types::Oid;

/// One transaction can lock about this many tables and their indexes, under the server's default limit.
const TABLES_PER_TRANSACTION: usize = 500;

pub(crate) struct PgScribe {
    pub(crate) source: Arc<Snapshot>,
    pub(crate) left_out: Mutex<HashMap<TableName, String>>,
}

/// A block that passes over what the script's schema has left out.
pub(crate) fn where_present(statements: &str) -> String {
    let handler = "EXCEPTION WHEN undefined_table OR invalid_schema_name THEN NULL;";
    format!("DO {};\n", literal(&format!("BEGIN {statements} {handler} END")))
}

#[derive(Deserialize)]
struct CallingCheck {
    relation: Oid,
    switch_off: String,
    switch_on: String,
}

impl PgScribe {
    /// Drops the checks that may read other tables once all tables stand, and adds them again after the rows.
    async fn calling_checks(&self) -> Result<Vec<Object>> {
        let mut session = self.source.pool.lease().await?;
        let mut checks = session.ask(on_catalogue(&json(CALLING_CHECKS))).await?.many::<CallingCheck>()?;
        checks.retain(|it| it.relation == 0 || self.source.schema.relations.contains_key(&it.relation));
        // The schema may lack a check, or have it after the rows already.
        let handler = "EXCEPTION WHEN undefined_object OR undefined_function OR duplicate_object THEN NULL;";
        let last = |kind, name: &str, statements: &str| {
            let on = where_present(&format!("BEGIN {statements} {handler} END;"));
            let mut object = Object::new(kind, None, name, Definition { on, off: String::new() });
            object.stage = u32::MAX;
            object
        };
        let pair = |CallingCheck { switch_off, switch_on, .. }: &CallingCheck| {
            [last(ObjectKind::Schema, switch_off, switch_off), last(ObjectKind::Constraint, switch_off, switch_on)]
        };
        Ok(checks.iter().sorted_by_key(|it| &it.switch_off).flat_map(pair).collect())
    }
}

#[async_trait]
impl Scribe for PgScribe {
    fn frame(&self) -> [String; 2] {
        let (source, schema) = (&self.source, &self.source.schema);
        let session = format!(
            "PERFORM set_config('search_path', {}, false); \
             IF current_setting('server_encoding') = 'SQL_ASCII' THEN SET client_encoding = 'SQL_ASCII'; END IF;",
            literal(&schema.server.path_setting)
        );
        let settings = format!(
            "SET client_encoding = 'UTF8';{}{}SET check_function_bodies = off;",
            settings(false),
            source.calendar.settings(false)
        );
        let [begin, commit] =
            if schema.relations.len() <= TABLES_PER_TRANSACTION { ["BEGIN;\n", "COMMIT;\n"] } else { ["", ""] };
        [
            format!("\\set ON_ERROR_STOP on\n{settings}\nDO {};\n{begin}", literal(&format!("BEGIN {session} END"))),
            commit.to_owned(),
        ]
    }

    async fn plan_schema(&self) -> Result<SchemaPlan> {
        let (mut plan, left_out) = schema::plan(&self.source, Dump::start(&self.source)?, None).await?;
        *locked(&self.left_out) = left_out;
        plan.objects.extend(self.calling_checks().await?);
        Ok(plan)
    }

    fn check(&self, intent: Intent<'_>) -> Result<()> {
        schema::check_created(&locked(&self.left_out), intent.transfers)
    }

    fn around_rows(&self, transfer: &Transfer) -> [String; 2] {
        [copy_statement(transfer, TEXT) + "\n", "\\.\n".to_owned()]
    }

    fn rows(&self, _: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) {
        copy_text::write_rows(rows, out);
    }

    async fn attachments(&self, transfers: &[Transfer], out: &mut (dyn Write + Send)) -> Result<()> {
        large_objects::write_script(&self.source, transfers, out).await
    }

    async fn settle(&self, tables: &[TableName], counters: &[Counter]) -> Result<String> {
        Ok(sequences::script(&self.source, tables, counters).await? + &views::script(&self.source).await?)
    }
}
