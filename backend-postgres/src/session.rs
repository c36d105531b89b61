//! One connection, and the only place where SQL that was built at run time is sent.

use bytes::Bytes;
use dbsubset_backend_sql::literal;
use dbsubset_engine::{Error, Result};
use futures_util::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgArguments, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Connection, Either, Executor, Row, SqlSafeStr, Statement};

use crate::address::Address;
use crate::error::{is_survivable, sorted};

/// Settings that fix how values are spelt, and lift limits that suit short queries.
const SETTINGS: [(&str, &str); 13] = [
    ("standard_conforming_strings", "on"),
    ("intervalstyle", "iso_8601"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "'C'"),
    ("xmloption", "content"),
    ("array_nulls", "on"),
    ("row_security", "off"),
    ("client_min_messages", "error"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("lock_timeout", "'30s'"),
    ("jit", "off"),
];

/// Statements that apply our settings: to the transaction alone if `local`, so that no pooler passes them on.
pub(crate) fn settings(local: bool) -> String {
    let scope = if local { "LOCAL" } else { "SESSION" };
    SETTINGS.iter().map(|(name, value)| format!("SET {scope} {name} = {value};")).collect()
}

/// A query that applies the settings which not every server has, and gives the server process as [`Process`].
///
/// It takes a snapshot. A server that stores bytes unchecked is asked to pass them unchecked too.
pub(crate) fn later_settings(local: bool) -> String {
    json(&include_str!("sql/later_settings.sql").replace(":local", &local.to_string()))
}

/// The settings by which a database reads and compares dates and times.
#[derive(Clone, serde::Deserialize)]
pub(crate) struct Calendar {
    pub(crate) zone: String,
    date_order: String,
}

impl Calendar {
    pub(crate) fn settings(&self, local: bool) -> String {
        let scope = if local { "LOCAL" } else { "SESSION" };
        format!(
            "SET {scope} timezone = {}; SET {scope} datestyle = ISO, {};",
            literal(&self.zone),
            literal(&self.date_order)
        )
    }
}

#[derive(serde::Deserialize)]
pub(crate) struct Process {
    pub(crate) pid: i32,
}

/// Wraps a query so that each row is one JSON object, for [`Answers`].
///
/// A row of no columns marks its end, because a query that finds nothing looks like any other statement.
pub(crate) fn json(query: &str) -> String {
    format!("SELECT pg_catalog.to_json(q) FROM ({query}) q; SELECT;")
}

/// The rows of each query of a script, in order.
pub(crate) struct Answers(std::vec::IntoIter<Vec<PgRow>>);

impl Answers {
    pub(crate) fn many<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let unexpected =
            |cause: &dyn std::fmt::Display| Error::failed(format!("the server's answer is not as expected: {cause}"));
        let parse = |row: &PgRow| {
            let bytes = row.try_get_raw(0).map_err(sorted)?.as_bytes().map_err(|error| unexpected(&error))?;
            serde_json::from_slice(bytes).map_err(|error| unexpected(&error))
        };
        self.0.next().unwrap_or_default().iter().map(parse).collect()
    }

    pub(crate) fn one<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.many()?.pop().ok_or_else(|| Error::failed("the server gave no row where one was expected"))
    }
}

pub(crate) struct Session {
    connection: PgConnection,
    /// The server process, for cancelling what it runs.
    pub(crate) pid: Option<i32>,
    /// Whether an exchange was cut short, so that the connection cannot be used again.
    pub(crate) is_broken: bool,
    /// How many levels [`Session::begin`] has opened: a transaction, and savepoints within it.
    pub(crate) transaction_depth: usize,
}

impl Session {
    pub(crate) async fn connect(address: &Address) -> Result<Self> {
        Ok(Self { connection: address.connect().await?, pid: None, is_broken: false, transaction_depth: 0 })
    }

    pub(crate) async fn close(self) {
        // The socket closes either way.
        let _ = self.connection.close().await;
    }

    fn settle<T>(&mut self, result: sqlx::Result<T>) -> Result<T> {
        self.is_broken = result.as_ref().is_err_and(|error| !is_survivable(error));
        self.connection.shrink_buffers();
        result.map_err(sorted)
    }

    /// Runs statements in one round trip, and as one transaction unless they say otherwise.
    pub(crate) async fn run(&mut self, script: impl Into<String>) -> Result<()> {
        self.count(script).await.map(drop)
    }

    /// Like [`Session::run`], and gives how many rows the statements have handled.
    pub(crate) async fn count(&mut self, script: impl Into<String>) -> Result<u64> {
        self.is_broken = true;
        let result = self.connection.execute(sqlx::raw_sql(AssertSqlSafe(script.into()))).await;
        self.settle(result).map(|done| done.rows_affected())
    }

    /// Like [`Session::run`], for a script whose queries are all wrapped by [`json`].
    pub(crate) async fn ask(&mut self, script: impl Into<String>) -> Result<Answers> {
        self.is_broken = true;
        let script = script.into();
        let (mut answers, mut rows) = (Vec::new(), Vec::new());
        let gather = self.connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(script))).try_for_each(|item| {
            match item {
                Either::Right(row) if row.is_empty() => answers.push(std::mem::take(&mut rows)),
                Either::Right(row) => rows.push(row),
                Either::Left(_) => {}
            }
            std::future::ready(Ok(()))
        });
        let result = gather.await;
        self.settle(result).map(|()| Answers(answers.into_iter()))
    }

    pub(crate) async fn rows<T: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<T>> {
        self.ask(json(query)).await?.many()
    }

    /// The statements that open, commit and roll back a level of nesting at `depth`.
    fn spell_level(depth: usize) -> [&'static str; 3] {
        match depth {
            0 => ["BEGIN;", "COMMIT;", "ROLLBACK;"],
            _ => [
                "SAVEPOINT dbsubset_load;",
                "RELEASE dbsubset_load;",
                "ROLLBACK TO dbsubset_load; RELEASE dbsubset_load;",
            ],
        }
    }

    /// Opens a transaction, or a savepoint within one, and runs `prologue` there. After an error, neither is open.
    pub(crate) async fn begin(&mut self, prologue: &str) -> Result<()> {
        let [begin, ..] = Self::spell_level(self.transaction_depth);
        self.transaction_depth += 1;
        match self.run(format!("{begin} {prologue}")).await {
            Ok(()) => Ok(()),
            failure => self.end(failure).await,
        }
    }

    /// Commits what [`Session::begin`] has opened, or rolls it back if `outcome` is an error.
    pub(crate) async fn end<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            return self.roll_back().await.and(outcome);
        }
        self.transaction_depth -= 1;
        self.run(Self::spell_level(self.transaction_depth)[1]).await.and(outcome)
    }

    /// Rolls back what [`Session::begin`] has opened. A connection that is unusable does that by closing.
    pub(crate) async fn roll_back(&mut self) -> Result<()> {
        self.transaction_depth -= 1;
        if self.is_broken { Ok(()) } else { self.run(Self::spell_level(self.transaction_depth)[2]).await }
    }

    /// Like [`Session::run`], and an error does not abort an enclosing transaction.
    pub(crate) async fn run_atomically(&mut self, script: &str) -> Result<()> {
        match self.transaction_depth {
            0 => self.run(script).await,
            _ => self.ask_nested(script, true).await.map(drop),
        }
    }

    /// Like [`Session::ask`], and no change, lock or setting of the script remains.
    pub(crate) async fn ask_and_roll_back(&mut self, script: &str) -> Result<Answers> {
        self.ask_nested(script, false).await
    }

    async fn ask_nested(&mut self, script: &str, commits: bool) -> Result<Answers> {
        let [begin, commit, rollback] = Self::spell_level(self.transaction_depth);
        let outcome = self.ask(format!("{begin} {script}\n; {}", if commits { commit } else { rollback })).await;
        if outcome.is_err() && !self.is_broken {
            // After a syntax error no savepoint was made, and the transaction stays aborted, which fails the next call.
            let _ = self.run(rollback).await;
        }
        outcome
    }

    /// Has the server parse exactly one statement, and run nothing. Gives the types of its parameters.
    pub(crate) async fn parse(&mut self, statement: String) -> Result<Vec<u32>> {
        self.is_broken = true;
        let result = self.connection.prepare(AssertSqlSafe(statement).into_sql_str()).await;
        let statement = self.settle(result)?;
        Ok(statement
            .parameters()
            .and_then(Either::left)
            .unwrap_or_default()
            .iter()
            .filter_map(|it| Some(it.oid()?.0))
            .collect())
    }

    /// Runs exactly one statement. This protocol refuses a second, so only it may carry a user's predicate.
    pub(crate) async fn query(
        &mut self,
        statement: String,
        arguments: PgArguments,
        mut each: impl FnMut(&PgRow) -> sqlx::Result<()> + Send,
    ) -> Result<()> {
        self.is_broken = true;
        let rows = self.connection.fetch(sqlx::query_with(AssertSqlSafe(statement), arguments).persistent(false));
        let result = rows.try_for_each(|row| std::future::ready(each(&row))).await;
        self.settle(result)
    }

    /// Starts a COPY TO STDOUT, which gives one row at a time. Call [`Session::copied`] once it has run out.
    pub(crate) async fn copy_out(
        &mut self,
        statement: &str,
    ) -> Result<impl Stream<Item = Result<Bytes>> + Unpin + use<'_>> {
        self.is_broken = true;
        Ok(self.connection.copy_out_raw(statement).await.map_err(sorted)?.map_err(sorted))
    }

    pub(crate) fn copied(&mut self) {
        self.is_broken = false;
        self.connection.shrink_buffers();
    }

    pub(crate) async fn copy_in(
        &mut self,
        statement: &str,
        mut data: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<u64> {
        self.is_broken = true;
        let is_in_transaction = self.transaction_depth > 0;
        let mut read_error = None;
        let copy_rows = async {
            let mut copy = self.connection.copy_in_raw(statement).await?;
            loop {
                match data.try_next().await {
                    Ok(Some(bytes)) => _ = copy.send(bytes).await?,
                    Ok(None) => return copy.finish().await,
                    Err(error) => {
                        read_error = Some(error);
                        // Only finishing leaves the driver's connection usable, and the caller rolls the rows back.
                        return if is_in_transaction { copy.finish().await } else { Err(sqlx::Error::WorkerCrashed) };
                    }
                }
            }
        };
        let result = copy_rows.await;
        let outcome = self.settle(result);
        read_error.map_or(outcome, Err)
    }
}
