//! The YSON inside a command to a resource.

use flow_core::yson::Yson;
use serde::{Deserialize, Serialize};

/// The argument of the command `Init`. That of `Unload` has only the id.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceArgument {
    pub spec: Yson,
    pub dynamic_spec: Yson,
    pub incarnation_id: String,
    pub incarnation_generation: u64,
    pub configuration_generation: u64,
    pub dependencies: Vec<Reference>,
    pub resource_revision: Yson,
}

/// One exact instance of a resource.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub resource_id: String,
    pub incarnation_id: String,
    pub configuration_generation: u64,
    pub alias: Option<String>,
}
