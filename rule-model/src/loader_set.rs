//! Loader sets: how to put an extraction's rows into targets.

use std::fmt;

use crate::rule::labelled;
use crate::{Command, DatabaseUrl, Loading, Manager, Rule, RuleLabel, Switch, Task};

/// Says how to put rows into one or more databases.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LoaderSet {
    /// How many operations may run at once.
    pub threads: Option<usize>,
    /// The targets, each with its rules.
    pub controllers: Vec<TargetController>,
}

impl LoaderSet {
    /// A set for one target.
    pub fn new(controller: TargetController) -> Self {
        Self { controllers: vec![controller], ..Self::default() }
    }

    /// The enabled rules, each with its label and the position of its controller.
    pub fn rules(&self) -> impl Iterator<Item = (RuleLabel, usize, &LoaderRule)> {
        labelled(self.controllers.iter().map(|controller| &controller.rules))
    }

    /// The managers that run in an order which cannot be meant, each with what is wrong.
    pub fn misordered(&self) -> Vec<(RuleLabel, String)> {
        use Switch::{Off, On};
        let must_precede = |first: Task, then: Task| match (first, then) {
            _ if first.standard_block() >= then.standard_block() => false,
            (Task::Schema | Task::Load, _)
            | (_, Task::Load)
            | (Task::ForeignKeys(Off) | Task::Triggers(Off), Task::Truncate { .. }) => true,
            (Task::Indexes(On), Task::ForeignKeys(On)) => true,
            _ => std::mem::discriminant(&first) == std::mem::discriminant(&then),
        };
        let managers =
            || self.rules().filter_map(|(label, controller, rule)| Some((label, controller, rule.manager()?.task)));
        let fault = |(label, controller, task): (RuleLabel, usize, Task)| {
            let (other, _, later) = managers()
                .find(|other| other.1 == controller && must_precede(task, other.2) && other.0.block <= label.block)?;
            Some((
                label,
                format!("the {task} does not run before the {later} of rule {other}; give it an earlier block"),
            ))
        };
        managers().filter_map(fault).collect()
    }
}

/// One target database and the rules that run in it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TargetController {
    /// Its name.
    pub name: String,
    /// Where the database is.
    pub url: DatabaseUrl,
    /// The extraction controller that feeds it. It may be left out if there is only one.
    pub source: Option<String>,
    /// Tables that are neither emptied nor loaded.
    pub keep: Vec<String>,
    /// Declares that the target is a copy of a standby source's primary, and not that primary.
    pub is_clone: bool,
    /// Whether a new database is built beside the target, to take its place once it is complete.
    pub recreate: bool,
    /// Whether the target's triggers fire on the rows.
    pub fire_triggers: bool,
    /// Schemas of the source, each with the target's schema that gets its tables.
    pub schemas: Vec<(String, String)>,
    /// Its rules.
    pub rules: Vec<Rule<LoaderRule>>,
}

impl TargetController {
    /// A controller with no rules.
    pub fn new(name: impl Into<String>, url: impl Into<DatabaseUrl>) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            source: None,
            keep: Vec::new(),
            is_clone: false,
            recreate: false,
            fire_triggers: false,
            schemas: Vec::new(),
            rules: Vec::new(),
        }
    }

    /// A controller with the managers of an ordinary load, in blocks 05 to 50.
    pub fn standard(name: impl Into<String>, url: impl Into<DatabaseUrl>) -> Self {
        Task::STANDARD
            .into_iter()
            .fold(Self::new(name, url), |controller, task| controller.rule(task.standard_block(), task))
    }

    /// Adds a rule to a block.
    pub fn rule(mut self, block: u16, action: impl Into<LoaderRule>) -> Self {
        self.rules.push(Rule::new(block, action.into()));
        self
    }

    /// Adds a Command rule after all others.
    pub fn finally(self, command: Command) -> Self {
        let block = self
            .rules
            .iter()
            .map(|rule| rule.block.saturating_add(5))
            .max()
            .unwrap_or(0)
            .max(LoaderRule::COMMAND_BLOCK);
        self.rule(block, LoaderRule::Command(command))
    }

    /// Replaces each manager by what `change` makes of it.
    pub fn configure(mut self, change: impl Fn(Manager) -> Manager) -> Self {
        for rule in &mut self.rules {
            if let LoaderRule::Manager(manager) = &mut rule.action {
                *manager = change(std::mem::replace(manager, Manager::new(Task::Schema)));
            }
        }
        self
    }

    /// Lets every Truncate Manager remove rows, if `replace` is set.
    pub fn replace(self, replace: bool) -> Self {
        self.configure(|it| {
            if replace && matches!(it.task, Task::Truncate { .. }) {
                Manager { task: Task::Truncate { replace }, ..it }
            } else {
                it
            }
        })
    }

    /// The configurations of its enabled Load Managers, put together. A mask in any of them holds for all.
    pub fn whole_loading(&self) -> Loading {
        let mut whole = Loading::default();
        let managers = self.rules.iter().filter(|rule| rule.enabled).filter_map(|rule| rule.action.manager());
        managers.for_each(|manager| whole.extend(&manager.loading));
        whole
    }

    /// Adds to the configuration of every Load Manager.
    pub fn loading(self, more: &Loading) -> Self {
        self.configure(|mut manager| {
            if manager.task == Task::Load {
                manager.loading.extend(more);
            }
            manager
        })
    }
}

/// What a rule of a loader set does.
#[derive(Clone, Debug, PartialEq)]
pub enum LoaderRule {
    /// Does one operation per object.
    Manager(Manager),
    /// Runs a script.
    Command(Command),
}

impl LoaderRule {
    /// The block of a Command that is given none: after every manager of an ordinary load.
    pub const COMMAND_BLOCK: u16 = 55;

    /// The manager, if it is one.
    pub fn manager(&self) -> Option<&Manager> {
        if let Self::Manager(manager) = self { Some(manager) } else { None }
    }
}

impl From<Manager> for LoaderRule {
    fn from(manager: Manager) -> Self {
        Self::Manager(manager)
    }
}

impl From<Task> for LoaderRule {
    fn from(task: Task) -> Self {
        Manager::new(task).into()
    }
}

impl fmt::Display for LoaderRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manager(manager) => manager.task.fmt(f),
            Self::Command(_) => f.write_str("Command"),
        }
    }
}
