//! The late rows that a data folder has kept, of which nobody has been told.

use std::fmt;

use flow_core::wording::{counted, span};
use serde::{Deserialize, Serialize};

/// It is committed with those rows, so a kill cannot turn them into a quiet success.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LateCount {
    pub rows: u64,
    /// How far the watermark had passed the latest of them.
    most_seconds: u64,
}

impl LateCount {
    pub fn add(&mut self, seconds: u64) {
        self.rows += 1;
        self.most_seconds = self.most_seconds.max(seconds);
    }
}

/// How a run ends that has done all its work, with results that lack some rows.
#[derive(Debug)]
pub struct LateRows {
    pub count: LateCount,
    /// The file that has them.
    pub place: String,
}

impl fmt::Display for LateRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the results lack {}, up to {} behind the watermark; see {}. \
             To wait longer for such rows, raise `out_of_orderness`; to route them, say `late = \"stream\"` or `late = drop`",
            counted(self.count.rows, "late row"),
            span(self.count.most_seconds),
            self.place
        )
    }
}

impl std::error::Error for LateRows {}
