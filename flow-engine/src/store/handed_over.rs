//! The mark of a data folder whose state now belongs to a cluster.

use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Commit, Snapshot, Store};

const NAME: &str = "handed_over";

/// It is set before anything is written to the cluster, so a second attempt finds the folder unchanged.
#[derive(Clone, Serialize, Deserialize)]
pub struct HandedOver {
    /// The pipeline and its cluster, in words.
    pub to: String,
    /// Random. The pipeline's node has it too, which tells this folder's rows from any others.
    pub id: String,
    /// When the first attempt began, in Unix seconds.
    pub time: u64,
}

impl HandedOver {
    pub fn read(stored: &dyn Snapshot) -> Result<Option<Self>> {
        stored.document(NAME)
    }

    /// `None` takes the mark off.
    pub fn write(checkpoint: Option<&Self>, store: &Store) -> Result {
        let mut commit = Commit::default();
        commit.put_document(NAME, &checkpoint)?;
        store.commit(commit)
    }

    /// Refuses a folder that has the mark.
    pub fn refuse(stored: &dyn Snapshot) -> Result {
        match Self::read(stored)? {
            Some(Self { to, .. }) => bail!(
                "the data folder has been handed over to {to}, so both would handle the same input; to go on here instead, run `hand-over --undo`"
            ),
            None => Ok(()),
        }
    }
}
