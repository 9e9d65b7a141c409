use std::fmt;

use flow_formats::BinaryFormat;
use serde::{Deserialize, Serialize};

/// Where a row came from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    /// Its file, its log, or else its partition.
    pub file: String,
    /// Its line in a text file, its offset in a log, or else its number.
    pub line: u64,
    pub is_file: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_log: bool,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_file {
            true if BinaryFormat::of(self.file.as_ref()).is_some() => {
                write!(f, "{}, row {}", self.file, self.line)
            }
            true => write!(f, "{}, line {}", self.file, self.line),
            false if self.is_log => write!(f, "{}, offset {}", self.file, self.line),
            false => write!(f, "partition `{}`, row {}", self.file, self.line),
        }
    }
}
