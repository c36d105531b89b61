//! XML as a tree of elements that know where in the text they stand.

use std::fmt::Write;
use std::ops::Range;
use std::str::FromStr;

use quick_xml::escape::{escape, partial_escape, resolve_xml_entity};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const MOST_DEPTH: usize = 16;
const MOST_ATTRIBUTES: usize = 64;

/// An offset in the text, and what is wrong there.
pub(super) type Problem = (usize, String);

#[derive(Clone, Debug, Default)]
pub(super) struct Element {
    pub(super) name: String,
    /// Each name, value and offset.
    pub(super) attributes: Vec<(String, String, usize)>,
    pub(super) children: Vec<Element>,
    pub(super) text: String,
    pub(super) span: Range<usize>,
    /// Where its end tag starts, if it has one.
    pub(super) end_tag: Option<usize>,
    /// Whether it lacks what it needs to mean anything.
    pub(super) is_broken: bool,
}

impl Element {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(super) fn with(self, name: &str, value: impl ToString) -> Self {
        self.maybe(name, Some(value))
    }

    pub(super) fn maybe(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.attributes.extend(value.map(|value| (name.to_owned(), value.to_string(), 0)));
        self
    }

    pub(super) fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub(super) fn saying(mut self, text: &str) -> Self {
        text.clone_into(&mut self.text);
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.number(name)
    }

    pub(super) fn all<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Self> + Clone {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// Its text as XML, starting where the caller has indented to and ending without a line break.
    pub(super) fn render(&self, indent: &str, out: &mut String) {
        *out += &format!("<{}", self.name);
        for (name, value, _) in &self.attributes {
            // A reader turns a plain line break or tab in an attribute into a space.
            let value = escape(value)
                .replace("&apos;", "'")
                .replace('\n', "&#10;")
                .replace('\r', "&#13;")
                .replace('\t', "&#9;");
            let _ = write!(out, " {name}=\"{value}\"");
        }
        if self.children.is_empty() && self.text.is_empty() {
            return out.push_str("/>");
        }
        *out += &format!(">{}", partial_escape(&self.text).replace('\r', "&#13;"));
        let inner = format!("{indent}  ");
        for child in &self.children {
            *out += &format!("\n{inner}");
            child.render(&inner, out);
        }
        let gap = if self.children.is_empty() { String::new() } else { format!("\n{indent}") };
        *out += &format!("{gap}</{}>", self.name);
    }
}

fn open(tag: &BytesStart, at: usize) -> Result<Element, String> {
    let mut element = Element { span: at..at, ..Element::new(tag.name().0) };
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(|error| format!("{error}; if this is SQL, write < as &lt;"))?;
        let value = attribute
            .normalized_value(XmlVersion::Implicit1_0)
            .map_err(|error| format!("{error}; write & as &amp;"))?;
        let offset = at + 1 + attribute.key.0.as_ptr().addr().saturating_sub(tag.as_ptr().addr());
        element.attributes.push((attribute.key.0.to_owned(), value.into_owned(), offset));
        if element.attributes.len() > MOST_ATTRIBUTES {
            return Err(format!("an element has more than {MOST_ATTRIBUTES} attributes"));
        }
    }
    Ok(element)
}

pub(super) fn parse(text: &str) -> Result<Element, Problem> {
    let offset = |position: u64| usize::try_from(position).unwrap_or(text.len());
    let (mut reader, mut open_elements, mut root) = (Reader::from_str(text), Vec::<Element>::new(), None);
    loop {
        let at = offset(reader.buffer_position());
        let event = reader.read_event().map_err(|error| {
            (offset(reader.error_position()), format!("{error}; in SQL, write < as &lt; and & as &amp;"))
        })?;
        let (mut ended, mut piece) = (None, String::new());
        match event {
            Event::Start(_) | Event::Empty(_) if root.is_some() => {
                return Err((at, "a file holds one set, and this follows it".to_owned()));
            }
            Event::Start(_) if open_elements.len() == MOST_DEPTH => {
                return Err((at, format!("elements are nested more than {MOST_DEPTH} deep")));
            }
            Event::Start(tag) => open_elements.push(open(&tag, at).map_err(|message| (at, message))?),
            Event::Empty(tag) => ended = Some(open(&tag, at).map_err(|message| (at, message))?),
            Event::End(_) => ended = open_elements.pop().map(|element| Element { end_tag: Some(at), ..element }),
            Event::Text(content) => piece = content.xml10_content().into_owned(),
            Event::CData(content) => piece = content.xml10_content().into_owned(),
            Event::GeneralRef(name) => {
                let known = name
                    .resolve_char_ref()
                    .ok()
                    .flatten()
                    .map(String::from)
                    .or_else(|| resolve_xml_entity(&name).map(str::to_owned));
                piece = known.ok_or_else(|| (at, format!("&{}; is not one of XML's own entities", &*name)))?;
            }
            Event::DocType(_) => {
                return Err((at, "a DOCTYPE is not allowed, as it could pull in other files; remove it".to_owned()));
            }
            Event::Eof => {
                let unclosed = open_elements
                    .pop()
                    .map(|element| (element.span.start, format!("<{}> is not closed", element.name)));
                return root
                    .ok_or_else(|| unclosed.unwrap_or((0, "it holds no <extraction-set> or <loader-set>".to_owned())));
            }
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
        }
        if let Some(element) = &mut ended {
            element.span.end = offset(reader.buffer_position());
        }
        match open_elements.last_mut() {
            Some(parent) => {
                parent.text += &piece;
                parent.children.extend(ended);
            }
            None if !piece.trim().is_empty() => return Err((at, "this text stands outside the set".to_owned())),
            None => root = root.or(ended),
        }
    }
}
