//! What a user's handlers are given, and the traits that they implement.

mod context;
mod inputs;
mod output;
mod resource;
mod state;
mod traits;

pub use context::Context;
pub use inputs::{Cause, Fired, Message, Visit, Visitor};
pub use output::{Counter, Emit, Output, SetTimer, SourceOutput, Stream, Timer};
pub use resource::{Resource, ResourceContext};
pub use state::{Joined, State, StateMut, StateRef};
pub use traits::{
    AsyncRowFunction, AsyncTimerFunction, BatchFunction, PerKeyFunction, RowFunction,
    SourceFunction, TimerBatchFunction, TimerFunction, VisitFunction,
};
