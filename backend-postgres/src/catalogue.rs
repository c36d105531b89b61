//! Reads a database's tables and keys, in one round trip whatever their number.

use std::collections::HashMap;
use std::ops::Range;

use dbsubset_engine::Result;
use dbsubset_engine::backend::{BACKUP_TABLE_PREFIX, WORK_TABLE_PREFIX};
use dbsubset_model::{
    Case, Catalogue, Column, DanglingKey, ForeignKey, KeyEnd, Naming, Partition, Relation, SchemaScope, Table, TableId,
    TableName,
};
use itertools::Itertools;
use serde::Deserialize;

use crate::indexes::{IndexRow, Lookup, add_index, lookup};
use crate::session::{Answers, json};
use crate::types::{OID_TYPE, Oid, TypeRow, Types};
use crate::{capacity, ids};

pub(crate) const JOURNAL: &str = "dbsubset_journal";

#[derive(Deserialize)]
pub(crate) struct Server {
    pub(crate) version: u32,
    pub(crate) standby: bool,
    /// Equal for two reads of a primary only if nothing was committed between them.
    pub(crate) moment: String,
    search_path: Vec<String>,
    pub(crate) path_setting: String,
    pub(crate) schemas: Vec<String>,
}

/// A row of `pg_class`.
#[derive(Clone, Deserialize)]
pub(crate) struct Class {
    pub(crate) oid: Oid,
    pub(crate) schema: String,
    pub(crate) name: String,
    pub(crate) kind: char,
    parent: Option<Oid>,
    inherits: Vec<Oid>,
    pub(crate) bound: Option<String>,
    pub(crate) readable: bool,
    writable: bool,
    pub(crate) owned: bool,
    pub(crate) hides_rows: bool,
    pub(crate) forces_security: bool,
    unlogged: bool,
    pub(crate) populated: bool,
    stored_elsewhere: bool,
    pub(crate) analyzed_rows: u64,
}

impl Class {
    pub(crate) fn is_backup(&self) -> bool {
        self.name.starts_with(BACKUP_TABLE_PREFIX)
    }

    pub(crate) fn table_name(&self) -> TableName {
        TableName::qualified(&self.schema, &self.name)
    }
}

#[derive(Deserialize)]
struct ColumnRow {
    relation: Oid,
    name: String,
    spelling: String,
    type_oid: Oid,
    modifier: i32,
    not_null: bool,
    has_default: bool,
    generation: Option<String>,
    always_counted: bool,
    collates_loosely: bool,
}

/// One side of a key's column, as its operator takes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Operand {
    pub(crate) type_oid: Oid,
    pub(crate) cast: Option<String>,
    /// Set where the two sides differ, and this side's collation gives the key's result.
    pub(crate) collation: Option<String>,
}

/// How one column of a key is compared.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Comparison {
    pub(crate) operator: String,
    pub(crate) hashable: bool,
    pub(crate) parent_side: Operand,
    pub(crate) child_side: Operand,
}

#[derive(Deserialize)]
struct KeyRow {
    oid: Oid,
    name: String,
    child: Oid,
    parent: Oid,
    valid: bool,
    parent_name: (String, String),
    child_column: String,
    parent_column: String,
    #[serde(flatten)]
    comparison: Comparison,
}

/// What the neutral catalogue does not say of a table.
pub(crate) struct Layout {
    pub(crate) class: Class,
    /// Each partition, and the positions in `leaves` of those below it.
    pub(crate) partitions: Vec<(Class, Range<usize>)>,
    /// The relations that store rows: the table itself, or its lowest partitions, depth first.
    pub(crate) leaves: Vec<Class>,
    pub(crate) leaf_positions: HashMap<Oid, usize>,
    /// By leaf.
    pub(crate) lookups: Vec<Vec<Lookup>>,
    /// By column: the type under any domains, and its [`Types::wire`].
    pub(crate) types: Vec<(Oid, Option<Oid>)>,
    /// By column: its [`Types::labels`].
    pub(crate) labels: Vec<Vec<String>>,
    /// The columns that are GENERATED ALWAYS AS IDENTITY, which no UPDATE may set.
    pub(crate) always_counted: Vec<String>,
}

impl Layout {
    pub(crate) fn is_partitioned(&self) -> bool {
        self.class.kind == 'p'
    }

    pub(crate) fn leaf_range(&self, relation: Relation) -> Range<usize> {
        relation.partition.map_or(0..self.leaves.len(), |at| self.partitions[at].1.clone())
    }

    /// The columns that may name large objects.
    pub(crate) fn oid_columns(&self) -> impl Iterator<Item = usize> {
        self.types.iter().positions(|(base, _)| *base == OID_TYPE)
    }

    pub(crate) fn family(&self) -> impl Iterator<Item = &Class> {
        [&self.class].into_iter().chain(self.partitions.iter().map(|(class, _)| class))
    }

    fn add_partitions(&mut self, parent: &Class, children: &HashMap<Oid, Vec<&Class>>) {
        if parent.kind != 'p' {
            self.leaf_positions.insert(parent.oid, self.leaves.len());
            self.leaves.push(parent.clone());
        }
        for &child in children.get(&parent.oid).into_iter().flatten() {
            let (at, first) = (self.partitions.len(), self.leaves.len());
            self.partitions.push((child.clone(), first..first));
            self.add_partitions(child, children);
            self.partitions[at].1.end = self.leaves.len();
        }
    }

    fn obstacle(&self, role: Role, standby: bool) -> Option<String> {
        let class = &self.class;
        let leaf = |test: fn(&Class) -> bool| self.leaves.iter().find(|leaf| test(leaf)).map(Class::table_name);
        Some(match (role, leaf(|it| it.kind == 'f'), leaf(|it| it.stored_elsewhere)) {
            (_, Some(leaf), _) => {
                format!("its partition {leaf} is a foreign table, whose rows are not in this database")
            }
            (Role::Source, _, Some(leaf)) => {
                format!("{leaf} is a hypertable or has its own storage, so its rows have no usable ctid")
            }
            _ if !class.readable => {
                "this role may not read it; grant it SELECT on the whole table, and USAGE on the schema".to_owned()
            }
            (Role::Source, ..) if class.hides_rows => {
                "row security hides rows of it from this role; use a role with BYPASSRLS".to_owned()
            }
            (Role::Source, ..) if standby && leaf(|it| it.unlogged).is_some() => {
                "it is unlogged, so a standby cannot read it".to_owned()
            }
            (Role::Target, ..) if !class.owned && (class.hides_rows || !class.writable) => {
                "this role may not load it; connect as its owner".to_owned()
            }
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Source,
    Target,
}

pub(crate) struct Schema {
    pub(crate) server: Server,
    pub(crate) catalogue: Catalogue,
    pub(crate) layouts: Vec<Layout>,
    /// By key.
    pub(crate) comparisons: Vec<Vec<Comparison>>,
    /// Every key that starts in the catalogue, by its oid: its child, its parent's table, and whether it is valid.
    pub(crate) keys: HashMap<Oid, (KeyEnd, TableName, bool)>,
    pub(crate) relations: HashMap<Oid, Relation>,
    /// Tables, sequences and materialized views of all schemas, but not those of extensions.
    pub(crate) classes: Vec<Class>,
}

pub(crate) fn naming(search_path: Vec<String>) -> Naming {
    Naming { case: Case::Lower, search_path }
}

impl Schema {
    /// The queries that [`Schema::parse`] reads. They clear `search_path` for the rest of their transaction.
    pub(crate) fn queries() -> String {
        let queries = [
            include_str!("sql/relations.sql"),
            include_str!("sql/columns.sql"),
            include_str!("sql/types.sql"),
            include_str!("sql/indexes.sql"),
            include_str!("sql/keys.sql"),
        ];
        format!(
            "{} SET LOCAL search_path = ''; SET LOCAL timezone = 'UTC'; {}",
            json(include_str!("sql/server.sql")),
            queries.map(json).concat()
        )
    }

    pub(crate) fn parse(answers: &mut Answers, scope: &SchemaScope, role: Role) -> Result<Self> {
        let (server, classes) = (answers.one::<Server>()?, answers.many::<Class>()?);
        let mut columns = answers.many::<ColumnRow>()?.into_iter().into_group_map_by(|column| column.relation);
        let types = Types(answers.many::<TypeRow>()?.into_iter().map(|row| (row.oid, row)).collect());
        let indexes = answers.many::<IndexRow>()?.into_iter().into_group_map_by(|index| index.relation);
        let naming = naming(server.search_path.clone());
        let children = classes.iter().filter_map(|class| Some((class.parent?, class))).into_group_map();
        let is_table = |class: &&Class| {
            "rp".contains(class.kind)
                && class.parent.is_none()
                && class.name != JOURNAL
                && !class.name.starts_with(WORK_TABLE_PREFIX)
                && !class.is_backup()
        };

        let (mut tables, mut layouts) = (Vec::new(), Vec::new());
        for class in classes.iter().filter(is_table).filter(|class| scope.admits(&naming, &class.schema)) {
            let rows = columns.remove(&class.oid).unwrap_or_default();
            let mut layout = Layout {
                class: class.clone(),
                partitions: Vec::new(),
                leaves: Vec::new(),
                leaf_positions: HashMap::new(),
                lookups: Vec::new(),
                always_counted: rows.iter().filter(|row| row.always_counted).map(|row| row.name.clone()).collect(),
                labels: rows.iter().map(|row| types.labels(row.type_oid)).collect(),
                types: rows.iter().map(|row| (types.base(row.type_oid, -1).0, types.wire(row.type_oid))).collect(),
            };
            layout.add_partitions(class, &children);
            let generations =
                rows.iter().enumerate().filter_map(|(at, row)| Some((at, row.generation.clone()?))).collect_vec();
            let mut table =
                Table::new(class.table_name(), rows.into_iter().map(|row| column(row, &types, role)).collect());
            let partition = |(class, leaves): &(Class, Range<usize>)| Partition {
                name: class.table_name(),
                ids: ids::of_leaves(leaves),
            };
            table.partitions = layout.partitions.iter().map(partition).collect();
            table.inherits = class
                .inherits
                .iter()
                .filter_map(|oid| classes.iter().find(|it| it.oid == *oid))
                .map(Class::table_name)
                .collect();
            table.obstacle = layout.obstacle(role, server.standby);
            let of = |class: &Class| indexes.get(&class.oid).map_or(&[][..], Vec::as_slice);
            layout.lookups =
                layout.leaves.iter().map(|leaf| of(leaf).iter().map(|index| lookup(index, &table)).collect()).collect();
            of(class).iter().for_each(|index| add_index(index, &mut table));
            let of_partitions = layout.partitions.iter().flat_map(|(class, _)| of(class));
            table.unique_expressions.extend(of_partitions.flat_map(IndexRow::kept_apart).unique());
            let unique = generations.into_iter().filter(|(at, _)| table.keeps_apart(*at, None)).collect_vec();
            table.unique_expressions.extend(unique.into_iter().map(|(_, sql)| sql));
            tables.push(table);
            layouts.push(layout);
        }
        let mut catalogue = Catalogue::new(naming, tables);
        catalogue.schemas.clone_from(&server.schemas);
        let oid = |it: Relation| {
            it.partition.map_or(&layouts[it.table.0].class, |at| &layouts[it.table.0].partitions[at].0).oid
        };
        let relations = catalogue.relations().map(|relation| (oid(relation), relation)).collect();
        let mut schema =
            Self { server, catalogue, layouts, comparisons: Vec::new(), keys: HashMap::new(), relations, classes };
        answers.many::<KeyRow>()?.chunk_by(|a, b| a.oid == b.oid).for_each(|parts| schema.add_key(parts));
        Ok(schema)
    }

    fn add_key(&mut self, parts: &[KeyRow]) {
        let first = &parts[0];
        let end = |oid, name: fn(&KeyRow) -> &str| {
            let relation = *self.relations.get(&oid)?;
            let columns = parts
                .iter()
                .map(|part| self.catalogue.find_column(relation.table, name(part)))
                .collect::<Option<_>>()?;
            Some(KeyEnd { relation, columns })
        };
        let Some(child) = end(first.child, |part| &part.child_column) else { return };
        let parent = end(first.parent, |part| &part.parent_column);
        let outside = || TableName::qualified(&first.parent_name.0, &first.parent_name.1);
        let parent_name = parent.as_ref().map_or_else(outside, |parent| self.catalogue[parent.table()].name.clone());
        self.keys.insert(first.oid, (child.clone(), parent_name.clone(), first.valid));
        match parent {
            Some(parent) => {
                self.catalogue.add_key(ForeignKey { name: first.name.clone(), child, parent, not_valid: !first.valid });
                self.comparisons.push(parts.iter().map(|part| part.comparison.clone()).collect());
            }
            None => self.catalogue.add_dangling_key(DanglingKey { child, parent: parent_name }),
        }
    }

    pub(crate) fn layout(&self, table: TableId) -> &Layout {
        &self.layouts[table.0]
    }

    /// The name of the table that a table or partition belongs to.
    pub(crate) fn table_of(&self, oid: Oid) -> Option<&TableName> {
        Some(&self.catalogue[self.relations.get(&oid)?.table].name)
    }
}

fn column(row: ColumnRow, types: &Types, role: Role) -> Column {
    let mut column = Column::new(row.name, types.neutral(row.type_oid, row.modifier), row.spelling);
    (column.nullable, column.has_default, column.generated) =
        (!row.not_null, row.has_default, row.generation.is_some());
    column.is_enumerated = types.is_enum(row.type_oid);
    let base = types.base_name(row.type_oid);
    (column.derived, column.ignores_case, column.ignores_padding) =
        (base == "tsvector", base == "citext" || row.collates_loosely, base == "bpchar");
    if role == Role::Target {
        column.text_test = capacity::test(types, row.type_oid, row.modifier);
    }
    column
}
