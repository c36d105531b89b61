//! The target's name for each table and column.

use std::collections::{HashMap, HashSet};

use dbsubset_model::{Case, Catalogue, NameError, Naming, Table, TableId, TableName};
use itertools::Itertools;

use super::{Mapping, Terms};
use crate::backend::free_name;
use crate::{Error, Result};

/// `EMP` in a database that folds names up is `emp` in one that folds them down. A name in mixed case stays.
pub(super) fn fold(source: &Naming, target: &Naming) -> Option<fn(&str) -> String> {
    match (source.case, target.case) {
        (Case::Upper, Case::Lower) => {
            Some(|name| if has(name, u8::is_ascii_lowercase) { name.into() } else { name.to_ascii_lowercase() })
        }
        (Case::Lower, Case::Upper) => {
            Some(|name| if has(name, u8::is_ascii_uppercase) { name.into() } else { name.to_ascii_uppercase() })
        }
        (Case::Ignored, Case::Upper) => Some(str::to_ascii_uppercase),
        _ => None,
    }
}

fn has(name: &str, test: fn(&u8) -> bool) -> bool {
    name.as_bytes().iter().any(test)
}

/// The stored names of schemas that are mapped as a person writes them. `target` is how the target reads names.
pub(crate) fn resolve_schemas(
    source: &Catalogue,
    target: &Naming,
    written: &[(String, String)],
) -> Result<Vec<(String, String)>> {
    let own = source.tables().filter_map(|(_, table)| table.name.schema.as_ref());
    let known = own.chain(&source.naming().search_path).chain(&source.schemas).unique().collect_vec();
    let resolve = |(from, to): &(String, String)| {
        let stored = source.naming().stored(from);
        match known.contains(&&stored) {
            true => Ok((stored, target.stored(to))),
            false => Err(NameError::unknown("schema", from, known.iter().map(|it| source.naming().write(it)))),
        }
    };
    let schemas: Vec<(String, String)> = written.iter().map(resolve).try_collect()?;
    match schemas.iter().map(|(from, _)| from).duplicates().next() {
        Some(twice) => Err(Error::invalid(format!("the schema {twice} is mapped twice")).advise("Map it once.")),
        None => Ok(schemas),
    }
}

impl Mapping {
    pub(super) fn folded(&self, name: &str) -> String {
        self.fold.map_or_else(|| name.to_owned(), |fold| fold(name))
    }

    pub(super) fn table_names(&self, target: Terms) -> Result<Vec<Option<TableName>>> {
        if let Some((_, to)) =
            self.schemas.iter().find(|(_, to)| target.is_source && self.schemas.iter().any(|it| it.0 == *to))
        {
            return Err(Error::refused(format!("it is the source, and the schema {to} would be both read and loaded"))
                .advise("Map to another schema."));
        }
        let source = self.catalogue();
        let own = source.tables().map(|(id, table)| self.table_name(id, table, target));
        let mut names: Vec<Option<TableName>> = own.try_collect()?;
        let key = |name: &TableName| (name.schema.clone(), target.catalogue.naming().canonical(&name.name));
        if !target.capabilities.is_alike {
            // Tables that the source tells apart by schema or by case must not become one.
            let mut taken: HashMap<_, HashSet<String>> = HashMap::new();
            let is_away =
                |id: &TableId| source[*id].name.schema.iter().any(|it| Some(it) != source.naming().search_path.first());
            for id in source.tables().map(|(id, _)| id).sorted_by_key(is_away) {
                let Some(name) = names[id.0].as_mut().filter(|_| !self.is_renamed(id)) else { continue };
                let taken = taken.entry(name.schema.clone()).or_default();
                let schema =
                    source[id].name.schema.iter().filter(|_| is_away(&id) && taken.contains(&name.name.to_lowercase()));
                name.name = free_name(&schema.map(|it| self.folded(it)).chain([name.name.clone()]).join("_"), taken);
            }
            let by_lower_case =
                target.catalogue.tables().map(|(_, it)| (lower_case(&it.name), &it.name)).into_group_map();
            for name in names.iter_mut().flatten().filter(|name| target.catalogue.find(name).is_none()) {
                if let Some(&[only]) = by_lower_case.get(&lower_case(name)).map(Vec::as_slice) {
                    name.clone_from(only);
                }
            }
        }
        match names.iter().flatten().duplicates_by(|name| key(name)).next() {
            Some(name) => Err(Error::invalid(format!("two tables of the source would both go to {name}"))
                .advise("Rename one, or leave its schema out.")),
            None => Ok(names),
        }
    }

    fn is_renamed(&self, table: TableId) -> bool {
        self.edits.get(&table).is_some_and(|edits| edits.table.is_some())
    }

    fn table_name(&self, id: TableId, table: &Table, target: Terms) -> Result<Option<TableName>> {
        let home = self.catalogue().naming().search_path.first();
        let own = table.name.schema.as_ref().or(home);
        let schema = match self.schemas.iter().find(|(from, _)| Some(from) == own) {
            Some((_, to)) if target.home.is_some() => Some(to.clone()),
            Some(_) => return Err(Error::invalid("it has no schemas to map to").advise("Leave `--map-schema` out.")),
            None if target.is_source => return Ok(None),
            None if target.capabilities.is_alike => table.name.schema.clone(),
            None if own == home => target.home.map(str::to_owned),
            None => target.home.and(own).map(|schema| self.folded(schema)),
        };
        let Some(written) = self.edits.get(&id).and_then(|edits| edits.table.as_ref()) else {
            return Ok(Some(TableName { schema, name: self.folded(&table.name.name) }));
        };
        // A name without a schema stays in the one that the table would have gone to.
        let beside = TableName { schema, name: self.naming.stored(written) };
        if target.catalogue.find(&beside).is_some() {
            return Ok(Some(beside));
        }
        if target.catalogue.tables().len() == 0 {
            let parts = target.catalogue.split_dotted(written).ok().filter(|_| target.home.is_some());
            return Ok(Some(parts.map_or(beside, |(schema, name)| {
                TableName::qualified(self.naming.stored(schema), self.naming.stored(name))
            })));
        }
        let name = target.catalogue.name(target.catalogue.resolve(written)?.table);
        match target.is_source && !self.schemas.iter().any(|(_, to)| name.schema.as_ref() == Some(to)) {
            true => {
                Err(Error::refused(format!("it is the source, and {name} is in no schema that another is mapped to")))
            }
            false => Ok(Some(name.clone())),
        }
    }
}

fn lower_case(name: &TableName) -> (Option<String>, String) {
    (name.schema.as_deref().map(str::to_lowercase), name.name.to_lowercase())
}
