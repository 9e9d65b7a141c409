//! Rounds: some first messages, and all that they cause, through the graph.

mod backend;
mod collector;
mod decoded;
mod executor;
mod limit;
mod passthrough;
mod recovery;
mod round;
mod route;
mod shard;
mod table_reader;
mod watched;

pub use collector::Collector;
pub use executor::Executor;
pub use limit::RoundLimit;
pub use round::{Halt, Late, Parent, Reject, Round, RoundOutput, TimerRequest, earliest};
