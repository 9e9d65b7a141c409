//! The bytes of a file or a pipe, decompressed and as UTF-8.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_api::{ConnectorContext, lock};
use flow_formats::Compression;

use super::unpack::{Fork, Unpacked};

pub type Text = Box<dyn Read + Send>;

/// How much of what was read last is checked again at each read.
const TAIL: usize = 128;

/// Drops a byte order mark, and converts from UTF-16 if the mark says so.
pub fn decoded<R: Read + Send + 'static>(
    raw: R,
    compression: Option<Compression>,
    fork: Option<Fork<R>>,
) -> Text {
    let unpacked: Text = match compression {
        Some(compression) => Box::new(Unpacked::new(raw, compression, fork)),
        None => Box::new(raw),
    };
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Box::new(decoder.utf8_passthru(true).strip_bom(true).build(unpacked))
}

/// An open file, which fails once what was read last is no longer there. Clones move together.
#[derive(Clone)]
pub struct Watched {
    pub file: Arc<File>,
    pub compression: Option<Compression>,
    /// It ends here, however it grows.
    limit: u64,
    /// Whether a compressed member must be found whole before any of it is given.
    is_checked: bool,
    context: ConnectorContext,
    place: Arc<Mutex<Place>>,
}

#[derive(Default)]
struct Place {
    offset: u64,
    /// The bytes just before it.
    tail: Vec<u8>,
}

impl Place {
    fn is_in(&self, file: &File) -> io::Result<bool> {
        let mut again = [0; TAIL];
        let again = &mut again[..self.tail.len()];
        match file.read_exact_at(again, self.offset - again.len() as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| *again == *self.tail),
        }
    }
}

/// The error for a file that is not what was listed any more, so that it must be looked for again.
pub fn has_changed() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "it was truncated or replaced while it was being read")
}

impl Watched {
    pub fn new(
        file: File,
        compression: Option<Compression>,
        limit: u64,
        context: &ConnectorContext,
    ) -> Self {
        let context = context.clone();
        Self {
            file: Arc::new(file),
            compression,
            limit,
            is_checked: true,
            context,
            place: Arc::default(),
        }
    }

    /// For a look at its text that gives the pipeline no rows.
    pub fn unchecked(self) -> Self {
        Self { is_checked: false, ..self }
    }

    /// All its text.
    pub fn text(&self) -> Text {
        decoded(self.clone(), self.compression, self.is_checked.then_some(Self::fork as Fork<Self>))
    }

    /// The rest of a plain file of UTF-8.
    pub fn text_from(&self, offset: u64) -> io::Result<Text> {
        let mut tail = vec![0; offset.min(TAIL as u64) as usize];
        let start = offset - tail.len() as u64;
        self.read_again(&mut tail, start)?;
        *lock(&self.place) = Place { offset, tail };
        Ok(Box::new(self.clone()))
    }

    /// Bytes that the file is known to have had.
    pub fn read_again(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => has_changed(),
            _ => error,
        })
    }

    /// How much of the file has been taken in.
    pub fn offset(&self) -> u64 {
        lock(&self.place).offset
    }

    pub fn is_intact(&self) -> io::Result<bool> {
        lock(&self.place).is_in(&self.file)
    }

    /// Another reader, at the start.
    pub fn anew(&self) -> Self {
        Self { place: Arc::default(), ..self.clone() }
    }

    fn fork(&self, back: usize) -> Self {
        let place = Place { offset: lock(&self.place).offset - back as u64, tail: Vec::new() };
        Self { place: Arc::new(Mutex::new(place)), ..self.clone() }
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.context.is_stopping() {
            return Err(io::Error::other("the run is stopping"));
        }
        let mut place = lock(&self.place);
        let room = self.limit.saturating_sub(place.offset).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..room], place.offset)?;
        // Checked after the read, so that a rewrite just before it cannot slip through.
        if !place.is_in(&self.file)? {
            return Err(has_changed());
        }
        let Place { offset, tail } = &mut *place;
        *offset += count as u64;
        tail.extend_from_slice(&buffer[count.saturating_sub(TAIL)..count]);
        tail.drain(..tail.len().saturating_sub(TAIL));
        Ok(count)
    }
}

/// Reads a pipe on a thread of its own, and fails with [`ErrorKind::WouldBlock`] while it is empty.
pub fn pipe(
    open: impl FnOnce() -> io::Result<Text> + Send + 'static,
    compression: Option<Compression>,
) -> Text {
    let (sender, chunks) = sync_channel(16);
    std::thread::spawn(move || {
        let pump = || {
            let mut input = decoded(open()?, compression, None);
            let mut buffer = vec![0; 1 << 16];
            loop {
                let count = input.read(&mut buffer)?;
                if count == 0 || sender.send(Ok(buffer[..count].to_vec())).is_err() {
                    return Ok(());
                }
            }
        };
        pump().or_else(|error| sender.send(Err(error)))
    });
    Box::new(Pipe { chunks, chunk: io::Cursor::default() })
}

struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            // A short wait keeps a busy pipe from looking idle, which would cause a commit.
            self.chunk = match self.chunks.recv_timeout(Duration::from_millis(5)) {
                Ok(chunk) => io::Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => return Err(ErrorKind::WouldBlock.into()),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            };
        }
        self.chunk.read(buffer)
    }
}
