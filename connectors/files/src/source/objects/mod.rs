//! Objects in a bucket as a source. Each is a partition, and is read from a copy in the temporary folder.

mod copies;
mod input;
mod source;

pub use input::{ObjectInput, ObjectWatch};
