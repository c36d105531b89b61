//! Stores the journal in a table of the target, which exists only while it has entries.
//!
//! Beside the engine's entries, the table has a marker row from each transaction that wrote rows of the load, and the
//! earlier contents of the large objects that the load overwrote.

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::backend::JournalWrite;
use dbsubset_engine::{Error, ErrorKind, Result};
use itertools::Itertools;
use serde::Deserialize;

use crate::catalogue::JOURNAL;
use crate::session::Session;

#[derive(Clone, Default, Deserialize)]
pub(super) struct Journal {
    /// The schema that holds the table now.
    found: Option<String>,
    /// A schema in which we may create it, if not in one of its own.
    writable: Option<String>,
    may_create_schema: bool,
}

impl Journal {
    /// With `schemas`, it is created in one of those, or in its own.
    pub(super) fn query(schemas: &[String]) -> String {
        let schemas = format!("ARRAY[{}]::name[]", schemas.iter().map(|it| literal(it)).join(", "));
        include_str!("../sql/journal.sql").replace(":name", &literal(JOURNAL)).replace(":schemas", &schemas)
    }

    pub(super) fn exists(&self) -> bool {
        self.found.is_some()
    }

    fn get_schema(&self) -> &str {
        self.found.as_deref().or(self.writable.as_deref()).unwrap_or(JOURNAL)
    }

    /// The qualified name of a table in the journal's schema.
    pub(super) fn qualify(&self, table: &str) -> String {
        format!("{}.{}", quote(self.get_schema()), quote(table))
    }

    /// The statement that marks the rows of the current transaction or savepoint as the load's. It counts no rows.
    pub(super) fn build_marker(&self) -> String {
        let table = self.qualify(JOURNAL);
        let marker = format!(
            "WITH marker AS (INSERT INTO {table} (marker_of) VALUES ({}::regclass)) SELECT WHERE false;",
            literal(&table)
        );
        if self.exists() { marker } else { String::new() }
    }

    /// The condition under which the load wrote a row: its transaction also wrote a marker.
    ///
    /// A dump and restore gives the table another oid, and so voids markers whose `xmin` no longer means that.
    pub(super) fn build_loaded_condition(&self) -> String {
        match self.exists() {
            true => {
                format!("(xmin IN (SELECT j.xmin FROM {} j WHERE j.marker_of = j.tableoid))", self.qualify(JOURNAL))
            }
            false => "false".to_owned(),
        }
    }

    pub(super) async fn read(&self, session: &mut Session) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Line {
            entry: String,
        }
        if !self.exists() {
            return Ok(Vec::new());
        }
        let lines = session
            .rows::<Line>(&format!("SELECT entry FROM {} WHERE entry IS NOT NULL", self.qualify(JOURNAL)))
            .await?;
        Ok(lines.into_iter().map(|line| line.entry).collect())
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        if self.found.is_none() && self.writable.is_none() && !self.may_create_schema {
            return Err(Error::new(ErrorKind::Denied, "this role may not create the load's journal in any schema")
                .advise("Grant it CREATE on one."));
        }
        Ok(())
    }

    /// The script for `write`, and the journal as that leaves it.
    ///
    /// The server writes its log in order, so an entry is on disk no later than any change that follows it.
    pub(super) fn build_write(&self, write: JournalWrite<'_>) -> (String, Self) {
        let (JournalWrite::Append(entries) | JournalWrite::Replace(entries)) = write;
        let (table, schema, mut script) = (self.qualify(JOURNAL), self.get_schema(), String::new());
        let keeps_table = self.exists() && matches!(write, JournalWrite::Append(_));
        let remains = keeps_table || !entries.is_empty();
        if self.exists() && !keeps_table {
            script += &format!("DROP TABLE {table};");
        }
        if schema == JOURNAL && self.exists() != remains {
            script += &match remains {
                true => format!("CREATE SCHEMA IF NOT EXISTS {JOURNAL};"),
                // It may have the backups of a journal that someone has dropped.
                false => format!(
                    "DO 'BEGIN DROP SCHEMA {JOURNAL}; EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END';"
                ),
            };
        }
        if remains && !keeps_table {
            script +=
                &format!("CREATE TABLE {table} (entry text, marker_of oid, large_object oid, start int8, data bytea);");
        }
        if !entries.is_empty() {
            let values = entries.iter().map(|entry| format!("({})", literal(entry))).join(",");
            script += &format!("INSERT INTO {table} (entry) VALUES {values};");
        }
        (script, Self { found: remains.then(|| schema.to_owned()), ..self.clone() })
    }
}
