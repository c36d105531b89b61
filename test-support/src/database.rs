//! A database of either engine, behind one interface.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;

use crate::{Server, output, program};

const GRANT_READING: &str = "SELECT format('GRANT USAGE ON SCHEMA %1$s TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA %1$s TO reader; \
                             GRANT SELECT ON ALL SEQUENCES IN SCHEMA %1$s TO reader', oid::regnamespace) \
                             FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)' \\gexec";

/// A kind of database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// PostgreSQL, on the shared server.
    Postgres,
    /// SQLite.
    Sqlite,
}

impl Engine {
    /// Both engines.
    pub const ALL: [Self; 2] = [Self::Postgres, Self::Sqlite];

    /// A database that does not exist yet.
    pub fn missing(self) -> Db<'static> {
        match self {
            Self::Postgres => Server::shared().missing(),
            Self::Sqlite => Db::Sqlite(TempDir::new().unwrap()),
        }
    }

    /// A new database that a script has filled.
    pub fn database(self, script: &str) -> Db<'static> {
        self.missing().created(script)
    }
}

impl Server {
    /// A database that does not exist yet.
    pub fn missing(&self) -> Db<'_> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Db::Postgres(self, format!("db{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// A new database that `app` owns and has filled by a script, and that `reader` may read.
    pub fn database(&self, script: &str) -> Db<'_> {
        self.missing().created(script)
    }
}

/// A database, which is dropped with this.
pub enum Db<'s> {
    /// Its server and name.
    Postgres(&'s Server, String),
    /// The folder of its file.
    Sqlite(TempDir),
}

impl Db<'_> {
    /// Creates the database, and runs a script in it as its owner.
    pub fn created(self, script: &str) -> Self {
        match &self {
            Self::Postgres(server, name) => {
                server.run("postgres", &format!("CREATE DATABASE {name} OWNER app TEMPLATE template0"));
                self.run(&format!("SET ROLE app;\n{script}\n;RESET ROLE;\n{GRANT_READING}"));
            }
            Self::Sqlite(_) => drop(self.run(script)),
        }
        self
    }

    /// Its file, if it is a SQLite database.
    pub fn path(&self) -> PathBuf {
        let Self::Sqlite(folder) = self else { panic!("only SQLite has a path") };
        folder.path().join("data.db")
    }

    /// Its URL for a role, which SQLite ignores.
    pub fn url(&self, role: &str) -> String {
        match self {
            Self::Postgres(server, name) => server.url(role, name),
            Self::Sqlite(_) => format!("sqlite:{}", self.path().display()),
        }
    }

    /// Its URL for a role that can only read.
    pub fn source(&self) -> String {
        self.url("reader")
    }

    /// Its URL for its plain owner.
    pub fn target(&self) -> String {
        self.url("app")
    }

    /// Whether it exists.
    pub fn exists(&self) -> bool {
        match self {
            Self::Postgres(server, name) => server.try_run("postgres", name, "").is_ok(),
            Self::Sqlite(_) => self.path().exists(),
        }
    }

    /// Runs a script with every right, and gives its rows as lines, with `|` between values.
    pub fn try_run(&self, script: &str) -> Result<String, String> {
        let lines = match self {
            Self::Postgres(server, name) => server.try_run("postgres", name, script),
            Self::Sqlite(_) => {
                run_sqlite(&Connection::open(self.path()).unwrap(), script).map_err(|error| error.to_string())
            }
        };
        lines.map(|lines| lines.strip_suffix('\n').unwrap_or(&lines).to_owned())
    }

    /// Like [`Db::try_run`], for a script that must work.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.try_run(script) {
            Ok(lines) => lines,
            Err(error) => panic!("{error}\nin: {script}"),
        }
    }

    /// The values of the column `id` of a table, in order, with commas between.
    #[track_caller]
    pub fn ids(&self, table: &str) -> String {
        self.run(&format!("SELECT id FROM {table} ORDER BY id")).replace('\n', ",")
    }

    /// How many sessions of `role` it has, if it is a PostgreSQL database.
    pub fn count_sessions(&self, role: &str) -> usize {
        let query = format!("SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = '{role}'");
        self.run(&format!("SELECT count(*) FROM ({query}) sessions")).parse().unwrap()
    }

    /// Its schema as text.
    pub fn schema(&self) -> String {
        match self {
            Self::Postgres(..) => {
                let dump = self.schema_script();
                let lines =
                    dump.lines().filter(|line| !(line.is_empty() || line.starts_with("--") || line.starts_with('\\')));
                lines.collect::<Vec<_>>().join("\n")
            }
            Self::Sqlite(_) => {
                self.run("SELECT sql FROM sqlite_schema WHERE sql NOT NULL AND name NOT LIKE 'sqlite%' ORDER BY sql")
            }
        }
    }

    /// Gives it the foreign server `production`, which leads to a source through a port.
    pub fn add_link(&self, source: &Db, port: u16) {
        let Db::Postgres(_, name) = source else { panic!("only PostgreSQL has links") };
        // The test server asks for no password, and dblink lets only a superuser do without one.
        self.run(&format!(
            "CREATE EXTENSION dblink;
             ALTER FUNCTION dblink_connect(text, text) SECURITY DEFINER;
             CREATE SERVER production FOREIGN DATA WRAPPER dblink_fdw OPTIONS (host '127.0.0.1', port '{port}', dbname '{name}');
             CREATE USER MAPPING FOR PUBLIC SERVER production OPTIONS (user 'reader');
             GRANT USAGE ON FOREIGN SERVER production TO app"
        ));
    }

    /// A script that creates its schema.
    pub fn schema_script(&self) -> String {
        match self {
            Self::Postgres(..) => {
                output(program("pg_dump").args(["-s", "-O", "-x", &self.url("postgres")]), b"").unwrap()
            }
            Self::Sqlite(_) => {
                self.run("SELECT sql || ';' FROM sqlite_schema WHERE sql NOT NULL AND name NOT LIKE 'sqlite%'")
            }
        }
    }

    /// Has the engine's own client run a script, in the script's folder and as the database's owner.
    #[track_caller]
    pub fn restore(&self, script: &Path) {
        let folder = script.parent().unwrap();
        match self {
            Self::Postgres(..) => {
                output(program("psql").current_dir(folder).args(["-Xq", &self.target(), "-f"]).arg(script), b"")
            }
            Self::Sqlite(_) => output(Command::new("sqlite3").arg(self.path()), &std::fs::read(script).unwrap()),
        }
        .unwrap();
    }

    /// The rows of a table that meet a condition, exactly and in a fixed order.
    pub fn rows(&self, table: &str, condition: &str) -> Vec<String> {
        let mut rows: Vec<String> = match self {
            Self::Postgres(..) => {
                let partitioned =
                    self.run(&format!("SELECT relkind FROM pg_class WHERE oid = $name${table}$name$::regclass")) == "p";
                let only = if partitioned { "" } else { "ONLY" };
                let query =
                    format!("SELECT to_json(ROW(r.*)::text) FROM (SELECT * FROM {only} {table} WHERE {condition}\n) r");
                self.run(&query).lines().map(str::to_owned).collect()
            }
            Self::Sqlite(_) => {
                let connection = Connection::open(self.path()).unwrap();
                let mut statement = connection.prepare(&format!("SELECT * FROM {table} WHERE {condition}")).unwrap();
                let width = statement.column_count();
                let exact =
                    |row: &rusqlite::Row| Ok((0..width).map(|at| format!("{:?}", row.get_ref_unwrap(at))).collect());
                statement.query_map([], exact).unwrap().map(Result::unwrap).collect()
            }
        };
        rows.sort();
        rows
    }

    /// A connection that stays open, to hold a transaction or a lock.
    pub fn session(&self) -> Session {
        match self {
            Self::Postgres(server, name) => {
                let mut psql =
                    server.psql("postgres", name).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
                let lines = BufReader::new(psql.stdout.take().unwrap());
                Session::Postgres(psql, lines)
            }
            Self::Sqlite(_) => Session::Sqlite(Connection::open(self.path()).unwrap()),
        }
    }
}

impl Drop for Db<'_> {
    fn drop(&mut self) {
        if let Self::Postgres(server, name) = self {
            // The server goes with the process anyway.
            let _ = server.try_run("postgres", "postgres", &format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"));
        }
    }
}

fn run_sqlite(connection: &Connection, script: &str) -> rusqlite::Result<String> {
    use rusqlite::fallible_iterator::FallibleIterator;
    connection.execute_batch("PRAGMA foreign_keys = OFF")?;
    let (mut batch, mut lines) = (rusqlite::Batch::new(connection, script), String::new());
    while let Some(mut statement) = batch.next()? {
        let width = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let text = |at| match row.get_ref_unwrap(at) {
                ValueRef::Null => String::new(),
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => number.to_string(),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            };
            lines += &((0..width).map(text).collect::<Vec<_>>().join("|") + "\n");
        }
    }
    Ok(lines)
}

/// An open connection with every right.
pub enum Session {
    /// A `psql` and its output.
    Postgres(Child, BufReader<ChildStdout>),
    /// A connection.
    Sqlite(Connection),
}

impl Session {
    /// Runs statements, and waits until they have ended.
    pub fn run(&mut self, script: &str) {
        match self {
            Self::Postgres(psql, lines) => {
                writeln!(psql.stdin.as_mut().unwrap(), "{script};\n\\echo ended").unwrap();
                assert!(lines.lines().any(|line| line.unwrap() == "ended"), "failed: {script}");
            }
            Self::Sqlite(connection) => drop(run_sqlite(connection, script).unwrap()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Self::Postgres(psql, _) = self {
            drop(psql.stdin.take());
            let _ = psql.wait();
        }
    }
}
