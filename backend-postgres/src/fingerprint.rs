//! Tells cheaply whether a database's schema has changed.

use dbsubset_engine::Result;
use dbsubset_model::DatabaseUrl;
use serde::Deserialize;

use crate::address::Address;
use crate::session::{Session, json, settings};

#[derive(Deserialize)]
struct Fingerprint {
    fingerprint: String,
}

/// Text that changes with the definitions in a database, and not with its rows.
pub async fn schema_fingerprint(url: &DatabaseUrl) -> Result<String> {
    let mut session = Session::connect(&Address::parse(url)?).await?;
    let answers = session.ask(settings(true) + &json(include_str!("sql/fingerprint.sql"))).await;
    session.close().await;
    Ok(answers?.one::<Fingerprint>()?.fingerprint)
}
