//! Where the embedded engine's rows come from and go to.
//!
//! Files and the standard streams are built in. Implement [`Source`] or [`Sink`] for anything
//! else, and hand it to [`App::source`](crate::App::source) or [`App::sink`](crate::App::sink).
//! On a cluster the config's connectors take their place.

mod codec;
mod context;
pub(crate) mod files;
pub(crate) mod formats;
mod location;
pub(crate) mod random;
mod sink;
mod sink_batch;
mod source;
mod source_batch;

pub use codec::{Decoder, Encoder};
pub use context::ConnectorContext;
pub(crate) use context::RunFacts;
pub(crate) use location::Location;
pub use sink::Sink;
pub use sink_batch::SinkBatch;
pub use source::{Progress, Source};
pub use source_batch::{RawRows, SourceBatch};
