//! The Oracle server of the suite, and throwaway users in it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::{env, process};

use dbsubset::backend::locked;
use dbsubset_test_support::{Db, Engine};
use itertools::Itertools;
use oracledb::{Config, Connection};

/// That of each throwaway user. A saved extraction gets it from DBSUBSET_ORACLE_PASSWORD, which the script sets.
const PASSWORD: &str = "Only_4_tests";

pub(crate) struct Server {
    /// `HOST:PORT/SERVICE`.
    place: String,
    administrator: (String, String),
    /// The stand-in ends when its input closes, however we end.
    _stand_in: Option<(Child, Db<'static>)>,
}

impl Server {
    /// The real server if one is named, or else a stand-in. Tests take turns, as each sees the others' schemas.
    pub(crate) fn shared() -> MutexGuard<'static, Self> {
        static SHARED: OnceLock<Mutex<Server>> = OnceLock::new();
        locked(SHARED.get_or_init(|| Self::named_by("DBSUBSET_TEST_ORACLE_URL").into()))
    }

    /// Another database than [`Server::shared`].
    pub(crate) fn second() -> Self {
        Self::named_by("DBSUBSET_TEST_ORACLE_SECOND_URL")
    }

    fn named_by(variable: &str) -> Self {
        let Ok(url) = env::var(variable) else { return Self::stand_in() };
        let parts = url.strip_prefix("oracle://").and_then(|rest| rest.rsplit_once('@'));
        let ((user, password), place) = parts
            .and_then(|(login, place)| Some((login.split_once(':')?, place)))
            .unwrap_or_else(|| panic!("{variable} must be oracle://USER:PASSWORD@HOST:PORT/SERVICE"));
        Self { place: place.into(), administrator: (user.into(), password.into()), _stand_in: None }
    }

    fn stand_in() -> Self {
        let python = env::var("STAND_IN_PYTHON").expect("run scripts/test-oracle, or set DBSUBSET_TEST_ORACLE_URL");
        let db = Engine::Postgres.database("");
        let mut child = Command::new(python)
            .args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/oracle/stand_in.py"), &db.url("postgres")])
            .env("STAND_IN_PASSWORD", PASSWORD)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().expect("the stand-in did not start");
        let place = format!("127.0.0.1:{}/standin", port.unwrap());
        Self { place, administrator: ("ADMIN".into(), PASSWORD.into()), _stand_in: Some((child, db)) }
    }

    fn connect(&self, user: &str, password: &str) -> Session {
        let config = Config::default().set_credentials(user, password).set_connect_string(&self.place).unwrap();
        Session(oracledb::connect(config).unwrap())
    }

    pub(crate) fn administrator(&self) -> Session {
        self.connect(&self.administrator.0, &self.administrator.1)
    }

    /// A new user who may own tables, and has these system privileges besides.
    pub(crate) fn user(&self, role: &str, privileges: &[&str]) -> User<'_> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        self.user_named(&format!("DBS{}_{}_{role}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed)), privileges)
    }

    pub(crate) fn user_named(&self, name: &str, privileges: &[&str]) -> User<'_> {
        let own = ["CREATE SESSION", "CREATE TABLE", "CREATE SEQUENCE", "CREATE TRIGGER", "UNLIMITED TABLESPACE"];
        let privileges = own.iter().chain(privileges).join(", ");
        self.administrator()
            .run(&format!("CREATE USER {name} IDENTIFIED BY {PASSWORD}\n/\nGRANT {privileges} TO {name}"));
        User { server: self, name: name.to_owned() }
    }
}

/// A user and its schema, which are dropped with this.
pub(crate) struct User<'s> {
    server: &'s Server,
    pub(crate) name: String,
}

impl User<'_> {
    pub(crate) fn url(&self) -> String {
        format!("oracle://{}:{PASSWORD}@{}", self.name, self.server.place)
    }

    pub(crate) fn session(&self) -> Session {
        self.server.connect(&self.name, PASSWORD)
    }

    /// Gives it a link that leads back to its own database, as another user.
    pub(crate) fn link_to(&self, name: &str, other: &User) {
        let place = env::var("DBSUBSET_TEST_ORACLE_LOOPBACK").unwrap_or(self.server.place.clone());
        let login = format!("CONNECT TO {} IDENTIFIED BY {PASSWORD}", other.name);
        self.session().run(&format!("CREATE DATABASE LINK {name} {login} USING '{place}'"));
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        // A real server refuses while one of the user's sessions is still logging off.
        let (administrator, sql) = (self.server.administrator(), format!("DROP USER {} CASCADE", self.name));
        for _ in (0..20).take_while(|_| administrator.0.execute(&sql, &[]).is_err()) {
            std::thread::sleep(std::time::Duration::from_millis(250));
        }
    }
}

/// A connection through the driver alone.
pub(crate) struct Session(pub(crate) Connection);

impl Session {
    /// Runs statements that have a line with a slash between them, and commits.
    #[track_caller]
    pub(crate) fn run(&self, script: &str) {
        for sql in script.split("\n/\n") {
            if let Err(error) = self.0.execute(sql.trim(), &[]) {
                panic!("{error}\nin: {sql}");
            }
        }
        self.0.commit().unwrap();
    }

    /// The rows of a query in sorted order, each with `|` between its values.
    #[track_caller]
    pub(crate) fn rows(&self, sql: &str) -> Vec<String> {
        let rows = match self.0.query(sql, &[]) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        };
        let line = |row: oracledb::Row| (0..row.columns().len()).map(|at| text(&row, at)).join("|");
        rows.map(|row| line(row.unwrap())).sorted().collect()
    }

    /// Those rows, with commas between.
    #[track_caller]
    pub(crate) fn list(&self, sql: &str) -> String {
        self.rows(sql).join(",")
    }
}

fn text(row: &oracledb::Row, at: usize) -> String {
    macro_rules! first_of {
        ($($kind:ty),*) => {$(
            if let Ok(value) = row.get::<$kind>(at) {
                return format!("{value:?}");
            }
        )*};
    }
    if let Ok(text) = row.get::<Option<String>>(at) {
        return text.unwrap_or_default();
    }
    first_of!(
        f32,
        f64,
        bool,
        Vec<u8>,
        oracledb::OracleTimestamp,
        oracledb::OracleIntervalDS,
        oracledb::OracleIntervalYM
    );
    panic!("cannot show a value of {}", row.columns()[at].data_type())
}
