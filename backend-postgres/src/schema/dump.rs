//! Finds and runs `pg_dump`.

use std::path::PathBuf;
use std::process::{Output, Stdio};

use dbsubset_backend_sql::quote;
use dbsubset_engine::{Error, ErrorKind, Result};
use itertools::Itertools;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::archive::{self, Entry};
use super::baggage;
use crate::source::Snapshot;

const NEWEST_MAJOR: u32 = 18;
/// Where packages put the programs of one major version.
const FOLDERS: [&str; 4] = [
    "/usr/lib/postgresql/{}/bin",
    "/usr/pgsql-{}/bin",
    "/opt/homebrew/opt/postgresql@{}/bin",
    "/usr/local/opt/postgresql@{}/bin",
];
/// Keeps each argument well below the system's limit.
const NAMES_PER_PATTERN: usize = 500;

/// `$PG_BIN`, else the installed version that is nearest to the server's and no older, else the one on the path.
fn program(major: u32) -> PathBuf {
    let folders = (major..=NEWEST_MAJOR)
        .flat_map(|major| FOLDERS.map(|folder| PathBuf::from(folder.replace("{}", &major.to_string()))));
    let mut installed = folders.filter(|folder| folder.join("pg_dump").is_file());
    std::env::var_os("PG_BIN").map(PathBuf::from).or_else(|| installed.next()).unwrap_or_default().join("pg_dump")
}

/// A running `pg_dump`, which is killed if this is dropped.
pub(crate) struct Dump {
    task: AbortOnDropHandle<std::io::Result<Output>>,
    major: u32,
}

impl Dump {
    pub(crate) fn start(source: &Snapshot) -> Result<Self> {
        if source.shares_sessions {
            let advice = "Connect to the source directly or through a pool in session mode, or create the target's schema yourself.";
            return Err(Error::refused(
                "the source is behind a pooler that would pass the settings of pg_dump on to other clients",
            )
            .advise(advice));
        }
        let major = source.schema.server.version / 10_000;
        let mut command = Command::new(program(major));
        command.args([
            "--format=custom",
            "--schema-only",
            "--encoding=UTF8",
            "--no-password",
            "--lock-wait-timeout=10s",
        ]);
        command.args([
            "--no-owner",
            "--no-privileges",
            "--no-tablespaces",
            "--no-subscriptions",
            "--no-security-labels",
        ]);
        command.arg(format!("--snapshot={}", source.pinned()?.id));
        // It locks every table that it dumps, so one that we may not read would fail it.
        for (schema, classes) in baggage::excluded_tables(source)
            .into_iter()
            .map(|(class, _)| class)
            .into_group_map_by(|class| &class.schema)
        {
            for classes in classes.chunks(NAMES_PER_PATTERN) {
                command.arg(format!(
                    "--exclude-table={}.({})",
                    quote(schema),
                    classes.iter().map(|class| quote(&class.name)).join("|")
                ));
            }
        }
        // A service file would override where the variables lead.
        command.env_remove("PGSERVICE").envs(source.address.environment()).stdin(Stdio::null()).kill_on_drop(true);
        // Ctrl-C is ours to handle: it must not look like a failure of the dump.
        #[cfg(unix)]
        command.process_group(0);
        Ok(Self { task: AbortOnDropHandle::new(tokio::spawn(command.output())), major })
    }

    pub(super) async fn entries(self, source: &Snapshot) -> Result<Vec<Entry>> {
        match self.finish().await {
            // Our own connections may have taken the last free one.
            Err(error) if error.kind() == ErrorKind::Connection => {
                source.pool.shrink(source.pinned()?.holder).await?;
                Self::start(source)?.finish().await
            }
            outcome => outcome,
        }
    }

    async fn finish(self) -> Result<Vec<Entry>> {
        let advice = format!(
            "Install pg_dump {} or later, or set PG_BIN to its folder. A target that has the schema already needs none.",
            self.major
        );
        let unusable = |cause: String| {
            Error::new(ErrorKind::Unsupported, format!("pg_dump is needed to create the schema, but {cause}"))
                .advise(&advice)
        };
        let output = self.task.await?.map_err(|error| unusable(format!("it cannot be run: {error}")))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => archive::parse(&output.stdout),
            false if complaint.contains("version mismatch") => Err(unusable("it is older than the source".to_owned())),
            false if ["too many c", "connection slots"].iter().any(|words| complaint.contains(words)) => {
                Err(Error::new(ErrorKind::Connection, "the source has no free connection for pg_dump").advise("Free one, or create the target's schema yourself."))
            }
            false if complaint.contains("conflict with recovery") => {
                Err(Error::failed("pg_dump was cancelled on the source").advise(crate::error::STANDBY))
            }
            false if complaint.contains("max_locks_per_transaction") => {
                Err(Error::failed("the source has more tables than pg_dump can lock at once")
                    .advise("Raise max_locks_per_transaction there, narrow it with `--schema`, or create the target's schema yourself."))
            }
            false => Err(Error::failed(format!(
                "the source's schema could not be dumped: {}",
                complaint.lines().take(3).join(" ")
            ))
            .advise("Run again, or create the target's schema yourself.")),
        }
    }
}
