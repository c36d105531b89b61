//! Statements that differ between databases only in how rows and keys are spelt.

use dbsubset_engine::backend::{Filter, Link, Output, Violation};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::{Catalogue, KeyEnd, Relation, TableId};
use itertools::Itertools;

use crate::{literal, qualified, quote};

/// How one database spells the parts of a statement. The provided methods put the parts together.
pub trait Dialect {
    /// The tables that ids and positions refer to.
    fn catalogue(&self) -> &Catalogue;

    /// A FROM item, without an alias, that holds exactly the rows of a relation.
    fn relation(&self, relation: Relation) -> String;

    /// The select list from which the id of a row of `alias` is made.
    fn row_id(&self, table: TableId, alias: &str) -> String;

    /// The condition under which the row of `child` references the row of `parent`.
    fn references(&self, link: &Link, parent: &str, child: &str) -> String;

    /// One column of `alias`.
    fn column(&self, table: TableId, column: usize, alias: &str) -> String {
        format!("{alias}.{}", quote(&self.catalogue()[table].columns[column].name))
    }

    /// The columns of one side of a key, as a select list.
    fn columns(&self, end: &KeyEnd, alias: &str) -> String {
        end.columns.iter().map(|&column| self.column(end.table(), column, alias)).join(", ")
    }

    /// The select list of a read. Prepare its [`Dialect::expression_checks`] first.
    fn projection(&self, table: TableId, outputs: &[Output], alias: &str) -> Result<String> {
        let expression = |output: &Output| match output {
            Output::Column(column) => Ok(self.column(table, *column, alias)),
            Output::Null => Ok("NULL".to_owned()),
            Output::Text(text) => Ok(literal(text)),
            Output::Expression(sql) => Ok(format!("(\n{sql}\n)")),
            other => Err(Error::new(ErrorKind::Unsupported, format!("cannot read {other:?}"))),
        };
        outputs.iter().map(expression).process_results(|mut list| list.join(", "))
    }

    /// Statements to prepare but not run. Only a single expression is valid in both of its two.
    fn expression_checks(&self, table: TableId, outputs: &[Output], alias: &str) -> Vec<String> {
        let from = self.relation(table.into());
        let expressions =
            outputs.iter().filter_map(|it| if let Output::Expression(sql) = it { Some(sql) } else { None });
        let both = |sql| [format!("\n{sql}\n"), format!("(\n{sql}\n)")];
        expressions.flat_map(both).map(|list| format!("SELECT {list} FROM {from} {alias}")).collect()
    }

    /// The alias under which a predicate finds its table: the table's own name.
    fn own_alias(&self, relation: Relation) -> String {
        quote(&self.catalogue().name(relation).name)
    }

    /// A filter as one bracketed condition. A predicate gets lines of its own, as it may end in a comment.
    ///
    /// A predicate could close the bracket and carry on, so prepare [`Dialect::unbracketed`] first.
    fn condition(&self, table: TableId, filter: Filter, alias: &str) -> String {
        match filter {
            Filter::All => "(1 = 1)".to_owned(),
            Filter::Predicate(predicate) => format!("(\n{predicate}\n)"),
            Filter::Equals(column, text) => {
                format!("(CAST({} AS text) = {})", self.column(table, column, alias), literal(text))
            }
            Filter::NotNull(columns) => {
                format!(
                    "({})",
                    columns.iter().map(|&it| format!("{} IS NOT NULL", self.column(table, it, alias))).join(" AND ")
                )
            }
        }
    }

    /// The clause that ranks rows by some columns, `true` for descending, with NULL last and ties by id.
    fn order_by(&self, table: TableId, order: &[(usize, bool)], alias: &str) -> String {
        let term = |&(column, descending): &(usize, bool)| {
            format!("{} {} NULLS LAST, ", self.column(table, column, alias), if descending { "DESC" } else { "ASC" })
        };
        format!("ORDER BY {}{}", order.iter().map(term).join(""), self.row_id(table, alias))
    }

    /// A query for a column's different values, as the text column `name`.
    fn distinct(&self, relation: Relation, column: usize, limit: u64) -> String {
        let (value, from) = (self.column(relation.table, column, "t"), self.relation(relation));
        format!(
            "SELECT CAST(v AS text) AS name FROM (SELECT DISTINCT {value} AS v FROM {from} t WHERE {value} IS NOT NULL LIMIT {limit}) d"
        )
    }

    /// A statement that creates an index on some columns. `manner` stands between INDEX and its name.
    fn create_index(&self, end: &KeyEnd, manner: &str) -> String {
        let (table, columns) = (self.catalogue().name(end.relation), self.catalogue().column_names(end));
        let name = quote(&format!("{}_{}_idx", table.name, columns.join("_")));
        format!(
            "CREATE INDEX {manner}{name} ON {} ({});",
            qualified(table),
            columns.iter().map(|column| quote(column)).join(", ")
        )
    }

    /// A statement to prepare but not run. Only a single expression is valid both here and inside brackets.
    fn unbracketed(&self, relation: Relation, predicate: &str) -> String {
        format!("SELECT 1 FROM {} {} WHERE\n{predicate}\n", self.relation(relation), self.own_alias(relation))
    }
}

/// Counts the rows of `from` that have no NULL in some columns, but no further than `limit`.
pub fn count_up_to(from: &str, not_null: &[String], limit: u64) -> String {
    let conditions = not_null.iter().map(|column| format!(" AND {} IS NOT NULL", quote(column))).join("");
    format!("SELECT count(*) FROM (SELECT 1 FROM {from} WHERE 1 = 1{conditions} LIMIT {limit}) counted")
}

/// Two queries on the rows of `child` that reference nothing: their number, and their distinct keys as text.
///
/// Without a `link`, the parent table is missing.
pub fn violation_queries(dialect: &dyn Dialect, child: &KeyEnd, link: Option<&Link>) -> [String; 2] {
    let filter = dialect.condition(child.table(), Filter::NotNull(&child.columns), "c");
    let mut rows = format!("FROM {} c WHERE {filter}", dialect.relation(child.relation));
    if let Some(link) = link {
        let (parent, on) = (dialect.relation(link.parent.relation), dialect.references(link, "p", "c"));
        rows += &format!(" AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE {on})");
    }
    let as_text = |&column| format!("CAST({} AS text)", dialect.column(child.table(), column, "c"));
    let key = child.columns.iter().map(as_text).join(" || ', ' || ");
    [format!("SELECT count(*) {rows}"), format!("SELECT DISTINCT {key} {rows} LIMIT {}", Violation::MAX_VALUES)]
}
