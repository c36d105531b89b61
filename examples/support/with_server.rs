//! Runs a command with `DATABASE_URL` set to a throwaway PostgreSQL server. `scripts/examples` uses it.

use std::process::{Command, ExitCode};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().ok_or("name a command")?);
    let server = dbsubset_test_support::Server::start(&["fsync=off"]);
    server.run("postgres", "CREATE DATABASE examples OWNER app");
    let status = command.args(words).env("DATABASE_URL", server.url("app", "examples")).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
