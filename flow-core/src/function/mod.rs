//! What a user's handlers are given, and the traits that they implement.

mod context;
mod handler;
mod inputs;
mod output;
mod resource;
mod scope;
mod state;
mod traits;

pub use context::Context;
pub(crate) use handler::GroupFn;
pub use handler::{Handler, Reads};
pub use inputs::{Cause, Fired, Message, Visit, Visitor};
pub use output::{Counter, Emit, Output, SetTimer, SourceOutput, Stream, Timer};
pub use resource::{Resource, ResourceContext};
pub(crate) use scope::{Bindings, Scope};
pub use state::{Joined, State, StateMut, StateRef};
pub use traits::{
    AsyncRowFunction, AsyncTimerFunction, BatchFunction, PerKeyFunction, RowFunction,
    SourceFunction, TimerBatchFunction, TimerFunction, VisitFunction,
};
