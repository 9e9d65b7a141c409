//! Late rows that a computation leaves to its host.

use crate::time::Timestamp;
use crate::{Error, ErrorKind};

/// A message that came after its results, to an operator that does not say what becomes of it.
///
/// The host must keep it, or fail.
pub struct LateRow {
    /// The input that it is, or the timer that stood for it, by index in the batch.
    pub input: u32,
    /// Index into the contract's streams.
    pub stream: u32,
    /// Its message id.
    pub id: String,
    /// Its row.
    pub payload: Vec<u8>,
    /// When it happened.
    pub event_time: u64,
    /// How far event time had come.
    pub watermark: u64,
}

impl LateRow {
    /// Why it is set aside.
    pub fn cause(&self) -> String {
        format!(
            "the row is late: its event time is {}, and the watermark had reached {}",
            Timestamp::from_secs(self.event_time),
            Timestamp::from_secs(self.watermark)
        )
    }

    /// The error of a host that has nowhere to keep it.
    pub fn refusal(&self) -> Error {
        let fix = "raise `out_of_orderness`, or give the computation `late = \"stream\"` or `late = drop`";
        Error::new(ErrorKind::Permanent, format!("{}; {fix}", self.cause()))
    }
}
