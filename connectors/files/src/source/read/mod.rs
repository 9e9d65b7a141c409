//! The rows of one file or pipe.

mod binary;
mod block;
mod bytes;
mod columns;
mod content;
mod request;
mod text;
mod unpack;

pub use bytes::{Text, Watched, decoded, has_changed, pipe};
pub use columns::Columns;
pub use content::Content;
pub use request::{LastRow, Request, Stop};
pub use text::TextReader;
