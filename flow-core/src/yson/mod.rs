//! YSON, the format of YTsaurus specs and of internal state, in its text and binary forms.
//!
//! One reader takes both forms, even mixed. With serde, a `bool` may also be written `true` or
//! `1`, and a [`Duration`](std::time::Duration) as `"10s"` or as milliseconds, as in a spec.

mod de;
mod error;
mod reader;
mod ser;
mod value;
mod writer;

pub use de::{from_slice, from_slice_seed};
pub use error::Error;
pub use reader::{Scalar, for_each_entry, for_each_item, scalar, value_end};
pub use ser::{append, to_binary, to_text};
pub use value::{Map, Yson};
pub use writer::{Format, Writer};

/// How deep lists, maps and attributes may nest, in reading and in writing.
pub const MAX_DEPTH: usize = 128;

mod marker {
    pub const STRING: u8 = 1;
    pub const INT64: u8 = 2;
    pub const DOUBLE: u8 = 3;
    pub const FALSE: u8 = 4;
    pub const TRUE: u8 = 5;
    pub const UINT64: u8 = 6;
}

/// The name by which [`Yson`] asks our serializer and deserializer to mind attributes.
const ATTRIBUTED: &str = "$flow::yson::Attributed";
