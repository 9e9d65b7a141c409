//! Where the embedded engine's rows come from and go to.
//!
//! Files, the standard streams, HTTP, Kafka and PostgreSQL are built in.
//! Implement [`Source`] or [`Sink`] for anything else, and hand it to
//! [`App::source`](crate::App::source) or [`App::sink`](crate::App::sink).
//! On a cluster the config's connectors take their place.

pub use flow_connector_api::{
    ConnectorContext, Decoded, Decoder, Encoder, Format, Progress, RawRows, Records, Sink,
    SinkBatch, SinkConnector, Source, SourceBatch, SourceConnector, Stored,
};
