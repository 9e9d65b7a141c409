//! One reason why nothing is coming out.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that holds a pipeline back. It displays as a sentence that names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holdup {
    #[doc(hidden)]
    pub kind: Kind,
    /// A computation's id, or the name of a source, a sink's stream or a table.
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub seconds: u64,
    pub(super) is_stuck: bool,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Handler,
    Replica,
    Commit,
    Sink,
    Source,
    Table,
    Inbox,
    Subscriber,
    /// A source has nothing to read.
    Input,
    EventTime,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Handler => "handler",
            Self::Replica => "replica",
            Self::Commit => "commit",
            Self::Sink => "sink",
            Self::Source => "source",
            Self::Table => "table",
            Self::Inbox => "inbox",
            Self::Subscriber => "subscriber",
            Self::Input => "input",
            Self::EventTime => "event_time",
        }
    }
}

impl Holdup {
    /// Whether work has stopped, and is not only slow or waiting for input. `/ready` then fails.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck
    }
}

impl fmt::Display for Holdup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
