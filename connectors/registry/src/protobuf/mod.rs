//! Protobuf by descriptors that are read at run time, with no `protoc` and no generated code.

mod columns;
mod decode;
mod schema;
mod well_known;
mod write;

pub use schema::ProtoSchema;
pub(crate) use write::MessageWriter;
