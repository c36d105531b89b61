//! What an empty target has already, and what we may add to it.

use std::collections::{HashMap, HashSet};

use dbsubset_engine::Result;
use serde::Deserialize;

use crate::session::Session;

#[derive(Clone, Copy)]
pub(crate) enum DatabaseState {
    Missing,
    Existing,
    /// The objects of an unfinished load are still there, and the schema is planned again once they are gone.
    AwaitingRecovery,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Rights {
    pub(super) owned: bool,
    pub(super) may_create: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct Room {
    pub(super) superuser: bool,
    pub(super) may_create: bool,
    version: u32,
    pub(super) roles: HashSet<String>,
    pub(super) schemas: HashMap<String, Rights>,
    /// The schema of each installed extension.
    pub(super) extensions: HashMap<String, String>,
    /// The schema and name of each type, function, view and sequence that no extension owns.
    pub(super) taken: HashSet<(String, String)>,
}

impl Room {
    pub(super) async fn survey(session: &mut Session, state: DatabaseState) -> Result<Self> {
        let room: Self = session.ask(crate::session::json(include_str!("../sql/room.sql"))).await?.one()?;
        Ok(match state {
            DatabaseState::Missing => room.of_new_database(),
            DatabaseState::Existing => room,
            DatabaseState::AwaitingRecovery => Self { taken: HashSet::new(), ..room },
        })
    }

    /// The room in a copy of template0 that we own, on the same server.
    pub(super) fn of_new_database(mut self) -> Self {
        self.may_create = true;
        self.taken.clear();
        self.extensions = HashMap::from([("plpgsql".to_owned(), "pg_catalog".to_owned())]);
        self.schemas.retain(|name, _| name == "pg_catalog");
        self.schemas
            .insert("public".to_owned(), Rights { owned: self.superuser || self.version >= 150_000, may_create: true });
        self
    }
}
