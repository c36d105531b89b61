//! Whole runs on Oracle, through the real driver. `scripts/test-oracle` runs them against a stand-in server, or
//! against a real one if `DBSUBSET_TEST_ORACLE_URL` is set.
#![cfg(all(feature = "oracle", feature = "postgres", feature = "sqlite"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]
#![allow(clippy::await_holding_lock, reason = "each test has a runtime of its own, and holds the server throughout")]

mod conformance;
mod engines;
mod faults;
#[path = "../support/faulty.rs"]
#[expect(dead_code, reason = "the other suite uses the rest")]
mod faulty;
mod loads;
mod safety;
mod selection;
mod server;
mod shop;
mod values;
