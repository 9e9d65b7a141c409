//! Moving a stopped data folder's state, timers and positions into a pipeline that has never run.
//!
//! Upstream does not support writing its tables, so all that is written is read back.

mod offsets;
mod pipeline_node;
mod progress;
mod rows;
mod survey;
mod transfer;

pub use pipeline_node::PipelineNode;
pub use survey::Survey;
pub use transfer::transfer;
