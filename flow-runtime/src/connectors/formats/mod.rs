//! The formats of files: cutting them into records, and records to rows and back.

mod delimited;
mod flat_json;
mod framing;
mod parser;
mod spelling;
mod values;
mod writer;

use std::path::Path;

pub use delimited::Header;
pub use framing::Frame;
pub use parser::RowParser;
pub use writer::RowWriter;

/// A file's format, which its extension gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Csv,
    Tsv,
    Yson,
    Text,
}

impl Format {
    /// Looks past the number or date that rotation appends, as in `access.log.1`.
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name
            .trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c))
            .rsplit_once('.')
        {
            Some((_, "csv")) => Self::Csv,
            Some((_, "tsv" | "tab")) => Self::Tsv,
            Some((_, "yson")) => Self::Yson,
            Some((_, "txt" | "text" | "log")) => Self::Text,
            _ => Self::JsonLines,
        }
    }
}

/// A format, with what the top of one file said about it.
pub enum Dialect {
    JsonLines,
    Delimited(Header),
    Yson,
    /// The line goes in this column.
    Text(usize),
}

/// A name as people vary it: `User ID`, `user-id` and `userId` are all `userid`.
fn loose(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
