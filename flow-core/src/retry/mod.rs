//! When to try again, and what becomes of a message that never succeeds.

mod dead_letter;
mod policy;

pub use dead_letter::DeadLetter;
pub use policy::{Backoff, RetryPolicy, RetryPolicyBuilder};

/// The internal state in which a retrying computation parks messages.
pub const STATE: &str = "flow-retries";

/// The timer that brings back the parked messages of one input.
pub fn timer_of(input: &str) -> String {
    format!("retry-{input}")
}
