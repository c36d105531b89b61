//! Reads definitions from the ALL_ views, which show what the user has any grant on.

use std::collections::{BTreeMap, HashMap};

use dbsubset_engine::backend::{BACKUP_TABLE_PREFIX, KeyAction, KeyTiming};
use dbsubset_engine::{Error, Result};
use dbsubset_model::TableName;
use itertools::Itertools;

use super::{
    ALWAYS, BY_DEFAULT, BY_DEFAULT_ON_NULL, ColumnDef, Constraint, Dictionary, IndexDef, JOURNAL, LOCK, Parent, Rule,
    Sequence, Supply, TableDef,
};
use crate::session::Session;
use crate::shelf::work_name;
use crate::site::Site;
use crate::types::DataType;

/// The columns of each key, by schema and then by name.
type KeyColumns = HashMap<String, HashMap<String, Vec<String>>>;

fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn is_ours(table: &str) -> bool {
    [JOURNAL, LOCK].contains(&table)
        || work_name(table).is_some()
        || table.starts_with(&BACKUP_TABLE_PREFIX.to_uppercase())
}

impl Dictionary {
    /// The schemas in which the user can see anything, without Oracle's own.
    pub(crate) fn owners(db: &Session, site: &Site) -> Result<Vec<String>> {
        let owners = db.list(include_str!("owners.sql"), &[])?;
        Ok(site.schemas.iter().filter(|schema| owners.contains(schema)).cloned().collect())
    }

    pub(crate) fn read(db: &Session, owners: &[String]) -> Result<Self> {
        let (mut dictionary, mut key_columns) = (Self::default(), KeyColumns::new());
        for owner in owners {
            let mut schema = Schema::read(db, owner)?;
            schema.read_columns()?;
            schema.read_constraints(&mut key_columns)?;
            schema.read_indexes_and_triggers()?;
            dictionary.others.extend(schema.read_objects()?);
            dictionary.sequences.extend(Sequence::read(db, owner)?);
            dictionary.tables.extend(schema.tables.into_values());
        }
        Ok(dictionary)
    }
}

impl Sequence {
    pub(crate) fn read(db: &Session, owner: &str) -> Result<Vec<Self>> {
        let sequence = |[name, min, max, step, cache, next, cycles]: [String; 7]| {
            let whole = |text: String| text.parse().map_err(|_| Error::failed(format!("sequence {name} has {text}")));
            let (min, max, step, cache, next) = (whole(min)?, whole(max)?, whole(step)?, whole(cache)?, whole(next)?);
            Ok(Self { name: TableName::qualified(owner, name), min, max, step, cache, next, cycles: cycles == "Y" })
        };
        db.texts(include_str!("sequences.sql"), &[owner])?.into_iter().map(sequence).collect()
    }
}

/// The tables of one schema, as they are filled in. Rows about any other table, as in the recycle bin, are passed over.
struct Schema<'s> {
    db: &'s Session,
    owner: &'s str,
    tables: BTreeMap<String, TableDef>,
}

impl<'s> Schema<'s> {
    fn read(db: &'s Session, owner: &'s str) -> Result<Self> {
        let table = |[name, organization, partitioned, rows, width, key, policy]: [String; 7]| {
            let table = TableDef {
                is_index_organized: organization == "IOT",
                is_partitioned: partitioned == "YES",
                partitioning_key: present(key),
                policy: present(policy),
                statistics: rows.parse().ok().zip(width.parse().ok()),
                ..TableDef::new(TableName::qualified(owner, &name))
            };
            (name, table)
        };
        let rows = db.texts(include_str!("tables.sql"), &[owner])?;
        Ok(Self { db, owner, tables: rows.into_iter().map(table).filter(|(name, _)| !is_ours(name)).collect() })
    }

    fn read_columns(&mut self) -> Result<()> {
        for row in self.db.texts::<16>(include_str!("columns.sql"), &[self.owner])? {
            let [table, name, type_name, bytes, precision, scale, characters, unit, type_owner, rest @ ..] = &row;
            let [nullable, is_virtual, hidden, on_null, generation, sequence, default] = rest;
            let Some(table) = self.tables.get_mut(table) else { continue };
            let identity = |mode| Supply::Identity { mode, sequence: sequence.clone() };
            let supply = match (generation.as_str(), default.trim()) {
                (ALWAYS, _) => identity(ALWAYS),
                (BY_DEFAULT, _) if on_null == "YES" => identity(BY_DEFAULT_ON_NULL),
                (BY_DEFAULT, _) => identity(BY_DEFAULT),
                // XMLType counts as virtual too, but has no expression.
                (_, "") => Supply::Nothing,
                (_, sql) if is_virtual == "YES" => Supply::Virtual(sql.to_owned()),
                (_, sql) => Supply::Default { sql: sql.to_owned(), on_null: on_null == "YES" },
            };
            table.columns.push(ColumnDef {
                name: name.clone(),
                data_type: DataType::described([type_name, bytes, precision, scale, characters, unit]),
                has_user_type: !["", "SYS", "MDSYS", "PUBLIC"].contains(&type_owner.as_str()),
                nullable: nullable == "Y",
                is_invisible: hidden == "YES",
                supply,
            });
        }
        Ok(())
    }

    fn read_constraints(&mut self, key_columns: &mut KeyColumns) -> Result<()> {
        let mut columns_of = |owner: &str, key: &str| -> Result<Vec<String>> {
            if !key_columns.contains_key(owner) {
                let rows = self.db.texts(include_str!("constraint_columns.sql"), &[owner])?;
                key_columns.insert(owner.to_owned(), rows.into_iter().map(|[key, it]| (key, it)).into_group_map());
            }
            Ok(key_columns.get(owner).and_then(|keys| keys.get(key)).cloned().unwrap_or_default())
        };
        for row in self.db.texts::<15>(include_str!("constraints.sql"), &[self.owner])? {
            let [table, name, kind, generated, status, validated, deferrable, deferred, rely, index, rest @ ..] = row;
            let [on_delete, parent_owner, parent_key, parent, condition] = rest;
            let Some(table) = self.tables.get_mut(&table) else { continue };
            let rule = match kind.as_str() {
                "P" => Rule::Primary,
                "U" => Rule::Unique,
                "R" => Rule::References(Parent {
                    columns: columns_of(&parent_owner, &parent_key)?,
                    table: TableName::qualified(parent_owner, present(parent).unwrap_or(parent_key)),
                    on_delete: match on_delete.as_str() {
                        "CASCADE" => KeyAction::Cascade,
                        "SET NULL" => KeyAction::SetNull,
                        _ => KeyAction::Refuse,
                    },
                }),
                _ if is_not_null(table, &condition) => continue,
                _ => Rule::Check(condition),
            };
            table.constraints.push(Constraint {
                columns: columns_of(self.owner, &name)?,
                name,
                is_named: generated == "USER NAME",
                rule,
                is_enabled: status == "ENABLED",
                is_validated: validated == "VALIDATED",
                is_relied_on: rely == "RELY",
                timing: match (deferrable.as_str(), deferred.as_str()) {
                    (_, "DEFERRED") => KeyTiming::Deferred,
                    ("DEFERRABLE", _) => KeyTiming::Deferrable,
                    _ => KeyTiming::Immediate,
                },
                index: present(index),
            });
        }
        Ok(())
    }

    fn read_indexes_and_triggers(&mut self) -> Result<()> {
        for [table, owner, name, kind, uniqueness, status, column] in
            self.db.texts(include_str!("indexes.sql"), &[self.owner])?
        {
            let Some(TableDef { indexes, .. }) = self.tables.get_mut(&table) else { continue };
            let (name, is_unique) = (TableName::qualified(owner, name), uniqueness == "UNIQUE");
            match indexes.last_mut().filter(|index| index.name == name) {
                Some(index) => index.columns.push(column),
                None => indexes.push(IndexDef { name, kind, is_unique, status, columns: vec![column] }),
            }
        }
        for [table, owner, name, status] in self.db.texts(include_str!("triggers.sql"), &[self.owner])? {
            if let Some(table) = self.tables.get_mut(&table) {
                table.triggers.push((TableName::qualified(owner, name), status == "ENABLED"));
            }
        }
        Ok(())
    }

    /// Notes each table's segments, and gives the objects that are no such table.
    fn read_objects(&mut self) -> Result<Vec<(TableName, String)>> {
        let mut others = BTreeMap::new();
        for [name, kind, segment] in self.db.texts(include_str!("objects.sql"), &[self.owner])? {
            match (self.tables.get_mut(&name), kind.as_str()) {
                (Some(table), _) => table.segments.extend(segment.parse::<u64>().ok()),
                _ if is_ours(&name) || name.starts_with("BIN$") || name.starts_with("SYS_") => {}
                // A materialized view is listed as a table too.
                _ if kind.starts_with("TABLE") => _ = others.entry(name).or_insert("special table".to_owned()),
                _ => _ = others.insert(name, kind.to_lowercase()),
            }
        }
        Ok(others.into_iter().map(|(name, kind)| (TableName::qualified(self.owner, name), kind)).collect())
    }
}

/// Oracle lists NOT NULL as a check, too.
fn is_not_null(table: &TableDef, condition: &str) -> bool {
    let column = condition.strip_prefix('"').and_then(|rest| rest.strip_suffix("\" IS NOT NULL"));
    column.and_then(|name| table.column(name)).is_some_and(|column| !column.nullable)
}
