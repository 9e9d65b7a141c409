//! Output to a file, exactly once.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use same_file::Handle;

use super::pipe::{PipeSink, render};
use crate::connectors::codec::Encoder;
use crate::connectors::context::ConnectorContext;
use crate::connectors::files::cursor::Cursor;
use crate::connectors::files::position::{Position, Stamp};
use crate::connectors::formats::{Format, RowWriter};
use crate::connectors::sink::Sink;
use crate::connectors::sink_batch::SinkBatch;
use crate::host::disk;

/// The sink for `path`, which may be `-`. Nothing is touched until the engine opens it.
pub fn open_sink(path: &Path, schema: &Schema, escape_formulas: bool) -> Result<Box<dyn Sink>> {
    let writer = RowWriter { format: Format::of(path), escape_formulas };
    writer.check(schema).at(|| path.display())?;
    let header = writer.header(schema);
    let encoder = Encoder(writer);

    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    if path.as_os_str() == "-"
        || is_device
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    {
        return Ok(Box::new(PipeSink::new(path.to_owned(), encoder, header)));
    }
    Ok(Box::new(FileSink {
        path: path.to_owned(),
        encoder,
        header,
        is_durable: false,
        file: None,
        published: Cursor::default(),
        length: 0,
    }))
}

struct FileSink {
    path: PathBuf,
    encoder: Encoder,
    header: Vec<u8>,
    is_durable: bool,
    file: Option<Handle>,
    /// The end of what the engine knows to be written.
    published: Cursor,
    /// More than that after a crash, when the rest is the start of what will be published next.
    length: u64,
}

impl FileSink {
    fn changed(&self) -> flow_core::Error {
        format!(
            "{} is not as this pipeline left it; restore it, or name a new output file",
            self.path.display()
        )
        .into()
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.path.display())
    }

    fn absolute(&self) -> Vec<u8> {
        std::path::absolute(&self.path).unwrap_or_default().into_os_string().into_encoded_bytes()
    }

    /// Finds the end of what an earlier run published.
    fn resume(&self, saved: Position) -> Result<Cursor> {
        if saved.offset == 0 {
            return Ok(Cursor::default());
        }
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.changed()),
            file => file.at(|| self.path.display())?,
        };
        let mut top = Vec::new();
        (&file).take(saved.offset.min(self.header.len() as u64)).read_to_end(&mut top)?;
        let cursor = match Cursor::jump(&file, 0, saved)? {
            Some(cursor) => cursor,
            None => Cursor::walk(top.chain(&file), saved)?.ok_or_else(|| self.changed())?,
        };
        if top != self.header {
            bail!(
                "{} has other columns than the stream has now; name a new output file",
                self.path.display()
            );
        }
        Ok(cursor)
    }

    fn create(&self) -> io::Result<File> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(!self.is_durable);
        if !self.is_durable {
            fs::create_dir_all(folder)?;
            return options.open(&self.path);
        }
        disk::create_folder(folder)?;
        let file = options.open(&self.path)?;
        disk::sync_folder(folder)?;
        Ok(file)
    }

    fn write_header(&mut self) -> Result {
        if self.published.position.offset == 0 { self.append(&self.header.clone()) } else { Ok(()) }
    }

    /// Writes the next bytes, after checking any that a killed run has left in their place.
    fn append(&mut self, bytes: &[u8]) -> Result {
        let unchanged = |handle: &&Handle| {
            Handle::from_path(&self.path).is_ok_and(|now| now == **handle)
                && handle.as_file().metadata().is_ok_and(|now| now.len() == self.length)
        };
        let file = self.file.as_ref().filter(unchanged).ok_or_else(|| self.changed())?.as_file();
        let offset = self.published.position.offset;

        let mut found = vec![0; bytes.len().min((self.length - offset) as usize)];
        file.read_exact_at(&mut found, offset)?;
        // A power cut may leave zeros where a write was not yet synced.
        if found.iter().zip(bytes).any(|(found, wanted)| found != wanted && *found != 0) {
            return Err(self.changed());
        }

        // After a failed sync, the system may show bytes that the disk lacks, so all are written.
        file.write_all_at(bytes, offset).at(|| self.cannot_write())?;
        self.published.advance(bytes);
        self.length = self.length.max(self.published.position.offset);
        Ok(())
    }
}

impl Sink for FileSink {
    fn attach(&mut self, context: &ConnectorContext) -> Result {
        self.is_durable = context.is_durable();
        Ok(())
    }

    fn open(&mut self, checkpoint: Option<&[u8]>) -> Result {
        let length = fs::metadata(&self.path).map_or(0, |metadata| metadata.len());
        // Under another name, it may be the same file in a moved folder.
        let saved = checkpoint
            .and_then(Position::from_bytes)
            .filter(|(saved, path)| *path == self.absolute() || length > 0 && saved.offset > 0);
        match saved {
            Some((saved, _)) => self.published = self.resume(saved)?,
            None if self.is_durable && length > 0 => bail!(
                "{} exists, and this data folder did not write it; remove it, or name a new output file",
                self.path.display()
            ),
            None => {}
        }
        let file = self.create().at(|| self.cannot_write())?;
        self.length = file.metadata()?.len();
        self.file = Some(Handle::from_file(file)?);
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.write_header()?;
        self.append(&render(rows, &self.encoder)?)
    }

    fn end_epoch(&mut self) -> Result {
        match self.file.as_ref().filter(|_| self.is_durable) {
            Some(file) => file.as_file().sync_data().at(|| self.cannot_write()),
            None => Ok(()),
        }
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        let stamp = self.file.as_ref().map(|file| Stamp::of(file.as_file())).transpose()?;
        Ok([self.published.sealed(stamp).to_bytes(), self.absolute()].concat())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "file".to_owned()
    }

    fn close(&mut self) -> Result {
        if self.published.position.offset > 0 {
            return Ok(());
        }
        self.write_header()?;
        self.end_epoch()
    }
}
