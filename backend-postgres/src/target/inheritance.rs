//! What a recreated database keeps of the old one: extensions, default privileges and grants.

use dbsubset_backend_sql::{literal, quote};
use dbsubset_engine::backend::listed;
use dbsubset_engine::{Error, ErrorKind, Result};
use itertools::Itertools;
use serde::Deserialize;

use super::database::connect_beside;
use crate::address::Address;
use crate::schema::find_install_obstacle;
use crate::session::{Session, json};

#[derive(Deserialize)]
pub(super) struct Inheritance {
    /// Each extension and its schema, in the order of their installation.
    extensions: Vec<(String, String)>,
    /// The roles that have default privileges, which this role may not set.
    foreign_default_owners: Vec<String>,
    privileges: String,
}

impl Inheritance {
    /// Reads it from the old database at `address`, and fails if this role could not give it to a new one.
    pub(super) async fn read(session: &mut Session, address: &Address) -> Result<Self> {
        let inheritance: Self = session.ask(json(include_str!("../sql/inheritance.sql"))).await?.one()?;
        let refuse = |cause: String| {
            let advice =
                "Connect as a role that may, or leave `--recreate` out to keep the schema and replace the rows.";
            Err(Error::new(ErrorKind::Denied, format!("`--recreate` cannot keep all of the database: {cause}"))
                .advise(advice))
        };
        if !inheritance.foreign_default_owners.is_empty() {
            return refuse(format!(
                "this role may not set the default privileges of {}",
                listed(&inheritance.foreign_default_owners)
            ));
        }
        if !inheritance.extensions.is_empty() {
            let mut other = connect_beside(address).await?;
            for (name, _) in &inheritance.extensions {
                if find_install_obstacle(&mut other, name, true).await?.is_some() {
                    return refuse(format!("this role may not install the extension {name}"));
                }
            }
            other.close().await;
        }
        Ok(inheritance)
    }

    /// Gives it to the new database, whose schema exists.
    pub(super) async fn apply(&self, session: &mut Session) -> Result<()> {
        let install = |(name, schema): &(String, String)| {
            let create_schema = format!("CREATE SCHEMA {}", quote(schema));
            let body = format!(
                "BEGIN IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = {}) THEN \
                 IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = {}) THEN {create_schema}; END IF; \
                 CREATE EXTENSION {} SCHEMA {} CASCADE; END IF; END",
                literal(name),
                literal(schema),
                quote(name),
                quote(schema)
            );
            format!("DO {};", literal(&body))
        };
        let script = format!(
            "{} SELECT FROM set_config('dbsubset.privileges', {}, true); {}",
            self.extensions.iter().map(install).join(""),
            literal(&self.privileges),
            include_str!("../sql/inherit.sql")
        );
        session
            .run(script)
            .await
            .map_err(|error| error.during("giving the new database the old one's extensions and grants"))
    }
}
