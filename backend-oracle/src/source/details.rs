//! What a database of another kind can use of an Oracle schema, and where its sequences stand.

use dbsubset_backend_sql::parse_default;
use dbsubset_engine::backend::{ColumnDefault, Counter, Details, KeyAction, KeyRules};
use dbsubset_model::TableName;

use super::snapshot::Schema;
use crate::dictionary::{Constraint, Parent, Rule, Sequence, Supply, owner};

fn key_rules(key: &Constraint, parent: &Parent) -> KeyRules {
    KeyRules { on_delete: parent.on_delete, on_update: KeyAction::Refuse, timing: key.timing }
}

impl Schema {
    pub(super) fn details(&self) -> Details {
        let mut details = Details { unportable: self.dictionary.extras(), ..Details::default() };
        for ((id, _), table) in self.catalogue.tables().zip(&self.dictionary.tables) {
            for (at, column) in table.columns.iter().enumerate() {
                let default = match &column.supply {
                    _ if column.sequence(owner(&table.name)).is_some() => Some(ColumnDefault::Serial),
                    Supply::Default { sql, .. } => parse_default(sql),
                    _ => None,
                };
                details.defaults.extend(default.map(|default| ((id, at), default)));
            }
            let checks = table.constraints.iter().filter(|constraint| matches!(constraint.rule, Rule::Check(_)));
            details.unportable.extend(checks.map(|check| format!("check {} on {}", check.name, table.name)));
        }
        for (id, key) in self.catalogue.keys() {
            let declared =
                self.dictionary.tables[key.child.table().0].foreign_keys().find(|(it, _)| it.name == key.name);
            details.key_rules.extend(declared.map(|(key, parent)| (id, key_rules(key, parent))));
        }
        details
    }

    /// The counter of an identity column goes by its table's name: that of its sequence differs in each database.
    pub(super) fn counters(&self, sequences: &[Sequence]) -> Vec<Counter> {
        let counter = |name: &TableName, sequence: Option<&Sequence>| Counter {
            name: name.clone(),
            value: sequence.and_then(|sequence| sequence.next.try_into().ok()),
            used: false,
            frozen: false,
        };
        let plain = sequences.iter().filter(|it| !it.is_of_identity()).map(|it| counter(&it.name, Some(it)));
        let identities = self.dictionary.tables.iter().filter_map(|table| {
            let column = table.columns.iter().find(|column| matches!(column.supply, Supply::Identity { .. }))?;
            let name = column.sequence(owner(&table.name))?;
            Some(counter(&table.name, sequences.iter().find(|sequence| sequence.name == name)))
        });
        plain.chain(identities).collect()
    }
}
