//! The one seam: a computation turns a [`Batch`] into [`Effects`].
//!
//! The embedded engine and the gRPC companion both call [`Job::process`](crate::job::Job::process),
//! and every reply, from this process or another, passes [`Contract::settle`].

mod batch;
mod busy;
mod contract;
mod effects;
mod late;
mod panic;
mod rules;
pub(crate) mod slots;
mod wiring;

pub use batch::{Batch, Input, Limit, MessageId, StateRows};
pub use busy::Busy;
pub use contract::{Contract, LocalStream, MAX_STATE_BYTES, StateTable};
pub(crate) use effects::EffectsMark;
pub use effects::{
    Counts, Effects, Emitted, Failure, IdSuffix, Lineage, NewTimer, Settled, StateChange,
};
pub use late::LateRow;
pub use panic::{catch_panic, install_panic_hook};
pub use wiring::{Components, Instance, Sleep, Wiring};

pub use crate::spec::{Role, StateKind};
