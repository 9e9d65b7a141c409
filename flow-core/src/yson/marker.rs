//! The bytes that begin binary scalars, and the name that marks attributes for serde.

pub const STRING: u8 = 1;
pub const INT64: u8 = 2;
pub const DOUBLE: u8 = 3;
pub const FALSE: u8 = 4;
pub const TRUE: u8 = 5;
pub const UINT64: u8 = 6;

/// The name by which [`Yson`](super::Yson) asks our serializer and deserializer to mind attributes.
pub const ATTRIBUTED: &str = "$flow::yson::Attributed";

/// What begins a null that is inside one or more `Some`s. Their number follows.
pub const SOME: &[u8] = b"<some=";
