//! The rows that a computation has failed on, or that came too late for it.

use std::collections::VecDeque;
use std::fmt;
use std::time::SystemTime;

use flow_core::seam::{Counts, FailedAttempt};
use flow_core::time::Timestamp;
use flow_core::wording::shorten;
use serde::{Deserialize, Serialize};

/// In bytes. A longer cause, key or row is cut.
pub const ERROR_LENGTH: usize = 500;

/// A failure, with where and when it happened.
#[derive(Clone, Serialize, Deserialize)]
pub struct Incident {
    pub at: Timestamp,
    pub place: Option<String>,
    pub key: Option<String>,
    /// Only where there is no key to tell the row by.
    pub row: Option<String>,
    pub cause: String,
}

impl Incident {
    pub fn now(cause: &str) -> Self {
        let cause = shorten(cause.to_owned(), ERROR_LENGTH);
        Self { at: SystemTime::now().into(), place: None, key: None, row: None, cause }
    }

    /// The same, with what is known of its row.
    pub fn of(self, place: Option<String>, key: Option<&str>, row: Option<&[u8]>) -> Self {
        let row = row.filter(|_| key.is_none()).map(String::from_utf8_lossy);
        let cut = |text: &str| shorten(text.trim_end().to_owned(), ERROR_LENGTH);
        Self { place, key: key.map(cut), row: row.as_deref().map(cut), ..self }
    }
}

impl From<&FailedAttempt> for Incident {
    fn from(attempt: &FailedAttempt) -> Self {
        Self::now(&attempt.cause).of(None, Some(&attempt.key), None)
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

/// The incidents of one kind. Each kind has its own, so that a flood of one hides none of another.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    pub count: u64,
    /// The last few, the newest first.
    pub last: VecDeque<Incident>,
}

impl Incidents {
    /// Counts one, and keeps it.
    pub fn add(&mut self, incident: Incident) {
        self.add_many(1, [incident]);
    }

    /// Counts several, and keeps the `last` of them, which are given from the oldest.
    pub fn add_many(&mut self, count: u64, last: impl IntoIterator<Item = Incident>) {
        self.count += count;
        last.into_iter().for_each(|incident| self.last.push_front(incident));
        self.last.truncate(Counts::LAST_DEAD_LETTERS);
    }
}

/// The rows that a computation's results lack or may lack, over all runs of its data folder.
///
/// It is committed with those rows, so a kill neither loses a count nor doubles one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SetAside {
    /// Rows behind the watermark, whatever became of them.
    pub late: u64,
    /// Under `late = drop`.
    pub dropped: u64,
    /// The late rows that went to the dead letters, or to the data folder's file.
    pub kept_late: Incidents,
    pub dead_letters: Incidents,
}

impl SetAside {
    /// Whether there has been no such row.
    pub fn is_empty(&self) -> bool {
        self.late + self.dropped + self.kept_late.count + self.dead_letters.count == 0
    }
}
