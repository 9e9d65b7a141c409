//! What the data folder keeps of a source, and which of it the next commit must write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow_connector_api::{Note, Stored};
use flow_core::{Result, yson};
use serde::{Deserialize, Serialize};

use super::cut_over::CutOverCheckpoint;
use super::partition::PartitionCheckpoint;
use super::partitions::Partitions;
use super::source_time::TimeCheckpoint;
use crate::store::{Commit, Snapshot, partition_table};

type ByName = BTreeMap<String, PartitionCheckpoint>;

/// What the keys of notes begin with. They share a table with the partitions' checkpoints.
const NOTE: &[u8] = b"#";

/// A source's progress, as the checkpoint keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceCheckpoint {
    /// Format 1 has them here. They are now in a table, where only those that change are written,
    /// and move there when a run first has the source.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) partitions: ByName,
    pub is_completed: bool,
    #[serde(default)]
    pub(super) time: TimeCheckpoint,
    /// The partition that holds its watermark back, for `status`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cut_over: Option<CutOverCheckpoint>,
}

/// A source's checkpoints while no run has it.
pub struct StoredPartitions {
    table: String,
    pub checkpoints: ByName,
}

impl StoredPartitions {
    /// Those of format 1 are taken out of `checkpoint`, and [`save`](Self::save) puts them in the table.
    pub fn take(
        name: &str,
        checkpoint: &mut SourceCheckpoint,
        snapshot: &dyn Snapshot,
    ) -> Result<Self> {
        let table = partition_table(name);
        let checkpoints =
            read(&table, std::mem::take(&mut checkpoint.partitions), snapshot, |_, _| {})?;
        Ok(Self { table, checkpoints })
    }

    pub fn save(&self, commit: &mut Commit) -> Result {
        for (name, checkpoint) in &self.checkpoints {
            commit.table(&self.table).set(&key_of(name), Some(&yson::to_binary(checkpoint)?));
        }
        Ok(())
    }
}

/// No stored key may be empty, and a name may be.
fn key_of(partition: &str) -> Vec<u8> {
    [b"/", partition.as_bytes()].concat()
}

/// Adds a table's checkpoints to `checkpoints`, and gives `recall` its notes.
fn read(
    table: &str,
    mut checkpoints: ByName,
    snapshot: &dyn Snapshot,
    mut recall: impl FnMut(&[u8], &[u8]),
) -> Result<ByName> {
    snapshot.scan(table, &[], &mut |key, value| {
        if let Some(key) = key.strip_prefix(NOTE) {
            recall(key, value);
        } else {
            checkpoints.insert(String::from_utf8(key[1..].to_vec())?, yson::from_slice(value)?);
        }
        Ok(true)
    })?;
    Ok(checkpoints)
}

/// Partitions are named by their indexes.
pub struct PartitionCheckpoints {
    table: String,
    /// Those whose checkpoints the next commit writes.
    pub changed: BTreeSet<usize>,
    /// Those whose source is told after it, though they have not changed.
    unacknowledged: BTreeSet<usize>,
    /// Those to drop, once their rows are handled.
    pub forgotten: Vec<usize>,
    committing: Vec<(Arc<str>, Vec<u8>)>,
    /// Those of the rows that were handled since the last commit, by stored key.
    notes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl PartitionCheckpoints {
    /// Also gives the saved checkpoints, in the order of their indexes, and fills `stored`.
    pub fn load(
        name: &str,
        of_format_1: ByName,
        snapshot: &dyn Snapshot,
        stored: &mut Stored,
    ) -> Result<(Self, ByName)> {
        let table = partition_table(name);
        let must_move = !of_format_1.is_empty();
        let saved = read(&table, of_format_1, snapshot, |key, value| stored.push_note(key, value))?;
        for (partition, checkpoint) in &saved {
            if let Some(position) = &checkpoint.position {
                stored.set_position(partition, &position.0);
            }
        }
        let checkpoints = Self {
            table,
            changed: if must_move { (0..saved.len()).collect() } else { BTreeSet::new() },
            // The last run may have died before it told the source.
            unacknowledged: (0..saved.len()).collect(),
            forgotten: Vec::new(),
            committing: Vec::new(),
            notes: BTreeMap::new(),
        };
        Ok((checkpoints, saved))
    }

    pub fn note(&mut self, notes: &[Note]) {
        self.notes
            .extend(notes.iter().map(|note| ([NOTE, &note.key].concat(), note.value.clone())));
    }

    pub fn has_unsaved(&self, partitions: &Partitions) -> bool {
        !self.changed.is_empty()
            || !self.unacknowledged.is_empty()
            || self.forgotten.iter().any(|&index| !partitions[index].is_live())
    }

    pub fn save(&mut self, partitions: &mut Partitions, commit: &mut Commit) -> Result {
        let table = commit.table(&self.table);
        for (key, value) in std::mem::take(&mut self.notes) {
            table.set(&key, value.as_deref());
        }
        let changed = std::mem::take(&mut self.changed);
        let unacknowledged = std::mem::take(&mut self.unacknowledged);
        let dropped = self.forgotten.extract_if(.., |index| !partitions[*index].is_live());
        let dropped = BTreeSet::from_iter(dropped);
        for index in changed.union(&unacknowledged).filter(|index| !dropped.contains(index)) {
            let partition = &partitions[*index];
            let checkpoint = partition.current_checkpoint();
            let Some(position) = &checkpoint.position else { continue };
            self.committing.push((Arc::clone(&partition.name), position.0.clone()));
            if changed.contains(index) {
                table.set(&key_of(&partition.name), Some(&yson::to_binary(&checkpoint)?));
            }
        }
        for index in dropped {
            table.set(&key_of(&partitions[index].name), None);
            partitions.remove(index);
        }
        Ok(())
    }

    /// The positions that were saved, to tell the source of.
    pub fn take_committed(&mut self) -> Vec<(Arc<str>, Vec<u8>)> {
        std::mem::take(&mut self.committing)
    }
}
