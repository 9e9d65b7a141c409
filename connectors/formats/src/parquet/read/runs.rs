//! A file's pages, decoded a run of rows at a time. It holds about a page of each leaf that it needs.

use flow_core::Result;

use super::field::Field;
use super::leaf::{Cursor, Leaf, LeafReader};
use crate::parquet::durations;
use crate::parquet::file::{ParquetFile, damaged};
use crate::typed::Meaning;

/// A run has about this many bytes, by the average of its row group.
const RUN_BYTES: u64 = 1 << 20;
/// And at most this many rows, as some may be far above the average.
const RUN_ROWS: u64 = 256;

/// Some rows, by leaf.
pub(super) struct Run {
    /// Those of all fields, in turn.
    pub leaves: Vec<Leaf>,
    pub cursors: Vec<Cursor>,
    /// How many have yet to be encoded.
    pub rows: usize,
}

pub(super) struct Runs {
    file: ParquetFile,
    /// The leaves that are read: each one's index in the file, and its meaning.
    wanted: Vec<(usize, Meaning)>,
    readers: Vec<LeafReader>,
    next_group: usize,
    /// Of the open row group, not yet decoded.
    rows_in_group: u64,
    rows_per_run: u64,
    /// In the file.
    pub rows_left: u64,
}

impl Runs {
    pub fn new(file: ParquetFile, fields: &[Option<Field>]) -> Result<Self> {
        let leaves = file.footer.file_metadata().schema_descr().columns();
        let units = durations::units(&file);
        let mut wanted = Vec::new();
        for index in fields.iter().flatten().flat_map(|field| field.leaves.clone()) {
            let leaf = leaves.get(index).ok_or_else(|| damaged("a column is missing"))?;
            wanted.push((index, Meaning::of(leaf, units[index])));
        }
        Ok(Self {
            wanted,
            readers: Vec::new(),
            next_group: 0,
            rows_in_group: 0,
            rows_per_run: 1,
            rows_left: file.row_count,
            file,
        })
    }

    /// Skips the file's first rows.
    pub fn skip(&mut self, mut rows: u64) -> Result {
        for group in self.file.footer.row_groups() {
            let in_group = group.num_rows().unsigned_abs();
            let Some(rest) = rows.checked_sub(in_group) else { break };
            rows = rest;
            self.rows_left -= in_group;
            self.next_group += 1;
        }
        while rows > 0
            && let Some(run) = self.next(rows)?
        {
            rows -= run.rows as u64;
        }
        Ok(())
    }

    /// Whether there was another.
    fn open_group(&mut self) -> Result<bool> {
        self.readers.clear();
        let Some(group) = self.file.footer.row_groups().get(self.next_group) else {
            return Ok(false);
        };
        self.next_group += 1;
        self.rows_in_group = group.num_rows().unsigned_abs();
        if self.rows_in_group == 0 {
            return Ok(true);
        }

        let mut bytes = 0u64;
        for &(index, meaning) in &self.wanted {
            self.readers.push(LeafReader::open(&self.file, group, index, meaning)?);
            let chunk = group.column(index);
            let decoded = chunk.num_values().unsigned_abs().saturating_mul(size_of::<u64>() as u64);
            bytes = bytes.saturating_add(chunk.uncompressed_size().unsigned_abs().max(decoded));
        }
        self.rows_per_run = (RUN_BYTES / (bytes / self.rows_in_group).max(1)).clamp(1, RUN_ROWS);
        Ok(true)
    }

    /// Up to `most` rows; `None` at the end of the file.
    pub fn next(&mut self, most: u64) -> Result<Option<Run>> {
        while self.rows_in_group == 0 {
            if !self.open_group()? {
                return Ok(None);
            }
        }
        let rows = self.rows_in_group.min(self.rows_per_run).min(most);
        self.rows_in_group -= rows;
        self.rows_left -= rows;
        let rows = rows as usize;

        // Asking for one more at the end shows rows that the footer does not count.
        let asked = rows + usize::from(self.rows_in_group == 0);
        let leaves = self.readers.iter_mut().map(|reader| reader.decode(asked));
        let leaves = leaves.collect::<Result<Vec<_>>>()?;
        if leaves.iter().any(|leaf| leaf.rows() != rows) {
            return Err(damaged("a column has more or fewer rows than its row group"));
        }
        Ok(Some(Run { cursors: vec![Cursor::default(); leaves.len()], leaves, rows }))
    }
}
