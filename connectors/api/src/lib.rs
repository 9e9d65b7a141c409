//! The traits of sources, sinks and formats, and what the built-in connectors share.
//!
//! It is not a stable interface. Use `flow_runtime::connectors`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod codec;
mod connector;
mod context;
mod drain;
mod format;
mod location;
pub mod objects;
mod overrides;
mod partition_kind;
pub mod positions;
pub mod server;
mod sink;
mod sink_batch;
mod source;
mod source_batch;
mod stored;
mod time_check;
pub mod url;

pub use codec::{Decoder, Encoded, Encoder};
pub use connector::{AnySink, AnySource, SinkConnector, SourceConnector};
pub use context::{ConnectorContext, Part, Rejects, RunFacts};
pub use drain::drain;
pub use flow_host::{bears, disk, lock};
pub use format::{Decoded, Format, Records};
pub use location::Location;
pub use overrides::{Override, Overrides};
pub use partition_kind::{FileFacts, PartitionKind, Peeked, Rest};
pub use sink::{Gathering, Sink};
pub use sink_batch::SinkBatch;
pub use source::{Lag, Progress, Source};
pub use source_batch::{Note, RawRows, SourceBatch};
pub use stored::Stored;
pub use time_check::TimeCheck;
pub use url::Url;
