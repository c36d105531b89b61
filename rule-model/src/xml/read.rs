//! Reads sets from elements that have been validated. A rule with a fault is read as switched off.

use itertools::Itertools;

use super::tree::Element;
use crate::{
    Budget, Cap, Case, Command, Expectation, ExtractionRule, ExtractionSet, Fact, KeyList, Limits, Listed, LoaderRule,
    LoaderSet, Loading, Manager, MaskRule, Naming, NewValue, Reach, Rule, Sample, Selector, SourceController, Stage,
    Structure, Switch, TableName, TableToTable, TargetController, Task, Transform,
};

impl Element {
    fn word(&self, name: &str) -> String {
        self.get(name).unwrap_or_default().to_owned()
    }

    fn is_set(&self, flag: &str) -> bool {
        self.flag(flag) == Some(true)
    }

    fn words(&self, child: &str, name: &str) -> Vec<String> {
        self.all(child).map(|child| child.word(name)).collect()
    }

    fn sql(&self) -> Option<String> {
        Some(self.text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn table_name(&self) -> TableName {
        TableName { schema: self.get("schema").map(str::to_owned), name: self.word("name") }
    }

    fn rules(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|child| super::vocabulary::is_rule(&child.name))
    }
}

/// A manager's block defaults to its usual one, and any other rule's to `block`.
pub(super) fn rule<A>(element: &Element, block: u16, action: A) -> Rule<A> {
    let default = task(element).map_or(block, Task::standard_block);
    let (id, block, comment) =
        (element.number("id"), element.number("block").unwrap_or(default), element.get("comment").map(str::to_owned));
    Rule { id, block, enabled: element.flag("enabled") != Some(false) && !element.is_broken, comment, action }
}

fn command(element: &Element) -> Command {
    let ignore = element.word("ignore").split([' ', ',']).filter(|code| !code.is_empty()).map(str::to_owned).collect();
    Command { script: element.sql().unwrap_or_default(), ignore }
}

fn sample(element: &Element) -> Option<Sample> {
    element.number("percent").map(Sample::Percent).or(element.number("limit").map(Sample::Rows))
}

fn limits(element: &Element) -> Limits {
    let cap = element.number("cap").map(|rows| Cap { rows, order: element.get("order").map(str::to_owned) });
    Limits { condition: element.all("condition").find_map(Element::sql), cap }
}

fn extraction_rule(it: &Element) -> ExtractionRule {
    let (table, key, stage) =
        (it.word("table"), it.word("key"), if it.get("stage") == Some("3") { Stage::Third } else { Stage::First });
    match it.name.as_str() {
        "all-rows" => ExtractionRule::AllRows(table),
        "all-small" => ExtractionRule::AllSmall(it.number("rows").unwrap_or(0)),
        "where-clause" => {
            let mut rows = it.all("row").map(|row| row.words("value", "is"));
            let keys = it.get("keys").map(KeyList::from).or_else(|| Some(KeyList::Rows(rows.next()?, rows.collect())));
            ExtractionRule::WhereClause(Selector {
                table,
                predicate: it.sql(),
                keys,
                sample: sample(it),
                tenant: it.is_set("tenant"),
                stage,
            })
        }
        "sample" => ExtractionRule::Sample(table, sample(it).unwrap_or(Sample::Rows(0))),
        "skip" => ExtractionRule::Skip(table + &key),
        "follow" => ExtractionRule::Follow(key),
        "cut" => ExtractionRule::Cut(key),
        "descent" => ExtractionRule::Limit(key, limits(it)),
        "reference" => ExtractionRule::Reference { key, parent: it.word("parent") },
        "polymorphic" => ExtractionRule::Polymorphic(key),
        "polymorphic-type" => ExtractionRule::TypeName { name: it.word("name"), table },
        "table-to-table" => ExtractionRule::TableToTable(TableToTable {
            from: it.word("from"),
            to: it.word("to"),
            to_controller: it.get("to-controller").map(str::to_owned),
            on: it.all("on").map(|on| (on.word("from"), on.word("to"))).collect(),
            reach: if it.get("reach") == Some("needed") { Reach::Needed } else { Reach::Owned },
            limits: limits(it),
        }),
        "never" => ExtractionRule::Never(table),
        "expect" => ExtractionRule::Expect(
            table,
            match it.get("rows") {
                Some("all") => Expectation::All,
                Some("none") => Expectation::None,
                Some(_) => Expectation::Subset,
                None => Expectation::Between(it.number("min").unwrap_or(0), it.number("max").unwrap_or(u64::MAX)),
            },
        ),
        _ => ExtractionRule::Command(stage, command(it)),
    }
}

fn structure(element: &Element) -> Structure {
    let fact = |it: &Element| match it.name.as_str() {
        "column" => Fact::Column(it.word("name"), it.word("type"), it.flag("nullable") != Some(false)),
        "partition" => Fact::Partition(it.table_name()),
        "primary-key" => Fact::PrimaryKey(it.word("columns")),
        "index" => Fact::Index(it.word("name"), it.word("columns")),
        _ => Fact::ForeignKey(it.word("from"), it.word("to")),
    };
    let case = match element.get("case") {
        Some("upper") => Case::Upper,
        Some("ignored") => Case::Ignored,
        _ => Case::Lower,
    };
    let tables =
        element.all("table").map(|table| (table.table_name(), table.children.iter().map(fact).collect())).collect();
    Structure { naming: Naming { case, search_path: element.words("search-path", "schema") }, tables }
}

pub(super) fn extraction(root: &Element) -> ExtractionSet {
    let controller = |it: &Element| {
        let mut controller = SourceController::new(it.word("name"), it.word("url"));
        (controller.schemas.include, controller.schemas.exclude) =
            (it.words("schema", "name"), it.words("exclude-schema", "name"));
        controller.rules = it.rules().map(|element| rule(element, 1, extraction_rule(element))).collect();
        controller.snapshot = it.get("snapshot").map(str::to_owned);
        controller.structure = it.all("structure").next().map(structure);
        controller
    };
    ExtractionSet {
        threads: root.number("threads"),
        seed: root.number("seed").unwrap_or(0),
        budget: root.number("max-rows").map(Budget::Rows).or(root.number("max-bytes").map(Budget::Bytes)),
        parameters: root.all("param").map(|it| (it.word("name"), it.word("value"))).collect(),
        controllers: root.all("controller").map(controller).collect(),
    }
}

pub(super) fn task(element: &Element) -> Option<Task> {
    let switch = if element.get("mode") == Some("enable") { Switch::On } else { Switch::Off };
    Some(match element.name.as_str() {
        "schema-manager" => Task::Schema,
        "foreign-key-manager" => Task::ForeignKeys(switch),
        "trigger-manager" => Task::Triggers(switch),
        "index-manager" => Task::Indexes(switch),
        "truncate-manager" => Task::Truncate { replace: element.is_set("replace") },
        "load-manager" => Task::Load,
        "sequence-manager" => Task::Sequences,
        _ => return None,
    })
}

pub(super) fn manager(element: &Element, task: Task) -> Manager {
    let listed = |it: &Element| Listed {
        table: it.word("table"),
        name: it.get("name").map(str::to_owned),
        marked: it.flag("marked") != Some(false),
    };
    let errors =
        if element.get("errors") == Some("all") { Manager::ALL_ERRORS } else { element.number("errors").unwrap_or(0) };
    Manager { task, objects: element.all("object").map(listed).collect_vec(), errors, loading: loading(element) }
}

fn transform(it: &Element) -> Option<Transform> {
    let (column, to) = (it.word("column"), it.word("to"));
    let value = || it.sql().map_or_else(|| NewValue::Constant(it.word("constant")), NewValue::Expression);
    Some(match it.name.as_str() {
        "drop-column" => Transform::Drop(column),
        "add-column" => Transform::Add(column, value()),
        "replace-value" => Transform::Replace(column, value()),
        "rename-column" => Transform::RenameColumn(column, to),
        "rename-table" => Transform::RenameTable(it.word("table"), to),
        _ => return None,
    })
}

fn loading(element: &Element) -> Loading {
    let mask = |it: &Element| Some(MaskRule::new(it.word("column"), it.get("kind")?.parse().ok()?));
    Loading {
        via: element.number("via").unwrap_or_default(),
        merge: element.is_set("merge"),
        batch: element.number("batch"),
        empty_as_null: element.is_set("empty-as-null"),
        transforms: element.children.iter().filter_map(transform).collect(),
        masks: element.all("mask").filter_map(mask).collect(),
        mask_strict: element.is_set("mask-strict"),
        unmasked: element.words("unmasked", "column"),
    }
}

pub(super) fn loader(root: &Element) -> LoaderSet {
    let action = |it: &Element| {
        task(it).map_or_else(|| LoaderRule::Command(command(it)), |task| LoaderRule::Manager(manager(it, task)))
    };
    let controller = |it: &Element| {
        let mut controller = TargetController::new(it.word("name"), it.word("url"));
        (controller.source, controller.is_clone) = (it.get("source").map(str::to_owned), it.is_set("is-clone"));
        controller.keep = it.words("keep", "table");
        (controller.recreate, controller.fire_triggers) = (it.is_set("recreate"), it.is_set("fire-triggers"));
        controller.schemas = it.all("map-schema").map(|map| (map.word("from"), map.word("to"))).collect();
        controller.rules =
            it.rules().map(|element| rule(element, LoaderRule::COMMAND_BLOCK, action(element))).collect();
        controller
    };
    LoaderSet { threads: root.number("threads"), controllers: root.all("controller").map(controller).collect() }
}
