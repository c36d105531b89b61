//! A service that refreshes a staging database on a timer, reports its progress, and stops cleanly.
//!
//! Its argument names the staging database, which is replaced; without one, a temporary SQLite file stands in.
//! To end by itself, this one is told to shut down in the middle of its third refresh.
#![expect(clippy::print_stdout, reason = "a program may print")]

use std::time::Duration;

use dbsubset::{CancellationToken, CopyJob, ErrorKind, Event, Subset, Summary};

async fn refresh(job: CopyJob) -> dbsubset::Result<Summary> {
    let mut progress = job.progress();
    let (mut total, mut loaded) = (0, 0);
    while let Some(event) = progress.next_event().await {
        match event {
            Event::LoadStarted { rows } => total = rows,
            Event::RowsLoaded { table, rows } => {
                loaded += rows;
                println!("  {loaded} of {total} rows ({table})");
            }
            Event::Notice(notice) => println!("  note: {notice}"),
            Event::Undoing => println!("  putting staging back"),
            _ => {}
        }
    }
    progress.await
}

async fn serve(job: CopyJob, shutdown: CancellationToken) -> dbsubset::Result<()> {
    let mut timer = tokio::time::interval(Duration::from_millis(200));
    while shutdown.run_until_cancelled(timer.tick()).await.is_some() {
        // Cancelling by token, and not by dropping the future, lets us wait until staging is in order again.
        match refresh(job.clone().cancel_on(shutdown.clone())).await {
            Ok(summary) => println!("refreshed: {} rows in {:.0?}", summary.rows(), summary.time),
            Err(error) if error.kind() == ErrorKind::Interrupted => println!("stopped. {}", error.target_state()),
            Err(error) if error.kind() == ErrorKind::Connection => println!("will try again: {error}"),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Stands in for a signal handler.
fn shut_down_in_third_load(shutdown: CancellationToken) -> impl Fn(Event) {
    let loads = std::sync::atomic::AtomicU32::new(1);
    move |event| {
        if matches!(event, Event::LoadStarted { .. }) && loads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 3 {
            shutdown.cancel();
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let production = folder.path().join("shop.db");
    dbsubset::demo::create_shop(&production).await?;
    let staging = std::env::args().nth(1).unwrap_or_else(|| folder.path().join("staging.db").display().to_string());

    let shutdown = CancellationToken::new();
    let runner = dbsubset::runner().on_event(shut_down_in_third_load(shutdown.clone()));
    let subset = Subset::of(&production).percent("customer", 20.0).all("setting").runner(runner);
    // The new database is built beside the old one, which stays in use until the new one is complete.
    let job = subset.copy_to(&staging).recreate(true).replace(true);

    Ok(tokio::spawn(serve(job, shutdown)).await??)
}
