//! Files, folders and the standard streams as sources and sinks.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod cursor;
mod position;
mod sink;
mod source;

pub use sink::{
    ClosedPipe, LogSink, OutputOptions, Roll, Template, has_columns, open_object_sink, open_sink,
};
pub use source::{
    Answers, FileInput, Fingerprint, ObjectInput, ObjectWatch, TableInput, Verdict, columns_of,
    describe, fingerprint, moved,
};
