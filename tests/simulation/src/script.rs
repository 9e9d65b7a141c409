//! What a test tells one run of the program.

use serde::{Deserialize, Serialize};

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// One call fails with `EIO`.
    ErrorOnce,
    /// Every call from then on fails with `EIO`.
    ErrorForGood,
    /// One call fails with `ENOSPC`.
    FullOnce,
    /// A write is cut short, and every call from then on fails with `ENOSPC`.
    FullForGood,
    /// The process dies, and what it wrote stays unsynced.
    Kill,
    /// The process dies, and the test then cuts the power.
    PowerCut,
    /// The custom sink's next delivery takes effect, and is reported as failed.
    LostReply,
}

/// One run's part in a trial.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Script {
    /// Stamped on every output row, so that a row that was computed again shows.
    pub run: u64,
    /// What goes wrong, if anything does.
    pub fault: Option<Fault>,
    /// The step at which it does, from 1.
    pub step: u64,
}

impl Script {
    /// The variable that holds it, as JSON. Without it, the program's calls are left alone.
    pub const VARIABLE: &str = "SIMULATION";
}
