//! Files and the standard streams as sinks.

mod claim;
mod ledger;
mod log;
mod objects;
mod open;
mod output_file;
mod packed;
mod part_format;
mod pipe;
mod plain;
mod replaced;
mod rolling;
mod staged_rows;
mod staging;
mod template;

pub use log::LogSink;
pub use open::{OutputOptions, has_columns, open_object_sink, open_sink};
pub use pipe::ClosedPipe;
pub use rolling::Roll;
pub use template::Template;
