//! The text in a compressed file.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flow_formats::{Compression, Member};

const BUFFER: usize = 64 << 10;

/// Gives a second reader, which begins this many bytes before where the first one is.
pub type Fork<R> = fn(&R, usize) -> R;

pub struct Unpacked<R: Read> {
    compression: Compression,
    /// With it, a member is decompressed once to its checksum before any of it is given, so that damage
    /// never becomes rows.
    fork: Option<Fork<R>>,
    /// `None` after an error.
    state: Option<State<R>>,
}

enum State<R: Read> {
    Between(BufReader<R>),
    In(Member<BufReader<R>>),
}

fn explained(error: io::Error) -> io::Error {
    let problem = match error.kind() {
        ErrorKind::Unsupported => return error,
        _ if error.raw_os_error().is_some() => return error,
        ErrorKind::UnexpectedEof => "the compressed file is cut short; copy it again".to_owned(),
        _ => format!(
            "the file is damaged, or is not compressed as its name says ({error}); copy it again"
        ),
    };
    io::Error::new(error.kind(), problem)
}

impl<R: Read> Unpacked<R> {
    pub fn new(packed: R, compression: Compression, fork: Option<Fork<R>>) -> Self {
        let state = Some(State::Between(BufReader::with_capacity(BUFFER, packed)));
        Self { compression, fork, state }
    }

    fn begin(&self, packed: BufReader<R>) -> io::Result<State<R>> {
        if let Some(fork) = self.fork {
            let again = BufReader::new(fork(packed.get_ref(), packed.buffer().len()));
            let member = self.compression.member(again)?;
            io::copy(&mut BufReader::with_capacity(BUFFER, member), &mut io::sink())?;
        }
        self.compression.member(packed).map(State::In)
    }

    fn unpack(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.state.take().ok_or(ErrorKind::UnexpectedEof)? {
                State::Between(mut packed) => {
                    // More members may be added later.
                    if packed.fill_buf()?.is_empty() {
                        self.state = Some(State::Between(packed));
                        return Ok(0);
                    }
                    self.state = Some(self.begin(packed)?);
                }
                State::In(mut member) => match member.read(buffer)? {
                    0 if !buffer.is_empty() => {
                        self.state = Some(State::Between(member.into_input()))
                    }
                    count => {
                        self.state = Some(State::In(member));
                        return Ok(count);
                    }
                },
            }
        }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.unpack(buffer).map_err(explained)
    }
}
