//! Keys whose parent table is named by a column, as Rails and Laravel make them.

use std::collections::HashMap;

use dbsubset_model::{Catalogue, KeyEnd, RuleLabel, TableId};
use itertools::Itertools;

use super::links::{Links, Test};
use super::{Node, Sources};
use crate::backend::{Direction, Link};
use crate::{Error, Result};

const MOST_TYPES: u64 = 1_000;

/// The names that each polymorphic key's type column holds.
pub(super) type TypeNames = HashMap<(Node, KeyEnd), Vec<String>>;

pub(super) async fn type_names(sources: &Sources, keys: &[(Node, KeyEnd)]) -> Result<TypeNames> {
    let mut found = TypeNames::new();
    for (node, key) in keys {
        let names = sources.readable(*node)?.distinct(key.relation, key.columns[0], MOST_TYPES + 1).await?;
        if names.len() as u64 > MOST_TYPES {
            let message =
                format!("{} holds more than {MOST_TYPES} type names", sources.catalogue(*node).key_label(key));
            return Err(Error::invalid(message).advise("Write the type column first, as table(type, id)."));
        }
        found.insert((*node, key.clone()), names.into_iter().filter(|name| !name.is_empty()).sorted().collect());
    }
    Ok(found)
}

/// A name with nothing left that spellings differ in.
pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The table of a class such as `Admin::User` or `App\Models\LineItem`: with its modules as a prefix, or else without.
fn table_for(catalogue: &Catalogue, name: &str, beside: TableId) -> Option<TableId> {
    let words =
        name.split([':', '\\', '/', '.']).filter(|word| !word.is_empty()).map(cruet::to_snake_case).collect_vec();
    let (last, modules) = words.split_last()?;
    let (stem, noun) = last.rsplit_once('_').unwrap_or(("", last));
    let endings = [format!("{stem}{}", cruet::to_plural(noun)), format!("{last}s"), format!("{last}es"), last.clone()];
    let prefixes = (0..=modules.len()).map(|skipped| modules[skipped..].concat()).collect_vec();
    prefixes.iter().cartesian_product(&endings).find_map(|(prefix, ending)| {
        let wanted = plain(&format!("{prefix}{ending}"));
        let tables = catalogue.tables().filter(|(_, table)| plain(&table.name.name) == wanted).collect_vec();
        let near = tables.iter().find(|(_, table)| table.name.schema == catalogue[beside].name.schema);
        near.or(tables.iter().exactly_one().ok()).map(|(id, _)| *id)
    })
}

impl Links {
    /// Adds a key with one parent for each of `names`. `stated` has the tables that the set gives to names itself.
    pub(super) fn add_polymorphic(
        &mut self,
        sources: &Sources,
        rule: RuleLabel,
        node: Node,
        key: KeyEnd,
        names: &[String],
        stated: &HashMap<&str, TableId>,
    ) -> Result<()> {
        let catalogue = sources.catalogue(node);
        let &[type_column, id_column] = &key.columns[..] else {
            return Err(Error::invalid(format!("{} is not of the form table(type, id)", catalogue.key_label(&key))));
        };
        self.add_key(node, key.clone());
        for name in names {
            let refuse = |cause: String| {
                let option = super::advice::option(&["--polymorphic-type", name, "TABLE"]);
                Error::invalid(format!("{} holds the type {name}, {cause}", catalogue.key_label(&key)))
                    .advise(format!("Name its table with `{option}`."))
            };
            let table = stated.get(name.as_str()).copied().or_else(|| table_for(catalogue, name, key.table()));
            let table = table.ok_or_else(|| refuse("and no table has a name like that".to_owned()))?;
            let columns = Some(catalogue[table].primary_key.clone())
                .filter(|key| key.len() == 1)
                .or_else(|| Some(vec![catalogue.resolve_column(table, "id").ok()?]));
            let columns =
                columns.ok_or_else(|| refuse(format!("but {} has no key of one column", catalogue.label(table))))?;
            let (child, parent) = (
                KeyEnd { relation: key.relation, columns: vec![id_column] },
                KeyEnd { relation: table.into(), columns },
            );
            self.add_parent(
                sources,
                Some(rule),
                Link { child, parent, key: None, direction: Direction::Down },
                Some(Test::Type(type_column, name.clone())),
            );
        }
        Ok(())
    }
}
