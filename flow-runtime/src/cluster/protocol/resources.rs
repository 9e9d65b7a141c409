//! The YSON inside a command to a resource.

use flow_core::yson::Yson;
use serde::{Deserialize, Serialize};

use super::messages::ResourceReference;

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

impl From<&ResourceReference> for Reference {
    fn from(reference: &ResourceReference) -> Self {
        Self {
            resource_id: reference.resource_id.clone(),
            incarnation_id: reference.incarnation_id.to_string(),
            configuration_generation: reference.configuration_generation,
            alias: reference.alias.clone(),
        }
    }
}
