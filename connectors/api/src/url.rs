//! The URL of an input, an output or a table.

use std::fmt;
use std::path::Path;

use flow_core::settings::Secret;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// It displays with no credentials and no options.
///
/// The `url` crate would refuse Kafka's list of brokers, and a port with no host.
pub struct Url {
    /// In lower case.
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// `HOST:PORT`, or several of those with commas between.
    pub hosts: String,
    /// As it was typed, with no `/` before it.
    pub path: String,
    options: Vec<(String, String)>,
}

/// The scheme and the rest, if a path is really a URL.
fn split_scheme(path: &Path) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c))
    };
    let text = path.to_str()?.trim();
    let with_one_slash = || {
        let is_ours = |scheme: &str| Url::SCHEMES.contains(&scheme.to_lowercase().as_str());
        text.split_once(":/").filter(|(scheme, _)| is_ours(scheme))
    };
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)).or_else(with_one_slash)
}

pub fn is_url(path: &Path) -> bool {
    split_scheme(path).is_some()
}

/// A path, or a URL with no credentials.
pub fn shown(path: &Path) -> String {
    match Url::parse(path) {
        Ok(Some(url)) => url.to_string(),
        Ok(None) => path.display().to_string(),
        Err(_) => "a URL".to_owned(),
    }
}

pub fn decoded(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| "an escape is not UTF-8")?.into_owned())
}

impl Url {
    pub const SCHEMES: [&str; 10] = [
        "kafka",
        "postgres",
        "postgresql",
        "http",
        "https",
        "s3",
        "delta",
        "delta+s3",
        "yt",
        "yt+https",
    ];

    /// `None` for a path. No error quotes it, as it may hold a password.
    pub fn parse(path: &Path) -> Result<Option<Self>> {
        let Some((scheme, rest)) = split_scheme(path) else { return Ok(None) };
        let (hosts, after_hosts) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (credentials, hosts) = hosts.rsplit_once('@').unwrap_or(("", hosts));
        // What looks like a host is then a user, and the start of a password.
        if credentials.is_empty() && hosts.contains(':') && after_hosts.contains('@') {
            bail!(
                "the URL is unclear; in a password or an option, write `/` as %2F, `?` as %3F and `@` as %40"
            );
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (path, query) = after_hosts.split_once('?').unwrap_or((after_hosts, ""));

        let mut options = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            options.push((decoded(name)?, decoded(value)?));
        }
        Ok(Some(Self {
            scheme: scheme.to_lowercase(),
            user: Some(decoded(user)?).filter(|user| !user.is_empty()),
            password: Some(decoded(password)?).filter(|text| !text.is_empty()).map(Secret::from),
            hosts: hosts.to_owned(),
            path: path.trim_matches('/').to_owned(),
            options,
        }))
    }

    /// Refuses any other option, and one that is empty or given twice.
    pub fn expect_options(&self, known: &[&str]) -> Result {
        for (index, (name, value)) in self.options.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                bail!("there is no option `{name}`; {}", choices(name, known.iter().copied()));
            }
            if value.is_empty() {
                bail!("the option `{name}` is empty; write `{name}=VALUE`");
            }
            if self.options[..index].iter().any(|(earlier, _)| earlier == name) {
                bail!("the option `{name}` is given twice; keep one");
            }
        }
        Ok(())
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// An option that is one of `words`. The first of them is its default.
    pub fn choice<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<T> {
        let given = self.option(name).unwrap_or(words[0].0);
        match words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)) {
            Some(&(_, chosen)) => Ok(chosen),
            None => {
                let known = words.iter().map(|(word, _)| *word);
                bail!("`{name}` cannot be `{given}`; {}", choices(given, known))
            }
        }
    }

    /// All of it but the password, as text that [`parse`](Self::parse) reads.
    pub fn without_password(&self) -> String {
        let escaped = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let user = self.user.as_deref().map(|user| escaped(user) + "@").unwrap_or_default();
        let options = self.options.iter().map(|(name, value)| format!("{name}={}", escaped(value)));
        format!(
            "{}://{user}{}/{}?{}",
            self.scheme,
            self.hosts,
            self.path,
            Vec::from_iter(options).join("&")
        )
    }

    /// Refuses a user or a password. `place` says where they go.
    pub fn expect_no_credentials(&self, place: &str) -> Result {
        if self.user.is_some() || self.password.is_some() {
            bail!("this URL takes no user or password; {place}");
        }
        Ok(())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = if self.scheme.starts_with("yt") { "//" } else { "/" };
        write!(f, "{}://{}{root}{}", self.scheme, self.hosts, self.path)
    }
}
