//! Has the target fetch rows itself: from another schema of its database, or through a database link.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use dbsubset_backend_sql::{Dialect, qualified, quoted_list};
use dbsubset_engine::backend::{Output, RowSet, Transfer, locked};
use dbsubset_engine::{Error, Result};
use dbsubset_model::{TableId, TableName, Via};

use crate::session::{Session, count_up_to};
use crate::source::{Among, LIST, Snapshot, as_of};
use crate::types::Kind;

pub(super) struct Puller {
    snapshot: Arc<Snapshot>,
    /// The source's tables that the target's user can read at the snapshot, with no link.
    readable: HashSet<TableId>,
    /// The links that are known to lead to the source.
    links: Mutex<HashSet<String>>,
}

/// A link's name cannot be quoted part by part, so only what is plainly a name is taken.
fn is_link_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_$#.".contains(c))
}

fn link(via: &Via) -> Option<&str> {
    if let Via::Link(name) = via { Some(name) } else { None }
}

impl Puller {
    pub(super) fn new(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, readable: HashSet::new(), links: Mutex::default() }
    }

    /// Finds out what a target in the source's own database may read.
    pub(super) fn surveyed(mut self, db: &Session) -> Self {
        let snapshot = &self.snapshot;
        let may_read = |table: &TableId| db.count(&count_up_to(&snapshot.relation((*table).into()), &[], 1)).is_ok();
        // A policy may show the target's user other rows than the source's.
        let is_open = |table: &TableId| snapshot.scn.is_some() && snapshot.table(*table).policy.is_none();
        self.readable = snapshot.pinned.iter().copied().filter(is_open).filter(may_read).collect();
        self
    }

    /// Why the target cannot fetch these rows itself.
    pub(super) fn obstacle(&self, transfer: &Transfer) -> Option<&'static str> {
        let (table, outputs) = (transfer.read.table, &transfer.read.outputs);
        let has = |wanted: fn(Kind) -> bool| {
            let kind = |at| self.snapshot.definition(table, at).data_type.kind;
            outputs.iter().any(|output| matches!(output, Output::Column(at) if wanted(kind(*at))))
        };
        Some(match link(&transfer.via) {
            _ if self.snapshot.scn.is_none() => "the source has no SCN to share, for want of a grant",
            _ if has(Kind::is_long) => "INSERT ... SELECT cannot carry a LONG column",
            _ if outputs.iter().any(|it| matches!(it, Output::Expression(_))) => {
                "an expression may run only in the source"
            }
            None if !self.readable.contains(&table) => "the target's user cannot read the source's table at its SCN",
            Some(name) if !is_link_name(name) => "a link's name may hold only letters, digits and _ $ # .",
            Some(_) if has(|kind| matches!(kind, Kind::Opaque | Kind::Xml)) => "a link cannot carry an object type",
            _ => return None,
        })
    }

    /// Fails unless the transfer's link, if it has one, leads to the source.
    pub(super) fn check_link(&self, db: &Session, via: &Via) -> Result<()> {
        let Some(name) = link(via).filter(|name| !locked(&self.links).contains(*name)) else { return Ok(()) };
        let reached = db.list(&format!("SELECT global_name FROM global_name@{name}"), &[])?.concat();
        // Even a query through a link starts a transaction.
        db.rollback()?;
        let source = &self.snapshot.schema.site.global_name;
        if reached != *source {
            let advice = "Name a link to the source's database.";
            return Err(Error::refused(format!("the link {name} leads to {reached}, not to {source}")).advise(advice));
        }
        locked(&self.links).insert(name.to_owned());
        Ok(())
    }

    /// The rows for each statement.
    pub(super) fn portions(&self, transfer: &Transfer) -> Vec<RowSet> {
        let (rows, most) = (&transfer.read.rows, self.snapshot.ids(transfer.read.table).most_packed());
        let is_at_once = link(&transfer.via).is_none() && rows.len() <= most as u64;
        rows.split(if is_at_once { most } else { LIST } as u64)
    }

    pub(super) fn statement(&self, transfer: &Transfer, rows: &RowSet) -> Result<Among> {
        let Transfer { read, table: into, columns, via, .. } = transfer;
        Pull { from: read.table, outputs: &read.outputs, link: link(via), into, columns }
            .statement(&self.snapshot, rows)
    }
}

/// One `INSERT ... SELECT`.
pub(crate) struct Pull<'p> {
    pub(crate) from: TableId,
    pub(crate) outputs: &'p [Output],
    pub(crate) link: Option<&'p str>,
    pub(crate) into: &'p TableName,
    pub(crate) columns: &'p [String],
}

impl Pull<'_> {
    /// Over a link, every table in the SELECT is remote, so it runs in the source with its list of ROWIDs.
    pub(crate) fn statement(&self, snapshot: &Snapshot, rows: &RowSet) -> Result<Among> {
        let Among { sql: among, binds } = snapshot.ids(self.from).packed(rows, "t")?;
        // There is no APPEND hint: after it, the transaction could not read the table to record its rows.
        let sql = format!(
            "INSERT INTO {} ({}) SELECT {}{} FROM {} t WHERE {among}",
            qualified(self.into),
            quoted_list(self.columns),
            if rows.len() > LIST as u64 { "/*+ ROWID(t) */ " } else { "" },
            snapshot.projection(self.from, self.outputs, "t")?,
            as_of(&snapshot.table(self.from).name, self.link, snapshot.scn),
        );
        Ok(Among { sql, binds })
    }
}
