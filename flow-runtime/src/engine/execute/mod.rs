//! Rounds: some first messages, and all that they cause, through the graph.

mod collector;
mod dead_letters;
mod executor;
mod limit;
mod passthrough;
mod resident;
mod round;
mod route;
mod shard;
mod stretch;

pub use collector::{Collector, Parent};
pub use dead_letters::{dead_letter, dead_letter_schema, undelivered};
pub use executor::Executor;
pub use limit::RoundLimit;
pub use round::{Halt, Reject, Round, RoundOutput, TimerRequest, earliest};
pub use stretch::Stretch;
