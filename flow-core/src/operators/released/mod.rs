//! Operators' states as the release of format 2 stored them, and as they are now.
//!
//! A data folder is converted once. A cluster's state can only be converted key by key, as batches
//! bring it.

mod batch;
mod runs;
mod values;

pub use batch::Upgrades;
pub use values::{is_released, upgrade};

/// The states that took what outgrew an operator's own. A cluster's spec still lists them, or its
/// worker would not send them.
pub const PAGES: [&str; 3] = ["flow-page-1", "flow-page-2", "flow-page-3"];
