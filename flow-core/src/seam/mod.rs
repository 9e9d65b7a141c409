//! The one seam: a computation turns a [`Batch`] into [`Effects`].
//!
//! The embedded engine and the gRPC companion both call [`Job::process`], and every reply, from
//! this process or another, passes [`Contract::settle`].

mod batch;
mod contract;
mod effects;
mod job;
mod lane;
mod panic;
mod parked;
mod parking;
mod rules;
pub(crate) mod slots;

pub use batch::{Batch, Input, MessageId, StateRows};
pub use contract::{Contract, LocalStream, Role, StateKind, StateTable};
pub use effects::{
    Counts, Effects, Emitted, Failure, IdSuffix, Lineage, NewTimer, Settled, StateChange,
};
pub(crate) use job::Scope;
pub use job::{Job, Wiring};
pub use panic::{catch_panic, install_panic_hook};
pub use parked::check_parked;
