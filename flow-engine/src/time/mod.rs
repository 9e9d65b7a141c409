//! The clock, watermarks, timers and visitors.

mod clock;
mod holds;
mod queue;
mod timer;
mod timers;
mod visitor;
mod watermarks;

pub use clock::Clock;
pub use queue::TimerQueue;
pub use timer::TimerKey;
pub use timers::{Group, Timers, TimersCheckpoint};
pub use visitor::{Visitor, VisitorCheckpoint};
pub use watermarks::{Frontier, Watermarks};
