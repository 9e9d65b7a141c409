//! Where the embedded engine's rows come from and go to.
//!
//! Files and the standard streams are built in. Implement [`Source`] or [`Sink`] for anything
//! else, and hand it to [`App::source`](crate::App::source) or [`App::sink`](crate::App::sink).
//! On a cluster the config's connectors take their place.

pub(crate) mod files;
pub(crate) mod formats;
pub(crate) mod random;
mod sink;
mod source;

pub use sink::{Sink, SinkBatch};
pub use source::{Progress, Source, SourceBatch};
