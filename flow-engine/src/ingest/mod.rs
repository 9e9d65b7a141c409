//! Sources: each is read ahead on a thread of its own, and one partition is chosen for each round.

mod backlog;
mod bundles;
mod checkpoints;
mod chunk_end;
mod cut_over;
mod lead;
mod look_ahead;
mod parse;
mod parsed;
mod partition;
mod partitions;
mod reader;
mod reading;
mod source_task;
mod source_tasks;
mod source_time;
mod standing;
mod succession;
mod transactions;
mod unread;

pub use checkpoints::{SourceCheckpoint, StoredPartitions};
pub use cut_over::CutOver;
pub use parse::Rows;
pub use partition::PartitionCheckpoint;
pub use source_task::{Handled, Opening, SourceBinding, SourceTask, Sweep};
pub use source_tasks::{Pick, SourceTasks};
