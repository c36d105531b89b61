//! Where a server is and how to log in, for our own connections and for `pg_dump`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dbsubset_backend_sql::literal;
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::DatabaseUrl;
use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use url::Url;

use crate::error::sorted;
use crate::options::Certificates;

const APPLICATION: &str = "dbsubset";
const CONNECT_SECONDS: u64 = 8;
const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// It has no `Debug`, because that of its parts shows the password.
#[derive(Clone)]
pub(crate) struct Address {
    url: Url,
    options: PgConnectOptions,
    certificates: Arc<Certificates>,
}

/// A URL's parts, and the options that a caller has attached to it or else those that it spells.
pub(crate) fn read(given: &DatabaseUrl) -> Result<(Url, PgConnectOptions)> {
    let invalid = |cause: String| {
        Error::invalid(format!("the URL is not valid: {cause}"))
            .advise("Write postgres://USER@HOST:PORT/DATABASE, with special characters percent-encoded.")
    };
    let url = Url::parse(given.expose()).map_err(|error| invalid(error.to_string()))?;
    // Part of a password would pass for a host or a database, and be printed in the server's answer.
    if url.path().contains('@') || url.fragment().is_some() || url.query_pairs().any(|(key, _)| key.contains('@')) {
        return Err(invalid("it has a /, ? or # in its password".to_owned()));
    }
    let options = match given.attachment::<PgConnectOptions>() {
        Some(options) => options.clone(),
        None => PgConnectOptions::from_url(&url).map_err(|error| invalid(error.to_string()))?,
    };
    Ok((url, options))
}

impl Address {
    pub(crate) fn parse(url: &DatabaseUrl) -> Result<Self> {
        let (url, mut options) = read(url)?;
        if options.get_application_name().is_none() {
            options = options.application_name(APPLICATION);
        }
        // PgBouncer refuses the start-up parameter, and may not keep named statements.
        let options = options.extra_float_digits(None).statement_cache_capacity(0).disable_statement_logging();
        Ok(Self { url, certificates: Arc::new(Certificates::of(&options)), options })
    }

    pub(crate) fn database(&self) -> &str {
        self.options.get_database().unwrap_or(self.options.get_username())
    }

    pub(crate) fn user(&self) -> &str {
        self.options.get_username()
    }

    pub(crate) fn port(&self) -> u16 {
        self.options.get_port()
    }

    /// Another database of the same server.
    pub(crate) fn sibling(&self, database: &str) -> Self {
        Self { options: self.options.clone().database(database), ..self.clone() }
    }

    fn parameter(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    fn connect_seconds(&self) -> u64 {
        let given = self.parameter("connect_timeout").or_else(|| std::env::var("PGCONNECT_TIMEOUT").ok());
        given.and_then(|seconds| seconds.parse().ok()).filter(|&seconds| seconds > 0).unwrap_or(CONNECT_SECONDS)
    }

    /// A query for the `zone` and the `date_order` that psql would have here.
    pub(crate) fn configured(&self) -> String {
        let options = self.options.get_options().unwrap_or_default().split_whitespace();
        let asked = options
            .filter_map(|word| word.split_once('='))
            .rfind(|(name, _)| name.to_ascii_lowercase().ends_with("timezone"));
        let zone = asked.map(|(_, zone)| zone.to_owned()).or_else(|| std::env::var("PGTZ").ok());
        include_str!("sql/configured.sql").replace(":zone", &zone.map_or("NULL".to_owned(), |zone| literal(&zone)))
    }

    pub(crate) async fn connect(&self) -> Result<PgConnection> {
        let seconds = self.connect_seconds();
        let silent = |_| {
            Error::new(ErrorKind::Connection, format!("no answer in {seconds} s"))
                .advise("Check the host and the port, or raise connect_timeout.")
        };
        tokio::time::timeout(Duration::from_secs(seconds), self.options.connect())
            .await
            .map_err(silent)?
            .map_err(sorted)
    }

    /// The variables that lead libpq to the same place. A password must not be among a program's arguments.
    pub(crate) fn environment(&self) -> Vec<(&'static str, String)> {
        let options = &self.options;
        let (mode, verifies) = match options.get_ssl_mode() {
            PgSslMode::Disable => ("disable", false),
            PgSslMode::Allow => ("allow", false),
            PgSslMode::Prefer => ("prefer", false),
            PgSslMode::Require => ("require", false),
            PgSslMode::VerifyCa => ("verify-ca", true),
            PgSslMode::VerifyFull => ("verify-full", true),
        };
        let host = options
            .get_socket()
            .map_or_else(|| options.get_host().trim_matches(['[', ']']).to_owned(), |path| path.display().to_string());
        let in_url = self.url.password().map(|password| percent_decode_str(password).decode_utf8_lossy().into_owned());
        // We trust the system's roots, which libpq does not look at unasked.
        let system_roots =
            || SYSTEM_ROOTS.into_iter().find(|path| verifies && Path::new(path).exists()).map(str::to_owned);
        let roots = self.certificates.file("sslrootcert").or_else(system_roots);
        let variables = [
            ("PGHOST", Some(host)),
            ("PGHOSTADDR", self.parameter("hostaddr")),
            ("PGPORT", Some(options.get_port().to_string())),
            ("PGUSER", Some(options.get_username().to_owned())),
            ("PGPASSWORD", self.parameter("password").or(in_url)),
            ("PGDATABASE", Some(self.database().to_owned())),
            ("PGAPPNAME", options.get_application_name().map(str::to_owned)),
            ("PGOPTIONS", options.get_options().map(str::to_owned)),
            ("PGCONNECT_TIMEOUT", Some(self.connect_seconds().to_string())),
            ("PGSSLMODE", Some(mode.to_owned())),
            ("PGSSLROOTCERT", roots),
            ("PGSSLCERT", self.certificates.file("sslcert")),
            ("PGSSLKEY", self.certificates.file("sslkey")),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
