//! Finds what must stay behind in the source, and everything that depends on it.

use std::collections::{HashMap, HashSet};

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::{Notice, Result};
use itertools::Itertools;
use serde::Deserialize;

use super::archive::{ObjectId, PG_CLASS};
use super::room::Room;
use crate::catalogue::{Class, JOURNAL};
use crate::session::{Session, json};
use crate::source::{Snapshot, on_catalogue};
use crate::types::Oid;

pub(super) const LEADS_BACK: &str = "it could lead back to production";
const OUT_OF_SCOPE: &str = "it belongs to, or needs, a table outside the chosen schemas";
const UNREADABLE: &str =
    "it is, or needs, a table that this role may not read whole; grant SELECT on it and its partitions";
/// Extensions that run jobs or replicate.
const ACTIVE_EXTENSIONS: [&str; 5] = ["pg_cron", "pgagent", "pglogical", "pg_background", "spock"];

pub(super) struct LeftOut {
    pub(super) reasons: HashMap<ObjectId, String>,
    /// What the dump does not even list.
    pub(super) notices: Vec<Notice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Extension,
    LeadsBack,
    Subscription,
    Policy,
    Privileged,
}

#[derive(Deserialize)]
struct Suspect {
    class: Oid,
    oid: Oid,
    kind: Kind,
    name: String,
    detail: Vec<String>,
}

#[derive(Deserialize)]
struct Dependant {
    class: Oid,
    oid: Oid,
    reason: usize,
}

/// The tables and partitions that `pg_dump` must not touch, and why.
pub(super) fn excluded_tables(source: &Snapshot) -> Vec<(&Class, &'static str)> {
    let schema = &source.schema;
    let is_lost = |layout: &&crate::catalogue::Layout| layout.family().any(|class| !class.readable);
    let unreadable: HashSet<Oid> =
        schema.layouts.iter().filter(is_lost).flat_map(|layout| layout.family()).map(|class| class.oid).collect();
    let reason = |class: &Class| match schema.relations.contains_key(&class.oid) {
        true => unreadable.contains(&class.oid).then_some(UNREADABLE),
        false => Some(OUT_OF_SCOPE),
    };
    schema
        .classes
        .iter()
        .filter(|class| "rp".contains(class.kind))
        .filter_map(|class| Some((class, reason(class)?)))
        .collect()
}

pub(super) async fn find(source: &Snapshot, room: &Room, mut target: Option<&mut Session>) -> Result<LeftOut> {
    let left_out = |object, reason: &str| Notice::LeftOut { object, reason: reason.to_owned() };
    let (mut roots, mut notices) = (Vec::new(), Vec::new());
    for (class, reason) in excluded_tables(source) {
        roots.push(((PG_CLASS, class.oid), reason.to_owned()));
        if reason == UNREADABLE && class.name != JOURNAL {
            notices.push(left_out(format!("table {}", class.table_name()), reason));
        }
    }
    let mut answers = source.pool.lease().await?.ask(on_catalogue(&json(include_str!("../sql/suspects.sql")))).await?;
    for suspect in answers.many::<Suspect>()? {
        let reason = match suspect.kind {
            Kind::Extension => extension_obstacle(&suspect, room, target.as_deref_mut()).await?,
            Kind::LeadsBack => Some(format!("{LEADS_BACK}, by way of {}", suspect.name)),
            Kind::Policy => suspect
                .detail
                .iter()
                .find(|role| !room.roles.contains(*role))
                .map(|role| format!("the target has no role {role}")),
            Kind::Privileged => (!room.superuser).then(|| format!("only a superuser can create {}", suspect.name)),
            Kind::Subscription => {
                notices.push(left_out(format!("subscription {}", suspect.name), LEADS_BACK));
                None
            }
        };
        roots.extend(reason.map(|reason| ((suspect.class, suspect.oid), reason)));
    }
    Ok(LeftOut { reasons: with_dependants(source, roots).await?, notices })
}

async fn with_dependants(source: &Snapshot, roots: Vec<(ObjectId, String)>) -> Result<HashMap<ObjectId, String>> {
    if roots.is_empty() {
        return Ok(HashMap::new());
    }
    let reasons = roots.iter().map(|(_, reason)| reason).sorted().dedup().collect_vec();
    let query = include_str!("../sql/dependants.sql")
        .replace(":classes", &roots.iter().map(|((class, _), _)| class).join(","))
        .replace(":oids", &roots.iter().map(|((_, oid), _)| oid).join(","))
        .replace(
            ":reasons",
            &roots.iter().map(|(_, reason)| reasons.partition_point(|other| *other < reason)).join(","),
        );
    let dependants = source.pool.lease().await?.ask(on_catalogue(&json(&query))).await?.many::<Dependant>()?;
    Ok(dependants.into_iter().filter_map(|it| Some(((it.class, it.oid), (*reasons.get(it.reason)?).clone()))).collect())
}

async fn extension_obstacle(extension: &Suspect, room: &Room, target: Option<&mut Session>) -> Result<Option<String>> {
    let name = &extension.name;
    if ACTIVE_EXTENSIONS.contains(&name.as_str()) {
        return Ok(Some(format!("{LEADS_BACK}, by way of the extension {name}")));
    }
    if let Some(installed) = room.extensions.get(name) {
        let misplaced = !extension.detail.contains(installed);
        return Ok(misplaced
            .then(|| format!("the target has the extension {name} in schema {installed}, and the source does not")));
    }
    let Some(target) = target else { return Ok(None) };
    find_install_obstacle(target, name, room.may_create).await
}

/// Why the role of `target` cannot install the extension `name` on its server. `may_create` is its right on the database.
pub(crate) async fn find_install_obstacle(
    target: &mut Session,
    name: &str,
    may_create: bool,
) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Offer {
        trusted: bool,
    }
    let offers = format!(
        "SELECT trusted OR NOT superuser AS trusted FROM pg_available_extension_versions WHERE name = {}",
        literal(name)
    );
    let offers = target.rows::<Offer>(&offers).await?;
    if offers.is_empty() {
        return Ok(Some(format!("the target's server lacks the extension {name}; install its package there")));
    }
    if may_create && offers.iter().any(|offer| offer.trusted) {
        return Ok(None);
    }
    // Hosted servers let some roles install more than the catalogue says, so only trying tells.
    let attempt = target.ask_and_roll_back(&format!("CREATE EXTENSION IF NOT EXISTS {} CASCADE", quote(name))).await;
    Ok(attempt
        .err()
        .map(|_| format!("this role may not install the extension {name}; have it installed in the target")))
}
