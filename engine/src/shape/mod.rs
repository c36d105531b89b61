//! What a source's tables, columns and values are in one target. A load and a verification both go by this.

mod convert;
mod design;
mod edits;
mod fields;
pub(crate) mod fit;
mod infer;
pub(crate) mod moment;
mod names;
pub(crate) mod number;

use std::collections::HashMap;
use std::sync::Arc;

use dbsubset_model::{Case, Catalogue, Loading, Naming, TableId, TableName};

use crate::Result;
use crate::backend::{Capabilities, Source};

pub(crate) use convert::Conversion;
pub(crate) use design::Draft;
use edits::Edits;
pub(crate) use fields::{Field, Shape};
pub(crate) use names::resolve_schemas;

/// What is known of a target.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) home: Option<&'a str>,
    pub(crate) is_source: bool,
    pub(crate) capabilities: Capabilities,
}

pub(crate) struct Mapping {
    source: Arc<dyn Source>,
    capabilities: Capabilities,
    empty_as_null: bool,
    /// Whether names that differ only in case are one name in the target, but not in the source.
    merges_cases: bool,
    schemas: Vec<(String, String)>,
    /// How a name in the source's usual case is written in the target.
    fold: Option<fn(&str) -> String>,
    /// How the target reads the names that a person writes.
    naming: Naming,
    /// By table. One that stays where it is, in a target that is the source, has none.
    names: Vec<Option<TableName>>,
    edits: HashMap<TableId, Edits>,
}

impl Mapping {
    pub(crate) fn new(
        source: Arc<dyn Source>,
        schemas: &[(String, String)],
        loading: &Loading,
        target: Terms,
    ) -> Result<Self> {
        let mut mapping = Self {
            capabilities: target.capabilities,
            empty_as_null: loading.empty_as_null,
            merges_cases: target.catalogue.naming().case == Case::Ignored
                && source.catalogue().naming().case != Case::Ignored,
            schemas: schemas.to_vec(),
            fold: names::fold(source.catalogue().naming(), target.catalogue.naming()),
            naming: target.catalogue.naming().clone(),
            names: Vec::new(),
            edits: edits::resolve(source.catalogue(), &loading.transforms)?,
            source,
        };
        mapping.names = mapping.table_names(target)?;
        Ok(mapping)
    }

    fn catalogue(&self) -> &Catalogue {
        self.source.catalogue()
    }

    pub(crate) fn name(&self, table: TableId) -> Option<&TableName> {
        self.names[table.0].as_ref()
    }

    /// The name of a sequence or a partition in a like target.
    pub(crate) fn moved(&self, name: &TableName) -> TableName {
        // A table may be its own counter.
        if let Some(own) =
            self.catalogue().find(name).filter(|it| it.partition.is_none()).and_then(|it| self.name(it.table))
        {
            return own.clone();
        }
        let schema = self.schemas.iter().find(|(from, _)| name.schema.as_ref() == Some(from));
        schema.map_or_else(|| name.clone(), |(_, to)| TableName::qualified(to, &name.name))
    }

    /// Whether a name lies in a schema that another is mapped to, and that is not mapped itself.
    pub(crate) fn is_mapped_to(&self, name: &TableName) -> bool {
        let is = |schema: &String| name.schema.as_ref() == Some(schema);
        self.schemas.iter().any(|(_, to)| is(to)) && !self.schemas.iter().any(|(from, _)| is(from))
    }

    /// Whether tables or columns are added, dropped or renamed.
    pub(crate) fn changes_shape(&self) -> bool {
        self.edits.values().any(Edits::changes_shape)
    }
}
