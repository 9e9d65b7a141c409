//! The rows of one file or pipe.

mod block;
mod bytes;
mod columns;
mod content;
#[cfg(feature = "parquet")]
mod parquet;
mod request;
mod text;
mod unpack;

pub use bytes::{Text, Watched, has_changed, pipe};
pub use columns::Columns;
pub use content::Content;
pub use request::{LastRow, Request, Stop};
pub use text::TextReader;
