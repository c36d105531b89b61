//! How PostgreSQL spells rows and keys, and when an index serves a link.

use std::borrow::Cow;

use dbsubset_backend_sql::{Dialect, qualified};
use dbsubset_engine::backend::{Direction, Link, RowSet};
use dbsubset_model::{Catalogue, KeyEnd, Relation, TableId};
use itertools::Itertools;

use crate::catalogue::{Class, Comparison, Operand, Schema};
use crate::ids;
use crate::indexes::Lookup;
use crate::types::{self, Oid};

/// A relation without the tables that inherit from it. Partitions are part of theirs.
pub(crate) fn only(class: &Class) -> String {
    format!("{}{}", if class.kind == 'p' { "" } else { "ONLY " }, qualified(&class.table_name()))
}

/// Joins queries as a balanced tree, which the server's parser takes at any size.
pub(crate) fn union_all(queries: impl Iterator<Item = String>) -> String {
    queries.tree_reduce(|a, b| format!("({a}) UNION ALL ({b})")).unwrap_or_default()
}

/// One column of a link, with both sides ready to be compared.
pub(crate) struct Part {
    pub(crate) near: String,
    pub(crate) far: String,
    pub(crate) operator: String,
    direction: Direction,
}

impl Part {
    /// The comparison, with the parent on the left as the operator takes it.
    pub(crate) fn compare(&self, near: &str, far: &str) -> String {
        let (parent, child) = if self.direction == Direction::Down { (near, far) } else { (far, near) };
        format!("{parent} {} {child}", self.operator)
    }
}

impl Comparison {
    /// Numbers compare as numbers, and a type with itself. Any other pair is compared as text.
    fn undeclared(parent: Oid, child: Oid) -> Self {
        let is_direct =
            (parent == child || types::is_number(parent) && types::is_number(child)) && !types::is_string(parent);
        let operand = |own: Oid| match is_direct {
            true => Operand { type_oid: own, cast: None, collation: None },
            false => Operand { type_oid: types::TEXT, cast: Some("text".to_owned()), collation: None },
        };
        let hashable = !is_direct || types::is_number(parent) || parent == types::UUID;
        Self { operator: "=".to_owned(), hashable, parent_side: operand(parent), child_side: operand(child) }
    }
}

impl Schema {
    /// A query for `list`, over the alias `t`, from the given rows.
    pub(crate) fn by_ids(&self, table: TableId, rows: &RowSet, list: &str) -> String {
        let layout = self.layout(table);
        let from_leaf = |(leaf, tids): (usize, String)| {
            let leaf = &layout.leaves[leaf];
            // A grant on a table does not cover its partitions by name.
            let (from, filter) = match leaf.readable && !leaf.hides_rows {
                true => (only(leaf), String::new()),
                false => (only(&layout.class), format!(" AND t.tableoid = {}", leaf.oid)),
            };
            // Behind a sub-select the planner cannot count the ids, so it fetches by id, and plans at once.
            format!("SELECT {list} FROM {from} t WHERE t.ctid = ANY ((SELECT '{tids}'::tid[])::tid[]){filter} OFFSET 0")
        };
        union_all(ids::tid_arrays(rows).into_iter().filter(|(leaf, _)| *leaf < layout.leaves.len()).map(from_leaf))
    }

    fn comparisons(&self, link: &Link) -> Cow<'_, [Comparison]> {
        let base = |end: &KeyEnd, part: usize| self.layout(end.table()).types[end.columns[part]].0;
        let plain = |part| Comparison::undeclared(base(&link.parent, part), base(&link.child, part));
        link.key.map_or_else(
            || (0..link.child.columns.len()).map(plain).collect(),
            |key| Cow::Borrowed(&self.comparisons[key.0][..]),
        )
    }

    pub(crate) fn parts(&self, link: &Link, near_alias: &str, far_alias: &str) -> Vec<Part> {
        let part = |(at, comparison): (usize, &Comparison)| {
            let (near, far) = link.orient(&comparison.parent_side, &comparison.child_side);
            // The far side's collation is the one that its indexes have.
            let collation = far.collation.as_ref().or(comparison.parent_side.collation.as_ref());
            let spell = |end: &KeyEnd, operand: &Operand, alias| {
                let cast = operand.cast.iter().map(|cast| format!("::{cast}")).join("");
                let collate = collation.iter().map(|collation| format!(" COLLATE {collation}")).join("");
                format!("({}{cast}{collate})", self.column(end.table(), end.columns[at], alias))
            };
            let (near, far) = (spell(link.near(), near, near_alias), spell(link.far(), far, far_alias));
            Part { near, far, operator: comparison.operator.clone(), direction: link.direction }
        };
        self.comparisons(link).iter().enumerate().map(part).collect()
    }

    /// Whether `(far, ...) = ANY (SELECT near, ...)` can stand for the link, and will be hashed.
    pub(crate) fn is_hashable(&self, link: &Link) -> bool {
        let comparisons = self.comparisons(link);
        comparisons.iter().all(|it| it.hashable) && comparisons.iter().map(|it| &it.operator).all_equal()
    }

    /// The parts of the link that an index can look up in every leaf of the far relation.
    pub(crate) fn indexed_parts(&self, link: &Link) -> Vec<usize> {
        let (far, layout, comparisons) = (link.far(), self.layout(link.far().table()), self.comparisons(link));
        let part_for = |&(column, compared): &(usize, u32)| {
            (0..far.columns.len()).find(|&part| {
                let Comparison { parent_side, child_side, .. } = &comparisons[part];
                let own = link.orient(parent_side, child_side).1;
                let own_collation = own.collation.is_some() || parent_side.collation.is_none();
                far.columns[part] == column && own_collation && own.type_oid == compared
            })
        };
        let leading = |index: &Lookup| index.iter().map_while(part_for).sorted().dedup().collect_vec();
        let best = |indexes: &Vec<Lookup>| indexes.iter().map(leading).max_by_key(Vec::len).unwrap_or_default();
        layout.lookups[layout.leaf_range(far.relation)].iter().map(best).all_equal_value().unwrap_or_default()
    }
}

impl Dialect for Schema {
    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn relation(&self, relation: Relation) -> String {
        let layout = self.layout(relation.table);
        match relation.partition.map(|at| &layout.partitions[at].0) {
            None => only(&layout.class),
            Some(partition) if partition.readable && !partition.hides_rows => only(partition),
            Some(_) => {
                let leaves = layout.leaves[layout.leaf_range(relation)].iter().map(|leaf| leaf.oid).join(",");
                format!("(SELECT tableoid, ctid, * FROM {} WHERE tableoid = ANY ('{{{leaves}}}'))", only(&layout.class))
            }
        }
    }

    fn row_id(&self, table: TableId, alias: &str) -> String {
        if self.layout(table).is_partitioned() {
            format!("{alias}.tableoid, {alias}.ctid")
        } else {
            format!("{alias}.ctid")
        }
    }

    fn references(&self, link: &Link, parent: &str, child: &str) -> String {
        let (near, far) = link.orient(parent, child);
        self.parts(link, near, far).iter().map(|part| part.compare(&part.near, &part.far)).join(" AND ")
    }
}
