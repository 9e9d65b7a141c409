//! Writes to one table, gathered in one buffer and applied in key order.

use flow_core::Result;

use super::Bytes;

pub struct Changes {
    pub(super) table: String,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    keeps_least: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The key's first bytes, which settle most comparisons.
    prefix: u128,
    start: usize,
    key_length: u32,
    /// `None` deletes.
    value_length: Option<u32>,
}

impl Changes {
    pub fn new(table: String) -> Self {
        Self { table, bytes: Vec::new(), entries: Vec::new(), keeps_least: false }
    }

    /// A write leaves a stored value alone if that one sorts lower.
    pub fn keeping_least(table: String) -> Self {
        Self { keeps_least: true, ..Self::new(table) }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    /// Changes to one key apply in the order of pushing.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        let mut prefix = [0; 16];
        let shared = key.len().min(prefix.len());
        prefix[..shared].copy_from_slice(&key[..shared]);
        self.entries.push(Entry {
            prefix: u128::from_be_bytes(prefix),
            start: self.bytes.len(),
            key_length: key.len() as u32,
            value_length: value.map(|value| value.len() as u32),
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    pub(super) fn write(mut self, table: &mut redb::Table<'_, Bytes, Bytes>) -> Result {
        let bytes = &self.bytes;
        let key = |entry: &Entry| &bytes[entry.start..][..entry.key_length as usize];
        self.entries.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b))).then(a.start.cmp(&b.start))
        });
        for entry in &self.entries {
            let Some(length) = entry.value_length else {
                table.remove(key(entry))?;
                continue;
            };
            let value = &bytes[entry.start + entry.key_length as usize..][..length as usize];
            let lower = table
                .insert(key(entry), value)?
                .filter(|old| self.keeps_least && old.value() < value)
                .map(|old| old.value().to_vec());
            if let Some(lower) = lower {
                table.insert(key(entry), lower.as_slice())?;
            }
        }
        Ok(())
    }
}
