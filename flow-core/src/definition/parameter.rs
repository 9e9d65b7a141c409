//! A `#[parameter]` field.

use serde::de::DeserializeOwned;

use crate::Result;
use crate::yson::Yson;

/// A parameter.
pub struct Parameter {
    /// Its key in `parameters`.
    pub name: &'static str,
    /// Whether it is in the dynamic spec.
    pub dynamic: bool,
    /// Tries a value, or its absence, without building the computation.
    pub check: fn(Option<&Yson>) -> Result,
}

/// Reads a parameter. One that is left out takes its default, or is `None` if it is an `Option`.
pub fn read_parameter<T: DeserializeOwned>(
    value: Option<&Yson>,
    default: Option<fn() -> T>,
) -> Result<T> {
    match (value, default) {
        (Some(value), _) => Ok(value.parse()?),
        (None, Some(default)) => Ok(default()),
        (None, None) => Yson::Entity.parse().map_err(|_| {
            "it is missing; set it in the config, or give the field a `default`".into()
        }),
    }
}
