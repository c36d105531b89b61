//! What a target of another kind can use of the schema, and what it cannot.

use std::collections::HashMap;

use dbsubset_backend_sql::parse_default;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{ColumnDefault, Details, KeyAction, KeyRules, KeyTiming, Value, in_utc};
use dbsubset_model::ColumnType;
use serde::Deserialize;

use super::{Snapshot, on_catalogue};
use crate::session::json;
use crate::types::Oid;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Default,
    KeyRules,
    Object,
}

#[derive(Deserialize)]
struct Detail {
    kind: Kind,
    relation: Option<Oid>,
    name: String,
    text: String,
}

impl Snapshot {
    pub(super) async fn details(&self) -> Result<Details> {
        let rows = self
            .pool
            .lease()
            .await?
            .ask(on_catalogue(&json(include_str!("../sql/details.sql"))))
            .await?
            .many::<Detail>()?;
        let (catalogue, mut details) = (&self.schema.catalogue, Details::default());
        let keys: HashMap<_, _> =
            catalogue.keys().map(|(id, key)| ((key.child.relation, key.name.as_str()), id)).collect();
        for Detail { kind, relation, name, text } in rows {
            match (kind, relation.map(|oid| self.schema.relations.get(&oid).copied())) {
                (_, None) => details.unportable.push(format!("{text} {name}")),
                (Kind::Object, Some(Some(relation))) => {
                    details.unportable.push(format!("{text} {name} on {}", catalogue.label(relation)))
                }
                (Kind::Default, Some(Some(relation))) if relation.partition.is_none() => {
                    let Some(column) = catalogue.find_column(relation.table, &name) else { continue };
                    let default = match (&catalogue[relation.table].columns[column].neutral_type, parse_default(&text))
                    {
                        (ColumnType::Integer { .. }, _) if text.starts_with("nextval(") => Some(ColumnDefault::Serial),
                        (ColumnType::Timestamp { zoned: true }, Some(ColumnDefault::Value(Value::Text(moment)))) => {
                            Some(ColumnDefault::Value(Value::Text(in_utc(&moment).map_or(moment, Into::into))))
                        }
                        (_, default) => default,
                    };
                    details.defaults.extend(default.map(|default| ((relation.table, column), default)));
                }
                (Kind::KeyRules, Some(Some(relation))) => {
                    let action = |at: usize| match text.as_bytes().get(at) {
                        Some(b'c') => KeyAction::Cascade,
                        Some(b'n') => KeyAction::SetNull,
                        Some(b'd') => KeyAction::SetDefault,
                        Some(b'r') => KeyAction::Restrict,
                        _ => KeyAction::Refuse,
                    };
                    let timing = match text.get(2..) {
                        Some("deferred") => KeyTiming::Deferred,
                        Some("deferrable") => KeyTiming::Deferrable,
                        _ => KeyTiming::Immediate,
                    };
                    let rules = KeyRules { on_delete: action(0), on_update: action(1), timing };
                    details.key_rules.extend(keys.get(&(relation, name.as_str())).map(|&key| (key, rules)));
                }
                _ => {}
            }
        }
        let partitioned = catalogue.tables().filter(|(_, table)| !table.partitions.is_empty());
        details.unportable.extend(partitioned.map(|(id, _)| format!("partitioning of {}", catalogue.label(id))));
        Ok(details)
    }
}
