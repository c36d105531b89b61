//! Resolves an extraction set against the catalogues of its sources.

use std::collections::HashMap;

use dbsubset_model::{
    Command, Expectation, ExtractionRule, ExtractionSet, KeyEnd, KeyList, Reach, Relation, RuleLabel, Sample, Selector,
    Stage, TableId,
};
use itertools::Itertools;

use super::links::Links;
use super::polymorphic::TypeNames;
use super::{Node, Sources, is_migration_history};
use crate::graph::spread;
use crate::{Error, Result};

pub(super) struct Selection<'r> {
    pub(super) rule: RuleLabel,
    pub(super) description: String,
    pub(super) node: Node,
    pub(super) relation: Relation,
    /// When it runs. All Rows only marks a table, so its place among the blocks does not matter.
    pub(super) stage: Option<Stage>,
    pub(super) predicate: Option<&'r str>,
    pub(super) placeholders: Vec<String>,
    pub(super) keys: Option<&'r KeyList>,
    pub(super) sample: Option<Sample>,
    /// It takes nothing if the table has more rows than this.
    pub(super) most: Option<u64>,
}

pub(super) struct Script<'r> {
    pub(super) rule: RuleLabel,
    pub(super) stage: Stage,
    pub(super) controller: usize,
    pub(super) command: &'r Command,
}

#[derive(Default)]
pub(super) struct Program<'r> {
    nodes: usize,
    pub(super) commands: Vec<Script<'r>>,
    pub(super) selections: Vec<Selection<'r>>,
    /// Samples of all the seeds of a table.
    pub(super) samples: Vec<(RuleLabel, Node, Relation, Sample)>,
    pub(super) links: Links,
    pub(super) polymorphic: Vec<(Node, KeyEnd)>,
    pub(super) tenants: Vec<(RuleLabel, Node)>,
    pub(super) expectations: Vec<(RuleLabel, Node, Relation, Expectation)>,
    pub(super) histories: Vec<Node>,
}

/// Rules are resolved in this order, because each group may name what an earlier one adds.
fn precedence(rule: &ExtractionRule) -> u8 {
    use ExtractionRule as R;
    match rule {
        R::Reference { .. } | R::Polymorphic(_) | R::TableToTable(_) => 0,
        R::Follow(_) | R::Sample(..) => 2,
        R::AllSmall(_) => 3,
        _ => 1,
    }
}

impl<'r> Program<'r> {
    pub(super) fn compile(set: &'r ExtractionSet, sources: &Sources, types: &TypeNames) -> Result<Self> {
        let (mut program, mut faults) = Self::resolve(set, sources, types);
        if !faults.is_empty() {
            return Err(faults.remove(0).along_with(&faults));
        }
        program.bind_placeholders(set)?;
        program.skip_links_into_whole_tables();
        Ok(program)
    }

    /// Resolves every rule that it can, and gives the faults of the others.
    fn resolve(set: &'r ExtractionSet, sources: &Sources, types: &TypeNames) -> (Self, Vec<Error>) {
        let mut program = Self { nodes: sources.node_count(), links: Links::declared(sources), ..Self::default() };
        let is_history = |&node: &Node| {
            sources.table(node).obstacle.is_none()
                && is_migration_history(sources.catalogue(node), sources.locate(node).1)
        };
        program.histories = (0..program.nodes).filter(is_history).collect();
        let mut faults = Vec::new();
        for (rule, controller, action) in set.rules().sorted_by_key(|(_, _, action)| precedence(action)) {
            faults.extend(
                program.add(set, sources, types, rule, controller, action).err().map(|error| error.in_rule(rule)),
            );
        }
        faults.extend(program.check_commands().err());
        (program, faults)
    }

    fn add(
        &mut self,
        set: &ExtractionSet,
        sources: &Sources,
        types: &TypeNames,
        rule: RuleLabel,
        controller: usize,
        action: &'r ExtractionRule,
    ) -> Result<()> {
        let (catalogue, node) =
            (sources.list[controller].catalogue(), |relation: Relation| sources.node(controller, relation.table));
        let plain = |kind: &str, relation: Relation, stage| {
            let (description, placeholders) = (format!("{kind} {}", catalogue.label(relation)), Vec::new());
            Selection {
                rule,
                description,
                node: node(relation),
                relation,
                stage,
                predicate: None,
                placeholders,
                keys: None,
                sample: None,
                most: None,
            }
        };
        match action {
            ExtractionRule::AllRows(tables) => {
                self.selections.extend(catalogue.resolve_all(tables)?.into_iter().map(|it| plain("All Rows", it, None)))
            }
            ExtractionRule::AllSmall(rows) => {
                let reached = self.descended();
                let is_apart = |table: &TableId| {
                    !reached[node((*table).into())]
                        && catalogue[*table].obstacle.is_none()
                        && !is_migration_history(catalogue, *table)
                };
                let tables = catalogue.tables().map(|(id, _)| id).filter(is_apart);
                self.selections.extend(
                    tables.map(|table| Selection {
                        most: Some(*rows),
                        ..plain("All Rows, if small,", table.into(), None)
                    }),
                );
            }
            ExtractionRule::WhereClause(Selector { table, predicate, keys, sample, tenant, stage, .. }) => {
                let (relation, predicate) = (catalogue.resolve(table)?, predicate.as_deref());
                if predicate.is_some_and(|predicate| predicate.trim().is_empty()) {
                    return Err(Error::invalid("the predicate is empty")
                        .in_table(table)
                        .advise("For every row, write `true`."));
                }
                let placeholders =
                    predicate.map_or(Ok(Vec::new()), |predicate| sources.list[controller].placeholders(predicate))?;
                sample.iter().try_for_each(check_sample)?;
                self.selections.push(Selection {
                    predicate,
                    placeholders,
                    keys: keys.as_ref(),
                    sample: *sample,
                    ..plain("Where Clause", relation, Some(*stage))
                });
                if *tenant {
                    self.tenants.push((rule, node(relation)));
                    self.links.skip_into(node(relation));
                }
            }
            ExtractionRule::Sample(table, sample) => {
                let relation = catalogue.resolve(table)?;
                check_sample(sample)?;
                if !self.seeded().any(|seeded| seeded == node(relation)) {
                    self.selections.push(plain("Where Clause", relation, Some(Stage::First)));
                }
                self.samples.push((rule, node(relation), relation, *sample));
            }
            ExtractionRule::Skip(written) => self.links.skip(sources, controller, written)?,
            ExtractionRule::Follow(key) => self.links.follow(sources, controller, rule, key)?,
            ExtractionRule::Cut(key) => self.links.cut(sources, controller, key)?,
            ExtractionRule::Limit(key, limits) => self.links.limit(sources, controller, key, limits)?,
            ExtractionRule::Reference { key, parent } => {
                self.links.add_reference(sources, controller, rule, key, parent)?
            }
            ExtractionRule::TableToTable(written) => self.links.add_written(sources, controller, rule, written)?,
            ExtractionRule::Polymorphic(written) => {
                let mut stated = HashMap::new();
                for (_, _, other) in set.rules().filter(|other| other.1 == controller) {
                    if let ExtractionRule::TypeName { name, table } = other {
                        stated.insert(name.as_str(), catalogue.resolve(table)?.table);
                    }
                }
                for key in catalogue.resolve_columns(written)? {
                    let place = (node(key.relation), key);
                    self.links.add_polymorphic(
                        sources,
                        rule,
                        place.0,
                        place.1.clone(),
                        types.get(&place).map_or(&[], Vec::as_slice),
                        &stated,
                    )?;
                    self.polymorphic.push(place);
                }
            }
            ExtractionRule::TypeName { table, .. } => _ = catalogue.resolve(table)?,
            ExtractionRule::Never(tables) | ExtractionRule::Expect(tables, _) => {
                let expected =
                    if let ExtractionRule::Expect(_, expected) = action { *expected } else { Expectation::None };
                self.expectations.extend(
                    catalogue
                        .resolve_all(tables)?
                        .into_iter()
                        .map(|relation| (rule, node(relation), relation, expected)),
                );
            }
            ExtractionRule::Command(stage, command) => {
                self.commands.push(Script { rule, stage: *stage, controller, command })
            }
            other => return Err(Error::invalid(format!("this version cannot run {other:?}"))),
        }
        Ok(())
    }

    /// A predicate whose placeholders the parameters do not all bind takes the key list of its table.
    fn bind_placeholders(&mut self, set: &ExtractionSet) -> Result<()> {
        let is_open = |name: &&String| !set.parameters.iter().any(|(given, _)| given == *name);
        let is_list = |it: &Selection| it.predicate.is_none() && it.keys.is_some();
        let mut used = Vec::new();
        for at in 0..self.selections.len() {
            let selection = &self.selections[at];
            let Some(name) = selection.placeholders.iter().find(is_open).filter(|_| selection.keys.is_none()) else {
                continue;
            };
            let Ok(list) = self
                .selections
                .iter()
                .positions(|it| is_list(it) && it.relation == selection.relation && it.node == selection.node)
                .exactly_one()
            else {
                let advice =
                    format!("Add `--param {name}=VALUE`, or one key list for the same table with a column {name}.");
                return Err(Error::invalid(format!("the placeholder :{name} has no value"))
                    .advise(advice)
                    .in_rule(selection.rule));
            };
            self.selections[at].keys = self.selections[list].keys;
            used.push(self.selections[list].rule);
        }
        self.selections.retain(|selection| !(is_list(selection) && used.contains(&selection.rule)));
        let known = || self.selections.iter().flat_map(|selection| selection.placeholders.clone());
        match set.parameters.iter().find(|(name, _)| !known().contains(name)) {
            Some((name, _)) => Err(dbsubset_model::NameError::unknown("placeholder", name, known()).into()),
            None => match set.parameters.iter().duplicates_by(|(name, _)| name).next() {
                Some((name, _)) => Err(Error::invalid(format!("the placeholder :{name} has two values"))
                    .advise("For several, use a key list.")),
                None => Ok(()),
            },
        }
    }

    /// The snapshot opens at the first read and closes after the last, so it could not show a command in between.
    fn check_commands(&self) -> Result<()> {
        for script in &self.commands {
            let hidden_from = |read: &&Selection| match script.stage {
                Stage::First => read.stage == Some(Stage::First) && read.rule.block <= script.rule.block,
                Stage::Third => read.stage == Some(Stage::Third) && read.rule.block >= script.rule.block,
            };
            if let Some(read) = self.selections.iter().find(hidden_from) {
                let message = format!("this Command would run while the snapshot of rule {} is open", read.rule);
                let advice = "Give it a block before every selection of stage 1, or after every selection of stage 3.";
                return Err(Error::invalid(message).advise(advice).in_rule(script.rule));
            }
        }
        Ok(())
    }

    /// By table, whether All Rows takes it whatever its size.
    pub(super) fn whole_tables(&self) -> Vec<bool> {
        let mut whole = vec![false; self.nodes];
        self.selections.iter().for_each(|it| {
            whole[it.node] |= it.stage.is_none() && it.most.is_none() && it.relation.partition.is_none()
        });
        whole
    }

    fn skip_links_into_whole_tables(&mut self) {
        let whole = self.whole_tables();
        self.links
            .edges
            .iter_mut()
            .filter(|edge| edge.reach == Reach::Needed && whole[edge.to])
            .for_each(|edge| edge.enabled = false);
    }

    /// The tables that seeds are selected from.
    pub(super) fn seeded(&self) -> impl Iterator<Item = Node> {
        self.selections.iter().filter(|selection| selection.stage == Some(Stage::First)).map(|selection| selection.node)
    }

    pub(super) fn has_seeds(&self) -> bool {
        self.seeded().next().is_some()
    }

    /// Marks the tables that can have owned rows.
    pub(super) fn descended(&self) -> Vec<bool> {
        let mut marked = vec![false; self.nodes];
        self.seeded().for_each(|node| marked[node] = true);
        spread(&mut marked, self.links.enabled(Reach::Owned).map(|(_, edge)| (edge.from, edge.to)));
        marked
    }

    /// Marks the tables that the run could read.
    pub(super) fn reachable(&self) -> Vec<bool> {
        if !self.polymorphic.is_empty() {
            return vec![true; self.nodes];
        }
        let mut marked = self.descended();
        let selected =
            self.selections.iter().map(|selection| selection.node).chain(self.expectations.iter().map(|it| it.1));
        selected.chain(self.histories.iter().copied()).for_each(|node| marked[node] = true);
        // A cut key's parents are looked up too, to tell which of them are chosen.
        spread(
            &mut marked,
            self.links.edges.iter().filter(|edge| edge.reach == Reach::Needed).map(|edge| (edge.from, edge.to)),
        );
        marked
    }
}

fn check_sample(sample: &Sample) -> Result<()> {
    match sample {
        Sample::Percent(percent) if !(0.0..=100.0).contains(percent) => {
            Err(Error::invalid(format!("{percent} is not a percentage from 0 to 100")))
        }
        _ => Ok(()),
    }
}

/// Every fault that a set's rules have against these catalogues.
pub(crate) fn faults(set: &ExtractionSet, sources: &Sources) -> Vec<Error> {
    Program::resolve(set, sources, &TypeNames::new()).1
}
