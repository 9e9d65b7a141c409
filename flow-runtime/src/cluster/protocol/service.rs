//! The names and limits that both ends of the service know.

use std::time::Duration;

pub const SERVICE: &str = "NYT.NFlow.NProto.NCompanion.CompanionService";
/// The worker's limit, both ways.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// The deadline of a call, unless the companion manager has a `timeout`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// HTTP/2's default windows and frames would cut a batch into many round trips.
pub const WINDOW_BYTES: u32 = 16 << 20;
/// Metadata by which our own engine tells the time, so that `--fast-forward` reaches a companion.
pub const CLOCK_HEADER: &str = "flow-now";
pub const MODE_VARIABLE: &str = "YT_FLOW_MODE";
pub const CONFIG_VARIABLE: &str = "YT_FLOW_COMPANION_CONFIG";
