//! What a load has done to a target and would have to undo, as it is stored there.

use dbsubset_model::TableName;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::backend::{Backup, Object, ObjectKind};
use crate::{Error, Result};

const VERSION: u32 = 2;

/// The tables of a target whose schema a load creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SchemaCreation {
    /// Those that the load creates.
    pub(super) new_tables: Vec<TableName>,
    /// Those that the target had before.
    pub(super) existing_tables: Vec<TableName>,
}

/// An entry is written before the change that it describes, so that change may never have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    /// The load creates a schema, and a recovery drops it unless it has foreign rows.
    CreatingSchema(SchemaCreation),
    /// The load creates this, and a recovery removes it.
    Created(Object),
    /// The load switches this off, and a recovery switches it on.
    Off(Object),
    /// The load writes to this table, and a recovery deletes what it wrote.
    Loading(TableName),
    /// The load moves a table's rows to a backup, and a recovery moves them back.
    BackedUp(Backup),
    /// The load has committed, and this backup table is still to be dropped.
    Obsolete(String),
    /// A set that ended well left this off, for a later set to switch on.
    Parked(Object),
    /// In version 1 only: the load empties or fills this table, and has no record of the rows.
    Changing(TableName),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    entry: T,
}

impl Entry {
    pub(super) fn created(object: &Object) -> Self {
        let mut object = object.clone();
        object.definition.on.clear();
        Self::Created(object)
    }

    fn decode(line: &str) -> Result<Versioned<Self>> {
        let damaged = |error| Error::refused(format!("the journal is damaged: {error}")).advise("Use a new target.");
        match serde_json::from_str::<Versioned<serde_json::Value>>(line).map_err(damaged)? {
            Versioned { version: version @ 1..=VERSION, entry } => {
                Ok(Versioned { version, entry: serde_json::from_value(entry).map_err(damaged)? })
            }
            Versioned { version, .. } => Err(Error::refused(format!("the journal has format version {version}"))
                .advise("Repair it with the version of dbsubset that wrote it, or a later one.")),
        }
    }
}

pub(super) fn encode_entries(entries: impl IntoIterator<Item = Entry>) -> Result<Vec<String>> {
    let lines = entries.into_iter().map(|entry| serde_json::to_string(&Versioned { version: VERSION, entry }));
    lines.try_collect().map_err(|error| Error::failed(format!("cannot write the journal: {error}")))
}

/// A target's journal, sorted by what each entry asks for.
#[derive(Debug, Default)]
pub(super) struct Journal {
    pub(super) schema_creation: Option<SchemaCreation>,
    pub(super) created: Vec<Object>,
    pub(super) off: Vec<Object>,
    pub(super) loading: Vec<TableName>,
    pub(super) backups: Vec<Backup>,
    pub(super) obsolete_backups: Vec<String>,
    pub(super) parked: Vec<Object>,
    /// The tables in which a version 1 load may have left rows.
    pub(super) partial_tables: Vec<TableName>,
}

impl Journal {
    pub(super) fn parse(lines: &[String]) -> Result<Self> {
        let mut journal = Self::default();
        for line in lines {
            let Versioned { version, entry } = Entry::decode(line)?;
            match entry {
                // The rows of a version 1 load stay, so what they name stays too.
                Entry::Created(object) if version == 1 && object.kind == ObjectKind::Attachment => {}
                // With no rows to restore, any load's enable managers can finish what it left.
                Entry::Off(object) if version == 1 => journal.parked.push(object),
                Entry::CreatingSchema(creation) => journal.schema_creation = Some(creation),
                Entry::Created(object) => journal.created.push(object),
                Entry::Off(object) => journal.off.push(object),
                Entry::Loading(table) => journal.loading.push(table),
                Entry::BackedUp(backup) => journal.backups.push(backup),
                Entry::Obsolete(name) => journal.obsolete_backups.push(name),
                Entry::Parked(object) => journal.parked.push(object),
                Entry::Changing(table) => journal.partial_tables.push(table),
            }
        }
        journal.parked = journal.parked.iter().unique_by(|object| object.identity()).cloned().collect();
        journal.partial_tables = journal.partial_tables.into_iter().sorted().dedup().collect();
        Ok(journal)
    }

    /// Whether a load has left something that must be undone or removed before another starts.
    pub(super) fn needs_recovery(&self) -> bool {
        self.schema_creation.is_some()
            || !(self.created.is_empty() && self.off.is_empty() && self.loading.is_empty())
            || !(self.backups.is_empty() && self.obsolete_backups.is_empty())
    }

    /// Each table that the load has written to or backed up, with the name of its backup.
    pub(super) fn list_changed_tables(&self) -> Vec<(&TableName, Option<&str>)> {
        let backed_up = self.backups.iter().map(|backup| (&backup.table, Some(backup.name.as_str())));
        backed_up.chain(self.loading.iter().map(|table| (table, None))).unique_by(|(table, _)| *table).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_lines(text: &str) -> Vec<String> {
        text.lines().map(str::to_owned).collect()
    }

    #[test]
    fn version_1_stays_readable() {
        let journal = Journal::parse(&split_lines(include_str!("journal-v1.jsonl"))).unwrap();
        assert_eq!(journal.created[0].definition.off, "DROP TABLE t");
        assert_eq!(journal.parked[0].key.as_ref().unwrap().parent, TableName::qualified("public", "p"));
        assert_eq!(journal.parked[1].name, "i");
        assert_eq!(journal.partial_tables, [TableName::qualified("public", "t")]);
        assert_eq!(journal.list_changed_tables(), []);
    }

    #[test]
    fn version_2_stays_readable_and_is_what_is_written() {
        let lines = split_lines(include_str!("journal-v2.jsonl"));
        let (journal, table) = (Journal::parse(&lines).unwrap(), TableName::qualified("public", "t"));
        assert_eq!(journal.list_changed_tables(), [(&table, Some("dbsubset_backup_0a1b2c3d_0"))]);
        assert_eq!((journal.off.len(), journal.schema_creation.unwrap().new_tables), (1, vec![table]));
        assert_eq!(encode_entries(lines.iter().map(|line| Entry::decode(line).unwrap().entry)).unwrap(), lines);
    }

    #[test]
    fn a_later_version_is_refused() {
        let error = Journal::parse(&[r#"{"version":3,"entry":7}"#.to_owned()]).unwrap_err();
        assert!(error.to_string().contains("format version 3"));
    }
}
