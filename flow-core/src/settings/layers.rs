//! The layers of the configuration, merged.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::de::Reading;
use super::error::Error;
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
    /// Whether a secret that is not set is read as an empty one, for a command that runs nothing.
    pub spares_secrets: bool,
}

impl Settings {
    /// Sets a key over whatever the lower layers gave it.
    pub fn set(&mut self, key: &str, text: String, source: &str) {
        self.values.insert(key.to_owned(), Setting { text, source: source.to_owned() });
    }

    /// Reads the keys under `prefix` as a `T`. A key that `T` lacks is an error.
    pub fn read<T: DeserializeOwned>(&mut self, prefix: &str) -> Result<T> {
        let mut reading = Reading::default();
        let mut last_unset = None;
        let outcome = loop {
            match reading.read(&self.values, prefix) {
                Err(Error::Unset(key)) if self.spares_secrets && !reading.unset.contains(&key) => {
                    reading.unset.insert(key.clone());
                    last_unset = Some(key);
                }
                outcome => break outcome,
            }
        };

        let secrets = reading.secrets.take();
        let holds_a_secret = |key: &String| {
            secrets.contains(key)
                || secrets.iter().any(|secret| secret.starts_with(&format!("{key}.")))
        };
        let mut suspects = last_unset.iter().chain(&reading.unset);
        if let Some(key) = suspects.find(|key| !holds_a_secret(key)) {
            return Err(Error::Unset(key.clone()).into());
        }
        self.secrets.extend(secrets);
        Ok(outcome?)
    }

    /// The secrets that were read, and that nothing sets.
    pub fn unset_secrets(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().filter(|key| !self.values.contains_key(*key))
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
