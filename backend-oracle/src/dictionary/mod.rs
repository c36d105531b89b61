//! The definitions that Oracle's data dictionary holds.

mod catalogue;
mod read;

use dbsubset_engine::backend::{KeyAction, KeyTiming};
use dbsubset_model::TableName;

use crate::types::DataType;

pub(crate) const JOURNAL: &str = "DBSUBSET_JOURNAL";
pub(crate) const LOCK: &str = "DBSUBSET_LOCK";

/// What some schemas hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dictionary {
    /// In the order of the catalogue's.
    pub(crate) tables: Vec<TableDef>,
    /// Those of identity columns too.
    pub(crate) sequences: Vec<Sequence>,
    /// Whatever else has a name that a table could have, with its kind in lower case.
    pub(crate) others: Vec<(TableName, String)>,
}

pub(crate) fn owner(name: &TableName) -> &str {
    name.schema.as_deref().unwrap_or_default()
}

#[derive(Clone, Debug)]
pub(crate) struct TableDef {
    pub(crate) name: TableName,
    pub(crate) columns: Vec<ColumnDef>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) indexes: Vec<IndexDef>,
    /// Each with whether it is enabled.
    pub(crate) triggers: Vec<(TableName, bool)>,
    pub(crate) is_index_organized: bool,
    pub(crate) is_partitioned: bool,
    /// The foreign key by which it is partitioned.
    pub(crate) partitioning_key: Option<String>,
    /// A policy that may hide rows from a query.
    pub(crate) policy: Option<String>,
    /// The data object numbers in its ROWIDs, in ascending order.
    pub(crate) segments: Vec<u64>,
    /// The optimizer's statistics: the rows, and the bytes in each.
    pub(crate) statistics: Option<(u64, u64)>,
}

impl TableDef {
    pub(crate) fn new(name: TableName) -> Self {
        Self {
            name,
            columns: Vec::new(),
            constraints: Vec::new(),
            indexes: Vec::new(),
            triggers: Vec::new(),
            is_index_organized: false,
            is_partitioned: false,
            partitioning_key: None,
            policy: None,
            segments: Vec::new(),
            statistics: None,
        }
    }

    pub(crate) fn column(&self, name: &str) -> Option<&ColumnDef> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The positions of some columns, unless one of them is the server's own.
    pub(crate) fn positions(&self, names: &[String]) -> Option<Vec<usize>> {
        names.iter().map(|name| self.columns.iter().position(|column| column.name == *name)).collect()
    }

    pub(crate) fn primary_key(&self) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.rule == Rule::Primary)
    }

    pub(crate) fn foreign_keys(&self) -> impl Iterator<Item = (&Constraint, &Parent)> {
        self.constraints.iter().filter_map(|it| if let Rule::References(to) = &it.rule { Some((it, to)) } else { None })
    }

    pub(crate) fn backs_a_key(&self, index: &IndexDef) -> bool {
        self.constraints.iter().any(|constraint| constraint.index.as_ref() == Some(&index.name.name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnDef {
    pub(crate) name: String,
    pub(crate) data_type: DataType,
    /// Whether its type was made by CREATE TYPE.
    pub(crate) has_user_type: bool,
    pub(crate) nullable: bool,
    pub(crate) is_invisible: bool,
    pub(crate) supply: Supply,
}

impl ColumnDef {
    pub(crate) fn new(name: impl Into<String>, data_type: DataType) -> Self {
        let name = name.into();
        Self { name, data_type, has_user_type: false, nullable: true, is_invisible: false, supply: Supply::Nothing }
    }

    /// The sequence that gives it its values. `schema` is its table's.
    pub(crate) fn sequence(&self, schema: &str) -> Option<TableName> {
        match &self.supply {
            Supply::Identity { sequence, .. } => Some(TableName::qualified(schema, sequence)),
            // Oracle stores such a default in this one spelling, however it was written.
            Supply::Default { sql, .. } => {
                let (schema, name) = sql.strip_prefix('"')?.strip_suffix("\".\"NEXTVAL\"")?.split_once("\".\"")?;
                (!schema.contains('"') && !name.contains('"')).then(|| TableName::qualified(schema, name))
            }
            _ => None,
        }
    }
}

/// Where a column's value comes from, if not from the row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Supply {
    Nothing,
    Default { sql: String, on_null: bool },
    Identity { mode: &'static str, sequence: String },
    Virtual(String),
}

/// The modes of an identity, as they stand after GENERATED.
pub(crate) const ALWAYS: &str = "ALWAYS";
pub(crate) const BY_DEFAULT: &str = "BY DEFAULT";
pub(crate) const BY_DEFAULT_ON_NULL: &str = "BY DEFAULT ON NULL";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Constraint {
    pub(crate) name: String,
    /// Whether a person chose the name. One that Oracle made up may be taken in another database.
    pub(crate) is_named: bool,
    pub(crate) rule: Rule,
    pub(crate) columns: Vec<String>,
    pub(crate) is_enabled: bool,
    pub(crate) is_validated: bool,
    pub(crate) is_relied_on: bool,
    pub(crate) timing: KeyTiming,
    /// The index that enforces it.
    pub(crate) index: Option<String>,
}

impl Constraint {
    pub(crate) fn new(name: impl Into<String>, rule: Rule, columns: Vec<String>) -> Self {
        Self {
            name: name.into(),
            is_named: true,
            rule,
            columns,
            is_enabled: true,
            is_validated: true,
            is_relied_on: false,
            timing: KeyTiming::Immediate,
            index: None,
        }
    }

    /// Whether Oracle vouches that every row meets it.
    pub(crate) fn holds(&self) -> bool {
        self.is_enabled && self.is_validated
    }

    pub(crate) fn is_deferrable(&self) -> bool {
        self.timing != KeyTiming::Immediate
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    Primary,
    Unique,
    Check(String),
    References(Parent),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parent {
    /// If the user may not see the table, the name of its key stands in for its own.
    pub(crate) table: TableName,
    /// None, if the user may not see them.
    pub(crate) columns: Vec<String>,
    pub(crate) on_delete: KeyAction,
}

#[derive(Clone, Debug)]
pub(crate) struct IndexDef {
    pub(crate) name: TableName,
    /// Such as NORMAL, BITMAP or FUNCTION-BASED NORMAL.
    pub(crate) kind: String,
    pub(crate) is_unique: bool,
    /// VALID, UNUSABLE, or N/A if it is partitioned.
    pub(crate) status: String,
    pub(crate) columns: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Sequence {
    pub(crate) name: TableName,
    pub(crate) min: i128,
    pub(crate) max: i128,
    pub(crate) step: i128,
    pub(crate) cache: i128,
    /// The first value that no instance has cached.
    pub(crate) next: i128,
    pub(crate) cycles: bool,
}

impl Sequence {
    pub(crate) fn is_of_identity(&self) -> bool {
        self.name.name.starts_with("ISEQ$$_")
    }
}

impl Dictionary {
    pub(crate) fn sequence(&self, name: &TableName) -> Option<&Sequence> {
        self.sequences.iter().find(|sequence| sequence.name == *name)
    }

    /// What is neither a table nor a key, a plain index or a sequence, each as a few words.
    pub(crate) fn extras(&self) -> Vec<String> {
        let mut extras: Vec<_> = self.others.iter().map(|(name, kind)| format!("{kind} {name}")).collect();
        for table @ TableDef { name, .. } in &self.tables {
            extras.extend(table.is_partitioned.then(|| format!("the partitioning of {name}")));
            extras.extend(table.triggers.iter().map(|(trigger, _)| format!("trigger {} on {name}", trigger.name)));
            let special = table.indexes.iter().filter(|index| !index.is_plain() && !table.backs_a_key(index));
            extras.extend(special.map(|index| format!("index {} on {name}", index.name.name)));
        }
        extras
    }
}

impl IndexDef {
    /// Whether it is over the columns themselves.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.kind.as_str(), "NORMAL" | "NORMAL/REV" | "BITMAP" | "IOT - TOP")
    }
}
