//! The checkpoint of a sink that stages its files.

use std::collections::BTreeMap;

use flow_core::error::Place;
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use super::template::Day;

/// As the offset that a single file's checkpoint begins with, it is impossible.
const TAG: [u8; 8] = [0xff; 8];

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The absolute path or template.
    pub output: String,
    /// Its end, below the folder that has the staged files.
    pub name: String,
    /// For an output that cannot change its columns, those that it has.
    pub columns: String,
    pub next_id: PartId,
    /// What the next part to be sealed is numbered.
    pub next_number: u64,
    /// Those that are not yet in their places.
    pub parts: BTreeMap<PartId, Part>,
}

/// Names a part's staged files.
pub type PartId = u64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Part {
    pub day: Day,
    /// Of its staged file.
    pub length: u64,
    /// It has one once it is sealed, and then takes no more rows.
    pub number: Option<u64>,
}

impl Ledger {
    /// `None` for the checkpoint of another kind of sink.
    pub fn from_bytes(checkpoint: &[u8]) -> Result<Option<Self>> {
        let ledger = checkpoint.strip_prefix(&TAG).map(serde_json::from_slice);
        ledger.transpose().at(|| "the stored list of unfinished parts")
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = TAG.to_vec();
        serde_json::to_writer(&mut bytes, self)?;
        Ok(bytes)
    }

    /// Refuses to give up an output whose rows are still staged, as the engine has forgotten them.
    pub fn check_finished(&self) -> Result {
        if !self.parts.is_empty() {
            bail!(
                "the last run left unfinished rows for {}; run once more with that output before you name another",
                self.output
            );
        }
        Ok(())
    }

    /// For a sink that stages nothing: the checkpoint, unless it is a finished ledger.
    pub fn pass_over(checkpoint: Option<&[u8]>) -> Result<Option<&[u8]>> {
        match Self::from_bytes(checkpoint.unwrap_or_default())? {
            Some(ledger) => ledger.check_finished().map(|()| None),
            None => Ok(checkpoint),
        }
    }
}
