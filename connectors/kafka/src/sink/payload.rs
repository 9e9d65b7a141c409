//! What a record's value is made of.

use flow_connector_api::Encoder;
use flow_registry::{Registry, SchemaKind};

pub enum Payload {
    Row(Encoder),
    /// One column as it is. Null is a tombstone.
    Column(String),
    Registered(Box<Subjects>),
    /// A table's change under its primary key: the row after it, or Debezium's envelope.
    Table {
        is_envelope: bool,
    },
}

/// Where a topic's schemas are kept.
pub struct Subjects {
    pub registry: Registry,
    pub kind: SchemaKind,
    pub keys: String,
    pub values: String,
    pub may_register: bool,
}
