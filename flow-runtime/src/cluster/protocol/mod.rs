//! The companion's gRPC service on the wire.

mod cell;
mod codec;
pub mod fields;
mod messages;
mod resources;
mod service;
pub mod tags;

pub use cell::check_state_sizes;
pub use codec::Raw;
pub use messages::*;
pub use resources::{Reference, ResourceArgument};
pub use service::*;
