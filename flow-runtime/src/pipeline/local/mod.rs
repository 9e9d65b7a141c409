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
mod rehearsal;
mod running;
mod sender;
mod shown_state;
mod start;
mod status_file;
mod subscription;
mod topic;
pub mod values;
mod watching;

pub use assemble::launch;
pub use binding::{BuiltInPositions, MemoryTable, object_input, private_objects};
pub use code::{Binder, Local};
pub use handle::Handle;
pub use host::{Host, TestRig};
pub use options::Options;
pub use prepare::plan;
pub use rehearsal::{rehearse, try_folder};
pub use running::Running;
pub use sender::Sender;
pub use shown_state::ShownState;
pub use status_file::RunReport;
pub use subscription::Subscription;
