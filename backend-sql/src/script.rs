//! Cuts a user's script into statements.

use dbsubset_engine::{Error, Result};
use sqlparser::dialect::{OracleDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

/// Whose rules for quotes and comments a text follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavour {
    /// PostgreSQL's.
    Postgres,
    /// SQLite's.
    Sqlite,
    /// Oracle's.
    Oracle,
}

/// One statement of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<'s> {
    /// Its text, without the semicolon unless it is PL/SQL.
    pub sql: &'s str,
    /// The line of the script on which it starts.
    pub line: u64,
    /// Its first unquoted words, in upper case.
    pub keywords: Vec<String>,
}

impl<'s> Statement<'s> {
    /// Enough for `ALTER TABLE IF EXISTS a.b DETACH PARTITION a.c CONCURRENTLY`.
    const KEYWORD_COUNT: usize = 14;

    fn new(sql: &'s str, line: u64, tokens: &[Placed]) -> Self {
        let to_keyword = |(token, ..): &Placed| match token {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_uppercase()),
            _ => None,
        };
        Self { sql, line, keywords: tokens.iter().filter_map(to_keyword).take(Self::KEYWORD_COUNT).collect() }
    }

    /// Whether its first words are those of `prefix`, which is in upper case.
    pub fn starts_with(&self, prefix: &str) -> bool {
        prefix.split(' ').enumerate().all(|(index, word)| self.keywords.get(index).is_some_and(|own| own == word))
    }

    /// Whether `keyword`, in upper case, is among its first words.
    pub fn has_keyword(&self, keyword: &str) -> bool {
        self.keywords.iter().any(|own| own == keyword)
    }

    /// Puts its line in front of the cause of an error.
    pub fn locate_error(&self, error: Error) -> Error {
        error.during(format_args!("the statement on line {}", self.line))
    }
}

/// A token, the offset of its first byte, and its line.
pub(crate) type Placed = (Token, usize, u64);

pub(crate) fn tokens(text: &str, flavour: Flavour) -> Result<Vec<Placed>> {
    let tokens = match flavour {
        Flavour::Postgres => Tokenizer::new(&PostgreSqlDialect {}, text).with_unescape(false).tokenize_with_location(),
        Flavour::Oracle => Tokenizer::new(&OracleDialect, text).with_unescape(false).tokenize_with_location(),
        Flavour::Sqlite => Tokenizer::new(&SQLiteDialect {}, text).with_unescape(false).tokenize_with_location(),
    };
    let tokens = tokens.map_err(|error| Error::invalid(format!("cannot read the SQL: {error}")))?;
    let (mut chars, mut here, mut offset) = (text.chars(), Location::new(1, 1), 0);
    let mut placed = Vec::new();
    for token in tokens {
        while here < token.span.start
            && let Some(c) = chars.next()
        {
            offset += c.len_utf8();
            here = if c == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        }
        placed.push((token.token, offset, here.line));
    }
    Ok(placed)
}

/// The statements of a script. Semicolons in strings, comments and the bodies of triggers and routines end none.
pub fn statements(script: &str, flavour: Flavour) -> Result<Vec<Statement<'_>>> {
    let mut tokens = tokens(script, flavour)?;
    tokens.retain(|(token, ..)| !matches!(token, Token::Whitespace(_)));
    if flavour == Flavour::Oracle {
        return Ok(oracle_statements(script, &tokens));
    }
    let keyword = |token: &Token| if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
    let mut found = Vec::new();
    let mut rest = &tokens[..];
    while let [(first, start, line), ..] = rest {
        let has_body = keyword(first) == Keyword::CREATE
            && rest
                .iter()
                .take(5)
                .any(|it| matches!(keyword(&it.0), Keyword::TRIGGER | Keyword::FUNCTION | Keyword::PROCEDURE));
        let mut depth = 0_i32;
        let end = rest.iter().position(|(token, ..)| {
            depth += match (token, keyword(token)) {
                (Token::LParen, _) => 1,
                (Token::RParen, _) => -1,
                (_, Keyword::BEGIN | Keyword::CASE) if has_body => 1,
                (_, Keyword::END) if has_body => -1,
                _ => 0,
            };
            *token == Token::SemiColon && depth <= 0
        });
        let sql = &script[*start..end.map_or(script.len(), |end| rest[end].1)];
        if !sql.is_empty() {
            found.push(Statement::new(sql, *line, &rest[..end.unwrap_or(rest.len())]));
        }
        rest = end.map_or(&[], |end| &rest[end + 1..]);
    }
    Ok(found)
}

/// As in SQL*Plus, a slash on a line of its own ends any statement, and nothing else ends PL/SQL.
fn oracle_statements<'s>(script: &'s str, mut rest: &[Placed]) -> Vec<Statement<'s>> {
    let is_alone = |at: usize| {
        let (before, after) = (script[..at].rsplit('\n').next(), script[at + 1..].split('\n').next());
        before.into_iter().chain(after).all(|text| text.trim().is_empty())
    };
    let mut found = Vec::new();
    while let [(_, start, line), ..] = rest {
        let is_block = starts_plsql(rest);
        let end = rest.iter().position(|(token, at, _)| match token {
            Token::Div => is_alone(*at),
            other => *other == Token::SemiColon && !is_block,
        });
        let sql = script[*start..end.map_or(script.len(), |end| rest[end].1)].trim_end();
        if !sql.is_empty() {
            found.push(Statement::new(sql, *line, &rest[..end.unwrap_or(rest.len())]));
        }
        rest = end.map_or(&[], |end| &rest[end + 1..]);
    }
    found
}

fn starts_plsql(tokens: &[Placed]) -> bool {
    let mut words = tokens.iter().map(|(token, ..)| token.to_string().to_uppercase());
    match words.next().as_deref() {
        Some("BEGIN" | "DECLARE" | "<<") => true,
        Some("CREATE") => words
            .find(|word| !["OR", "REPLACE", "EDITIONABLE", "NONEDITIONABLE"].contains(&word.as_str()))
            .is_some_and(|word| ["FUNCTION", "PACKAGE", "PROCEDURE", "TRIGGER", "TYPE"].contains(&word.as_str())),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str, flavour: Flavour) -> Vec<(&str, u64)> {
        statements(script, flavour).unwrap().iter().map(|statement| (statement.sql, statement.line)).collect()
    }

    #[test]
    fn only_a_top_level_semicolon_ends_a_statement() {
        let script = "SELECT 'é;', \";\"; -- a; b\r\n;DO $x$ BEGIN NULL; END $x$;\nSELECT E'\\';' /* ; */";
        let expected = [("SELECT 'é;', \";\"", 1), ("DO $x$ BEGIN NULL; END $x$", 2), ("SELECT E'\\';' /* ; */", 3)];
        assert_eq!(split(script, Flavour::Postgres), expected);
        let trigger = "CREATE TRIGGER t AFTER INSERT ON [a;b] BEGIN SELECT CASE 1 WHEN 1 THEN 2 END; SELECT 2; END";
        assert_eq!(split(&format!("{trigger};SELECT 3;"), Flavour::Sqlite), [(trigger, 1), ("SELECT 3", 1)]);
    }

    #[test]
    fn only_a_slash_on_its_own_line_ends_plsql() {
        let block = "BEGIN\n  x := 4\n  / 2; y := '\n/\n';\nEND;";
        let trigger = "create or replace trigger t before insert on a for each row begin :new.b := 1; end;";
        let script = format!("SELECT q'[;']' FROM dual;\n{block}\r\n /\r\nDROP TABLE a\n/\n{trigger}\n");
        let expected = [("SELECT q'[;']' FROM dual", 1), (block, 2), ("DROP TABLE a", 9), (trigger, 11)];
        assert_eq!(split(&script, Flavour::Oracle), expected);
    }
}
