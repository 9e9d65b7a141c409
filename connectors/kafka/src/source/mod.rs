//! A topic as a source. Its offsets are positions, and its consumer group is only told of them.

mod block;
mod fetcher;
mod hand_over;
mod kafka_source;
mod layout;
mod partition;
mod registered;
mod reporter;
mod start;
mod timestamps;
mod transactions;
mod watcher;

pub use hand_over::GroupOffsets;
pub use kafka_source::{KafkaInput, SourceOptions};
pub use layout::{Field, Layout, ValueFormat};
pub use partition::Tombstones;
pub use registered::Registered;
pub use start::Start;
