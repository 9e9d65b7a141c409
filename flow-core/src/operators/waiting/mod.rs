//! What one key has waiting for the watermark, in order of time.

mod columns;
mod rows;
mod run;
mod timeline;

pub use rows::WaitingRows;
pub(super) use rows::{Row, Waiting};
pub use run::Run;
pub(super) use timeline::{Lane, Reader, Timeline};
