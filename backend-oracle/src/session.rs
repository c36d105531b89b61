//! One blocking connection.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use dbsubset_engine::{Error, ErrorKind, Result};
use itertools::Itertools;
use oracledb::{BindParameters, Connection, Row};

use crate::address::Address;
use crate::error::explain;
use crate::value::Bind;

/// Whatever a logon trigger or the server's locale says, keys compare as constraints do and text reads as ISO.
pub(crate) const SETTINGS: &str = "ALTER SESSION SET NLS_COMP = BINARY NLS_SORT = BINARY NLS_CALENDAR = 'GREGORIAN' \
    NLS_NUMERIC_CHARACTERS = '.,' NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS' \
    NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF' NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF TZR'";
const OLDEST_RELEASE: usize = 19;
const ROWS_PER_FETCH: u32 = 2_000;

pub(crate) struct Session {
    connection: Connection,
    has_changes: Cell<bool>,
}

impl Session {
    pub(crate) fn open(address: &Address, setup: &[&str]) -> Result<Self> {
        let config = address.config()?;
        // The driver panics at a server that insists on what it lacks.
        let connection = catch_unwind(AssertUnwindSafe(|| oracledb::connect(config))).map_err(|_| {
            Error::new(ErrorKind::Connection, "the server asks for something that the driver cannot do")
                .advise("That is usually native network encryption. Connect by TLS, with `?tls=true`.")
        })?;
        let session = Self { connection: connection.map_err(explain)?, has_changes: Cell::new(false) };
        let release = session.release()?;
        if release < OLDEST_RELEASE {
            let message = format!("it is Oracle {release}, and {OLDEST_RELEASE}c or later is needed");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        session.connection.set_module("dbsubset").map_err(explain)?;
        [SETTINGS].iter().chain(setup).try_for_each(|sql| session.run(sql))?;
        Ok(session)
    }

    /// The server's major version.
    pub(crate) fn release(&self) -> Result<usize> {
        Ok(self.connection.version().map_err(explain)?.0)
    }

    /// The statement by which another session stops what this one is running.
    pub(crate) fn canceller(&self) -> Result<String> {
        let (id, serial) = (self.connection.session_id(), self.connection.serial_num());
        Ok(format!("ALTER SYSTEM CANCEL SQL '{}, {}'", id.map_err(explain)?, serial.map_err(explain)?))
    }

    /// Runs a statement that leaves nothing to commit.
    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        self.connection.execute(sql, &[]).map(drop).map_err(explain)
    }

    /// What the server had to say of the last statement, although it succeeded.
    pub(crate) fn warning(&self) -> Result<Option<String>> {
        self.connection.last_warning().map_err(explain)
    }

    /// Has the server check a query or a change, and the right to run it. Never give it DDL, which parsing runs.
    pub(crate) fn parse(&self, sql: &str) -> Result<()> {
        let parse = || self.connection.statement(sql)?.exclude_from_cache().build()?.ensure_fully_parsed();
        parse().map_err(explain)
    }

    /// Runs a change, and says how many rows it touched.
    pub(crate) fn change(&self, sql: &str, binds: &[Bind]) -> Result<u64> {
        self.has_changes.set(true);
        Ok(self.connection.execute(sql, &Bind::lend(binds)).map_err(explain)?.rows_affected())
    }

    /// Runs a change once for each row of values, in one round trip.
    pub(crate) fn change_each(&self, sql: &str, rows: &[Vec<Bind>]) -> Result<u64> {
        if rows.first().is_none_or(Vec::is_empty) {
            return rows.iter().map(|_| self.change(sql, &[])).sum();
        }
        self.has_changes.set(true);
        let rows = rows.iter().map(|row| Bind::lend(row)).collect_vec();
        let rows = rows.iter().map(Vec::as_slice).collect_vec();
        Ok(self.connection.execute_batch(sql, BindParameters::Slice(&rows)).map_err(explain)?.rows_affected())
    }

    pub(crate) fn query<T>(
        &self,
        sql: &str,
        binds: &[Bind],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.for_each(sql, binds, |row| read(row).map(|item| found.push(item)))?;
        Ok(found)
    }

    pub(crate) fn for_each(
        &self,
        sql: &str,
        binds: &[Bind],
        mut each: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let open = || {
            let statement = self.connection.statement(sql)?;
            statement.prefetch_rows(ROWS_PER_FETCH).fetch_array_size(ROWS_PER_FETCH).build()?.query(&Bind::lend(binds))
        };
        open().map_err(explain)?.try_for_each(|row| each(&mut row.map_err(explain)?))
    }

    /// The rows of a query of text and numbers, as text. NULL is empty, as it is to Oracle.
    pub(crate) fn texts<const N: usize>(&self, sql: &str, binds: &[&str]) -> Result<Vec<[String; N]>> {
        self.query(sql, &binds.iter().map(|&text| Bind::text(text)).collect_vec(), |row| {
            let mut texts = [const { String::new() }; N];
            for (at, text) in texts.iter_mut().enumerate() {
                *text = row.take::<Option<String>>(at).map_err(explain)?.unwrap_or_default();
            }
            Ok(texts)
        })
    }

    /// The values of a query of one column, as text.
    pub(crate) fn list(&self, sql: &str, binds: &[&str]) -> Result<Vec<String>> {
        Ok(self.texts(sql, binds)?.into_iter().map(|[text]| text).collect())
    }

    /// The one whole number that a query gives.
    pub(crate) fn count(&self, sql: &str) -> Result<u64> {
        self.connection.query_row(sql, &[]).and_then(|row| row.get(0)).map_err(explain)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.has_changes.get()
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.connection.commit().map(|()| self.has_changes.set(false)).map_err(explain)
    }

    pub(crate) fn rollback(&self) -> Result<()> {
        self.has_changes.set(false);
        self.connection.rollback().map_err(explain)
    }
}

/// Counts the rows of `from` that have no NULL in some columns, but no further than `limit`.
pub(crate) fn count_up_to(from: &str, not_null: &[String], limit: u64) -> String {
    let conditions = not_null.iter().map(|column| format!("{} IS NOT NULL AND ", dbsubset_backend_sql::quote(column)));
    format!("SELECT COUNT(*) FROM {from} WHERE {}ROWNUM <= {limit}", conditions.format(""))
}
