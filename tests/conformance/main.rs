//! The conformance suite: our backends pass it, and backends with a flaw do not.
#![allow(clippy::unwrap_used)]

mod flawed;
#[path = "../../examples/backend/harness.rs"]
mod harness;
#[path = "../../examples/backend/memory.rs"]
mod memory;
mod sql;
mod unusual;

use dbsubset::conformance::{self, Contract};
use dbsubset_test_support::Engine;

use flawed::{Flaw, Flawed, Unpinned};
use memory::Memory;
use sql::Sql;

#[tokio::test]
async fn postgres_keeps_every_contract() {
    let verdict = conformance::check(dbsubset::Postgres, &Sql::new(Engine::Postgres)).await;
    assert!(verdict.kept == Contract::ALL && verdict.unchecked.is_empty(), "{verdict}");
}

#[tokio::test]
async fn postgres_keeps_every_contract_between_schemas_of_one_database() {
    let verdict = conformance::check(dbsubset::Postgres, &Sql::in_schemas()).await;
    assert!(verdict.kept == Contract::ALL && verdict.unchecked.is_empty(), "{verdict}");
}

#[tokio::test]
async fn sqlite_keeps_every_contract() {
    let verdict = conformance::check(dbsubset::Sqlite, &Sql::new(Engine::Sqlite)).await;
    assert!(verdict.kept == Contract::ALL && verdict.unchecked.is_empty(), "{verdict}");
}

#[tokio::test]
async fn the_example_keeps_every_contract_and_is_told_what_it_lacks() {
    let memory = Memory::default();
    let verdict = conformance::check(memory.clone(), &memory).await;
    assert!(verdict.kept == Contract::ALL && verdict.to_string().contains("not checked: Source::lookup"), "{verdict}");
}

#[tokio::test]
async fn the_first_broken_contract_is_the_one_that_a_flaw_breaks() {
    for (flaw, contract, words) in [
        (Flaw::PairsKeyColumnsWrongly, Contract::Catalogue, "person(team_site, team_code)"),
        (Flaw::TrimsTextOnRead, Contract::Values, "Source::read: column a_text"),
        (Flaw::ReadsBackwards, Contract::Values, "order of their ids"),
        (Flaw::RoundsRealsOnWrite, Contract::Values, "after a write of neutral values: column a_real"),
        (Flaw::SaysEmptyIsNull, Contract::Values, "expected Null"),
        (Flaw::IgnoresWithin, Contract::Selection, "within some rows"),
        (Flaw::HidesErrors, Contract::Selection, "must be an error"),
        (Flaw::JoinsOnOneColumn, Contract::Links, "team(site, code) to person(team_site, team_code)"),
        (Flaw::EmptiesOneTableOnly, Contract::Tables, "emptying two tables"),
        (Flaw::LoadsItsSource, Contract::Guards, "is the source"),
        (Flaw::HidesViolations, Contract::Toggles, "rows that break a key"),
        (Flaw::SwallowsStreamErrors, Contract::Cancellation, "must fail"),
        (Flaw::CommitsOnRollback, Contract::Cancellation, "RollbackOutcome::Complete"),
    ] {
        let memory = Memory::default();
        let verdict = conformance::check(Flawed::new(memory.clone(), flaw), &memory).await;
        let is_named = verdict.broken.first().is_some_and(|it| it.0 == contract && it.1.to_string().contains(words));
        assert!(is_named && !verdict.is_kept(), "{flaw:?}:\n{verdict}");
    }
}

/// The example has no indexes to switch and no journal, so these flaws need a real database.
#[tokio::test]
async fn flaws_in_definitions_and_the_journal_are_caught() {
    for (flaw, contract, words) in [
        (Flaw::LeavesIndexesOff, Contract::Toggles, "switched off and on"),
        (Flaw::LeavesTriggersOn, Contract::Toggles, "still on"),
        (Flaw::ShortensJournalEntries, Contract::Journal, "lengths of the entries"),
    ] {
        let backend = Flawed::new(dbsubset::Sqlite, flaw);
        let verdict = conformance::check_only(backend, &Sql::new(Engine::Sqlite), &[contract]).await;
        assert!(verdict.broken.iter().any(|it| it.1.to_string().contains(words)), "{flaw:?}:\n{verdict}");
    }
}

#[tokio::test]
async fn a_source_without_a_snapshot_is_caught() {
    let backend = Unpinned::default();
    let verdict = conformance::check(backend.clone(), &backend.0).await;
    assert_eq!(verdict.broken.first().map(|it| it.0), Some(Contract::Snapshot), "{verdict}");
}

#[tokio::test]
async fn upper_case_names_decimal_integers_and_empty_as_null_break_no_contract() {
    let harness = unusual::Unusual::default();
    let verdict = conformance::check(Flawed::new(harness.0.clone(), Flaw::SaysEmptyIsNull), &harness).await;
    assert_eq!(verdict.kept, Contract::ALL, "{verdict}");
}
