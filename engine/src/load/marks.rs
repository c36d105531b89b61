//! The lists of a target's managers: what they leave alone, and what there is to list.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dbsubset_model::{
    Catalogue, Listed, Manager, NameError, Naming, RuleLabel, Table, TableId, TableName, TargetController, Task,
};
use itertools::Itertools;

use super::destination::Destination;
use crate::Result;
use crate::backend::{Counter, Object, ObjectKind, Source, Target};
use crate::extract::is_migration_history;
use crate::shape::Mapping;

/// The kinds of object that a task switches.
pub(super) fn kinds(task: Task) -> &'static [ObjectKind] {
    match task {
        Task::ForeignKeys(_) => &[ObjectKind::Constraint, ObjectKind::ForeignKey],
        Task::Triggers(_) => &[ObjectKind::Trigger, ObjectKind::RewriteRule, ObjectKind::RowSecurity],
        Task::Indexes(_) => &[ObjectKind::Index],
        _ => &[],
    }
}

/// Sequences are named like tables.
fn sequences(naming: &Naming, counters: &[Counter]) -> Catalogue {
    Catalogue::new(
        naming.clone(),
        counters.iter().map(|counter| Table::new(counter.name.clone(), Vec::new())).collect(),
    )
}

fn tables(catalogue: &Catalogue, written: &str) -> Result<Vec<TableId>, NameError> {
    catalogue.whole_tables(&catalogue.resolve_all(written)?)
}

/// The source's tables that are kept. A name may mean a table of the target alone: keeping that is harmless.
pub(super) fn kept(controller: &TargetController, source: &Catalogue, target: &Catalogue) -> Result<HashSet<TableId>> {
    let resolve = |written: &String| {
        tables(source, written).or_else(|error| target.resolve_all(written).map(|_| Vec::new()).or(Err(error)))
    };
    Ok(controller.keep.iter().map(resolve).flatten_ok().try_collect()?)
}

/// The source's tables that are kept, or that every Load Manager has unmarked.
pub(crate) fn left_alone(
    controller: &TargetController,
    source: &Catalogue,
    target: &Catalogue,
) -> Result<HashSet<TableId>> {
    let managers = controller.rules.iter().filter(|rule| rule.enabled).filter_map(|rule| rule.action.manager());
    let unmarked = |it: &Manager| -> HashSet<TableId> {
        it.unmarked().flat_map(|it| tables(source, &it.table).unwrap_or_default()).collect()
    };
    let by_all = managers.filter(|manager| manager.task == Task::Load).map(unmarked).reduce(|a, b| &a & &b);
    Ok(&kept(controller, source, target)? | &by_all.unwrap_or_default())
}

/// For each manager, the tables that are unmarked, and with a name the objects.
pub(super) struct Marks {
    naming: Naming,
    unmarked: HashMap<RuleLabel, HashSet<(TableName, Option<String>)>>,
}

impl Marks {
    /// A name that means nothing is an error: a misspelt table would otherwise be emptied.
    pub(super) fn resolve(
        destination: &Destination,
        mapping: &Mapping,
        target: &Catalogue,
        counters: &[Counter],
    ) -> Result<Self> {
        let source = destination.source().catalogue();
        let mut marks = Self { naming: target.naming().clone(), unmarked: HashMap::new() };
        let sequences = sequences(source.naming(), counters);
        let own = |catalogue: &Catalogue, written: &str| -> Result<Vec<TableName>, NameError> {
            Ok(tables(catalogue, written)?.into_iter().map(|table| catalogue[table].name.clone()).collect())
        };
        let mapped = |written: &str| {
            Ok(tables(source, written)?.into_iter().filter_map(|it| mapping.name(it).cloned()).collect())
        };
        for (rule, manager) in destination.managers() {
            for Listed { table, name, .. } in manager.unmarked() {
                let found = match manager.task {
                    Task::Sequences => own(&sequences, table),
                    _ => mapped(table).or_else(|error: NameError| own(target, table).or(Err(error))),
                };
                let found = found.map_err(|error| crate::Error::from(error).in_rule(rule))?;
                let entries = found.iter().map(|table| (marks.canonical(table), name.clone())).collect_vec();
                marks.unmarked.entry(rule).or_default().extend(entries);
            }
        }
        Ok(marks)
    }

    fn canonical(&self, table: &TableName) -> TableName {
        TableName { schema: table.schema.clone(), name: self.naming.canonical(&table.name) }
    }

    fn has(&self, rule: RuleLabel, table: &TableName, name: Option<&String>) -> bool {
        self.unmarked.get(&rule).is_none_or(|unmarked| !unmarked.contains(&(self.canonical(table), name.cloned())))
    }

    pub(super) fn has_table(&self, rule: RuleLabel, table: &TableName) -> bool {
        self.has(rule, table, None)
    }

    pub(super) fn has_object(&self, rule: RuleLabel, object: &Object) -> bool {
        object
            .table
            .as_ref()
            .is_none_or(|table| self.has(rule, table, None) && self.has(rule, table, Some(&object.label)))
    }
}

/// What a target's managers can list.
pub(crate) struct Listing {
    catalogue: Catalogue,
    sequences: Option<Catalogue>,
    objects: Vec<Object>,
}

impl Listing {
    /// The objects that the target has, or else those that its source would give it; `None` if neither is known.
    pub(crate) async fn of(target: &dyn Target, source: Option<&Arc<dyn Source>>) -> Result<Option<Self>> {
        let metadata = target.inspect().await?;
        let tables = metadata.catalogue.tables().len();
        Ok(match (source, tables) {
            (None, 0) => None,
            (None, _) => Some(Self { catalogue: metadata.catalogue, sequences: None, objects: metadata.objects }),
            (Some(source), tables) => {
                let objects = if tables == 0 && target.capabilities().is_alike {
                    target.plan_schema(None).await?.objects
                } else {
                    metadata.objects
                };
                let sequences = Some(sequences(source.catalogue().naming(), &source.counters().await?));
                Some(Self { catalogue: source.catalogue().clone(), sequences, objects })
            }
        })
    }

    pub(crate) fn objects(&self, task: Task) -> Option<Vec<Listed>> {
        let tables = |catalogue: &Catalogue| {
            let ids = catalogue.tables().map(|(id, _)| id).filter(|&id| !is_migration_history(catalogue, id));
            ids.map(|id| Listed { table: catalogue.label(id), name: None, marked: true }).collect()
        };
        let listed = |object: &Object| {
            let table = self.catalogue.label(self.catalogue.find(object.table.as_ref()?)?);
            kinds(task).contains(&object.kind).then(|| (table, object.label.clone()))
        };
        match task {
            Task::Schema => None,
            Task::Sequences => self.sequences.as_ref().map(tables),
            Task::Truncate { .. } | Task::Load => Some(tables(&self.catalogue)),
            _ => Some(
                self.objects
                    .iter()
                    .filter_map(listed)
                    .sorted()
                    .dedup()
                    .map(|(table, name)| Listed { table, name: Some(name), marked: true })
                    .collect(),
            ),
        }
    }
}
