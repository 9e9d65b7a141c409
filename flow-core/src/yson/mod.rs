//! YSON, the format of YTsaurus specs and of internal state, in its text and binary forms.
//!
//! One reader takes both forms, even mixed. With serde, a `bool` may also be written `true` or
//! `1`, and a [`Duration`](std::time::Duration) as `"10s"` or as milliseconds, as in a spec.

mod de;
mod error;
mod marker;
mod reader;
mod ser;
mod unread;
mod value;
mod writer;

pub use de::{from_slice, from_slice_seed};
pub use error::{Error, MAX_DEPTH};
pub use reader::{Scalar, for_each_entry, for_each_item, scalar, value_end};
pub(crate) use ser::append_exactly;
pub use ser::{append, to_binary, to_text};
pub(crate) use unread::unread_fields;
pub use value::{Map, Yson};
pub use writer::{Format, Writer};
