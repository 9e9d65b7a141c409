//! Output to a text file, exactly once.

use std::os::unix::fs::FileExt;

use flow_connector_api::{Encoder, Sink, SinkBatch};
use flow_core::Result;
use flow_core::retry::RetryPolicy;

use super::output_file::{OutputFile, other_columns};
use super::pipe::render;

pub struct FileSink {
    file: OutputFile,
    encoder: Encoder,
    header: Vec<u8>,
}

impl FileSink {
    pub fn open(
        mut file: OutputFile,
        encoder: Encoder,
        header: Vec<u8>,
        checkpoint: Option<&[u8]>,
    ) -> Result<Self> {
        file.open(checkpoint)?;
        if file.offset() > 0 {
            let mut top = vec![0; file.offset().min(header.len() as u64) as usize];
            file.file()?.read_exact_at(&mut top, 0)?;
            if top != header {
                return Err(other_columns(file.path()));
            }
        }
        Ok(Self { file, encoder, header })
    }

    fn write_header(&mut self) -> Result {
        if self.file.offset() == 0 { self.file.append(&self.header) } else { Ok(()) }
    }
}

impl Sink for FileSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.write_header()?;
        self.file.append(&render(rows, &self.encoder)?)
    }

    fn end_epoch(&mut self) -> Result {
        self.file.sync()
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.file.checkpoint()
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "file".to_owned()
    }

    fn close(&mut self) -> Result {
        if self.file.offset() > 0 {
            return Ok(());
        }
        self.write_header()?;
        self.end_epoch()
    }
}
