//! Types that a cluster has and no Rust field stands for. Their values pass through untouched.

use super::Wire;
use crate::yson::Yson;

const TYPES: [(&str, Wire); 9] = [
    ("null", Wire::Any),
    ("void", Wire::Any),
    ("variant", Wire::Composite),
    ("tz_date", Wire::String),
    ("tz_datetime", Wire::String),
    ("tz_timestamp", Wire::String),
    ("tz_date32", Wire::String),
    ("tz_datetime64", Wire::String),
    ("tz_timestamp64", Wire::String),
];

/// One such type.
#[derive(Clone, Debug, PartialEq)]
pub struct Opaque {
    pub(super) name: &'static str,
    pub(super) wire: Wire,
    /// As `type_v3` has it.
    pub(super) spelling: Yson,
}

impl Opaque {
    pub(super) fn named(name: &str, spelling: &Yson) -> Option<Self> {
        let &(name, wire) = TYPES.iter().find(|(known, _)| *known == name)?;
        let spelling = if wire == Wire::Composite { spelling.clone() } else { name.into() };
        Some(Self { name, wire, spelling })
    }

    /// Whether its only value is null.
    pub(super) fn is_null(&self) -> bool {
        self.wire == Wire::Any
    }
}
