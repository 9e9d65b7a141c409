//! The errors of reading settings. None repeats a value, since any may be a secret.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use super::setting::variable_of;

#[derive(Debug)]
pub(super) enum Error {
    Invalid(String),
    MissingField(&'static str),
    /// The whole key of a missing field.
    Unset(String),
    /// A message that names its key.
    Placed(String),
}

impl Error {
    /// Names the key and its source, unless a deeper key has been named.
    pub fn placed(self, key: &str, source: &str) -> Self {
        match self {
            Self::Invalid(message) => Self::Placed(format!("{source}: `{key}`: {message}")),
            Self::MissingField(field) => Self::Unset(format!("{key}.{field}")),
            placed => placed,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(message) | Self::Placed(message) => f.write_str(message),
            Self::MissingField(field) => write!(f, "`{field}` is not set"),
            Self::Unset(key) => write!(
                f,
                "`{key}` is not set; export {}, or unless it is a secret, put it in flow.toml",
                variable_of(key)
            ),
        }
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Invalid(format!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::Invalid(format!("expected one of `{}`", expected.join("`, `")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingField(field)
    }
}
