//! A PostgreSQL server on loopback that ends, and is deleted, with the process that started it.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;
/// Stops the server when our end of its input closes, however we end.
const WATCHDOG: &str = r#"home=$1; shift; "$@" >"$home/log" 2>&1 & read -r _; kill -QUIT $!; wait; rm -rf "$home""#;
const ROLES: &str = "CREATE ROLE app LOGIN CREATEDB; CREATE ROLE reader LOGIN BYPASSRLS; \
                     ALTER ROLE reader SET default_transaction_read_only = on";

/// The folder of PostgreSQL's programs: `$PG_BIN`, else Debian's newest, else that of `initdb` on the path.
fn bin() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let debian = (13..=18).rev().map(|major| PathBuf::from(format!("/usr/lib/postgresql/{major}/bin")));
        let path = env::var_os("PATH").unwrap_or_default();
        let mut folders =
            env::var_os("PG_BIN").map(PathBuf::from).into_iter().chain(debian).chain(env::split_paths(&path));
        folders
            .find(|folder| folder.join("initdb").exists())
            .expect("PostgreSQL is not installed: run scripts/test, or set PG_BIN")
    })
}

/// One of PostgreSQL's programs.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(bin().join(name));
    command.current_dir("/").env("PGCLIENTENCODING", "UTF8");
    command
}

/// Runs a program on some input, and gives what it prints or else what it complains of.
pub fn output(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let done = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if done.status.success() { Ok(text(&done.stdout)) } else { Err(text(&done.stderr)) }
}

/// A running server. It has a superuser `postgres`, a plain owner `app`, and a `reader` who cannot write.
pub struct Server {
    /// Its port on 127.0.0.1.
    pub port: u16,
    /// Its major version.
    pub version: u32,
    home: PathBuf,
    watchdog: Child,
}

/// A new folder for a server's files, and the means to run a program as their owner.
struct Home(PathBuf);

impl Home {
    fn new() -> Self {
        let home = tempfile::Builder::new().prefix("dbsubset-pg-").tempdir().unwrap().keep();
        if fs::metadata(&home).unwrap().uid() == 0 {
            chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self(home)
    }

    fn as_owner(&self, mut command: Command) -> Command {
        if fs::metadata(&self.0).unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(self, bin: &Path, settings: &[&str]) -> Server {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = self.as_owner(Command::new("sh"));
        command.args(["-c", WATCHDOG, "sh"]).arg(&self.0).arg(bin.join("postgres")).arg("-D").arg(self.0.join("data"));
        command
            .args(["-p", &port.to_string(), "-h", "127.0.0.1", "-k"])
            .arg(&self.0)
            .args(settings.iter().flat_map(|it| ["-c", it]));
        let watchdog =
            command.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let version = fs::read_to_string(self.0.join("data/PG_VERSION")).unwrap().trim().parse().unwrap();
        let server = Server { port, version, watchdog: watchdog.spawn().unwrap(), home: self.0 };
        let start = Instant::now();
        while server.try_run("postgres", "postgres", "").is_err() {
            assert!(start.elapsed() < Duration::from_secs(60), "PostgreSQL did not start: {}", server.log());
            thread::sleep(Duration::from_millis(20));
        }
        server
    }
}

impl Server {
    /// The server that tests share.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Server> = OnceLock::new();
        SHARED.get_or_init(|| Self::start(&["fsync=off", "max_connections=200", "wal_level=logical"]))
    }

    /// A new server with some settings, each written as `name=value`.
    pub fn start(settings: &[&str]) -> Self {
        Self::start_configured(settings, |_| {})
    }

    /// A new server whose data folder `prepare` gets before it starts.
    pub fn start_configured(settings: &[&str], prepare: impl FnOnce(&Path)) -> Self {
        Self::start_with(bin(), settings, prepare)
    }

    /// A new server from the programs in `bin`. `prepare` gets its data folder before it starts.
    pub fn start_with(bin: &Path, settings: &[&str], prepare: impl FnOnce(&Path)) -> Self {
        let home = Home::new();
        let mut initdb = home.as_owner(Command::new(bin.join("initdb")));
        initdb
            .current_dir("/")
            .args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N", "-D"])
            .arg(home.0.join("data"));
        output(&mut initdb, b"").unwrap();
        prepare(&home.0.join("data"));
        let server = home.start(bin, settings);
        server.run("postgres", ROLES);
        server
    }

    /// A physical copy of this server: a hot standby that follows it, or else a primary of its own.
    pub fn copy(&self, standby: bool, settings: &[&str]) -> Self {
        let home = Home::new();
        let mut backup = home.as_owner(program("pg_basebackup"));
        backup.args(["-d", &self.url("postgres", "postgres"), "-c", "fast", "-N", "-D"]).arg(home.0.join("data"));
        output(backup.args(standby.then_some("-R")), b"").unwrap();
        home.start(bin(), settings)
    }

    /// The URL of a database, for a role.
    pub fn url(&self, role: &str, database: &str) -> String {
        format!("postgres://{role}@127.0.0.1:{}/{database}", self.port)
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home.join("log")).unwrap_or_default()).into_owned()
    }

    /// `psql`, printing bare rows and stopping at the first error.
    pub fn psql(&self, role: &str, database: &str) -> Command {
        let mut psql = program("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-h"]).arg(&self.home).args([
            "-p",
            &self.port.to_string(),
            "-U",
            role,
            database,
        ]);
        psql
    }

    /// Runs a script as a role.
    pub fn try_run(&self, role: &str, database: &str, script: &str) -> Result<String, String> {
        output(&mut self.psql(role, database), script.as_bytes())
    }

    /// Runs a script as the superuser.
    pub fn run(&self, database: &str, script: &str) -> String {
        self.try_run("postgres", database, script).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.watchdog.stdin.take());
        let _ = self.watchdog.wait();
    }
}
