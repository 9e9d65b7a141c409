//! Durable retries, made of nothing but a key's internal state and timers.

mod declaration;
mod key;
mod queue;
mod settings;
mod waiting_keys;

pub use declaration::Retries;
pub(super) use queue::{STATE, timer_of};
