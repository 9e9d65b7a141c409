use std::collections::BTreeMap;

/// What the data folder has of a source, as of the last commit.
#[derive(Clone, Default)]
pub struct Stored {
    positions: BTreeMap<String, Vec<u8>>,
    /// Keys and values, end to end. There may be millions.
    notes: Vec<u8>,
    /// Those of each key and its value.
    lengths: Vec<[usize; 2]>,
}

impl Stored {
    /// Where a partition is read on from; `None` if nothing of it has been read.
    pub fn position(&self, partition: &str) -> Option<&[u8]> {
        self.positions.get(partition).map(Vec::as_slice)
    }

    /// Each partition that has a position, in the order of their names.
    pub fn positions(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.positions.iter().map(|(name, position)| (name.as_str(), position.as_slice()))
    }

    /// The key and the value of each [note](super::SourceBatch::set_note), in the order of their keys.
    pub fn notes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.notes.as_slice();
        self.lengths
            .iter()
            .map_while(move |&[key, value]| rest.split_off(..key).zip(rest.split_off(..value)))
    }
}

/// The engine's side.
#[doc(hidden)]
impl Stored {
    pub fn set_position(&mut self, partition: &str, position: &[u8]) {
        self.positions.insert(partition.to_owned(), position.to_vec());
    }

    pub fn remove_position(&mut self, partition: &str) {
        self.positions.remove(partition);
    }

    pub fn push_note(&mut self, key: &[u8], value: &[u8]) {
        self.notes.extend_from_slice(key);
        self.notes.extend_from_slice(value);
        self.lengths.push([key.len(), value.len()]);
    }
}
