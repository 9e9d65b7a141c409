//! A data folder's positions, for what its sources have left on their servers.

use flow_core::{Result, bail};

use crate::commit::Checkpoint;
use crate::ingest::StoredPartitions;
use crate::store::Folder;

/// The folder's id, as its connectors were told it, and the position of each partition.
pub fn stored_positions(folder: &Folder) -> Result<(String, Vec<Vec<u8>>)> {
    if folder.is_in_use()? {
        bail!("a run has the data folder; stop that first");
    }
    folder.read(|stored| {
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        let mut positions = Vec::new();
        for (name, checkpoint) in &mut checkpoint.sources {
            let checkpoints =
                StoredPartitions::take(name, checkpoint, stored)?.checkpoints.into_values();
            positions.extend(checkpoints.filter_map(|checkpoint| Some(checkpoint.position?.0)));
        }
        Ok((format!("{:016x}", checkpoint.salt.unwrap_or_default()), positions))
    })
}
