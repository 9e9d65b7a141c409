//! Sources: each is read ahead on a thread of its own, and one partition is chosen for each round.

mod feed;
mod feeds;
mod parse;
mod partition;
mod partitions;
mod reader;

pub use feed::{Feed, FeedMark, Opening, SourceBinding};
pub use feeds::{Feeds, Pick};
pub use parse::Rows;
