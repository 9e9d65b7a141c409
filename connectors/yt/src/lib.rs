//! The HTTP proxy of YTsaurus, and its queues as inputs and outputs.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod clusters;
mod path;
mod proxy;
#[cfg(feature = "queues")]
pub mod queue;
pub mod rows;

pub use clusters::Clusters;
pub use path::RichPath;
pub use proxy::{Patience, Proxy};
