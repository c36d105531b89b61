//! A source's tables at one moment, and the queries on them.

use std::sync::Arc;

use dbsubset_backend_sql::{Dialect, literal, quote};
use dbsubset_engine::backend::{Filter, Link, Output, Value, unsupported};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{Catalogue, Relation, TableId};
use itertools::Itertools;

use super::ids::Ids;
use super::moment::as_of;
use crate::dictionary::{ColumnDef, Dictionary, TableDef};
use crate::site::Site;
use crate::value::{Field, Placeholders, Zones};

/// A source as it was opened.
pub(crate) struct Schema {
    pub(crate) site: Site,
    pub(crate) dictionary: Dictionary,
    pub(crate) catalogue: Catalogue,
}

impl Schema {
    pub(crate) fn new(site: Site, dictionary: Dictionary) -> Self {
        Self { catalogue: dictionary.catalogue(&site), site, dictionary }
    }
}

pub(crate) struct Snapshot {
    pub(crate) schema: Arc<Schema>,
    /// Without one, only the source's one session sees the moment.
    pub(crate) scn: Option<u64>,
    /// The tables that are known to be readable at that moment.
    pub(crate) pinned: Vec<TableId>,
    ids: Vec<Ids>,
}

impl Snapshot {
    /// `now` holds the definitions as they are at the moment. Rows may have moved to other segments since the start.
    pub(crate) fn new(schema: Arc<Schema>, now: &Dictionary, scn: Option<u64>, pinned: Vec<TableId>) -> Result<Self> {
        let mut current = vec![None; schema.dictionary.tables.len()];
        for table in &now.tables {
            schema.catalogue.find(&table.name).into_iter().for_each(|found| current[found.table.0] = Some(table));
        }
        for &TableId(at) in &pinned {
            let before = &schema.dictionary.tables[at];
            if current[at].is_none_or(|now| now.columns != before.columns || now.constraints != before.constraints) {
                let error = Error::refused("it was altered or dropped after the run began");
                return Err(error.in_table(&before.name).advise("Run again."));
            }
        }
        let ids = schema.dictionary.tables.iter().zip(current).map(|(before, now)| Ids::new(now.unwrap_or(before)));
        Ok(Self { ids: ids.try_collect()?, schema, scn, pinned })
    }

    pub(crate) fn table(&self, table: TableId) -> &TableDef {
        &self.schema.dictionary.tables[table.0]
    }

    pub(crate) fn ids(&self, table: TableId) -> &Ids {
        &self.ids[table.0]
    }

    /// A query for the ids of the rows that meet a condition on the table's [`Dialect::own_alias`].
    pub(crate) fn select_query(&self, relation: Relation, condition: &str) -> String {
        let alias = self.own_alias(relation);
        format!(
            "SELECT {} FROM {} {alias} WHERE {condition}",
            self.row_id(relation.table, &alias),
            self.relation(relation)
        )
    }

    /// A query for the far rows of a link, after their near rows if `with_near`. `among` is a condition on `n`.
    pub(crate) fn link_query(&self, link: &Link, with_near: bool, among: Option<&str>) -> String {
        let (near, far, (parent, child)) = (link.near(), link.far(), link.orient("n", "f"));
        let near_id = if with_near { self.row_id(near.table(), "n") + ", " } else { "DISTINCT ".to_owned() };
        format!(
            "SELECT {near_id}{} FROM {} n JOIN {} f ON {}{}",
            self.row_id(far.table(), "f"),
            self.relation(near.relation),
            self.relation(far.relation),
            self.references(link, parent, child),
            among.map(|among| format!(" WHERE {among}")).unwrap_or_default(),
        )
    }

    /// A query for the position of each of so many tuples of parameters, with each row that has its values.
    pub(crate) fn lookup_query(&self, table: TableId, columns: &[usize], tuples: usize) -> String {
        let mut placeholders = Placeholders::default();
        let tuple = |position| {
            let value = |(at, &column): (usize, &usize)| {
                format!("{} AS v{at}", placeholders.next(self.table(table).columns[column].data_type.kind))
            };
            format!("SELECT {position} AS n, {} FROM dual", columns.iter().enumerate().map(value).join(", "))
        };
        let equal = |(at, &column): (usize, &usize)| format!("{} = k.v{at}", self.column(table, column, "t"));
        format!(
            "SELECT k.n, {} FROM ({}) k JOIN {} t ON {}",
            self.row_id(table, "t"),
            (0..tuples).map(tuple).join(" UNION ALL "),
            self.relation(table.into()),
            columns.iter().enumerate().map(equal).join(" AND ")
        )
    }

    pub(crate) fn fields(&self, table: TableId, outputs: &[Output], zones: Zones) -> Result<Vec<Field>> {
        let alias = self.own_alias(table.into());
        let field = |output: &Output| match output {
            Output::Column(at) => Field::column(self.definition(table, *at), &self.column(table, *at, &alias), zones),
            Output::Null => Ok(Field::constant(Value::Null)),
            Output::Text(text) => Ok(Field::constant(Value::Text(text.into()))),
            Output::Expression(_) => {
                self.projection(table, std::slice::from_ref(output), &alias).map(Field::expression)
            }
            other => Err(unsupported(&format!("read {other:?}"))),
        };
        outputs.iter().map(field).collect()
    }

    /// A query for the id and the fields of the rows that meet a condition on the table's [`Dialect::own_alias`].
    pub(crate) fn read_query(&self, table: TableId, fields: &[Field], among: &str) -> String {
        let alias = self.own_alias(table.into());
        let list = fields.iter().filter(|field| !field.sql.is_empty()).map(|field| format!(", {}", field.sql)).join("");
        format!(
            "SELECT {}{list} FROM {} {alias} WHERE {among}",
            self.row_id(table, &alias),
            self.relation(table.into())
        )
    }

    pub(crate) fn definition(&self, table: TableId, column: usize) -> &ColumnDef {
        &self.table(table).columns[column]
    }

    /// A filter as one condition on the table's [`Dialect::own_alias`].
    pub(crate) fn filter(&self, relation: Relation, filter: Filter) -> String {
        let alias = self.own_alias(relation);
        match filter {
            Filter::Equals(at, text) => {
                format!("TO_CHAR({}) = {}", self.column(relation.table, at, &alias), literal(text))
            }
            other => self.condition(relation.table, other, &alias),
        }
    }
}

impl Dialect for Snapshot {
    fn catalogue(&self) -> &Catalogue {
        &self.schema.catalogue
    }

    fn relation(&self, relation: Relation) -> String {
        as_of(self.catalogue().name(relation), None, self.scn)
    }

    fn row_id(&self, table: TableId, alias: &str) -> String {
        self.ids(table).select_list(alias)
    }

    fn references(&self, link: &Link, parent: &str, child: &str) -> String {
        let (parents, children) =
            (self.catalogue().column_names(&link.parent), self.catalogue().column_names(&link.child));
        parents
            .iter()
            .zip(&children)
            .map(|(p, c)| format!("{parent}.{} = {child}.{}", quote(p), quote(c)))
            .join(" AND ")
    }

    fn distinct(&self, relation: Relation, column: usize, limit: u64) -> String {
        let (value, from) = (self.column(relation.table, column, "t"), self.relation(relation));
        format!(
            "SELECT DISTINCT TO_CHAR({value}) AS name FROM {from} t WHERE {value} IS NOT NULL FETCH FIRST {limit} ROWS ONLY"
        )
    }
}
