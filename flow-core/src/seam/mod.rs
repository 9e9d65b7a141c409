//! The one seam: a computation turns a [`Batch`] into [`Effects`].
//!
//! The embedded engine and the gRPC companion both call [`Job::process`](crate::job::Job::process),
//! and every reply, from this process or another, passes [`Contract::validate`].

mod backend;
mod batch;
mod busy;
pub(crate) mod codec;
mod contract;
mod delivery;
mod effects;
mod input;
mod late;
mod panic;
mod rules;
pub(crate) mod slots;
mod wiring;

pub use backend::{Backend, StateRows, WholeValues};
pub use batch::{Batch, Limit};
pub use busy::Busy;
pub use contract::{Contract, LocalStream, MAX_STATE_BYTES, StateTable};
pub use delivery::{Delivered, DeliveryFailure};
pub(crate) use effects::Savepoint;
pub use effects::{
    Counts, Effects, Emitted, FailedAttempt, Failure, IdSuffix, Inherited, Lineage, NewTimer,
    PageChange, StateChange,
};
pub use input::{Input, MessageId};
pub use late::LateRow;
pub use panic::{catch_panic, install_panic_hook};
pub use wiring::{Components, Instance, Sleep, Wiring};

pub use crate::spec::{Role, StateKind};
