//! Where an input stands in its database, as the data folder keeps it.

use std::fmt;
use std::str::FromStr;

use flow_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::layout::Layout;

/// A place in the server's log.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (high, low) =
            text.split_once('/').ok_or_else(|| format!("`{text}` is no place in a log"))?;
        Ok(Self(
            u64::from(u32::from_str_radix(high, 16)?) << 32
                | u64::from(u32::from_str_radix(low, 16)?),
        ))
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> Self {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Rows share their place in the log, so a transaction's are counted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    /// Each transaction whose commit begins before this has been read.
    pub lsn: Lsn,
    /// So have this many of the input's records, of one whose commit begins there.
    pub records: u64,
}

/// What tells a server's history from any other.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub system: String,
    pub timeline: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "postgres")]
pub struct Position {
    /// With no password. It is for `drop-slot`.
    pub url: String,
    pub slot: String,
    pub history: History,
    pub layout: Layout,
    /// The place of the copy that the changes follow; `None` until all of one has been read.
    pub copied_at: Option<Lsn>,
    #[serde(flatten)]
    pub cursor: Cursor,
}

impl Position {
    pub fn decode(stored: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(stored)?)
    }

    pub fn encode(&self) -> Vec<u8> {
        // Text and numbers cannot fail to serialize.
        serde_json::to_vec(self).unwrap_or_default()
    }
}
