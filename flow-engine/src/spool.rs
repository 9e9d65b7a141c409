//! Rows between reading and use: in memory, or in a temporary file if they are many.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use flow_core::Result;
use flow_core::error::Place;
use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 16 << 20;

pub struct Spool {
    /// Keys and values, each after its length. A value that is there is never empty.
    file: BufWriter<SpooledTempFile>,
    count: u64,
    checksum: crc32fast::Hasher,
}

fn place() -> String {
    format!("cannot keep rows in {}", std::env::temp_dir().display())
}

fn read_part(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    file.read_exact(&mut length)?;
    let mut part = vec![0; usize::from_le_bytes(length)];
    file.read_exact(&mut part)?;
    Ok(part)
}

impl Spool {
    pub fn new() -> Self {
        let file = BufWriter::new(SpooledTempFile::new(MEMORY_BYTES));
        Self { file, count: 0, checksum: crc32fast::Hasher::new() }
    }

    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result {
        self.count += 1;
        for part in [key, value.unwrap_or_default()] {
            self.checksum.update(part);
            self.file.write_all(&part.len().to_le_bytes()).at(place)?;
            self.file.write_all(part).at(place)?;
        }
        Ok(())
    }

    pub fn checksum(&self) -> u32 {
        self.checksum.clone().finalize()
    }

    /// Gives `take` each key and its value, in the order of [`push`](Self::push).
    pub fn replay(mut self, mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result) -> Result {
        self.file.rewind().at(place)?;
        let mut file = BufReader::new(self.file.get_mut());
        for _ in 0..self.count {
            let key = read_part(&mut file).at(place)?;
            let value = read_part(&mut file).at(place)?;
            take(&key, (!value.is_empty()).then_some(&value))?;
        }
        Ok(())
    }
}
