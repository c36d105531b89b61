//! How SQLite spells rows and keys, and when an index serves a link.

use dbsubset_backend_sql::{Dialect, quote};
use dbsubset_engine::backend::{Direction, Link};
use dbsubset_model::{Catalogue, Relation, TableId};
use itertools::Itertools;

use crate::catalogue::{Layout, Schema};

/// The FROM item that turns the first parameter into the rows of `dbsubset_ids`. Its column clashes with no table's.
const IDS: &str = "(SELECT value AS dbsubset_id FROM rarray(?1)) dbsubset_ids";

/// How well an index serves a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coverage {
    None,
    /// It has only some of the key's columns, so one lookup may read many other rows.
    Partial,
    Full,
}

impl Schema {
    pub(crate) fn layout(&self, table: TableId) -> &Layout {
        &self.layouts[table.0]
    }

    /// How many columns [`Dialect::row_id`] gives.
    pub(crate) fn id_width(&self, table: TableId) -> usize {
        if self.layout(table).rowid.is_some() { 1 } else { self.layout(table).key.len() }
    }

    /// The condition under which the row of `alias` has the id that the expression `id` gives.
    pub(crate) fn has_id(&self, table: TableId, alias: &str, id: &str) -> String {
        let layout = self.layout(table);
        let part = |(at, (column, collation)): (usize, &(usize, String))| {
            format!(
                "{} = dbsubset_key({}, {id}, {at}) COLLATE {}",
                self.column(table, *column, alias),
                table.0,
                quote(collation)
            )
        };
        match layout.rowid {
            Some(column) => format!("{} = {id}", self.column(table, column, alias)),
            None => layout.key.iter().enumerate().map(part).join(" AND "),
        }
    }

    /// A FROM clause that gives, as `alias`, the rows whose ids are in the first parameter.
    pub(crate) fn by_ids(&self, database: &str, table: TableId, alias: &str) -> String {
        let name = quote(&self.catalogue[table].name.name);
        format!("{IDS} CROSS JOIN {database}.{name} {alias} ON {}", self.has_id(table, alias, "dbsubset_id"))
    }

    fn collation(&self, link: &Link, part: usize) -> &str {
        match link.key {
            Some(key) => &self.key_collations[key.0][part],
            None => &self.layout(link.parent.table()).collations[link.parent.columns[part]],
        }
    }

    fn same_affinity(&self, link: &Link, part: usize) -> bool {
        let affinity = |end: &dbsubset_model::KeyEnd| self.layout(end.table()).affinities[end.columns[part]];
        affinity(&link.parent) == affinity(&link.child)
    }

    /// Whether keys match exactly when their values are equal, so that they can be compared outside SQLite.
    pub(crate) fn compares_plainly(&self, link: &Link) -> bool {
        (0..link.child.columns.len())
            .all(|part| self.same_affinity(link, part) && self.collation(link, part) == "BINARY")
    }

    pub(crate) fn coverage(&self, link: &Link) -> Coverage {
        let (far, layout) = (link.far(), self.layout(link.far().table()));
        // The `+` that a change of affinity needs hides the child's column from its indexes.
        let parts = (0..far.columns.len())
            .filter(|&part| link.direction == Direction::Up || self.same_affinity(link, part))
            .collect_vec();
        if parts.iter().any(|&part| Some(far.columns[part]) == layout.rowid) {
            return Coverage::Full;
        }
        let is_part = |(column, collation): &&(usize, String)| {
            parts.iter().any(|&part| far.columns[part] == *column && self.collation(link, part) == collation)
        };
        let coverage = |index: &Vec<(usize, String)>| match index.iter().take_while(is_part).count() {
            0 => Coverage::None,
            leading if leading < far.columns.len() => Coverage::Partial,
            _ => Coverage::Full,
        };
        layout.indexes.iter().map(coverage).max().unwrap_or(Coverage::None)
    }
}

impl Dialect for Schema {
    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn relation(&self, relation: Relation) -> String {
        format!("main.{}", quote(&self.catalogue.name(relation).name))
    }

    fn row_id(&self, table: TableId, alias: &str) -> String {
        match self.layout(table) {
            Layout { rowid: Some(column), .. } => self.column(table, *column, alias),
            Layout { key, .. } => key.iter().map(|(column, _)| self.column(table, *column, alias)).join(", "),
        }
    }

    /// A foreign key applies the parent's affinity and collation to the child's value. With the parent on the left
    /// and `+` stripping the child's own affinity, so does `=`.
    fn references(&self, link: &Link, parent: &str, child: &str) -> String {
        let part = |(part, (&p, &c)): (usize, (&usize, &usize))| {
            let collation = self.collation(link, part);
            let differs = collation != self.layout(link.parent.table()).collations[p];
            format!(
                "{} = {}{}{}",
                self.column(link.parent.table(), p, parent),
                if self.same_affinity(link, part) { "" } else { "+" },
                self.column(link.child.table(), c, child),
                if differs { format!(" COLLATE {}", quote(collation)) } else { String::new() },
            )
        };
        link.parent.columns.iter().zip(&link.child.columns).enumerate().map(part).join(" AND ")
    }
}
