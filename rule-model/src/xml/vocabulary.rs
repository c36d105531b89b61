//! The elements and attributes of set files. Both the checks and the XSD come from this one table.

use itertools::Itertools;

use super::tree::{Element, Problem};
use crate::nearest;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    /// A whole number from 0 up to this.
    Count(u64),
    Percent,
    OneOf(&'static [&'static str]),
    /// `none`, `all` or a number.
    Errors,
    Via,
    Mask,
}

/// A name that ends in `!` is required.
type Attribute = (&'static str, Kind);

struct Term {
    name: &'static str,
    attributes: &'static [Attribute],
    children: &'static [&'static Term],
    has_text: bool,
    is_rule: bool,
}

const fn term(name: &'static str, attributes: &'static [Attribute], children: &'static [&'static Term]) -> Term {
    Term { name, attributes, children, has_text: false, is_rule: false }
}

const fn rule(name: &'static str, attributes: &'static [Attribute], children: &'static [&'static Term]) -> Term {
    Term { is_rule: true, ..term(name, attributes, children) }
}

const fn with_text(term: Term) -> Term {
    Term { has_text: true, ..term }
}

use Kind::{Count, Errors, Mask, OneOf, Percent, Text, Via};

const ANY: Kind = Count(u64::MAX);
const FLAG: Kind = OneOf(&["true", "false"]);
const STAGE: Attribute = ("stage", OneOf(&["1", "3"]));
const MODE: Attribute = ("mode!", OneOf(&["disable", "enable"]));
const ERRORS: Attribute = ("errors", Errors);
const VERSION: Attribute = ("version!", OneOf(&["1"]));
const THREADS: Attribute = ("threads", Count(crate::Scheduler::MAX_THREADS as u64));
const OF_EVERY_RULE: &[Attribute] =
    &[("id", Count(u32::MAX as u64)), ("block", Count(u16::MAX as u64)), ("enabled", FLAG), ("comment", Text)];
/// Attributes of which an element may have only one.
const EXCLUSIVE: [[&str; 2]; 5] =
    [["percent", "limit"], ["max-rows", "max-bytes"], ["table", "key"], ["rows", "min"], ["rows", "max"]];
/// Elements that need at least one of some attributes.
const NEEDS_ONE: [(&str, &[&str]); 3] =
    [("skip", &["table", "key"]), ("sample", &["percent", "limit"]), ("expect", &["rows", "min", "max"])];

const CONDITION: &Term = &with_text(term("condition", &[], &[]));
const STRUCTURE: &Term = &term(
    "structure",
    &[("case!", OneOf(&["lower", "upper", "ignored"]))],
    &[
        &term("search-path", &[("schema!", Text)], &[]),
        &term(
            "table",
            &[("schema", Text), ("name!", Text)],
            &[
                &term("column", &[("name!", Text), ("type!", Text), ("nullable", FLAG)], &[]),
                &term("partition", &[("schema", Text), ("name!", Text)], &[]),
                &term("primary-key", &[("columns!", Text)], &[]),
                &term("index", &[("name!", Text), ("columns!", Text)], &[]),
                &term("foreign-key", &[("from!", Text), ("to!", Text)], &[]),
            ],
        ),
    ],
);

const SOURCE: &Term = &term(
    "controller",
    &[("name!", Text), ("url!", Text), ("snapshot", Text)],
    &[
        &term("schema", &[("name!", Text)], &[]),
        &term("exclude-schema", &[("name!", Text)], &[]),
        &rule("all-rows", &[("table!", Text)], &[]),
        &rule("all-small", &[("rows!", ANY)], &[]),
        &with_text(rule(
            "where-clause",
            &[("table!", Text), STAGE, ("keys", Text), ("percent", Percent), ("limit", ANY), ("tenant", FLAG)],
            &[&term("row", &[], &[&term("value", &[("is!", Text)], &[])])],
        )),
        &rule("sample", &[("table!", Text), ("percent", Percent), ("limit", ANY)], &[]),
        &rule("skip", &[("table", Text), ("key", Text)], &[]),
        &rule("follow", &[("key!", Text)], &[]),
        &rule("cut", &[("key!", Text)], &[]),
        &rule("descent", &[("key!", Text), ("cap", ANY), ("order", Text)], &[CONDITION]),
        &rule("reference", &[("key!", Text), ("parent!", Text)], &[]),
        &rule("polymorphic", &[("key!", Text)], &[]),
        &rule("polymorphic-type", &[("name!", Text), ("table!", Text)], &[]),
        &rule(
            "table-to-table",
            &[
                ("from!", Text),
                ("to!", Text),
                ("to-controller", Text),
                ("reach", OneOf(&["owned", "needed"])),
                ("cap", ANY),
                ("order", Text),
            ],
            &[&term("on", &[("from!", Text), ("to!", Text)], &[]), CONDITION],
        ),
        &rule("never", &[("table!", Text)], &[]),
        &rule(
            "expect",
            &[("table!", Text), ("rows", OneOf(&["all", "none", "subset"])), ("min", ANY), ("max", ANY)],
            &[],
        ),
        &with_text(rule("command", &[STAGE, ("ignore", Text)], &[])),
        STRUCTURE,
    ],
);

const TABLE: &Term = &term("object", &[("table!", Text), ("marked", FLAG)], &[]);
const TABLES: &[&Term] = &[TABLE];
const OBJECTS: &[&Term] = &[&term("object", &[("table!", Text), ("name", Text), ("marked", FLAG)], &[])];
const COLUMN: Attribute = ("column!", Text);
const LOAD_MANAGER: &Term = &rule(
    "load-manager",
    &[("via", Via), ("merge", FLAG), ("batch", ANY), ("empty-as-null", FLAG), ("mask-strict", FLAG), ERRORS],
    &[
        TABLE,
        &term("drop-column", &[COLUMN], &[]),
        &with_text(term("add-column", &[COLUMN, ("constant", Text)], &[])),
        &with_text(term("replace-value", &[COLUMN, ("constant", Text)], &[])),
        &term("rename-column", &[COLUMN, ("to!", Text)], &[]),
        &term("rename-table", &[("table!", Text), ("to!", Text)], &[]),
        &term("mask", &[COLUMN, ("kind!", Mask)], &[]),
        &term("unmasked", &[COLUMN], &[]),
    ],
);
const TARGET: &Term = &term(
    "controller",
    &[
        ("name!", Text),
        ("url!", Text),
        ("source", Text),
        ("is-clone", FLAG),
        ("recreate", FLAG),
        ("fire-triggers", FLAG),
    ],
    &[
        &term("map-schema", &[("from!", Text), ("to!", Text)], &[]),
        &term("keep", &[("table!", Text)], &[]),
        &rule("schema-manager", &[], &[]),
        &rule("foreign-key-manager", &[MODE, ERRORS], OBJECTS),
        &rule("trigger-manager", &[MODE, ERRORS], OBJECTS),
        &rule("index-manager", &[MODE, ERRORS], OBJECTS),
        &rule("truncate-manager", &[("replace", FLAG), ERRORS], TABLES),
        LOAD_MANAGER,
        &rule("sequence-manager", &[ERRORS], TABLES),
        &with_text(rule("command", &[("ignore", Text)], &[])),
    ],
);

const ROOTS: [&Term; 3] = [
    &term(
        "extraction-set",
        &[VERSION, THREADS, ("seed", ANY), ("max-rows", ANY), ("max-bytes", ANY)],
        &[&term("param", &[("name!", Text), ("value!", Text)], &[]), SOURCE],
    ),
    &term("loader-set", &[VERSION, THREADS], &[TARGET]),
    &term("manager-configuration", &[VERSION, ("of!", Text), ERRORS], OBJECTS),
];

impl Term {
    /// Each name, its kind, and whether it is required.
    fn attributes(&self) -> impl Iterator<Item = (&'static str, Kind, bool)> + Clone {
        let common = if self.is_rule { OF_EVERY_RULE } else { &[] };
        self.attributes
            .iter()
            .chain(common)
            .map(|&(name, kind)| (name.trim_end_matches('!'), kind, name.ends_with('!')))
    }
}

pub(super) fn is_rule(name: &str) -> bool {
    SOURCE.children.iter().chain(TARGET.children).any(|term| term.is_rule && term.name == name)
}

fn unknown<'n>(what: String, written: &str, known: impl Iterator<Item = &'n str> + Clone) -> String {
    match nearest(written, known.clone().map(str::to_owned)) {
        Some(name) => format!("{what}; did you mean {name}?"),
        None if known.clone().next().is_some() => format!("{what}; there may be {}", known.collect_vec().join(", ")),
        None => format!("{what}; remove it"),
    }
}

pub(super) fn validate_root(root: &mut Element, problems: &mut Vec<Problem>) {
    validate_among(&ROOTS, "a file", root, problems);
}

fn validate_among(terms: &[&Term], place: &str, element: &mut Element, problems: &mut Vec<Problem>) {
    let (at, tag, known) = (element.span.start, format!("<{}>", element.name), problems.len());
    let Some(term) = terms.iter().find(|term| term.name == element.name) else {
        element.is_broken = true;
        return problems.push((
            at,
            unknown(format!("{tag} cannot stand in {place}"), &element.name, terms.iter().map(|term| term.name)),
        ));
    };
    // Editors find the XSD through attributes of these two kinds.
    for (name, value, at) in
        element.attributes.iter().filter(|it| !it.0.starts_with("xmlns") && !it.0.starts_with("xsi:"))
    {
        let wanted = match term.attributes().find(|it| it.0 == name).map(|it| it.1) {
            None => {
                problems.push((
                    *at,
                    unknown(format!("{tag} has no attribute {name}"), name, term.attributes().map(|it| it.0)),
                ));
                continue;
            }
            Some(Count(u64::MAX)) if value.trim().parse::<u64>().is_err() => "a whole number".to_owned(),
            Some(Count(most)) if !value.trim().parse().is_ok_and(|number: u64| number <= most) => {
                format!("a whole number up to {most}")
            }
            Some(Percent) if !value.trim().parse().is_ok_and(|number: f64| (0.0..=100.0).contains(&number)) => {
                "a number from 0 to 100".to_owned()
            }
            Some(OneOf(words)) if !words.contains(&value.as_str()) => words.join(" or "),
            Some(Errors) if !["none", "all"].contains(&value.as_str()) && value.parse::<u64>().is_err() => {
                "none, all or a number".to_owned()
            }
            Some(Via) => match value.parse::<crate::Via>() {
                Ok(_) => continue,
                Err(wanted) => wanted.to_owned(),
            },
            Some(Mask) => match value.parse::<crate::MaskKind>() {
                Ok(_) => continue,
                Err(wanted) => wanted,
            },
            Some(_) => continue,
        };
        problems.push((*at, format!("{name} is \"{value}\", and must be {wanted}")));
    }
    let has = |name: &&str| element.get(name).is_some();
    problems.extend(
        term.attributes()
            .filter(|(name, _, required)| *required && !has(name))
            .map(|(name, ..)| (at, format!("{tag} needs the attribute {name}"))),
    );
    problems.extend(
        EXCLUSIVE
            .iter()
            .filter(|names| names.iter().all(has))
            .map(|[a, b]| (at, format!("{tag} may have {a} or {b}, but not both"))),
    );
    let lacks_all = |(name, needed): &&(&str, &[&str])| *name == term.name && !needed.iter().any(has);
    problems.extend(
        NEEDS_ONE.iter().filter(lacks_all).map(|(_, needed)| (at, format!("{tag} needs one of {}", needed.join(", ")))),
    );
    let conflicts = [
        (has(&"order") && !has(&"cap"), "has an order, but no cap"),
        (has(&"keys") && element.all("row").next().is_some(), "has both a file of keys and rows of its own"),
        (
            term.attributes.contains(&("constant", Text)) && has(&"constant") != element.text.trim().is_empty(),
            "needs a constant or an expression, and not both",
        ),
        (element.all("condition").count() > 1, "has two conditions; join them with AND"),
        (!term.has_text && !element.text.trim().is_empty(), "holds text, which means nothing there"),
        (term.name.ends_with("-set") && element.children.is_empty(), "needs a <controller>"),
    ];
    problems.extend(conflicts.iter().filter(|(found, _)| *found).map(|(_, fault)| (at, format!("{tag} {fault}"))));
    element.is_broken = problems.len() > known;
    element.children.iter_mut().for_each(|child| validate_among(term.children, &tag, child, problems));
}

fn schema_element(term: &Term) -> Element {
    let restricted = |base: &str, facets: Vec<(&str, String)>| {
        let facets = facets.into_iter().map(|(facet, value)| Element::new(facet).with("value", value));
        Element::new("xs:simpleType").holding([Element::new("xs:restriction").with("base", base).holding(facets)])
    };
    let attribute = |(name, kind, required): (&str, Kind, bool)| {
        let plain = Element::new("xs:attribute").with("name", name).maybe("use", required.then_some("required"));
        match kind {
            Text | Mask => plain.with("type", "xs:string"),
            Via => plain.holding([restricted(
                "xs:string",
                vec![("xs:pattern", "fastest|stream|neutral|direct|link:.+".into())],
            )]),
            Count(u64::MAX) => plain.with("type", "xs:unsignedLong"),
            Count(most) => plain.holding([restricted("xs:unsignedLong", vec![("xs:maxInclusive", most.to_string())])]),
            Percent => plain.holding([restricted(
                "xs:double",
                vec![("xs:minInclusive", "0".into()), ("xs:maxInclusive", "100".into())],
            )]),
            OneOf(words) => plain.holding([restricted(
                "xs:string",
                words.iter().map(|word| ("xs:enumeration", (*word).to_owned())).collect(),
            )]),
            Errors => plain.holding([restricted("xs:string", vec![("xs:pattern", "none|all|[0-9]+".into())])]),
        }
    };
    let children = Element::new("xs:choice")
        .with("minOccurs", 0)
        .with("maxOccurs", "unbounded")
        .holding(term.children.iter().map(|child| schema_element(child)));
    let content = (!term.children.is_empty()).then_some(children).into_iter().chain(term.attributes().map(attribute));
    Element::new("xs:element")
        .with("name", term.name)
        .holding([Element::new("xs:complexType").maybe("mixed", term.has_text.then_some(true)).holding(content)])
}

/// The XML Schema of set files, for editors.
pub fn xsd() -> String {
    super::write::document(
        &Element::new("xs:schema")
            .with("xmlns:xs", "http://www.w3.org/2001/XMLSchema")
            .holding(ROOTS.map(schema_element)),
    )
}
