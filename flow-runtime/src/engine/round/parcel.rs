//! Messages of one stream, encoded end to end.

use flow_core::row::{Cell, farm_hash};

#[derive(Clone, Default)]
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub labels: Vec<Label>,
}

/// All of a message but its payload. The payload of a timer or a visit is its key.
#[derive(Clone, Copy, Default)]
pub struct Label {
    /// Where its payload ends.
    pub end: usize,
    /// Which of the round's rows, timers or visits it descends from.
    pub origin: u32,
    /// Its parent's place among the inputs of the node that emitted it.
    pub order: u32,
    pub event_time: u64,
    pub trigger: u64,
    pub id: [u64; 2],
}

impl Parcel {
    /// Ends a message whose payload has been appended to `bytes`.
    #[inline]
    pub fn seal(&mut self, label: Label) {
        self.labels.push(Label { end: self.bytes.len(), ..label });
    }

    #[inline]
    pub fn push(&mut self, payload: &[u8], label: Label) {
        self.bytes.extend_from_slice(payload);
        self.seal(label);
    }

    #[inline]
    pub fn payload(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.labels[before].end)
            ..self.labels[index].end]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Label)> {
        self.labels.iter().enumerate().map(|(index, label)| (self.payload(index), label))
    }
}

/// A hash that is the same in every release, since message ids are made from it.
pub fn name_hash(name: impl AsRef<[u8]>) -> u64 {
    farm_hash(&[Cell::String(name.as_ref())]).unwrap_or_default()
}

/// The id of a parent's `number`-th output. For one salt and number, no two parents share it.
#[inline]
pub fn child_id([high, low]: [u64; 2], salt: u64, number: u32) -> [u64; 2] {
    let mix = |value: u64| {
        let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        value ^ (value >> 31)
    };
    let high = high ^ mix(low ^ mix(salt.wrapping_add(number.into())));
    [high, low ^ mix(high)]
}
