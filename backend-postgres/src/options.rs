//! A caller's sqlx options as a URL, and the certificates that they hold as files for `pg_dump`.

use std::io::Write;
use std::sync::OnceLock;

use dbsubset_model::DatabaseUrl;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tempfile::NamedTempFile;
use url::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const CERTIFICATES: [&str; 3] = ["sslrootcert", "sslcert", "sslkey"];
/// How sqlx tells a certificate's path from its text.
const FILE: &str = "file: ";

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The only way to read the password and the certificates. sqlx panics on a host or a user that needs escaping.
fn revealed(options: &PgConnectOptions) -> Url {
    options.clone().host("host").username("user").to_url_lossy()
}

/// A URL that leads where the options do, and carries them along whole.
pub fn url_of(options: &PgConnectOptions) -> DatabaseUrl {
    let revealed = revealed(options);
    let host = options.get_socket().map_or_else(|| options.get_host().to_owned(), |path| path.display().to_string());
    let host = match host.trim_matches(['[', ']']) {
        address if address.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{address}]"),
        "" => "localhost".to_owned(),
        _ => encoded(&host),
    };
    let own = revealed.query_pairs().filter_map(|(name, value)| match name.as_ref() {
        "hostaddr" | "sslmode" => Some(format!("{name}={}", encoded(&value))),
        _ if CERTIFICATES.contains(&name.as_ref()) => Some(format!("{name}={}", encoded(value.strip_prefix(FILE)?))),
        _ => None,
    });
    let more = [("application_name", options.get_application_name()), ("options", options.get_options())];
    let more = more.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", encoded(value?))));
    let url = format!(
        "postgres://{}{}@{host}:{}/{}?{}",
        encoded(options.get_username()),
        revealed.password().map(|password| format!(":{password}")).unwrap_or_default(),
        options.get_port(),
        encoded(options.get_database().unwrap_or_default()),
        own.chain(more).join("&"),
    );
    DatabaseUrl::from(url).attach(options.clone())
}

/// The certificates and the key of some options, each as a path or as text.
pub(crate) struct Certificates(Vec<Certificate>);

struct Certificate {
    parameter: String,
    given: String,
    /// Only this user can read it, and it goes when the run ends.
    written: OnceLock<Option<NamedTempFile>>,
}

impl Certificates {
    pub(crate) fn of(options: &PgConnectOptions) -> Self {
        let revealed = revealed(options);
        let pairs = revealed.query_pairs().into_owned().filter(|(name, _)| CERTIFICATES.contains(&name.as_str()));
        Self(pairs.map(|(parameter, given)| Certificate { parameter, given, written: OnceLock::new() }).collect())
    }

    /// libpq reads only files. If one cannot be written, its connection fails and says what it lacks.
    pub(crate) fn file(&self, parameter: &str) -> Option<String> {
        let Certificate { given, written, .. } = self.0.iter().find(|it| it.parameter == parameter)?;
        if let Some(path) = given.strip_prefix(FILE) {
            return Some(path.to_owned());
        }
        let write = || NamedTempFile::new().and_then(|mut file| file.write_all(given.as_bytes()).map(|()| file)).ok();
        written.get_or_init(write).as_ref().map(|file| file.path().display().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_options_give_a_url_that_leads_to_the_same_place() {
        let base = PgConnectOptions::new_without_pgpass().username("a@b c").password("p@ss/#%").database("x/y?z");
        for options in [base.clone().host("::1"), base.clone().host("/run/my pg"), base.socket("/tmp")] {
            let url = url_of(&options.options([("search_path", "a, b")]));
            let again: PgConnectOptions = url.expose().parse().unwrap();
            assert_eq!(url_of(&again), url);
            assert_eq!((again.get_username(), again.get_database()), ("a@b c", Some("x/y?z")));
            assert!(url.to_string().starts_with("postgres://a%40b%20c:***@"), "{url}");
        }
    }
}
