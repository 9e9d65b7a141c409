//! The companion's gRPC service on the wire.

pub mod fields;
mod messages;

use std::fmt;

use flow_core::yson::Yson;
pub use messages::*;
use serde::{Deserialize, Serialize};

pub const SERVICE: &str = "NYT.NFlow.NProto.NCompanion.CompanionService";
/// The worker's limit, both ways.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// HTTP/2's default windows and frames would cut a batch into many round trips.
pub const WINDOW_BYTES: u32 = 16 << 20;
/// Metadata by which our own engine tells the time, so that `--fast-forward` reaches a companion.
pub const CLOCK_HEADER: &str = "flow-now";
pub const MODE_VARIABLE: &str = "YT_FLOW_MODE";
pub const CONFIG_VARIABLE: &str = "YT_FLOW_COMPANION_CONFIG";

/// The argument of [`ResourceCommand::Init`]. That of `Unload` has only the id.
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

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:x}-{:x}-{:x}-{:x}",
            self.second >> 32,
            self.second as u32,
            self.first >> 32,
            self.first as u32
        )
    }
}
