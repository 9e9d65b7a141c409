//! The bytes of a file or a pipe, as UTF-8.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

pub type Input = Box<dyn Read + Send>;

/// How much of what was read last is checked again at each read.
const TAIL: usize = 128;

/// Drops a byte order mark, and converts from UTF-16 if the mark says so.
fn decoded(raw: impl Read + Send + 'static) -> Input {
    Box::new(
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(raw),
    )
}

pub fn file(file: File) -> Input {
    decoded(Watched { file, offset: 0, tail: Vec::new() })
}

/// The rest of a file of UTF-8, from `offset`.
pub fn file_from(mut file: File, offset: u64) -> io::Result<Input> {
    let mut tail = vec![0; offset.min(TAIL as u64) as usize];
    file.seek(SeekFrom::Start(offset - tail.len() as u64))?;
    file.read_exact(&mut tail)?;
    Ok(Box::new(Watched { file, offset, tail }))
}

/// A file that fails with [`ErrorKind::InvalidData`] once what was read last is no longer there.
struct Watched {
    file: File,
    offset: u64,
    tail: Vec<u8>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        // Checked after the read, so that a rewrite just before it cannot slip through.
        let mut again = [0; TAIL];
        let again = &mut again[..self.tail.len()];
        self.file.seek(SeekFrom::Start(self.offset - again.len() as u64))?;
        match self.file.read_exact(again) {
            Ok(()) if *again == *self.tail => {}
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => {
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    "it was truncated or rewritten while it was being read",
                ));
            }
        }
        self.offset = self.file.seek(SeekFrom::Start(self.offset + count as u64))?;
        self.tail.extend_from_slice(&buffer[count.saturating_sub(TAIL)..count]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(count)
    }
}

/// Reads a pipe on a thread of its own, and fails with [`ErrorKind::WouldBlock`] while it is empty.
pub fn pipe(open: impl FnOnce() -> io::Result<Input> + Send + 'static) -> Input {
    let (sender, chunks) = sync_channel(16);
    std::thread::spawn(move || {
        let pump = || {
            let mut input = decoded(open()?);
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
