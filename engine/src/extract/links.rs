//! The keys of the sources, declared or not, and the Table-To-Table rules that they and the set give.

use dbsubset_model::{Block, Catalogue, KeyEnd, Limits, NameError, Reach, RuleLabel, TableToTable};
use itertools::Itertools;

use super::{Node, Sources};
use crate::backend::{Direction, Filter, Link};
use crate::{Error, Result};

/// What a row at one end of an edge must meet.
#[derive(Clone)]
pub(super) enum Test {
    Predicate(String),
    /// A polymorphic key's type column holds this name.
    Type(usize, String),
}

impl Test {
    pub(super) fn filter(&self) -> Filter<'_> {
        match self {
            Self::Predicate(predicate) => Filter::Predicate(predicate),
            Self::Type(column, name) => Filter::Equals(*column, name),
        }
    }
}

/// The most rows that each starting row brings, and the columns that rank them.
pub(super) type Ranking = (u64, Vec<(usize, bool)>);

/// A Table-To-Table rule.
#[derive(Clone)]
pub(super) struct Edge {
    pub(super) rule: RuleLabel,
    pub(super) from: Node,
    pub(super) to: Node,
    /// Between two controllers, each end is in its own catalogue.
    pub(super) link: Link,
    pub(super) reach: Reach,
    pub(super) enabled: bool,
    /// For an ascent, the descent on the same key: a row that came down it has its one parent already.
    pub(super) descent: Option<usize>,
    pub(super) near_tests: Vec<Test>,
    pub(super) far_tests: Vec<Test>,
    pub(super) cap: Option<Ranking>,
}

/// A key as a user names it. A polymorphic one has two edges for each of its types.
pub(super) struct Key {
    pub(super) node: Node,
    pub(super) child: KeyEnd,
    pub(super) descents: Vec<usize>,
    pub(super) ascents: Vec<usize>,
    /// The columns to write as NULL, if it is cut.
    pub(super) cut: Option<Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Links {
    pub(super) edges: Vec<Edge>,
    pub(super) keys: Vec<Key>,
}

impl Links {
    pub(super) fn declared(sources: &Sources) -> Self {
        let mut links = Self::default();
        for (controller, source) in sources.list.iter().enumerate() {
            for (id, key) in source.catalogue().keys() {
                links.add_key(sources.node(controller, key.child.table()), key.child.clone());
                links.add_parent(sources, None, Link::along(source.catalogue(), id, Direction::Down), None);
            }
        }
        links
    }

    pub(super) fn add_key(&mut self, node: Node, child: KeyEnd) {
        self.keys.push(Key { node, child, descents: Vec::new(), ascents: Vec::new(), cut: None });
    }

    /// Gives the last key a descent and an ascent. Without a written `rule`, they are numbered in block `fk`.
    pub(super) fn add_parent(
        &mut self,
        sources: &Sources,
        rule: Option<RuleLabel>,
        down: Link,
        child_test: Option<Test>,
    ) {
        let (at, Some(key)) = (self.edges.len(), self.keys.last_mut()) else { return };
        let label = |offset| match rule {
            Some(rule) => RuleLabel { block: Block::TableToTable, ..rule },
            None => RuleLabel { block: Block::ForeignKey, number: u32::try_from(at + offset).unwrap_or(u32::MAX) },
        };
        let (child, parent) = (key.node, sources.node(sources.locate(key.node).0, down.parent.table()));
        let on_partition = down.key.is_some() && down.parent.relation.partition.is_some();
        let descent = (on_partition || sources.table(parent).is_unique(&down.parent.columns)).then_some(at);
        let tests = Vec::from_iter(child_test);
        let up = Edge {
            descent,
            near_tests: tests.clone(),
            ..Edge::new(label(2), child, parent, down.reversed(), Reach::Needed)
        };
        self.edges.extend([Edge { far_tests: tests, ..Edge::new(label(1), parent, child, down, Reach::Owned) }, up]);
        key.descents.push(at);
        key.ascents.push(at + 1);
    }

    pub(super) fn add_reference(
        &mut self,
        sources: &Sources,
        controller: usize,
        rule: RuleLabel,
        key: &str,
        parent: &str,
    ) -> Result<()> {
        let catalogue = sources.list[controller].catalogue();
        let parent = match catalogue.is_key(parent) {
            true => catalogue
                .resolve_columns(parent)?
                .into_iter()
                .exactly_one()
                .map_err(|_| Error::invalid(format!("{parent} is more than one table")))?,
            false => catalogue
                .resolve(parent)
                .map(|relation| KeyEnd { relation, columns: catalogue[relation.table].primary_key.clone() })?,
        };
        for child in catalogue.resolve_columns(key)?.into_iter().filter(|child| *child != parent) {
            if child.columns.len() != parent.columns.len() {
                let message = format!(
                    "{} and {} have different numbers of columns",
                    catalogue.key_label(&child),
                    catalogue.key_label(&parent)
                );
                return Err(Error::invalid(message).advise("Name one of the parent's columns for each of the key's."));
            }
            self.add_key(sources.node(controller, child.table()), child.clone());
            self.add_parent(
                sources,
                Some(rule),
                Link { child, parent: parent.clone(), key: None, direction: Direction::Down },
                None,
            );
        }
        Ok(())
    }

    pub(super) fn add_written(
        &mut self,
        sources: &Sources,
        controller: usize,
        rule: RuleLabel,
        written: &TableToTable,
    ) -> Result<()> {
        let find = |name: &String| {
            sources
                .names
                .iter()
                .position(|it| it == name)
                .ok_or_else(|| NameError::unknown("controller", name, sources.names.clone()))
        };
        let other = written.to_controller.as_ref().map_or(Ok(controller), find)?;
        if written.on.is_empty() {
            return Err(Error::invalid("it joins on no columns").advise("Name at least one pair."));
        }
        let end = |controller: usize, table: &str, columns: Vec<&String>| {
            let catalogue = sources.list[controller].catalogue();
            let relation = catalogue.resolve(table)?;
            let columns =
                columns.into_iter().map(|column| catalogue.resolve_column(relation.table, column)).try_collect()?;
            Ok::<_, NameError>((sources.node(controller, relation.table), KeyEnd { relation, columns }))
        };
        let (near_columns, far_columns) = written.on.iter().map(|(from, to)| (from, to)).unzip();
        let ((from, near), (to, far)) =
            (end(controller, &written.from, near_columns)?, end(other, &written.to, far_columns)?);
        let link = match written.reach {
            Reach::Owned => Link { parent: near, child: far, key: None, direction: Direction::Down },
            Reach::Needed => Link { child: near, parent: far, key: None, direction: Direction::Up },
        };
        let mut edge = Edge::new(RuleLabel { block: Block::TableToTable, ..rule }, from, to, link, written.reach);
        edge.limit(sources.catalogue(to), &written.limits)?;
        self.edges.push(edge);
        Ok(())
    }

    /// The positions of the keys that `written` means.
    fn resolve(&self, sources: &Sources, controller: usize, written: &str) -> Result<Vec<usize>> {
        let own = self.keys.iter().positions(|key| sources.locate(key.node).0 == controller).collect_vec();
        let found = sources.list[controller]
            .catalogue()
            .resolve_keys(written, &own.iter().map(|&at| &self.keys[at].child).collect_vec())?;
        Ok(found.into_iter().map(|at| own[at]).collect())
    }

    fn descents(&self, sources: &Sources, controller: usize, written: &str) -> Result<Vec<usize>> {
        Ok(self
            .resolve(sources, controller, written)?
            .into_iter()
            .flat_map(|key| self.keys[key].descents.clone())
            .collect())
    }

    pub(super) fn skip_into(&mut self, node: Node) {
        self.edges
            .iter_mut()
            .filter(|edge| edge.reach == Reach::Owned && edge.to == node)
            .for_each(|edge| edge.enabled = false);
    }

    pub(super) fn skip(&mut self, sources: &Sources, controller: usize, written: &str) -> Result<()> {
        let catalogue = sources.list[controller].catalogue();
        if catalogue.is_key(written) {
            self.descents(sources, controller, written)?.into_iter().for_each(|at| self.edges[at].enabled = false);
        } else {
            catalogue
                .whole_tables(&catalogue.resolve_all(written)?)?
                .into_iter()
                .for_each(|table| self.skip_into(sources.node(controller, table)));
        }
        Ok(())
    }

    pub(super) fn limit(&mut self, sources: &Sources, controller: usize, written: &str, limits: &Limits) -> Result<()> {
        self.descents(sources, controller, written)?
            .into_iter()
            .try_for_each(|at| self.edges[at].limit(sources.list[controller].catalogue(), limits))
    }

    /// The new edges take the descents' limits, so this comes after those.
    pub(super) fn follow(
        &mut self,
        sources: &Sources,
        controller: usize,
        rule: RuleLabel,
        written: &str,
    ) -> Result<()> {
        for at in self.descents(sources, controller, written)? {
            let rule = RuleLabel { block: Block::TableToTable, ..rule };
            self.edges.push(Edge { rule, reach: Reach::Needed, enabled: true, ..self.edges[at].clone() });
        }
        Ok(())
    }

    pub(super) fn cut(&mut self, sources: &Sources, controller: usize, written: &str) -> Result<()> {
        for at in self.resolve(sources, controller, written)? {
            let columns = self.blankable(sources, &self.keys[at]);
            if columns.is_empty() {
                let key = sources.list[controller].catalogue().key_label(&self.keys[at].child);
                let message =
                    format!("{key} cannot be cut: each of its columns is NOT NULL, generated, or part of another key");
                return Err(Error::invalid(message).advise("Cut only keys that can be NULL."));
            }
            self.keys[at].cut = Some(columns);
            self.keys[at].ascents.iter().for_each(|&edge| self.edges[edge].enabled = false);
        }
        Ok(())
    }

    /// The columns of a key that can be NULL without breaking any other key.
    pub(super) fn blankable(&self, sources: &Sources, key: &Key) -> Vec<usize> {
        let others = self
            .keys
            .iter()
            .filter(|other| other.node == key.node && other.child.columns != key.child.columns)
            .map(|other| &other.child);
        let referenced = self
            .keys
            .iter()
            .flat_map(|other| &other.ascents)
            .map(|&edge| &self.edges[edge])
            .filter(|edge| edge.to == key.node);
        let shared = others.chain(referenced.map(|edge| &edge.link.parent)).flat_map(|end| &end.columns).collect_vec();
        let columns = &sources.table(key.node).columns;
        key.child
            .columns
            .iter()
            .copied()
            .filter(|at| columns[*at].nullable && !columns[*at].generated && !shared.contains(&at))
            .collect()
    }

    pub(super) fn enabled(&self, reach: Reach) -> impl Iterator<Item = (usize, &Edge)> + Clone {
        self.edges.iter().enumerate().filter(move |(_, edge)| edge.enabled && edge.reach == reach)
    }
}

impl Edge {
    fn new(rule: RuleLabel, from: Node, to: Node, link: Link, reach: Reach) -> Self {
        Self {
            rule,
            from,
            to,
            link,
            reach,
            enabled: true,
            descent: None,
            near_tests: Vec::new(),
            far_tests: Vec::new(),
            cap: None,
        }
    }

    fn limit(&mut self, catalogue: &Catalogue, limits: &Limits) -> Result<()> {
        self.far_tests.extend(limits.condition.clone().map(Test::Predicate));
        if let Some(cap) = &limits.cap {
            let table = self.link.far().table();
            let mut order = cap.order.as_ref().map_or(Ok(Vec::new()), |order| catalogue.resolve_order(table, order))?;
            order.extend(catalogue[table].primary_key.iter().map(|&column| (column, false)));
            if self.cap.replace((cap.rows, order)).is_some() {
                return Err(Error::invalid(format!("{} has two caps", catalogue.key_label(self.link.far())))
                    .advise("Give it one."));
            }
        }
        Ok(())
    }

    /// How it leads from one table to the other.
    pub(super) fn describe(&self, sources: &Sources) -> String {
        let (near, far) = (
            sources.catalogue(self.from).key_label(self.link.near()),
            sources.catalogue(self.to).key_label(self.link.far()),
        );
        format!("{near} {} to {far}", self.link.orient("down", "up").0)
    }
}
