//! Calls to librdkafka that the `rdkafka` crate lacks.

#![expect(unsafe_code, reason = "the only way to these is librdkafka's C interface")]

mod headers;
mod topic_id;

pub use headers::headers;
pub use topic_id::{TopicId, topic_id};
