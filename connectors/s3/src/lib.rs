//! A bucket of S3, or of a server like it, as object storage.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod bucket;
mod errors;
mod signing;

pub use bucket::Bucket;
