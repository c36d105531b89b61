//! An Oracle source's definitions as an empty Oracle target is to have them.

use std::collections::HashSet;

use dbsubset_backend_sql::qualified;
use dbsubset_model::TableName;

use crate::dictionary::{ColumnDef, Dictionary, Rule, Supply, owner};

/// The definitions under the names that `schemas` maps theirs to, and what is left out.
///
/// In the source's own database, only the schemas that are mapped count.
pub(crate) fn likeness(
    source: &Dictionary,
    schemas: &[(String, String)],
    is_source: bool,
) -> (Dictionary, Vec<String>) {
    let mapped = |name: &TableName| {
        let to = schemas.iter().find(|(from, _)| from == owner(name)).map_or(owner(name), |(_, to)| to);
        TableName::qualified(to, &name.name)
    };
    let counts = |name: &TableName| !is_source || schemas.iter().any(|(from, _)| from == owner(name));
    let mut copy = source.clone();
    copy.tables.retain(|table| counts(&table.name));
    copy.sequences.retain(|sequence| counts(&sequence.name));
    copy.others.retain(|(name, _)| counts(name));
    let mut left_out = copy.extras();
    let typed = copy.tables.extract_if(.., |table| table.columns.iter().any(|column| column.has_user_type));
    left_out.extend(typed.map(|table| format!("table {}, which needs a type", table.name)));
    let tables: HashSet<TableName> = copy.tables.iter().map(|table| table.name.clone()).collect();
    for table in &mut copy.tables {
        let name = &table.name;
        let leaves = |rule: &Rule| matches!(rule, Rule::References(parent) if !tables.contains(&parent.table));
        let leaving = table.constraints.extract_if(.., |constraint| leaves(&constraint.rule));
        left_out.extend(leaving.map(|key| format!("key {} on {name}", key.name)));
        // The dictionary gives a user's function with its schema, and no PL/SQL is copied.
        let calls = |column: &mut ColumnDef| matches!(&column.supply, Supply::Virtual(sql) if sql.contains("\".\""));
        for ColumnDef { name: column, .. } in table.columns.extract_if(.., calls) {
            table.constraints.retain(|constraint| !constraint.columns.contains(&column));
            left_out.push(format!("column {name}.{column}, which needs a function, with its constraints and indexes"));
        }
        for constraint in &mut table.constraints {
            if let Rule::References(parent) = &mut constraint.rule {
                parent.table = mapped(&parent.table);
            }
        }
        for column in &mut table.columns {
            match (column.sequence(owner(name)), &mut column.supply) {
                (Some(sequence), Supply::Default { sql, .. })
                    if copy.sequences.iter().any(|it| it.name == sequence) =>
                {
                    *sql = format!("{}.NEXTVAL", qualified(&mapped(&sequence)));
                }
                // It would lead back to a schema that is not copied.
                (Some(_), supply @ Supply::Default { .. }) => {
                    left_out.push(format!("the default of {name}.{}", column.name));
                    *supply = Supply::Nothing;
                }
                _ => {}
            }
        }
        table.name = mapped(name);
        table.indexes.iter_mut().for_each(|index| index.name.schema = table.name.schema.clone());
    }
    copy.sequences.iter_mut().for_each(|sequence| sequence.name = mapped(&sequence.name));
    (copy, left_out)
}
