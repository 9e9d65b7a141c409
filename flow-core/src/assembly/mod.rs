//! A config put together with the code: completed from it, and checked against it.

mod code;
mod complete;
mod conform;
mod entry;
mod handed_over;
mod operators;
mod pipeline;

pub use code::Code;
pub use pipeline::Pipeline;
