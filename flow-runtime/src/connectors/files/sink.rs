//! Output to a file, exactly once, and to a pipe, at least once.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use same_file::Handle;

use super::Position;
use crate::connectors::formats::{Format, RowWriter};
use crate::connectors::{Sink, SinkBatch};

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

/// The sink for `path`, which may be `-`. Nothing is touched until the engine opens it.
pub fn open_sink(
    path: &Path,
    schema: &Schema,
    durable: bool,
    escape_formulas: bool,
) -> Result<Box<dyn Sink>> {
    let writer = RowWriter { format: Format::of(path), escape_formulas };
    writer.check(schema).at(|| path.display())?;
    let (path, header) = (path.to_owned(), writer.header(schema));
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    if path.as_os_str() == "-"
        || is_device
        || fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    {
        return Ok(Box::new(PipeSink { path, writer, header, out: Box::new(io::stdout()) }));
    }
    Ok(Box::new(FileSink {
        path,
        writer,
        header,
        durable,
        file: None,
        published: Position::default(),
        length: 0,
    }))
}

fn render(writer: RowWriter, rows: &SinkBatch) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(rows.bytes.len() * 2);
    rows.encoded().try_for_each(|row| writer.write(&rows.schema, row?, &mut bytes))?;
    Ok(bytes)
}

struct PipeSink {
    path: PathBuf,
    writer: RowWriter,
    header: Vec<u8>,
    out: Box<dyn Write + Send>,
}

impl Sink for PipeSink {
    fn open(&mut self, _: Option<&[u8]>) -> Result {
        if self.path.as_os_str() != "-" {
            self.out =
                Box::new(File::options().append(true).open(&self.path).at(|| self.path.display())?);
        }
        self.out.write_all(&self.header).map_err(ClosedPipe::or)
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let written =
            self.out.write_all(&render(self.writer, rows)?).and_then(|()| self.out.flush());
        written.map_err(ClosedPipe::or).at(|| format!("cannot write to {}", self.path.display()))
    }
}

struct FileSink {
    path: PathBuf,
    writer: RowWriter,
    header: Vec<u8>,
    durable: bool,
    file: Option<Handle>,
    /// The end of what the engine knows to be written.
    published: Position,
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

    fn absolute(&self) -> Vec<u8> {
        std::path::absolute(&self.path).unwrap_or_default().into_os_string().into_encoded_bytes()
    }

    fn write_header(&mut self) -> Result {
        if self.published.offset == 0 { self.append(&self.header.clone()) } else { Ok(()) }
    }

    /// Writes what is not there yet, and checks the rest against what is.
    fn append(&mut self, bytes: &[u8]) -> Result {
        let unchanged = |handle: &&Handle| {
            Handle::from_path(&self.path).is_ok_and(|now| now == **handle)
                && handle.as_file().metadata().is_ok_and(|now| now.len() == self.length)
        };
        let mut file =
            self.file.as_ref().filter(unchanged).ok_or_else(|| self.changed())?.as_file();
        let (there, new) =
            bytes.split_at(bytes.len().min((self.length - self.published.offset) as usize));
        let mut found = vec![0; there.len()];
        file.seek(SeekFrom::Start(self.published.offset))?;
        file.read_exact(&mut found)?;
        if found != there {
            return Err(self.changed());
        }
        let written =
            file.write_all(new).and_then(|()| if self.durable { file.sync_data() } else { Ok(()) });
        written.at(|| format!("cannot write to {}", self.path.display()))?;
        self.published = self.published.after(bytes);
        self.length += new.len() as u64;
        Ok(())
    }
}

impl Sink for FileSink {
    fn open(&mut self, checkpoint: Option<&[u8]>) -> Result {
        let (saved, saved_path) = checkpoint
            .and_then(|bytes| bytes.split_at_checked(Position::default().to_bytes().len()))
            .unzip();
        let length = fs::metadata(&self.path).map_or(0, |metadata| metadata.len());
        let is_ours = saved_path == Some(&self.absolute());
        if let Some(saved) = saved
            .and_then(Position::from_bytes)
            .filter(|saved| is_ours || length > 0 && saved.offset > 0)
        {
            let mut top = Vec::new();
            if let Ok(file) = File::open(&self.path) {
                let mut known = file.take(saved.offset);
                known.by_ref().take(self.header.len() as u64).read_to_end(&mut top)?;
                io::copy(&mut top.chain(known), &mut self.published)?;
            }
            if !self.published.has_same_content(saved) {
                return Err(self.changed());
            }
            if saved.offset > 0 && top != self.header {
                bail!(
                    "{} has other columns than the stream has now; name a new output file",
                    self.path.display()
                );
            }
        } else if self.durable && length > 0 {
            bail!(
                "{} exists, and this data folder did not write it; remove it, or name a new output file",
                self.path.display()
            );
        }
        let folder = self
            .path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let open = || {
            fs::create_dir_all(folder)?;
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(!self.durable)
                .open(&self.path)?;
            if self.durable && cfg!(unix) {
                File::open(folder)?.sync_all()?;
            }
            Ok::<_, io::Error>((file.metadata()?.len(), Some(Handle::from_file(file)?)))
        };
        (self.length, self.file) =
            open().at(|| format!("cannot write to {}", self.path.display()))?;
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.write_header()?;
        self.append(&render(self.writer, rows)?)
    }

    fn close(&mut self) -> Result {
        self.write_header()
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok([self.published.to_bytes(), self.absolute()].concat())
    }
}
