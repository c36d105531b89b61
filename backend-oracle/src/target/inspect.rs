//! What the engine asks of an Oracle target before a load.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use dbsubset_backend_sql::{Flavour, qualified, quoted_list, statements};
use dbsubset_engine::backend::{
    Capabilities, Change, Count, Design, ForeignRows, Format, Intent, LoadMode, LoadRequest, LoadSession, Object,
    Route, SchemaPlan, Target, TargetMetadata, Transfer, listed, locked, unsupported,
};
use dbsubset_engine::{Error, ErrorKind, Notice, Result};
use dbsubset_model::{TableName, Via};
use itertools::Itertools;

use super::load::OracleLoad;
use super::objects::{ALTERABLE, switchable};
use super::{OracleTarget, backup, create, design, likeness};
use crate::dictionary::{Dictionary, TableDef, owner};
use crate::error::explain;
use crate::session::{Session, count_up_to};
use crate::types::Kind;
use crate::value::{native, untransportable};

const REFERENCEABLE: &str = "SELECT table_schema, table_name, grantee FROM all_tab_privs WHERE privilege = 'REFERENCES' \
                             UNION SELECT table_schema, table_name, grantee FROM all_col_privs WHERE privilege = 'REFERENCES'";

impl OracleTarget {
    pub(super) async fn dictionary(&self) -> Result<Dictionary> {
        let site = self.site.clone();
        self.pool.run(move |db| Dictionary::read(db, &Dictionary::owners(db, &site)?)).await
    }

    async fn read_journal(&self) -> Result<Vec<String>> {
        let journal = self.journal.clone();
        self.pool.run(move |db| journal.read_entries(db)).await
    }

    fn remember(&self, tables: Vec<TableDef>) {
        locked(&self.tables).extend(tables.into_iter().map(|table| (table.name.clone(), Arc::new(table))));
    }

    /// The definition of a table that exists or is planned. One that a script has made since is looked up.
    pub(super) async fn table(&self, name: &TableName) -> Result<Arc<TableDef>> {
        if !locked(&self.tables).contains_key(name) {
            let owners = [owner(name).to_owned()];
            self.remember(self.pool.run(move |db| Dictionary::read(db, &owners)).await?.tables);
        }
        locked(&self.tables).get(name).cloned().ok_or_else(|| {
            Error::refused("it does not exist, and cannot be created").in_table(name).advise("Create the schema first.")
        })
    }

    /// A key of a table that the user cannot see is not listed, yet a DELETE would cascade along it.
    async fn check_unseen_keys(&self, emptied: &[TableName]) -> Result<()> {
        if let Some(table) = emptied.iter().find(|table| !self.site.may_read_all(owner(table))) {
            let message = format!("{} cannot see whether other tables reference it", self.site.user);
            let advice = "Emptying it could remove their rows too. Load as its owner, or with READ ANY TABLE.";
            return Err(Error::new(ErrorKind::Denied, message).in_table(table).advise(advice));
        }
        for [schema, name, grantee] in self.pool.run(|db| db.texts(REFERENCEABLE, &[])).await? {
            let parent = TableName::qualified(schema, name);
            let has_seen_key = |child: &Arc<TableDef>| {
                owner(&child.name) == grantee && child.foreign_keys().any(|(_, to)| to.table == parent)
            };
            if emptied.contains(&parent)
                && !self.site.may_read_all(&grantee)
                && !locked(&self.tables).values().any(has_seen_key)
            {
                let message = format!("{grantee} may reference it from tables that {} cannot see", self.site.user);
                let advice = "Emptying it could remove their rows too. Load with READ ANY TABLE, or revoke REFERENCES.";
                return Err(Error::refused(message).in_table(&parent).advise(advice));
            }
        }
        Ok(())
    }

    /// Has the server check the right to run a statement on a table that exists.
    async fn check_right(&self, table: &TableName, sql: String) -> Result<()> {
        if owner(table) == self.site.user || locked(&self.planned).contains(table) {
            return Ok(());
        }
        self.pool.run(move |db| db.parse(&sql)).await.map_err(|error| error.in_table(table))
    }
}

#[async_trait]
impl Target for OracleTarget {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_alike: self.is_alike,
            empty_is_null: true,
            copies_whole_tables: true,
            runs_commands: true,
            ..Capabilities::default()
        }
    }

    async fn inspect(&self) -> Result<TargetMetadata> {
        let (site, dictionary) = (&self.site, self.dictionary().await?);
        let granted = self.pool.run(|db| db.texts(ALTERABLE, &[])).await?;
        let alterable: HashSet<_> =
            granted.into_iter().map(|[owner, name]| TableName::qualified(owner, name)).collect();
        // Each user has a journal and a lock of its own, and so is a target of its own.
        let identity = [&site.lineage, &site.unique_name, &site.container, &site.instance, &site.user];
        let metadata = TargetMetadata {
            identity: identity.into_iter().join(" "),
            catalogue: dictionary.catalogue(site),
            objects: dictionary.tables.iter().flat_map(|table| switchable(table, site, &alterable)).collect(),
            journal: self.read_journal().await?,
            home: Some(site.home.clone()),
            is_source: self.is_source,
            ..TargetMetadata::default()
        };
        self.remember(dictionary.tables);
        Ok(metadata)
    }

    async fn count_rows(&self, requests: &[Count], limit: u64) -> Result<Vec<u64>> {
        let mut counts = Vec::new();
        for Count { table, not_null } in requests {
            let sql = count_up_to(&qualified(table), not_null, limit);
            counts.push(self.pool.run(move |db| db.count(&sql)).await.map_err(|error| error.in_table(table))?);
        }
        Ok(counts)
    }

    async fn read_text_rows(&self, table: &TableName, columns: &[String]) -> Result<Vec<Vec<String>>> {
        let (query, width) = (format!("SELECT {} FROM {}", quoted_list(columns), qualified(table)), columns.len());
        let read_row = move |row: &mut oracledb::Row| {
            (0..width)
                .map(|index| Ok(row.take::<Option<String>>(index).map_err(explain)?.unwrap_or_default()))
                .collect()
        };
        self.pool.run(move |db| db.query(&query, &[], read_row)).await
    }

    async fn find_foreign_rows(&self, tables: &[TableName]) -> Result<Vec<ForeignRows>> {
        let (journal, tables) = (self.journal.clone(), tables.to_vec());
        self.pool
            .run(move |db| tables.iter().map(|table| backup::find_foreign_rows(db, &journal, table)).collect())
            .await
    }

    async fn plan_schema(&self, design: Option<&Design>) -> Result<SchemaPlan> {
        let (wanted, left_out) = match (design, &self.feed) {
            (Some(design), _) => design::definitions(design, &self.site),
            (None, Some(feed)) => likeness::likeness(&feed.dictionary, &self.schemas, self.is_source),
            (None, None) => return Err(unsupported("create a schema without a source")),
        };
        let has_journal = !self.read_journal().await?.is_empty();
        let present = if has_journal { Dictionary::default() } else { self.dictionary().await? };
        create::check_room(&wanted, &present, &self.site)?;
        let objects = create::objects(&wanted, &present);
        locked(&self.planned).extend(wanted.tables.iter().map(|table| table.name.clone()));
        self.remember(wanted.tables);
        let message = (!left_out.is_empty()).then(|| format!("not created in the target: {}", listed(&left_out)));
        Ok(SchemaPlan { objects, notices: message.map(|message| Notice::Backend { message }).into_iter().collect() })
    }

    async fn check(&self, intent: Intent<'_>) -> Result<Vec<Object>> {
        if !intent.emptied.is_empty() {
            self.check_unseen_keys(intent.emptied).await?;
        }
        for table in intent.emptied {
            self.check_right(table, format!("DELETE FROM {}", qualified(table))).await?;
            if let Some(column) = self.table(table).await?.columns.iter().find(|column| column.data_type.kind.is_long())
            {
                let message = format!(
                    "its rows cannot be kept until the commit: Oracle cannot copy the LONG column {}",
                    column.name
                );
                return Err(Error::refused(message).in_table(table).advise("Empty the table first, or add `--keep`."));
            }
        }
        for transfer in intent.transfers {
            let blame = |error: Error| error.in_table(&transfer.table);
            let shape = self.shape(transfer).await.map_err(blame)?;
            if transfer.via.is_inside() || self.route(transfer) == Route::Inside {
                let (puller, via) = (self.puller_for(transfer).map_err(blame)?, transfer.via.clone());
                self.pool.run(move |db: &Session| puller.check_link(db, &via)).await?;
            } else if let Some(column) = shape.columns.iter().find(|column| column.data_type.kind == Kind::Opaque) {
                return Err(blame(untransportable(column)));
            }
            // Only one column, as an identity among them may refuse values until it is switched off.
            if let Some(at) = shape.columns.iter().position(|column| column.sequence("").is_none()) {
                let sql = format!("INSERT INTO {} ({}) VALUES (NULL)", qualified(&shape.table), shape.name(at));
                self.check_right(&shape.table, sql).await?;
            }
        }
        Ok(Vec::new())
    }

    fn route(&self, transfer: &Transfer) -> Route {
        match transfer.via {
            Via::Fastest | Via::Direct | Via::Link(_) if self.puller_for(transfer).is_ok() => Route::Inside,
            _ if self.feed.is_some() => Route::Stream(native::FORMAT),
            _ => Route::Stream(Format::Neutral),
        }
    }

    async fn describe(&self, change: Change<'_>) -> Result<String> {
        Ok(self.statements(change).await?.iter().map(|sql| format!("{sql};\n")).join(""))
    }

    async fn select_mode(&self, request: &LoadRequest<'_>) -> Result<LoadMode> {
        request.commands.iter().try_for_each(|command| statements(&command.script, Flavour::Oracle).map(drop))?;
        Ok(LoadMode::Journaled)
    }

    async fn begin_load(self: Arc<Self>, request: &LoadRequest<'_>, _: LoadMode) -> Result<Arc<dyn LoadSession>> {
        Ok(Arc::new(OracleLoad::new(self, request.kind)))
    }

    async fn close(&self) {
        self.pool.drain().await;
        self.lock.release().await;
    }
}
