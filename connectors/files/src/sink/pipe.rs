//! Output to a pipe or a device, at least once.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use flow_connector_api::{Encoder, Sink, SinkBatch};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_formats::Compression;

use super::ledger::Ledger;

/// The reader of our output has gone, which ends a run without being its failure.
#[derive(Debug)]
pub struct ClosedPipe;

impl std::fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the output pipe was closed")
    }
}

impl std::error::Error for ClosedPipe {}

impl ClosedPipe {
    /// Singles a broken pipe out from other errors of writing.
    pub fn or(error: io::Error) -> flow_core::Error {
        if error.kind() == ErrorKind::BrokenPipe { Self.into() } else { error.into() }
    }
}

pub fn render(rows: &SinkBatch, encoder: &Encoder) -> Result<Vec<u8>> {
    let mut text = Vec::with_capacity(2 * rows.bytes.len());
    for row in rows.encoded() {
        encoder.0.write(&rows.schema, row?, &mut text)?;
    }
    Ok(text)
}

pub struct PipeSink {
    path: PathBuf,
    encoder: Encoder,
    compression: Option<Compression>,
    out: Box<dyn Write + Send>,
}

impl PipeSink {
    pub fn open(
        path: PathBuf,
        encoder: Encoder,
        header: &[u8],
        compression: Option<Compression>,
        checkpoint: Option<&[u8]>,
    ) -> Result<Self> {
        Ledger::pass_over(checkpoint)?;
        let out: Box<dyn Write + Send> = match path.as_os_str() == "-" {
            true => Box::new(io::stdout()),
            false => Box::new(File::options().append(true).open(&path).at(|| path.display())?),
        };
        let mut sink = Self { path, encoder, compression, out };
        sink.write(header).map_err(ClosedPipe::or)?;
        Ok(sink)
    }

    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        match self.compression {
            Some(compression) => compression.pack(text, &mut self.out)?,
            None => self.out.write_all(text)?,
        }
        self.out.flush()
    }
}

impl Sink for PipeSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let written = self.write(&render(rows, &self.encoder)?);
        written.map_err(ClosedPipe::or).at(|| format!("cannot write to {}", self.path.display()))
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "pipe".to_owned()
    }
}
