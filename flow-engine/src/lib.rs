//! The embedded engine: the whole pipeline, durably, on one machine.
//!
//! A scheduler moves work between stages that each own their state and their I/O.
//!
//! - A *round* takes some rows of one partition, or some due timers, visits or finished async
//!   calls, and runs all that they cause through the graph. It takes effect whole or is undone.
//! - A *bundle* is a fixed number of rows or timers between two moves of the watermarks. It takes
//!   as many rounds as their budget says, so results do not depend on that.
//! - An *epoch* is the rounds between two commits.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod budget;
mod calls;
mod commit;
mod dead_letters;
mod execute;
mod folder;
mod ids;
mod ingest;
mod messages;
mod plan;
mod processor;
mod publish;
mod scheduler;
mod sort;
mod spool;
mod state;
pub mod store;
mod stored_streams;
mod time;
mod wakeup;

pub use dead_letters::{DeadLetterColumns, LateRows};
pub use folder::{
    ComputationStatus, Export, Fit, InputStatus, PartitionStatus, Remark, Status, drop_input,
    drop_state, rewind, stored_positions,
};
pub use ingest::{CutOver, SourceBinding};
pub use plan::{MissingSchema, Node, Owner, Plan, TablePlan};
pub use processor::{Processor, Unavailable};
pub use publish::{DEAD_LETTERS, DeadLetterSink, Destinations, Tap};
pub use scheduler::{Advice, Mode, Scheduler, Setup, Step, Storage, Until};
pub use state::{TableBinding, TableSource, Verification};
pub use time::Clock;
pub use wakeup::Wakeup;
