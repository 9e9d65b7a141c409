//! The user's token, from where `flow_server` takes it.

use std::io::ErrorKind;
use std::path::PathBuf;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::settings::Secret;

pub const PLACES: &str = "YT_TOKEN, the file at YT_TOKEN_PATH, or ~/.yt/token";

/// `None` if there is none, which a cluster for tests may allow.
pub fn find() -> Result<Option<Secret>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    if let Some(token) = variable("YT_TOKEN").or_else(|| variable("YT_SECURE_VAULT_YT_TOKEN")) {
        return Ok(Some(token.trim().into()));
    }

    let named = variable("YT_TOKEN_PATH").map(PathBuf::from);
    let Some(path) = named.clone().or_else(|| Some(std::env::home_dir()?.join(".yt/token"))) else {
        return Ok(None);
    };
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => Ok(None),
        read => Ok(Some(
            read.at(|| format!("cannot read the token in {}", path.display()))?.trim().into(),
        )),
    }
}
