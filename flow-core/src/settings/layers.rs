//! Layered configuration: dotted keys, each with its value and the place that set it.

mod de;
mod secret;

use std::collections::{BTreeMap, BTreeSet};

pub use secret::Secret;
use serde::de::DeserializeOwned;

use crate::wording::choices;
use crate::{Result, bail};

/// One value. It is kept as text, since a variable or a flag has no other type.
#[derive(Clone)]
pub struct Setting {
    /// As typed; a list is JSON.
    pub text: String,
    /// The file, variable or flag that it came from.
    pub source: String,
}

/// All the layers, merged.
#[derive(Clone, Default)]
pub struct Settings {
    /// By dotted key.
    pub values: BTreeMap<String, Setting>,
    /// The keys that have been read as a [`Secret`], or that hold one.
    pub secrets: BTreeSet<String>,
}

/// The environment variable that sets a key.
pub fn variable_of(key: &str) -> String {
    format!("FLOW_{}", key.to_uppercase().replace('.', "__"))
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
            if !prefixes
                .iter()
                .any(|prefix| key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.')))
            {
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
