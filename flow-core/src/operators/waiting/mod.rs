//! What one key has waiting for the watermark, in order of time.

mod columns;
mod rows;
mod timeline;

pub(super) use columns::Description;
pub use columns::{describe_inputs, with_own_description};
pub(super) use rows::{Row, Waiting, readable};
pub use timeline::WaitingRows;
pub(super) use timeline::{Head, Lane, Timeline};
