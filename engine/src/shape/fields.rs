//! What is read of a table, and the target's column for each value.

use std::collections::HashSet;
use std::sync::Arc;

use dbsubset_model::{Catalogue, Column, ColumnType, Table, TableId};
use itertools::Itertools;

use super::{Conversion, Mapping};
use crate::backend::{Output, free_name};
use crate::mask::Masks;
use crate::{Error, ErrorKind, Result};

/// One value of a row.
#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) output: Output,
    /// The source's column that it stands for, if it is not an added one.
    pub(crate) origin: Option<usize>,
    /// The type of what is read.
    pub(crate) given: ColumnType,
    /// The target's column.
    pub(crate) column: Column,
    /// Whether the user has written that column's name.
    is_named: bool,
}

impl Field {
    /// Fails if the user has given it a value, which would be lost.
    fn leave_to_target(&self) -> Result<()> {
        match self.output {
            Output::Column(_) => Ok(()),
            _ => Err(Error::invalid(format!(
                "it computes column {} itself, so that takes no other value",
                self.column.name
            ))
            .advise("Change the columns that it is computed from.")),
        }
    }
}

/// How the rows of one table are read and written.
pub(crate) struct Shape {
    pub(crate) fields: Vec<Field>,
    /// What is done to them on the way, if they cannot go as they are.
    pub(crate) conversion: Option<Arc<Conversion>>,
}

impl Shape {
    pub(crate) fn outputs(&self) -> Vec<Output> {
        self.fields.iter().map(|field| field.output.clone()).collect()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.column.name.clone()).collect()
    }

    /// The positions among the fields of the primary key of the target's table, if it has one and they hold it all.
    pub(crate) fn key(&self, target: &Table) -> Option<Vec<usize>> {
        let position =
            |&column: &usize| self.fields.iter().position(|it| it.column.name == target.columns[column].name);
        target.primary_key.iter().map(position).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
    }
}

impl Mapping {
    /// The fields that a table has after its transformations, each with the column that it would be made into.
    pub(super) fn fields(&self, table: TableId) -> Vec<Field> {
        let (edits, mut fields, mut taken) = (self.edits.get(&table), Vec::new(), HashSet::new());
        for (at, own) in self.catalogue()[table].columns.iter().enumerate() {
            if edits.is_some_and(|it| it.dropped.contains(&at)) || own.hidden && !self.capabilities.is_alike {
                continue;
            }
            let (renamed, replaced) = edits.map_or((None, None), |it| (it.renamed.get(&at), it.replaced.get(&at)));
            let mut column = own.clone();
            column.name = renamed.map_or_else(|| self.folded(&own.name), |name| self.naming.stored(name));
            if self.merges_cases && renamed.is_none() {
                column.name = free_name(&column.name, &mut taken);
            }
            let given = if replaced.is_some() { ColumnType::Other } else { own.neutral_type.clone() };
            let output = replaced.cloned().unwrap_or(Output::Column(at));
            fields.push(Field { output, origin: Some(at), given, column, is_named: renamed.is_some() });
        }
        fields.extend(edits.iter().flat_map(|edits| &edits.added).map(|(name, output)| Field {
            output: output.clone(),
            origin: None,
            given: ColumnType::Other,
            column: Column::new(self.naming.stored(name), ColumnType::Other, ""),
            is_named: true,
        }));
        fields
    }

    /// The fields for a like target's table that is made from the source's.
    pub(crate) fn copied(&self, table: TableId) -> Result<Vec<Field>> {
        let (computed, fields): (Vec<_>, Vec<_>) =
            self.fields(table).into_iter().partition(|field| field.column.generated);
        computed.iter().try_for_each(Field::leave_to_target).map(|()| fields)
    }

    /// The fields for a table of a prepared target. Columns match by name, in any order.
    pub(crate) fn matched(&self, table: TableId, catalogue: &Catalogue, twin: TableId) -> Result<Vec<Field>> {
        let (source, target, is_alike) = (self.catalogue(), &catalogue[twin].columns, self.capabilities.is_alike);
        let dotted = |name: &str| {
            shlex::try_quote(&format!("{}.{}", source.label(table), source.naming().write(name)))
                .unwrap_or_default()
                .into_owned()
        };
        let refuse = |message: String, remedy: String| {
            Err(Error::new(ErrorKind::Mismatch, message)
                .advise(format!("{remedy} Or bring the target's schema up to date.")))
        };
        let (mut fed, mut fields) = (vec![false; target.len()], Vec::new());
        for field in self.fields(table) {
            let (column, name) = (&field.column, &field.column.name);
            let own = dotted(field.origin.map_or(name, |at| &source[table].columns[at].name));
            let in_any_case = || target.iter().positions(|it| it.name.eq_ignore_ascii_case(name)).exactly_one().ok();
            let found = match field.is_named {
                true => Some(catalogue.resolve_column(twin, &self.naming.write(name))?),
                false => catalogue.find_column(twin, name).or_else(|| in_any_case().filter(|_| !is_alike)),
            };
            let Some(found) = found.filter(|&found| target[found].hidden == column.hidden) else {
                if column.hidden || column.generated {
                    continue;
                }
                return refuse(
                    format!("it has no column {name}"),
                    format!("Add `--drop-column {own}`, or `--rename-column {own} NAME`."),
                );
            };
            fed[found] = true;
            match &target[found] {
                other if other.generated && (column.generated || !is_alike) => field.leave_to_target()?,
                other if other.generated => {
                    return refuse(
                        format!("it generates column {name}, which the source stores"),
                        format!("Add `--drop-column {own}`."),
                    );
                }
                other if is_alike && matches!(field.output, Output::Column(_)) && !self.same_type(column, other) => {
                    let (theirs, ours) = (&other.native_type, &column.native_type);
                    let remedy = format!("Convert it with `--replace-value {own} EXPRESSION`.");
                    return refuse(format!("its column {name} is {theirs}, but the source's is {ours}"), remedy);
                }
                other => fields.push(Field { column: other.clone(), ..field }),
            }
        }
        let needs_value =
            |column: &Column| !(column.nullable || column.has_default || column.generated || column.hidden);
        match target.iter().zip(fed).find(|(column, fed)| !fed && needs_value(column)) {
            Some((Column { name, .. }, _)) => refuse(
                format!("its column {name} needs a value, and the source has no such column"),
                format!("Add `--add-column {} EXPRESSION`.", dotted(name)),
            ),
            None => Ok(fields),
        }
    }

    /// The table and the column of a prepared target that one of the source's goes to.
    pub(crate) fn twin<'t>(&self, table: TableId, column: usize, target: &'t Catalogue) -> Option<(&'t Table, usize)> {
        let twin = target.find(self.name(table)?)?.table;
        let field = self.matched(table, target, twin).ok()?.into_iter().find(|it| it.origin == Some(column))?;
        Some((&target[twin], target.find_column(twin, &field.column.name)?))
    }

    /// A type of a mapped schema stands for its namesake in the other.
    fn same_type(&self, source: &Column, target: &Column) -> bool {
        let spelling = |text: &str| text.to_lowercase().replace([' ', '"'], "");
        let is_moved = |(from, to): &(String, String)| {
            let rest = |column: &Column, schema| {
                spelling(&column.native_type).strip_prefix(&spelling(&format!("{schema}."))).map(str::to_owned)
            };
            rest(source, from).is_some_and(|name| Some(name) == rest(target, to))
        };
        source.native_type == target.native_type
            || spelling(&source.native_type) == spelling(&target.native_type)
            || self.schemas.iter().any(is_moved)
    }

    /// Joins fields with their masks, and with the checks that their values need.
    pub(crate) fn shape(&self, table: TableId, mut fields: Vec<Field>, masks: &Masks) -> Result<Shape> {
        if let Some(name) = fields.iter().map(|it| &it.column.name).duplicates().next() {
            return Err(Error::invalid(format!("its column {name} would get two values"))
                .advise("Drop one, or use `--replace-value`."));
        }
        let masked = masks.apply_to(self.catalogue(), table, &mut fields)?;
        let conversion = Conversion::new(self, table, &fields, masked);
        Ok(Shape { fields, conversion })
    }
}
