//! Writes sets as XML. A password is never written.

use super::tree::Element;
use crate::{
    Budget, Case, Command, Expectation, ExtractionRule, ExtractionSet, Fact, KeyList, Limits, Listed, LoaderRule,
    LoaderSet, Loading, Manager, MaskRule, NewValue, Reach, Rule, Sample, SourceController, Stage, Structure, Switch,
    TableName, TargetController, Task, Transform, Via,
};

pub(super) fn document(root: &Element) -> String {
    let mut text = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    root.render("", &mut text);
    text + "\n"
}

impl Element {
    fn named(self, table: &TableName) -> Self {
        self.maybe("schema", table.schema.as_ref()).with("name", &table.name)
    }

    fn flagged(self, name: &str, is_set: bool) -> Self {
        self.maybe(name, is_set.then_some(true))
    }

    fn staged(self, stage: Stage) -> Self {
        self.maybe("stage", (stage == Stage::Third).then_some(3))
    }

    fn sampled(self, sample: Option<Sample>) -> Self {
        match sample {
            Some(Sample::Percent(percent)) => self.with("percent", percent),
            Some(Sample::Rows(rows)) => self.with("limit", rows),
            None => self,
        }
    }

    fn limited(self, Limits { condition, cap }: &Limits) -> Self {
        let element = self
            .maybe("cap", cap.as_ref().map(|cap| cap.rows))
            .maybe("order", cap.as_ref().and_then(|cap| cap.order.as_ref()));
        element.holding(condition.iter().map(|condition| Self::new("condition").saying(condition)))
    }

    pub(super) fn configured(self, manager: &Manager) -> Self {
        let errors = if manager.errors == Manager::ALL_ERRORS { "all".to_owned() } else { manager.errors.to_string() };
        self.maybe("errors", (manager.errors > 0).then_some(errors)).holding(manager.objects.iter().map(listed))
    }
}

fn each<'w>(name: &'w str, attribute: &'w str, words: &'w [String]) -> impl Iterator<Item = Element> {
    words.iter().map(move |word| Element::new(name).with(attribute, word))
}

fn rule<A>(rule: &Rule<A>, mut element: Element) -> Element {
    let place = Element::default().maybe("id", rule.id).with("block", format_args!("{:02}", rule.block));
    element.attributes.splice(..0, place.attributes);
    element.maybe("enabled", (!rule.enabled).then_some(false)).maybe("comment", rule.comment.as_ref())
}

fn command(command: &Command) -> Element {
    Element::new("command")
        .maybe("ignore", (!command.ignore.is_empty()).then(|| command.ignore.join(" ")))
        .saying(&command.script)
}

impl ExtractionRule {
    /// Its element in a set file.
    pub fn to_xml(&self) -> String {
        let mut text = String::new();
        extraction_rule(self).render("", &mut text);
        text
    }
}

fn extraction_rule(action: &ExtractionRule) -> Element {
    let on = |name: &str, attribute: &str, value: &str| Element::new(name).with(attribute, value);
    match action {
        ExtractionRule::AllRows(table) => on("all-rows", "table", table),
        ExtractionRule::AllSmall(rows) => Element::new("all-small").with("rows", rows),
        ExtractionRule::WhereClause(it) => {
            let element =
                on("where-clause", "table", &it.table).staged(it.stage).sampled(it.sample).flagged("tenant", it.tenant);
            let element = element.saying(it.predicate.as_deref().unwrap_or_default());
            match &it.keys {
                Some(KeyList::File(path)) => element.with("keys", path.display()),
                Some(KeyList::Rows(header, rows)) => element.holding(
                    [header].into_iter().chain(rows).map(|row| Element::new("row").holding(each("value", "is", row))),
                ),
                None => element,
            }
        }
        ExtractionRule::Sample(table, sample) => on("sample", "table", table).sampled(Some(*sample)),
        ExtractionRule::Skip(name) => on("skip", if name.ends_with(')') { "key" } else { "table" }, name),
        ExtractionRule::Follow(key) => on("follow", "key", key),
        ExtractionRule::Cut(key) => on("cut", "key", key),
        ExtractionRule::Limit(key, limits) => on("descent", "key", key).limited(limits),
        ExtractionRule::Reference { key, parent } => on("reference", "key", key).with("parent", parent),
        ExtractionRule::Polymorphic(key) => on("polymorphic", "key", key),
        ExtractionRule::TypeName { name, table } => on("polymorphic-type", "name", name).with("table", table),
        ExtractionRule::TableToTable(it) => on("table-to-table", "from", &it.from)
            .with("to", &it.to)
            .maybe("to-controller", it.to_controller.as_ref())
            .maybe("reach", (it.reach == Reach::Needed).then_some("needed"))
            .holding(it.on.iter().map(|(from, to)| on("on", "from", from).with("to", to)))
            .limited(&it.limits),
        ExtractionRule::Never(table) => on("never", "table", table),
        ExtractionRule::Expect(table, expected) => match (on("expect", "table", table), *expected) {
            (element, Expectation::All) => element.with("rows", "all"),
            (element, Expectation::None) => element.with("rows", "none"),
            (element, Expectation::Subset) => element.with("rows", "subset"),
            (element, Expectation::Between(least, most)) => {
                element.with("min", least).maybe("max", (most < u64::MAX).then_some(most))
            }
        },
        ExtractionRule::Command(stage, script) => command(script).staged(*stage),
    }
}

pub(super) fn structure(structure: &Structure) -> Element {
    let fact = |fact: &Fact| match fact {
        Fact::Column(name, spelling, nullable) => Element::new("column")
            .with("name", name)
            .with("type", spelling)
            .maybe("nullable", (!nullable).then_some(false)),
        Fact::Partition(name) => Element::new("partition").named(name),
        Fact::PrimaryKey(columns) => Element::new("primary-key").with("columns", columns),
        Fact::Index(name, columns) => Element::new("index").with("name", name).with("columns", columns),
        Fact::ForeignKey(from, to) => Element::new("foreign-key").with("from", from).with("to", to),
    };
    let case = match structure.naming.case {
        Case::Lower => "lower",
        Case::Upper => "upper",
        Case::Ignored => "ignored",
    };
    let tables =
        structure.tables.iter().map(|(name, facts)| Element::new("table").named(name).holding(facts.iter().map(fact)));
    Element::new("structure")
        .with("case", case)
        .holding(each("search-path", "schema", &structure.naming.search_path))
        .holding(tables)
}

pub(super) fn listed(object: &Listed) -> Element {
    Element::new("object")
        .with("table", &object.table)
        .maybe("name", object.name.as_ref())
        .maybe("marked", (!object.marked).then_some(false))
}

pub(super) fn mask(rule: &MaskRule) -> Element {
    Element::new("mask").with("column", &rule.column).with("kind", &rule.kind)
}

fn loading(it: &Loading) -> Element {
    let on = |name: &str, column: &str| Element::new(name).with("column", column);
    let valued = |element: Element, value: &NewValue| match value {
        NewValue::Constant(text) => element.with("constant", text),
        NewValue::Expression(sql) => element.saying(sql),
    };
    let transform = |transform: &Transform| match transform {
        Transform::Drop(column) => on("drop-column", column),
        Transform::Add(column, value) => valued(on("add-column", column), value),
        Transform::Replace(column, value) => valued(on("replace-value", column), value),
        Transform::RenameColumn(column, to) => on("rename-column", column).with("to", to),
        Transform::RenameTable(table, to) => Element::new("rename-table").with("table", table).with("to", to),
    };
    Element::new("load-manager")
        .maybe("via", Some(&it.via).filter(|via| **via != Via::Fastest))
        .flagged("merge", it.merge)
        .maybe("batch", it.batch)
        .flagged("empty-as-null", it.empty_as_null)
        .flagged("mask-strict", it.mask_strict)
        .holding(it.transforms.iter().map(transform))
        .holding(it.masks.iter().map(mask))
        .holding(each("unmasked", "column", &it.unmasked))
}

pub(super) fn loader_rule(it: &Rule<LoaderRule>) -> Element {
    let manager = match &it.action {
        LoaderRule::Command(script) => return rule(it, command(script)),
        LoaderRule::Manager(manager) => manager,
    };
    let switching =
        |name: &str, switch| Element::new(name).with("mode", if switch == Switch::On { "enable" } else { "disable" });
    let element = match manager.task {
        Task::Schema => return rule(it, Element::new("schema-manager")),
        Task::ForeignKeys(switch) => switching("foreign-key-manager", switch),
        Task::Triggers(switch) => switching("trigger-manager", switch),
        Task::Indexes(switch) => switching("index-manager", switch),
        Task::Truncate { replace } => Element::new("truncate-manager").with("replace", replace),
        Task::Load => loading(&manager.loading),
        Task::Sequences => Element::new("sequence-manager"),
    };
    rule(it, element.configured(manager))
}

impl ExtractionSet {
    /// The set as the text of a file, without passwords.
    pub fn to_xml(&self) -> String {
        let controller = |it: &SourceController| {
            let element = Element::new("controller")
                .with("name", &it.name)
                .with("url", it.url.for_file())
                .maybe("snapshot", it.snapshot.as_ref());
            let element = element.holding(each("schema", "name", &it.schemas.include)).holding(each(
                "exclude-schema",
                "name",
                &it.schemas.exclude,
            ));
            element
                .holding(it.rules.iter().map(|it| rule(it, extraction_rule(&it.action))))
                .holding(it.structure.iter().map(structure))
        };
        let root = Element::new("extraction-set")
            .with("version", 1)
            .maybe("threads", self.threads)
            .maybe("seed", (self.seed > 0).then_some(self.seed));
        let root = match self.budget {
            Some(Budget::Rows(rows)) => root.with("max-rows", rows),
            Some(Budget::Bytes(bytes)) => root.with("max-bytes", bytes),
            None => root,
        };
        let parameters =
            self.parameters.iter().map(|(name, value)| Element::new("param").with("name", name).with("value", value));
        document(&root.holding(parameters).holding(self.controllers.iter().map(controller)))
    }
}

impl LoaderSet {
    /// The set as the text of a file, without passwords.
    pub fn to_xml(&self) -> String {
        let controller = |it: &TargetController| {
            let element = Element::new("controller").with("name", &it.name).with("url", it.url.for_file());
            let element = element
                .maybe("source", it.source.as_ref())
                .flagged("is-clone", it.is_clone)
                .flagged("recreate", it.recreate)
                .flagged("fire-triggers", it.fire_triggers)
                .holding(
                    it.schemas.iter().map(|(from, to)| Element::new("map-schema").with("from", from).with("to", to)),
                );
            element.holding(each("keep", "table", &it.keep)).holding(it.rules.iter().map(loader_rule))
        };
        document(
            &Element::new("loader-set")
                .with("version", 1)
                .maybe("threads", self.threads)
                .holding(self.controllers.iter().map(controller)),
        )
    }
}
