//! Output to a text file, exactly once.

use std::os::unix::fs::FileExt;
use std::path::Path;

use flow_connector_api::{ConnectorContext, Encoder, Sink, SinkBatch};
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
    pub fn new(path: &Path, encoder: Encoder, header: Vec<u8>) -> Self {
        Self { file: OutputFile::new(path), encoder, header }
    }

    fn write_header(&mut self) -> Result {
        if self.file.offset() == 0 { self.file.append(&self.header) } else { Ok(()) }
    }
}

impl Sink for FileSink {
    fn attach(&mut self, context: &ConnectorContext) -> Result {
        self.file.is_durable = context.is_durable();
        Ok(())
    }

    fn open(&mut self, checkpoint: Option<&[u8]>) -> Result {
        self.file.open(checkpoint)?;
        if self.file.offset() == 0 {
            return Ok(());
        }
        let mut top = vec![0; self.file.offset().min(self.header.len() as u64) as usize];
        self.file.file()?.read_exact_at(&mut top, 0)?;
        if top == self.header { Ok(()) } else { Err(other_columns(self.file.path())) }
    }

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
