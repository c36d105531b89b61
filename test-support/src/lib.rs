//! Throwaway PostgreSQL servers and databases, for dbsubset's tests and benchmarks. Any failure here panics.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod database;
mod proxy;
mod server;

pub use database::{Db, Engine, Session};
pub use proxy::{Loss, Proxy};
pub use server::{Server, output, program};
