//! The core of Flow for Rust, with no I/O: YSON, rows, the spec, handlers and the seam.
//!
//! Applications depend on `flow-runtime`, which re-exports what they need. Nothing else here is
//! a stable interface.

pub mod accumulators;
pub mod assembly;
pub mod bytes;
mod calls;
pub mod collections;
pub mod decimal;
pub mod definition;
pub mod error;
pub mod function;
pub mod job;
pub mod operators;
pub mod record;
pub mod retry;
pub mod row;
pub mod schema;
pub mod seam;
pub mod settings;
pub mod spec;
pub mod table;
pub mod time;
mod utc_text;
pub mod varint;
pub mod wording;
pub mod yson;
pub mod zone;

pub use error::{Error, ErrorKind, Result};
pub use futures_util::future::BoxFuture;
pub use inventory;
pub use jiff;
pub use rust_decimal;
pub use uuid;
