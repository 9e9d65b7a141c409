//! A pipeline on the embedded engine.

mod assemble;
mod binding;
mod code;
mod handle;
mod host;
mod inlet;
mod lookup;
mod options;
mod prepare;
mod running;
mod sender;
mod start;
mod subscription;
mod topic;
pub mod values;

pub use assemble::launch;
pub use code::{Binder, Local};
pub use handle::Handle;
pub use host::{Host, TestRig};
pub use options::Options;
pub use prepare::{plan, rehearse};
pub use running::Running;
pub use sender::Sender;
pub use subscription::Subscription;
