//! The layers of the configuration, merged.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::de;
use super::setting::Setting;
use crate::wording::choices;
use crate::{Result, bail};

/// All the layers, merged.
#[derive(Clone, Default)]
pub struct Settings {
    /// By dotted key.
    pub values: BTreeMap<String, Setting>,
    /// The keys that have been read as a [`Secret`](super::Secret), or that hold one.
    pub secrets: BTreeSet<String>,
}

impl Settings {
    /// Sets a key over whatever the lower layers gave it.
    pub fn set(&mut self, key: &str, text: String, source: &str) {
        self.values.insert(key.to_owned(), Setting { text, source: source.to_owned() });
    }

    /// Reads the keys under `prefix` as a `T`. A key that `T` lacks is an error.
    pub fn read<T: DeserializeOwned>(&mut self, prefix: &str) -> Result<T> {
        let (value, secrets) = de::read(&self.values, prefix)?;
        self.secrets.extend(secrets);
        Ok(value)
    }

    /// Refuses a key that is under none of `prefixes`.
    pub fn expect_only(&self, prefixes: &[&str]) -> Result {
        for (key, Setting { source, .. }) in &self.values {
            let is_under =
                |prefix: &&str| key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.'));
            if !prefixes.iter().any(is_under) {
                let section = key.split('.').next().unwrap_or_default();
                bail!(
                    "{source}: `{key}` is in no known section; {}",
                    choices(section, prefixes.iter().copied())
                );
            }
        }
        Ok(())
    }
}
