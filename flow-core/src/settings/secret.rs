use std::fmt;

use serde::Deserialize;

/// A configuration value that is never printed, and that a launch passes through `secret_env`.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename = "$flow::Secret")]
pub struct Secret(String);

impl Secret {
    /// The name by which the configuration's reader knows the type.
    pub(super) const NAME: &str = "$flow::Secret";

    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value)
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self(value.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
