//! Resolves transformations against the source's catalogue.

use std::collections::HashMap;

use dbsubset_model::{Catalogue, NewValue, TableId, Transform};

use crate::backend::Output;
use crate::{Error, Result};

/// The transformations of one table. New names are as the user wrote them.
#[derive(Default)]
pub(super) struct Edits {
    pub(super) table: Option<String>,
    pub(super) dropped: Vec<usize>,
    pub(super) renamed: HashMap<usize, String>,
    pub(super) replaced: HashMap<usize, Output>,
    pub(super) added: Vec<(String, Output)>,
}

impl Edits {
    pub(super) fn changes_shape(&self) -> bool {
        self.table.is_some() || !(self.dropped.is_empty() && self.renamed.is_empty() && self.added.is_empty())
    }
}

fn output(value: &NewValue) -> Output {
    match value {
        NewValue::Constant(text) => Output::Text(text.clone()),
        NewValue::Expression(sql) => Output::Expression(sql.clone()),
    }
}

pub(super) fn resolve(source: &Catalogue, transforms: &[Transform]) -> Result<HashMap<TableId, Edits>> {
    let mut edits: HashMap<TableId, Edits> = HashMap::new();
    for transform in transforms {
        let mut each = |written: &str, edit: &dyn Fn(&mut Edits, usize) -> bool| {
            for (table, column) in source.resolve_dotted(written)? {
                if !edit(edits.entry(table).or_default(), column) {
                    return Err(
                        Error::invalid(format!("{written} is changed twice in the same way")).advise("Remove one.")
                    );
                }
            }
            Ok(())
        };
        match transform {
            Transform::Drop(column) => each(column, &|edits, at| {
                edits.dropped.push(at);
                true
            })?,
            Transform::Replace(column, value) => {
                each(column, &|edits, at| edits.replaced.insert(at, output(value)).is_none())?
            }
            Transform::RenameColumn(column, to) => {
                each(column, &|edits, at| edits.renamed.insert(at, to.clone()).is_none())?
            }
            Transform::Add(written, value) => {
                let (tables, column) = source.split_dotted(written)?;
                for table in source.whole_tables(&source.resolve_all(tables)?)? {
                    edits.entry(table).or_default().added.push((column.to_owned(), output(value)));
                }
            }
            Transform::RenameTable(table, to) => {
                edits.entry(source.whole_tables(&[source.resolve(table)?])?[0]).or_default().table = Some(to.clone());
            }
            other => return Err(Error::invalid(format!("this version cannot run {other:?}"))),
        }
    }
    Ok(edits)
}
