//! Draws up the schema for an empty target of another kind than its source.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use dbsubset_model::{Column, ColumnType, ForeignKey, KeyEnd, KeyId, Scheduler, Table, TableId};
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::fit::Fit;
use super::{Field, Mapping, infer};
use crate::backend::{ColumnDefault, Design, Details, IndexDesign, KeyDesign, KeyFacts, TableDesign, free_name};
use crate::event::Progress;
use crate::extract::{Extraction, Sources};
use crate::{Notice, Result};

/// Leaves room for a number within the shortest limit that a database has.
const NAME_BYTES: usize = 56;

pub(crate) struct Draft {
    pub(crate) design: Design,
    /// The fields of each of its tables.
    pub(crate) fields: HashMap<TableId, Vec<Field>>,
    /// What it lacks of the source's schema.
    pub(crate) lost: Vec<Notice>,
}

struct Drafter<'a> {
    mapping: &'a Mapping,
    details: Details,
    /// The fields of each table that is created.
    fields: HashMap<TableId, Vec<Field>>,
    /// Names in lower case. Tables, indexes and keys may share one name space.
    taken: HashSet<String>,
    /// What is left out, by reason.
    lost: Vec<(&'static str, String)>,
}

impl Mapping {
    pub(crate) async fn design(
        &self,
        sources: &Sources,
        feed: usize,
        extraction: &Extraction,
        scheduler: &Scheduler,
        progress: &Progress,
    ) -> Result<Draft> {
        let (source, details) = (self.catalogue(), self.source.details().await?);
        let (tables, unreadable): (Vec<_>, Vec<_>) =
            source.tables().partition(|(_, it)| it.obstacle.is_none() && !it.columns.is_empty());
        let infer = |&(table, _): &(TableId, &Table)| {
            let node = sources.node(feed, table);
            scheduler.operation(infer::types(sources, node, &extraction.tables[node].rows, &details, self, progress))
        };
        let mut types: HashMap<_, _> =
            try_join_all(tables.iter().map(infer).collect_vec()).await?.into_iter().flatten().collect();
        for (_, ForeignKey { child, parent, .. }) in source.keys() {
            for (&ours, &theirs) in child.columns.iter().zip(&parent.columns) {
                let declared = &source[parent.table()].columns[theirs].neutral_type;
                let kind = types.get(&(parent.table(), theirs)).unwrap_or(declared).clone();
                if let ColumnType::Any { .. } = source[child.table()].columns[ours].neutral_type {
                    types.entry((child.table(), ours)).or_insert(kind);
                }
            }
        }
        let typed = |table: TableId, mut field: Field| {
            field.column.neutral_type =
                match field.origin.and_then(|at| types.get(&(table, at))).unwrap_or(&field.column.neutral_type) {
                    ColumnType::Any { .. } => ColumnType::Text { length: None },
                    kind => kind.clone(),
                };
            field.column.native_type = field.column.neutral_type.to_string();
            field.column.nullable &= !field.origin.is_some_and(|at| source[table].primary_key.contains(&at));
            field
        };
        let fields =
            tables.iter().map(|&(id, _)| (id, self.fields(id).into_iter().map(|it| typed(id, it)).collect())).collect();
        let taken = self.names.iter().flatten().map(|name| name.name.to_lowercase()).collect();
        let lost = unreadable
            .iter()
            .map(|(id, _)| ("it cannot be read, or has no columns", format!("table {}", source.label(*id))));
        let mut drafter = Drafter { mapping: self, fields, taken, lost: lost.collect(), details };
        let mut keys = source.keys().map(|(id, key)| (key.child.table(), (id, key))).into_group_map();
        let tables = tables
            .into_iter()
            .filter_map(|(id, table)| drafter.table(id, table, keys.remove(&id).unwrap_or_default()))
            .collect();
        drafter.lost.extend(drafter.details.unportable.iter().map(|object| (UNPORTABLE, object.clone())));
        // One line for each kind, however many there are of it.
        let kinds = drafter
            .lost
            .into_iter()
            .map(|(reason, it)| ((reason, it.split(' ').next().map(str::to_owned)), it))
            .into_group_map();
        let lost = kinds
            .into_iter()
            .sorted()
            .map(|((reason, _), objects)| Notice::LeftOut { object: objects.join(", "), reason: reason.to_owned() });
        Ok(Draft { design: Design { tables }, fields: drafter.fields, lost: lost.collect() })
    }
}

const UNPORTABLE: &str = "only the source's kind of database can have it";

/// The default, if the column's type can hold what it gives.
fn fitted(mut default: ColumnDefault, column: &Column) -> Option<ColumnDefault> {
    use ColumnDefault::{Now, Serial, TimeOfDay, Today};
    use ColumnType as Type;
    let fits = match (&mut default, &column.neutral_type) {
        (ColumnDefault::Value(value), _) => Fit::new(&Type::Other, column).apply(value).is_ok(),
        (Serial, _)
        | (Now | Today | TimeOfDay, Type::Text { .. })
        | (Now | Today, Type::Date | Type::Timestamp { .. })
        | (Now | TimeOfDay, Type::Time) => true,
        _ => false,
    };
    fits.then_some(default)
}

impl Drafter<'_> {
    fn free_name(&mut self, wanted: &str) -> String {
        free_name(&self.mapping.folded(&wanted[..wanted.floor_char_boundary(NAME_BYTES)]), &mut self.taken)
    }

    fn fields_of(&self, table: TableId, columns: &[usize]) -> Option<Vec<&Field>> {
        columns.iter().map(|&at| self.fields.get(&table)?.iter().find(|field| field.origin == Some(at))).collect()
    }

    fn names(&self, table: TableId, columns: &[usize]) -> Option<Vec<String>> {
        Some(self.fields_of(table, columns)?.iter().map(|field| field.column.name.clone()).collect())
    }

    fn table(&mut self, id: TableId, table: &Table, keys: Vec<(KeyId, &ForeignKey)>) -> Option<TableDesign> {
        let (name, label) = (self.mapping.name(id)?.clone(), self.mapping.catalogue().label(id));
        let mut columns = Vec::new();
        for field in &self.fields[&id] {
            let own = field.origin.and_then(|at| self.details.defaults.get(&(id, at)));
            let default = own.and_then(|default| fitted(default.clone(), &field.column));
            if field.column.generated || field.column.has_default && default.is_none() {
                let what = if field.column.generated { "formula" } else { "default" };
                self.lost.push((UNPORTABLE, format!("{what} of {label}.{}", field.column.name)));
            }
            columns.push((field.column.clone(), default.filter(|_| !field.column.generated)));
        }
        let mut indexes = Vec::new();
        let others = table.indexes.iter().sorted_by_key(|index| !index.unique).unique_by(|index| &index.columns);
        for index in others.filter(|index| index.columns != table.primary_key) {
            if let Some(columns) = self.names(id, &index.columns) {
                // A database that names an index itself may keep others from using such a name.
                let own = Some(index.name.clone()).filter(|it| !it.contains("autoindex"));
                let name = self.free_name(&own.unwrap_or_else(|| format!("{}_{}_key", name.name, columns.join("_"))));
                indexes.push(IndexDesign { name, columns, unique: index.unique });
            }
        }
        let mut designed = Vec::new();
        for (key_id, key) in keys {
            match self.key(key_id, key) {
                Some(key) => designed.push(key),
                None => self.lost.push((
                    "it joins partitions, or columns of unlike types, or its parent is not unique",
                    format!("key {}", self.mapping.catalogue().key_label(&key.child)),
                )),
            }
        }
        let primary_key = self.names(id, &table.primary_key).unwrap_or_default();
        Some(TableDesign { name, columns, primary_key, indexes, keys: designed })
    }

    fn key(&mut self, id: KeyId, ForeignKey { name, child, parent, .. }: &ForeignKey) -> Option<KeyDesign> {
        let fields =
            |end: &KeyEnd| self.fields_of(end.table(), &end.columns).filter(|_| end.relation.partition.is_none());
        let is_comparable =
            |(ours, theirs): (&Field, &Field)| match (&ours.column.neutral_type, &theirs.column.neutral_type) {
                (ColumnType::Integer { .. }, ColumnType::Decimal { .. }) => true,
                // A target that keeps times as text would not find a day among moments.
                (ours @ (ColumnType::Date | ColumnType::Timestamp { .. }), theirs) => ours == theirs,
                (ours, theirs) => discriminant(ours) == discriminant(theirs) || self.mapping.capabilities.ignores_keys,
            };
        let table = &self.mapping.catalogue()[parent.table()];
        let mut unique = table.indexes.iter().filter(|it| it.unique).map(|it| &it.columns).chain([&table.primary_key]);
        if !fields(child)?.into_iter().zip(fields(parent)?).all(is_comparable)
            || !unique.any(|it| it.iter().sorted().eq(parent.columns.iter().sorted()))
        {
            return None;
        }
        let (columns, parent_columns) =
            (self.names(child.table(), &child.columns)?, self.names(parent.table(), &parent.columns)?);
        let [child, parent] = [child, parent].map(|end| self.mapping.name(end.table()).cloned());
        // Whether the source's rows meet it under the target's way of comparing is not known yet.
        let facts = KeyFacts { child: child?, columns, parent: parent?, valid: false };
        let wanted = if name.is_empty() {
            format!("{}_{}_fkey", facts.child.name, facts.columns.join("_"))
        } else {
            name.clone()
        };
        let rules = self.details.key_rules.get(&id).copied().unwrap_or_default();
        Some(KeyDesign { name: self.free_name(&wanted), facts, parent_columns, rules })
    }
}
