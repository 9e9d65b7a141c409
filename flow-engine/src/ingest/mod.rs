//! Sources: each is read ahead on a thread of its own, and one partition is chosen for each round.

mod backlog;
mod bundles;
mod cut_over;
mod feed;
mod feeds;
mod lead;
mod look_ahead;
mod marks;
mod parse;
mod parsed;
mod partition;
mod partitions;
mod reader;
mod source_time;
mod standing;
mod succession;
mod transactions;
mod unread;

pub use cut_over::CutOver;
pub use feed::{Feed, Handled, Opening, SourceBinding, Sweep};
pub use feeds::{Feeds, Pick};
pub use marks::{FeedMark, StoredMarks};
pub use parse::Rows;
pub use partition::PartitionMark;
