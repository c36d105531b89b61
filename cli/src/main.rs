//! The `dbsubset` command: arguments, progress, printing and the exit status. The library does the work.

mod args;
mod commands;
mod delivery;
mod output;
mod progress;
mod report;
mod saved;
mod selection;
mod set_files;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use dbsubset::{CancellationToken, Error, ErrorKind};

use args::Arguments;
use output::Outcome;
use progress::Progress;

const FAILED: u8 = 1;
const REFUSED: u8 = 2;
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let json = arguments.json;
    match run(arguments) {
        Ok(status) => status,
        Err(error) => {
            output::failure(&error, json);
            ExitCode::from(match error.kind() {
                ErrorKind::Interrupted => INTERRUPTED,
                _ if error.is_refusal() => REFUSED,
                _ => FAILED,
            })
        }
    }
}

fn run(arguments: Arguments) -> dbsubset::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::failed(format!("cannot start: {error}")))?;
    let result = runtime.block_on(async {
        let (cancel, progress) = (CancellationToken::new(), Progress::new());
        signals::cancel_on_interrupt(cancel.clone(), INTERRUPTED);
        let observer = progress.clone();
        let runner = dbsubset::runner().cancel_on(cancel).on_event(move |event| observer.show(&event));
        let result = commands::run(arguments.command, runner).await;
        progress.finish();
        result
    });
    runtime.shutdown_background();
    let outcome = result?;
    match output::success(&outcome, arguments.json) {
        Err(error) if outcome.has_changed_target() => {
            output::to_stderr(&format!("warning: {error}\nThe changes to the target are committed."));
        }
        printed => printed?,
    }
    Ok(match outcome {
        Outcome::Checked { faults } if faults.iter().any(|fault| !fault.is_warning) => REFUSED.into(),
        Outcome::Verified { equal: false, .. } => FAILED.into(),
        _ => ExitCode::SUCCESS,
    })
}
