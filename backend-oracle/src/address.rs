//! Reads an `oracle://` URL.

use std::time::Duration;

use dbsubset_engine::{Error, Result};
use dbsubset_model::DatabaseUrl;
use oracledb::Config;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::error::explain;

const PASSWORD_VARIABLE: &str = "DBSUBSET_ORACLE_PASSWORD";
const DEFAULT_PORT: u16 = 1521;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Where a database is, and how to log in. It has no `Debug`, as it holds passwords.
#[derive(Clone)]
pub(crate) struct Address {
    user: String,
    password: SecretString,
    /// An Easy Connect string, or a name from `tnsnames.ora`.
    connect: String,
    wallet: Option<String>,
    wallet_password: Option<SecretString>,
}

// No part of the URL is quoted: in one that is malformed, any part may be a piece of the password.
fn malformed(cause: &str) -> Error {
    Error::invalid(format!("the URL {cause}")).advise(
        "Write oracle://USER:PASSWORD@HOST:PORT/SERVICE or oracle://USER:PASSWORD@TNS_NAME, \
         with any @ / ? # or % in the password percent-encoded.",
    )
}

impl Address {
    pub(crate) fn parse(url: &DatabaseUrl) -> Result<Self> {
        let url = Url::parse(url.expose()).map_err(|error| malformed(&format!("cannot be read: {error}")))?;
        if url.fragment().is_some() || url.path().contains('@') {
            return Err(malformed("has a # or @ out of place"));
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (mut tls, mut wallet, mut wallet_password) = (false, None, None);
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("tls", "true" | "false") => tls = value == "true",
                ("wallet", _) => wallet = Some(value.into_owned()),
                ("wallet_password", _) => wallet_password = Some(value.into_owned().into()),
                _ => return Err(malformed("has a parameter other than tls=true, wallet and wallet_password")),
            }
        }
        let host = url.host_str().ok_or_else(|| malformed("names no host"))?;
        let connect = match (url.port(), decode(url.path().trim_start_matches('/')).as_str()) {
            (None, "") if !tls => decode(host),
            (_, "") => return Err(malformed("names no service")),
            (port, service) => {
                format!("{}://{host}:{}/{service}", if tls { "tcps" } else { "tcp" }, port.unwrap_or(DEFAULT_PORT))
            }
        };
        if url.username().is_empty() {
            return Err(malformed("names no user"));
        }
        let password = url.password().map(decode).or_else(|| std::env::var(PASSWORD_VARIABLE).ok());
        let password = password.ok_or_else(|| {
            Error::invalid("the URL has no password").advise(format!("Add one, or set {PASSWORD_VARIABLE}."))
        })?;
        Ok(Self { user: decode(url.username()), password: password.into(), connect, wallet, wallet_password })
    }

    pub(crate) fn config(&self) -> Result<Config> {
        let mut config = Config::default()
            .set_credentials(&self.user, self.password.expose_secret())
            .set_transport_connect_timeout(Some(CONNECT_TIMEOUT));
        if let Some(wallet) = &self.wallet {
            config = config.set_wallet_location(wallet).set_config_dir(wallet);
        }
        if let Some(password) = &self.wallet_password {
            config = config.set_wallet_password(password.expose_secret());
        }
        config.set_connect_string(&self.connect).map_err(explain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_service_or_a_tns_entry() {
        let address = Address::parse(&"oracle://app%5Bhr%5D:a%40b@db/shop?tls=true".into()).unwrap();
        assert_eq!((&*address.user, address.password.expose_secret()), ("app[hr]", "a@b"));
        assert_eq!(address.connect, "tcps://db:1521/shop");
        assert_eq!(Address::parse(&"oracle://app:x@shop_high".into()).unwrap().connect, "shop_high");
    }

    #[test]
    fn a_malformed_url_does_not_show_its_password() {
        for url in ["app:s3cret#@db/x", "app:1/s3cret@db/x", "app:1?s3cret@db/x", "app:s3cret@db:1521", ":s3cret@db/x"]
        {
            let error = Address::parse(&format!("oracle://{url}").into()).err().unwrap();
            assert!(!format!("{error} {error:?}").contains("s3cret"), "{url}");
        }
    }
}
