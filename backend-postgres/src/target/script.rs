//! Runs a user's script on a connection of the load.
//!
//! Its own transactions become savepoints. It starts with none of our settings, and leaves none of its own.

use dbsubset_backend_sql::{Flavour, ScriptTransaction, Statement, TransactionEnd, split_transactions};
use dbsubset_engine::Result;
use dbsubset_model::Command;
use itertools::Itertools;
use serde::Deserialize;

use crate::address::Address;
use crate::pool::is_ignored;
use crate::session::{Calendar, Session, json, later_settings};

/// The statements that PostgreSQL refuses inside a transaction.
const AUTOCOMMIT_PREFIXES: [&str; 13] = [
    "VACUUM",
    "CLUSTER",
    "REINDEX",
    "DISCARD ALL",
    "ALTER SYSTEM",
    "CREATE DATABASE",
    "DROP DATABASE",
    "CREATE TABLESPACE",
    "DROP TABLESPACE",
    "CREATE SUBSCRIPTION",
    "ALTER SUBSCRIPTION",
    "DROP SUBSCRIPTION",
    "COMMIT PREPARED",
];
/// The statements that change no row and no definition.
const MAINTENANCE_PREFIXES: [&str; 5] = ["VACUUM", "ANALYZE", "ANALYSE", "CLUSTER", "REINDEX"];
/// Deferred constraints are checked where the script would have committed.
const RUN_CHECKS: &str = "SET CONSTRAINTS ALL IMMEDIATE;";
pub(super) const RESET_SETTINGS: &str = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL;";

/// The words of a statement in lower case, those in strings and bodies included.
fn list_words(statement: &Statement) -> Vec<String> {
    let words = statement.sql.split(|character: char| !(character.is_alphanumeric() || character == '_'));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn has_phrase(statement: &Statement, phrase: &[&str]) -> bool {
    list_words(statement).windows(phrase.len()).any(|window| window == phrase)
}

fn may_end_transaction(statement: &Statement) -> bool {
    let words = list_words(statement);
    words.windows(2).any(|pair| pair[0] != "on" && ["commit", "rollback"].contains(&pair[1].as_str()))
}

/// What the target's catalogue says about how a script must run.
#[derive(Default, Deserialize)]
struct ScriptContext {
    committing_procedures: Vec<String>,
    has_deferred_constraints: bool,
}

fn is_maintenance(statement: &Statement) -> bool {
    MAINTENANCE_PREFIXES.iter().any(|prefix| statement.starts_with(prefix))
}

/// Statements that run together.
pub(super) enum Segment<'s> {
    /// Within one transaction.
    Transactional(&'s [ScriptTransaction<'s>]),
    /// Outside any.
    Autocommit(&'s Statement<'s>),
}

impl Segment<'_> {
    pub(super) fn may_change_data(&self) -> bool {
        !matches!(self, Self::Autocommit(statement) if is_maintenance(statement))
    }
}

pub(super) struct Script<'s> {
    command: &'s Command,
    transactions: Vec<ScriptTransaction<'s>>,
    context: ScriptContext,
    /// Whether it defines a procedure that may commit.
    defines_committing_procedure: bool,
    /// Whether it relies on an effect of its commits that a savepoint does not have.
    needs_real_commits: bool,
}

impl<'s> Script<'s> {
    /// Without a `session`, the database is missing.
    pub(super) async fn parse(command: &'s Command, session: Option<&mut Session>) -> Result<Self> {
        let transactions = split_transactions(&command.script, Flavour::Postgres)?;
        let context = match session {
            Some(session) => session.ask(json(include_str!("../sql/script.sql"))).await?.one()?,
            None => ScriptContext::default(),
        };
        let statements = transactions.iter().flat_map(|transaction| &transaction.statements);
        let definitions =
            statements.filter(|it| ["CREATE", "ALTER", "DO"].iter().any(|prefix| it.starts_with(prefix))).collect_vec();
        let count_phrase =
            |phrase: &[&str]| definitions.iter().filter(|statement| has_phrase(statement, phrase)).count();
        Ok(Self {
            defines_committing_procedure: definitions
                .iter()
                .any(|it| it.has_keyword("PROCEDURE") && may_end_transaction(it)),
            // A new label cannot be used before its commit, and a second temporary table may have the first one's name.
            needs_real_commits: count_phrase(&["add", "value"]) + count_phrase(&["on", "commit", "delete"]) > 0
                || count_phrase(&["on", "commit", "drop"]) > 1,
            command,
            transactions,
            context,
        })
    }

    fn must_run_alone(&self, statement: &Statement) -> bool {
        let calls_committing_procedure = || {
            let sql = statement.sql.to_lowercase();
            has_phrase(statement, &["call"])
                && (self.defines_committing_procedure
                    || self.context.committing_procedures.iter().any(|name| sql.contains(name)))
        };
        AUTOCOMMIT_PREFIXES.iter().any(|prefix| statement.starts_with(prefix))
            || statement.has_keyword("CONCURRENTLY") && !statement.starts_with("REFRESH")
            || statement.starts_with("DO") && may_end_transaction(statement)
            || (statement.starts_with("CALL") || statement.starts_with("DO")) && calls_committing_procedure()
    }

    /// The statement of `transaction`, if that is one which runs outside any transaction in a journaled load.
    fn find_autocommit<'t>(&self, transaction: &'t ScriptTransaction<'s>) -> Option<&'t Statement<'s>> {
        let statement = transaction.statements.first().filter(|_| transaction.end == TransactionEnd::Autocommit);
        statement.filter(|statement| self.must_run_alone(statement) || is_maintenance(statement))
    }

    /// Whether it cannot run inside the load's transaction.
    pub(super) fn needs_commits(&self) -> bool {
        let mut standalone = self.transactions.iter().filter_map(|transaction| self.find_autocommit(transaction));
        self.needs_real_commits || standalone.any(|statement| self.must_run_alone(statement))
    }

    /// Whether it may lock every table, as ANALYZE does.
    pub(super) fn analyzes(&self) -> bool {
        self.transactions.iter().flat_map(|transaction| &transaction.statements).any(is_maintenance)
    }

    /// The script for a load that is one transaction, or else split wherever it must commit.
    pub(super) fn split_segments(&self, is_one_transaction: bool) -> Vec<Segment<'_>> {
        if is_one_transaction {
            return vec![Segment::Transactional(&self.transactions)];
        }
        let may_join = |transaction: &ScriptTransaction<'s>| {
            !self.needs_real_commits && self.find_autocommit(transaction).is_none()
        };
        let runs = self.transactions.chunk_by(|left, right| may_join(left) && may_join(right));
        runs.map(|run| self.find_autocommit(&run[0]).map_or(Segment::Transactional(run), Segment::Autocommit)).collect()
    }
}

pub(super) struct ScriptRunner<'a> {
    pub(super) session: &'a mut Session,
    command: &'a Command,
    /// What starts each of the script's transactions.
    defer_checks: &'static str,
    /// What gives the session the settings that the script has at this point, but for SET LOCAL.
    settings: Vec<String>,
    has_held_cursor: bool,
}

impl<'a> ScriptRunner<'a> {
    /// Gives the session the settings of a new connection, but for timeouts that would end the load.
    pub(super) async fn start(session: &'a mut Session, address: &Address, script: &Script<'a>) -> Result<Self> {
        let calendar: Calendar = session.ask(json(&address.configured())).await?.one()?;
        let defaults = format!(
            "{RESET_SETTINGS} SET idle_in_transaction_session_timeout = 0; {} {}",
            later_settings(false),
            calendar.settings(false)
        );
        session.run(&defaults).await?;
        let may_defer =
            script.context.has_deferred_constraints || script.command.script.to_lowercase().contains("deferred");
        let defer_checks = if may_defer { include_str!("../sql/defer.sql") } else { "" };
        Ok(Self { session, command: script.command, defer_checks, settings: vec![defaults], has_held_cursor: false })
    }

    pub(super) async fn run_autocommit(&mut self, statement: &Statement<'_>) -> Result<()> {
        let outcome = self.send_statement(statement, ["", ""]).await;
        self.check_outcome(statement, outcome)
    }

    /// Runs `transactions` within the session's own. `marker` runs at the start of each savepoint.
    pub(super) async fn run_nested(&mut self, transactions: &[ScriptTransaction<'_>], marker: &str) -> Result<()> {
        for ScriptTransaction { statements, end } in transactions {
            let is_block = *end != TransactionEnd::Autocommit;
            if is_block {
                self.session.begin(&format!("{marker} {}", self.defer_checks)).await?;
            }
            for statement in statements {
                let frame = if is_block { ["", ""] } else { [self.defer_checks, RUN_CHECKS] };
                self.run_statement(statement, marker, frame).await?;
            }
            if *end == TransactionEnd::Rollback {
                self.session.roll_back().await?;
                continue;
            }
            if is_block {
                let outcome = self.session.run(RUN_CHECKS).await;
                self.session.end(outcome).await.map_err(|error| error.during("the script's COMMIT"))?;
            }
            self.end_local_state(statements).await?;
        }
        Ok(())
    }

    async fn run_statement(&mut self, statement: &Statement<'_>, marker: &str, frame: [&str; 2]) -> Result<()> {
        if self.command.ignore.is_empty() {
            return self.send_statement(statement, frame).await.map_err(|error| statement.locate_error(error));
        }
        self.session.begin(marker).await?;
        let outcome = self.send_statement(statement, frame).await;
        let outcome = self.session.end(outcome).await;
        self.check_outcome(statement, outcome)
    }

    /// Sends `statement` between the two of `frame`, in one round trip.
    async fn send_statement(&mut self, statement: &Statement<'_>, [before, after]: [&str; 2]) -> Result<()> {
        // If the server took it for several statements, one of them could be a COMMIT.
        if statement.sql.contains(';') {
            self.session.parse(statement.sql.to_owned()).await?;
        }
        self.session.run(format!("{before}{}\n;{after}", statement.sql)).await
    }

    fn check_outcome(&self, statement: &Statement, outcome: Result<()>) -> Result<()> {
        outcome
            .or_else(|error| if is_ignored(self.command, &error) { Ok(()) } else { Err(statement.locate_error(error)) })
    }

    /// The local settings and cursors of `statements` would otherwise last until the end of the load's transaction.
    async fn end_local_state(&mut self, statements: &[Statement<'_>]) -> Result<()> {
        let (mut has_local_setting, mut has_cursor) = (false, false);
        for statement in statements {
            let calls_set_config = statement.starts_with("SELECT") && statement.has_keyword("SET_CONFIG");
            if statement.starts_with("SET LOCAL")
                || calls_set_config && statement.keywords.last().is_some_and(|word| word == "TRUE")
            {
                has_local_setting = true;
            } else if calls_set_config
                || statement.starts_with("RESET")
                || statement.starts_with("SET") && !statement.starts_with("SET CONSTRAINTS")
            {
                self.settings.push(format!("{}\n;", statement.sql));
            }
            has_cursor |= statement.starts_with("DECLARE");
            self.has_held_cursor |= statement.starts_with("DECLARE") && statement.has_keyword("HOLD");
        }
        let settings = self.settings.iter().filter(|_| has_local_setting).map(String::as_str);
        match settings.chain((has_cursor && !self.has_held_cursor).then_some("CLOSE ALL")).join("") {
            script if script.is_empty() => Ok(()),
            script => self.session.run(script).await,
        }
    }
}
