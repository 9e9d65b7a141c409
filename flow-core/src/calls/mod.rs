//! Calling handlers one key at a time, where a call may await and a failed one leaves no trace.

mod awaits;
mod handlers;
mod key;
mod limiter;
mod snapshot;
mod speculation;

pub use awaits::{Awaits, Rate};
pub(crate) use handlers::{Handlers, RowHandler};
pub use key::KeyCalls;
