//! Finds a script's own transactions, so that a load can run them as savepoints of its transaction.

use dbsubset_engine::{Error, Result};

use crate::{Flavour, Statement, statements};

/// How a [`ScriptTransaction`] ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionEnd {
    /// It is one statement outside any BEGIN.
    Autocommit,
    /// With COMMIT or END.
    Commit,
    /// With ROLLBACK or ABORT.
    Rollback,
}

/// The statements of one transaction of a script, without those that begin, configure or end it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptTransaction<'s> {
    /// The statements.
    pub statements: Vec<Statement<'s>>,
    /// How it ends.
    pub end: TransactionEnd,
}

fn parse_end(statement: &Statement) -> Option<TransactionEnd> {
    match statement.keywords.first()?.as_str() {
        _ if statement.has_keyword("TO") || statement.has_keyword("PREPARED") => None,
        "COMMIT" | "END" => Some(TransactionEnd::Commit),
        "ROLLBACK" | "ABORT" => Some(TransactionEnd::Rollback),
        _ => None,
    }
}

/// Splits a script into its transactions. No statement of the result can end an enclosing transaction.
pub fn split_transactions(script: &str, flavour: Flavour) -> Result<Vec<ScriptTransaction<'_>>> {
    let (mut transactions, mut open) = (Vec::new(), None::<(u64, Vec<Statement>)>);
    for statement in statements(script, flavour)? {
        if statement.starts_with("BEGIN") || statement.starts_with("START TRANSACTION") {
            open.get_or_insert((statement.line, Vec::new()));
        } else if let Some(end) = parse_end(&statement) {
            match open.take() {
                Some((_, statements)) => transactions.push(ScriptTransaction { statements, end }),
                // In SQLite a SAVEPOINT begins a transaction too, which this would have to undo.
                None if end == TransactionEnd::Rollback && flavour == Flavour::Sqlite => {
                    let error = Error::invalid("this ROLLBACK has no BEGIN").advise("Add one, or use ROLLBACK TO.");
                    return Err(statement.locate_error(error));
                }
                None => {}
            }
            if statement.has_keyword("CHAIN") && !statement.has_keyword("NO") {
                open = Some((statement.line, Vec::new()));
            }
        } else if statement.starts_with("PREPARE TRANSACTION") {
            let error = Error::invalid("PREPARE TRANSACTION would end the load's transaction").advise("Use COMMIT.");
            return Err(statement.locate_error(error));
        } else if !statement.starts_with("SET TRANSACTION") {
            match &mut open {
                Some((_, statements)) => statements.push(statement),
                None => transactions
                    .push(ScriptTransaction { statements: vec![statement], end: TransactionEnd::Autocommit }),
            }
        }
    }
    match open.filter(|(_, statements)| !statements.is_empty()) {
        Some((line, _)) => {
            Err(Error::invalid(format!("the script's transaction that begins on line {line} does not end"))
                .advise("Add COMMIT or ROLLBACK."))
        }
        None => Ok(transactions),
    }
}

#[cfg(test)]
mod tests {
    use super::TransactionEnd::{Autocommit, Commit, Rollback};
    use super::*;

    fn split(script: &str) -> Vec<(Vec<&str>, TransactionEnd)> {
        let transactions = split_transactions(script, Flavour::Postgres).unwrap().into_iter();
        transactions.map(|it| (it.statements.iter().map(|statement| statement.sql).collect(), it.end)).collect()
    }

    #[test]
    fn every_spelling_of_transaction_control_is_removed() {
        let script = "commit; a; start transaction read write; set transaction isolation level serializable; b;
                      /* c */ End work and chain; rollback to savepoint s; abort and no chain; rollback; begin; begin; d; commit";
        let expected = [
            (vec!["a"], Autocommit),
            (vec!["b"], Commit),
            (vec!["rollback to savepoint s"], Rollback),
            (vec!["d"], Commit),
        ];
        assert_eq!(split(script), expected);
    }

    #[test]
    fn a_transaction_that_cannot_be_nested_is_refused() {
        for (script, flavour) in [
            ("a;\nBEGIN; b", Flavour::Postgres),
            ("BEGIN;\nPREPARE TRANSACTION 'x'", Flavour::Postgres),
            ("a;\nROLLBACK", Flavour::Sqlite),
        ] {
            let error = split_transactions(script, flavour).unwrap_err();
            assert!(error.is_refusal() && error.to_string().contains("line 2"), "{error}");
        }
    }
}
