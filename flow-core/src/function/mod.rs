//! What a user's handlers are given, and the traits that they implement.

mod context;
mod deadline;
mod handler;
mod handles;
mod inputs;
mod interceptor;
mod key_row;
mod output;
mod resource;
mod scope;
mod state;
mod traits;

pub use context::Context;
pub use deadline::{Deadline, DeadlineState};
pub(crate) use handler::{AsyncFn, EachFn, GroupFn};
pub use handles::{Counter, Stream, Timer, Visitor};
pub use inputs::{Cause, Fired, Message, Visit};
pub use interceptor::Interceptor;
pub use key_row::KeyRow;
pub use output::{Emit, Output, SetTimer, SourceOutput};
pub use resource::{Resource, ResourceContext};
pub(crate) use scope::{Bindings, Scope};
pub(crate) use state::collection;
pub use state::{Joined, State, StateMut, StateRef};
pub use traits::{
    AsyncRowFunction, AsyncTimerFunction, BatchFunction, PerKeyFunction, RowFunction,
    SourceFunction, TimerBatchFunction, TimerFunction, VisitFunction,
};
