//! Changes parts of a set file, and leaves the rest of its text as it is.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use itertools::Itertools;

use super::tree::Element;
use super::{Faults, SetFile, read, write};
use crate::{Listed, LoaderRule, Manager, MaskRule, NameError, Structure, Task};

/// What tells an element from its siblings. A mark is the user's, and no part of that.
fn identity(element: &Element) -> String {
    let attributes = element
        .attributes
        .iter()
        .filter(|it| it.0 != "marked")
        .sorted()
        .map(|(name, value, _)| format!(" {name}=\"{value}\""));
    element.name.clone() + &attributes.collect::<String>()
}

struct Editor<'f> {
    text: &'f str,
    edits: Vec<(Range<usize>, String)>,
    changes: Vec<String>,
}

impl Editor<'_> {
    /// The blanks in front of an offset, if it is the first thing on its line.
    fn indent(&self, at: usize) -> Option<&str> {
        let before = self.text[..at].trim_end_matches([' ', '\t']);
        before.ends_with(['\n', '\r']).then(|| &self.text[before.len()..at])
    }

    fn rendered(&self, element: &Element, indent: &str) -> String {
        let mut text = String::new();
        element.render(indent, &mut text);
        text
    }

    fn append(&mut self, parent: &Element, children: &[&Element]) {
        let outer = self.indent(parent.span.start).unwrap_or_default();
        let inner = parent
            .children
            .first()
            .and_then(|first| self.indent(first.span.start))
            .map_or_else(|| format!("{outer}  "), str::to_owned);
        let lines = children.iter().map(|child| format!("\n{inner}{}", self.rendered(child, &inner))).join("");
        let content_end = |end_tag: usize| self.text[..end_tag].trim_end().len();
        let edit = match parent.end_tag {
            _ if children.is_empty() => return,
            Some(end_tag) => (content_end(end_tag)..content_end(end_tag), lines),
            None => (parent.span.end - 2..parent.span.end, format!(">{lines}\n{outer}</{}>", parent.name)),
        };
        self.edits.push(edit);
    }

    /// Gives `old` the children of `new`. What the user has unmarked, or written as a pattern, always stays.
    fn merge(&mut self, old: &Element, new: &Element, place: &str) {
        let (had, wanted): (HashSet<_>, HashMap<_, _>) =
            (old.children.iter().map(identity).collect(), new.children.iter().map(|it| (identity(it), it)).collect());
        for child in &old.children {
            match wanted.get(&identity(child)) {
                Some(twin) => {
                    self.merge(child, twin, &format!("{place}table {}: ", child.get("name").unwrap_or_default()))
                }
                None if old.name.ends_with("-manager") && child.name != "object" => {}
                None if child.flag("marked") == Some(false)
                    || child.get("table").is_some_and(|table| table.contains('*')) => {}
                None => {
                    self.changes.push(format!("{place}removed {}", identity(child)));
                    self.edits.push((self.text[..child.span.start].trim_end().len()..child.span.end, String::new()));
                }
            }
        }
        let added = new.children.iter().filter(|child| !had.contains(&identity(child))).collect_vec();
        self.changes.extend(added.iter().map(|child| format!("{place}added {}", identity(child))));
        self.append(old, &added);
    }
}

impl SetFile {
    /// Applies edits, and gives the changes that they stand for.
    fn edit(&mut self, work: impl FnOnce(&Self, &mut Editor) -> Result<(), Faults>) -> Result<Vec<String>, Faults> {
        let mut editor = Editor { text: &self.text, edits: Vec::new(), changes: Vec::new() };
        work(self, &mut editor)?;
        let (line_end, mut text, mut copied) =
            (if self.text.contains("\r\n") { "\r\n" } else { "\n" }, String::new(), 0);
        for (range, new) in editor.edits.into_iter().sorted_by_key(|(range, _)| (range.start, range.end)) {
            text += &(self.text[copied..range.start].to_owned() + &new.replace('\n', line_end));
            copied = range.end;
        }
        text += &self.text[copied..];
        let changes = editor.changes;
        *self = Self::parse(self.path.clone(), text)?;
        Ok(changes)
    }

    /// Records the structure of each controller of an extraction set, in order. Gives what changed.
    pub fn record(&mut self, structures: &[Structure]) -> Result<Vec<String>, Faults> {
        self.edit(|file, editor| {
            for (controller, structure) in file.root.all("controller").zip(structures) {
                let (new, place) =
                    (write::structure(structure), format!("{}: ", controller.get("name").unwrap_or_default()));
                match controller.all("structure").next() {
                    Some(old) => editor.merge(old, &new, &place),
                    None => {
                        editor.changes.push(format!("{place}recorded {} tables", structure.tables.len()));
                        editor.append(controller, &[&new]);
                    }
                }
            }
            Ok(())
        })
    }

    /// Brings each manager's list up to date with what `objects` gives for its controller's position and its task.
    pub fn relist(&mut self, objects: impl Fn(usize, Task) -> Option<Vec<Listed>>) -> Result<Vec<String>, Faults> {
        self.edit(|file, editor| {
            for (position, controller) in file.root.all("controller").enumerate() {
                for (manager, task) in controller.children.iter().filter_map(|it| Some((it, read::task(it)?))) {
                    if let Some(objects) = objects(position, task) {
                        let new = Element::default().holding(objects.iter().map(write::listed));
                        editor.merge(
                            manager,
                            &new,
                            &format!("{}: {task}: ", controller.get("name").unwrap_or_default()),
                        );
                    }
                }
            }
            Ok(())
        })
    }

    /// Gives the first Load Manager of each controller the masks for columns that it does not name yet.
    pub fn add_masks(&mut self, masks: &[MaskRule]) -> Result<Vec<String>, Faults> {
        self.edit(|file, editor| {
            let managers = file.root.all("controller").filter_map(|it| it.all("load-manager").next()).collect_vec();
            for manager in &managers {
                let is_new =
                    |mask: &&MaskRule| manager.children.iter().all(|it| it.get("column") != Some(&mask.column));
                let added = masks.iter().filter(is_new).map(write::mask).collect_vec();
                editor.changes.extend(added.iter().map(|mask| format!("added {}", identity(mask))));
                editor.append(manager, &added.iter().collect_vec());
            }
            if managers.is_empty() {
                Err(file.refuse(&file.root, "it has no <load-manager>".to_owned()))
            } else {
                Ok(())
            }
        })
    }

    fn manager(&self, rule: &str) -> Result<(&Element, Task), Faults> {
        let managers = self
            .rules()
            .into_iter()
            .filter_map(|(label, it)| Some((label.to_string(), it, read::task(it)?)))
            .collect_vec();
        let found = managers.iter().find(|(label, ..)| label == rule).map(|&(_, element, task)| (element, task));
        let known = || managers.iter().map(|(label, ..)| label.clone());
        found.ok_or_else(|| {
            self.refuse(
                &self.root,
                format!("{}; there are {}", NameError::unknown("manager", rule, []), known().join(", ")),
            )
        })
    }

    /// The list and the permitted errors of the manager with a label such as `30-0006`, as the text of a file.
    pub fn export_manager(&self, rule: &str) -> Result<String, Faults> {
        self.expect("loader-set")?;
        let (element, task) = self.manager(rule)?;
        Ok(write::document(
            &Element::new("manager-configuration")
                .with("version", 1)
                .with("of", &element.name)
                .configured(&read::manager(element, task)),
        ))
    }

    /// Gives a manager the configuration that was exported from one of its kind.
    pub fn import_manager(&mut self, rule: &str, exported: &Self) -> Result<(), Faults> {
        self.expect("loader-set")?;
        exported.expect("manager-configuration")?;
        let replace = |file: &Self, editor: &mut Editor| {
            let (old, task) = file.manager(rule)?;
            if exported.root.get("of") != Some(&old.name) {
                return Err(exported
                    .refuse(&exported.root, format!("rule {rule} is a {}, and this is of another kind", old.name)));
            }
            // Masks and transformations are not exported, and stay.
            let manager = Manager { loading: read::manager(old, task).loading, ..read::manager(&exported.root, task) };
            let new = write::loader_rule(&read::rule(old, 0, LoaderRule::Manager(manager)));
            editor
                .edits
                .push((old.span.clone(), editor.rendered(&new, editor.indent(old.span.start).unwrap_or_default())));
            Ok(())
        };
        self.edit(replace).map(drop)
    }
}
