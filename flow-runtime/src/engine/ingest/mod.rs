//! Sources: each is read ahead on a thread of its own, and one partition is chosen for each round.

mod feed;
mod feeds;
mod lead;
mod marks;
mod parse;
mod parsed;
mod partition;
mod partitions;
mod reader;
mod source_time;
mod standing;
mod stride;

pub use feed::{Feed, Opening, SourceBinding};
pub use feeds::{Feeds, Pick};
pub use marks::{FeedMark, StoredMarks};
pub use parse::Rows;
pub use partition::PartitionMark;
