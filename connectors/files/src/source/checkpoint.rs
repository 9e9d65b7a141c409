//! What the data folder keeps of an input file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flow_core::wording::counted;
use flow_core::yson;
use serde::{Deserialize, Serialize};

use super::find::Stat;
use crate::position::Position;

#[derive(Clone, Default, PartialEq)]
pub struct FileCheckpoint {
    /// After the last row that was read.
    pub position: Position,
    pub notes: Notes,
}

/// Format 1 has none of these.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// Where the file was last seen.
    #[serde(with = "serde_bytes")]
    pub(super) path: Vec<u8>,
    /// What it was like then.
    pub stat: Option<Stat>,
    /// Whether all its rows, as of then, have been read.
    pub is_read: bool,
    pub is_gone: bool,
    /// Rotated parts of its input's logs that are no newer than this came before the first run.
    pub rotated_before: Option<u64>,
    /// Checksums, by which an edited file is told from a new one.
    pub first_row: Option<u32>,
    pub last_row: Option<u32>,
    /// The position is at the end of a copy whose rows were read from its original.
    pub is_copy: bool,
    /// The position is within a line that was too long.
    pub is_in_long_line: bool,
    /// How many rows of a binary file have been read.
    #[serde(rename = "parquet_rows")]
    pub binary_rows: Option<u64>,
    /// That of an object which is read in place of a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl FileCheckpoint {
    /// A file of which nothing has been read.
    pub fn at(path: &Path) -> Self {
        let mut checkpoint = Self::default();
        checkpoint.set_path(path);
        checkpoint
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.notes.path))
    }

    pub fn set_path(&mut self, path: &Path) {
        self.notes.path = path.as_os_str().as_bytes().to_vec();
    }

    pub fn has_rows(&self) -> bool {
        self.position.offset > 0
    }

    /// How much has been read, as messages give it.
    pub fn extent(&self) -> String {
        match self.notes.binary_rows {
            Some(rows) => counted(rows, "row"),
            None if self.has_rows() => counted(self.position.line_after(&[]), "line"),
            None => "0 lines".to_owned(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        // Plain fields always serialize.
        [self.position.to_bytes(), yson::to_binary(&self.notes).unwrap_or_default()].concat()
    }

    /// `first_path` is where the file was first seen.
    pub fn from_bytes(bytes: &[u8], first_path: &Path) -> Option<Self> {
        Some(match Position::from_bytes(bytes)? {
            (position, []) => Self { position, ..Self::at(first_path) },
            (position, notes) => Self { position, notes: yson::from_slice(notes).ok()? },
        })
    }
}

/// A path as messages give it.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_else(|_| PathBuf::new());
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}
