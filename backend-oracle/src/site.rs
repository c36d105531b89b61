//! Which database a session is in, and who it is there.

use std::collections::HashSet;

use dbsubset_engine::{Error, Result};
use dbsubset_model::{Case, Naming};

use crate::session::Session;

#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    /// The database's id. A standby shares it with its primary, and so may a clone.
    pub(crate) lineage: String,
    pub(crate) unique_name: String,
    /// The pluggable database, if it is one.
    pub(crate) container: String,
    /// The host and the instance. The nodes of a cluster differ in this.
    pub(crate) instance: String,
    pub(crate) is_standby: bool,
    pub(crate) global_name: String,
    pub(crate) user: String,
    /// The schema of a name that has none.
    pub(crate) home: String,
    pub(crate) character_set: String,
    pub(crate) release: usize,
    /// The system privileges of the session.
    pub(crate) privileges: HashSet<String>,
    /// Every schema that Oracle does not maintain itself.
    pub(crate) schemas: Vec<String>,
}

impl Site {
    pub(crate) fn read(db: &Session) -> Result<Self> {
        let row = db.texts(include_str!("dictionary/site.sql"), &[])?.pop();
        let [lineage, container, unique_name, host, instance, role, user, home, language, global_name] =
            row.ok_or_else(|| Error::failed("the database does not say what its name is"))?;
        Ok(Self {
            lineage,
            container,
            unique_name,
            instance: format!("{host}/{instance}"),
            is_standby: role != "PRIMARY",
            global_name,
            user,
            home,
            character_set: language.rsplit('.').next().unwrap_or_default().to_owned(),
            release: db.release()?,
            privileges: db.list("SELECT privilege FROM session_privs", &[])?.into_iter().collect(),
            schemas: db.list("SELECT username FROM all_users WHERE oracle_maintained = 'N' ORDER BY 1", &[])?,
        })
    }

    pub(crate) fn naming(&self) -> Naming {
        Naming { case: Case::Upper, search_path: vec![self.home.clone()] }
    }

    /// Whether the user owns a schema, or has a privilege that reaches into any.
    pub(crate) fn may(&self, privilege: &str, owner: &str) -> bool {
        owner == self.user || self.privileges.contains(privilege)
    }

    pub(crate) fn may_read_all(&self, owner: &str) -> bool {
        self.may("SELECT ANY TABLE", owner) || self.may("READ ANY TABLE", owner)
    }
}
