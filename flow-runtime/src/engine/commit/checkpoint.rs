use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::calls::InboxMark;
use crate::engine::ingest::FeedMark;
use crate::engine::time::{TimersMark, VisitorMark};

/// All progress that is in no table. Entries that the code no longer names are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The data folder's id, which makes its message ids differ from any other's.
    pub salt: Option<u64>,
    pub clock_offset: u64,
    /// Whether any run has only caught up, and whether the last one followed its input.
    pub has_caught_up: bool,
    pub was_following: bool,
    pub sources: BTreeMap<String, FeedMark>,
    pub watermarks: BTreeMap<String, u64>,
    pub visitors: BTreeMap<String, VisitorMark>,
    pub timers: TimersMark,
    pub inboxes: BTreeMap<String, InboxMark>,
    /// By sink, the number of its next row.
    pub sequences: BTreeMap<String, u64>,
    /// By sink, the number of its first row that may be unpublished.
    pub cursors: BTreeMap<String, u64>,
}

impl Checkpoint {
    pub const NAME: &str = "checkpoint";
}
