//! When to try again, and what becomes of a message that never succeeds.

mod dead_letter;
mod policy;

pub use dead_letter::DeadLetter;
pub use policy::{Backoff, RetryPolicy, RetryPolicyBuilder};
