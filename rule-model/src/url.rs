//! Where a database is, in a form that does not show its password.

use std::any::Any;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};

/// A database's URL or path. `Debug` and `Display` hide the password.
///
/// ```
/// let url = dbsubset_model::DatabaseUrl::from("postgres://app:s3cret@db/shop");
/// assert_eq!(url.to_string(), "postgres://app:***@db/shop");
/// ```
#[derive(Clone)]
pub struct DatabaseUrl {
    url: SecretString,
    /// The text with variables that it was expanded from.
    template: Option<SecretString>,
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

impl DatabaseUrl {
    /// Carries a driver's own settings to its backend, as they may hold more than a URL can. A set file loses them.
    pub fn attach(self, settings: impl Any + Send + Sync) -> Self {
        Self { attachment: Some(Arc::new(settings)), ..self }
    }

    /// What [`DatabaseUrl::attach`] was given, if it is of this type.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.attachment.as_ref()?.downcast_ref()
    }

    /// The URL as it was given, password included: for a driver, never for output.
    pub fn expose(&self) -> &str {
        self.url.expose_secret()
    }

    /// Replaces each `${NAME}` by that environment variable. The error names one that is not set.
    pub fn expand(&self) -> Result<Self, String> {
        let (mut url, mut rest) = (String::new(), self.expose());
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').ok_or("the URL has a ${ that is not closed")?;
            let value = std::env::var(name)
                .map_err(|_| format!("the URL needs the environment variable {name}, which is not set"))?;
            let is_password = before.ends_with(':') && after.starts_with('@') || before.ends_with("password=");
            url += before;
            url += &if is_password { utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string() } else { value };
            rest = after;
        }
        Ok(Self { url: (url + rest).into(), template: Some(self.url.clone()), attachment: self.attachment.clone() })
    }

    /// What may be written to a file: the URL with its variables unexpanded, and without a password that is none.
    pub fn for_file(&self) -> String {
        let text = self.template.as_ref().unwrap_or(&self.url).expose_secret();
        let (head, query) = text
            .split_once('?')
            .filter(|(_, query)| !query.contains('@') || query.contains("password="))
            .unwrap_or((text, ""));
        let is_variable = |word: &str| word.starts_with("${") && word.ends_with('}');
        let user = head.find("://").map_or(head.len(), |at| at + 3);
        let head = match (head[user..].find(':').map(|at| user + at), head.rfind('@')) {
            (Some(colon), Some(at)) if colon < at && !is_variable(&head[colon + 1..at]) => {
                format!("{}{}", &head[..colon], &head[at..])
            }
            _ => head.to_owned(),
        };
        let is_harmless = |pair: &&str| {
            pair.split_once('=')
                .is_none_or(|(key, value)| !key.to_ascii_lowercase().ends_with("password") || is_variable(value))
        };
        let query = query.split('&').filter(is_harmless).collect::<Vec<_>>().join("&");
        if query.is_empty() { head } else { format!("{head}?{query}") }
    }

    /// The scheme in lower case, or `None` for a bare path. A single letter is a drive, not a scheme.
    pub fn scheme(&self) -> Option<String> {
        let (scheme, _) = self.expose().split_once(':')?;
        let valid = scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c));
        valid.then(|| scheme.to_ascii_lowercase())
    }
}

impl fmt::Display for DatabaseUrl {
    // Works on the text and errs towards hiding too much, because a URL that does not parse is printed too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PARAMETER: &str = "password=";
        let url = self.expose();
        let parameter = url.to_ascii_lowercase().find(PARAMETER).map(|at| at + PARAMETER.len());
        let head = &url[..parameter.unwrap_or(url.len())];
        let user = head.find("://").map_or(0, |at| at + 3);
        let colon = head[user..].find(':').map(|at| user + at);
        match (colon, head.rfind('@')) {
            (Some(colon), Some(at)) if colon < at && user > 0 => write!(f, "{}:***{}", &head[..colon], &head[at..])?,
            _ => f.write_str(head)?,
        }
        f.write_str(if parameter.is_some() { "***" } else { "" })
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl PartialEq for DatabaseUrl {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl From<&str> for DatabaseUrl {
    fn from(url: &str) -> Self {
        url.to_owned().into()
    }
}

impl From<String> for DatabaseUrl {
    fn from(url: String) -> Self {
        Self { url: url.into(), template: None, attachment: None }
    }
}

impl From<&String> for DatabaseUrl {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<&Path> for DatabaseUrl {
    fn from(path: &Path) -> Self {
        // A path must not pass for a URL, or for a connection string.
        let text = path.display().to_string();
        match Self::from(&text) {
            url if url.scheme().is_some() => format!("./{text}").into(),
            _ if text.contains('=') => format!("sqlite:{text}").into(),
            url => url,
        }
    }
}

impl From<&PathBuf> for DatabaseUrl {
    fn from(path: &PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<&Self> for DatabaseUrl {
    fn from(url: &Self) -> Self {
        url.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_shows_the_password() {
        for url in [
            "postgres://app:s3cret@db/shop",
            "postgres://app:a@s3cret/#?@db:5432/shop",
            "postgres://db/shop?sslmode=require&password=s3cret",
            "postgres://app:s3cret@db/shop?PASSWORD=s3cret",
            "host=db password=s3cret dbname=shop",
        ] {
            let url = DatabaseUrl::from(url);
            assert!(!format!("{url} {url:?}").contains("s3cret"), "{url}");
            assert!(url.scheme().is_none() || !url.for_file().contains("s3cret"), "{url}");
        }
        assert_eq!(DatabaseUrl::from("postgres://app@db:5432/shop").to_string(), "postgres://app@db:5432/shop");
    }
}
