//! Where the embedded engine's rows come from and go to.
//!
//! Files, the standard streams, HTTP, Kafka and PostgreSQL are built in.
//! Implement [`Source`] or [`Sink`] for anything else, and hand it to
//! [`App::source`](crate::App::source) or [`App::sink`](crate::App::sink).
//! On a cluster the config's connectors take their place.

mod codec;
mod context;
mod drain;
pub(crate) mod files;
pub(crate) mod formats;
pub(crate) mod http;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
mod location;
mod overrides;
mod partition_kind;
pub(crate) mod positions;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod random;
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub(crate) mod server;
mod sink;
mod sink_batch;
mod source;
mod source_batch;
mod time_check;
pub(crate) mod url;

pub use codec::{Decoder, Encoder};
pub use context::ConnectorContext;
pub(crate) use context::{Part, Rejects, RunFacts};
pub(crate) use drain::drain;
pub(crate) use location::Location;
pub(crate) use overrides::{Override, Overrides};
pub(crate) use partition_kind::{FileFacts, PartitionKind, Peeked, Rest};
pub use sink::Sink;
pub use sink_batch::SinkBatch;
pub use source::{Progress, Source};
pub(crate) use source_batch::Note;
pub use source_batch::{RawRows, SourceBatch};
pub(crate) use time_check::TimeCheck;
pub(crate) use url::Url;
