//! JSON Lines in a file that is made with its first row, and that people may move, empty or edit.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use flow_connector_api::{Encoder, Sink, SinkBatch, disk};
use flow_core::Result;
use flow_core::error::Place;

use super::output_file::{cannot_write, folder_of};
use super::pipe::render;

/// Each row is written once through kills, unless the file is also changed between two runs.
pub struct LogSink {
    path: PathBuf,
    /// Where the published rows end.
    published: u64,
}

impl LogSink {
    pub fn open(path: PathBuf, checkpoint: Option<&[u8]>) -> Result<Self> {
        let published = checkpoint.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?;
        Ok(Self { path, published: u64::from_be_bytes(published) })
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).open(&self.path)?;
        let start = self.place_for(lines, &file)?;
        file.write_all_at(lines, start)?;
        file.sync_data()?;
        disk::sync_folder(folder_of(&self.path))?;
        self.published = start + lines.len() as u64;
        Ok(())
    }

    /// Over what a killed run has left of these very lines, or else after all that is there.
    fn place_for(&self, lines: &[u8], file: &File) -> io::Result<u64> {
        let length = file.metadata()?.len();
        let start = if length < self.published { 0 } else { self.published };
        let mut found = vec![0; lines.len().min((length - start) as usize)];
        file.read_exact_at(&mut found, start)?;
        // A power cut may leave zeros where a write was not yet synced.
        if found.iter().zip(lines).all(|(found, wanted)| found == wanted || *found == 0) {
            return Ok(start);
        }
        let mut last = [0];
        file.read_exact_at(&mut last, length - 1)?;
        if last == *b"\n" {
            return Ok(length);
        }
        file.write_all_at(b"\n", length)?;
        Ok(length + 1)
    }
}

impl Sink for LogSink {
    fn recover(&mut self, checkpoint: &[u8]) -> Result {
        self.published = u64::from_be_bytes(checkpoint.try_into()?);
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.append(&render(rows, &Encoder::json())?).at(|| cannot_write(&self.path))
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(self.published.to_be_bytes().into())
    }

    fn describe(&self) -> String {
        "file".to_owned()
    }
}
