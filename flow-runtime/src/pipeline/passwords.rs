//! Passwords that were typed where they do not belong, which must become no file's name and stand
//! in no message.

use std::path::Path;

use super::run_options::Usage;

/// The settings that a database's connection string begins with.
const CONNECTION_KEYS: [&str; 7] =
    ["host", "hostaddr", "port", "dbname", "user", "server", "database"];

/// The password in a URL or a connection string, with the mark before it.
fn password_in(text: &str) -> Option<&str> {
    let lower = text.to_ascii_lowercase();
    let setting = ["password", "pwd"].iter().flat_map(|key| lower.match_indices(key));
    let mut values = setting.map(|(at, key)| text[at + key.len()..].trim_start());
    if let Some(value) = values.find(|value| value.len() > 1 && value.starts_with('=')) {
        return Some(value);
    }
    let after_scheme = text.split_once(":/").map_or(text, |(_, rest)| rest.trim_start_matches('/'));
    let (credentials, _) = after_scheme.rsplit_once('@')?;
    let colon = credentials.find(':').filter(|&colon| !credentials[..colon].contains('/'))?;
    Some(&credentials[colon..]).filter(|password| password.len() > 1)
}

/// A message with no password of the process's arguments.
pub fn hide_passwords(mut message: String) -> String {
    for argument in std::env::args_os() {
        let argument = argument.to_string_lossy();
        // A URL may have one before its host and another among its options.
        let before_options = argument.split('?').next().unwrap_or_default();
        for password in [&argument, before_options].into_iter().filter_map(password_in) {
            message = message.replace(password, &format!("{}***", &password[..1]));
        }
    }
    message
}

/// Refuses a URL or a connection string that an option would take for the name of a file.
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only the engine makes files"))]
pub fn check_is_path(option: &str, path: &Path) -> Result<(), Usage> {
    let text = path.to_string_lossy();
    let keys = text.split([' ', ';']).filter_map(|setting| Some(setting.split_once('=')?.0));
    let keys = keys.filter(|key| CONNECTION_KEYS.contains(&key.to_ascii_lowercase().as_str()));
    let is_url = text.contains("://");
    if path.exists() || !is_url && password_in(&text).is_none() && keys.count() < 2 {
        return Ok(());
    }
    let problem = match is_url {
        true => "it takes a path, and no URL",
        false => {
            "this looks like a connection string, and would be taken for a path; where a server is meant, write a URL such as postgres://USER@HOST/DB?table=NAME"
        }
    };
    Err(Usage(format!("{option}: {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_however_it_is_given() {
        for (text, password) in [
            ("t=postgres://app:s3c@r/et@db:5432/shop", ":s3c@r/et"),
            ("postgres://app@db/shop?Password=s3cret", "=s3cret"),
            ("host=db password = 's3 cret'", "= 's3 cret'"),
            ("Server=db;Pwd=s3cret", "=s3cret"),
            ("app:s3cret@db/shop", ":s3cret"),
        ] {
            assert_eq!(password_in(text), Some(password));
        }
    }

    #[test]
    fn ordinary_paths_are_no_connection_strings() {
        for path in
            ["out/host=db/user=ada/part.csv", "logs/12:00@eu.log", "passwords.csv", "a=b c=d"]
        {
            assert!(check_is_path("--output", Path::new(path)).is_ok(), "{path}");
        }
    }
}
