//! Output to one gzip or zstd file, exactly once.
//!
//! After a kill the same text is offered again, but cut into other batches. So the whole members
//! that the killed run wrote are kept and compared with that text, and only a torn one is cut off.

use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use flow_connector_api::{Encoder, Sink, SinkBatch};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_formats::{Compression, Member};

use super::output_file::{OutputFile, changed, other_columns};
use super::pipe::render;

/// A member ends with its epoch, or once it has this much text.
const MEMBER_BYTES: usize = 4 << 20;
/// Ends a checkpoint that is inside a member, after the count of bytes. No path has it.
const INSIDE: u8 = 0;

pub struct PackedSink {
    file: OutputFile,
    encoder: Encoder,
    header: Vec<u8>,
    compression: Compression,
    /// Not yet compressed.
    text: Vec<u8>,
    /// The killed run's member at the file's offset.
    found: Option<Found>,
    /// How much of that member's text has been offered again.
    matched: u64,
}

struct Found {
    text: Member<Cursor<Vec<u8>>>,
    /// How much of the text is still to be offered again.
    left: u64,
}

/// The file's checkpoint, and how far into the next member the published text goes.
fn split_checkpoint(checkpoint: &[u8]) -> (&[u8], u64) {
    match checkpoint.strip_suffix(&[INSIDE]).and_then(<[u8]>::split_last_chunk) {
        Some((of_file, matched)) => (of_file, u64::from_le_bytes(*matched)),
        None => (checkpoint, 0),
    }
}

impl PackedSink {
    pub fn open(
        mut file: OutputFile,
        encoder: Encoder,
        header: Vec<u8>,
        compression: Compression,
        checkpoint: Option<&[u8]>,
    ) -> Result<Self> {
        let (of_file, matched) = checkpoint.map(split_checkpoint).unzip();
        let is_resumed = file.open(of_file)?;
        let matched = matched.filter(|_| is_resumed).unwrap_or(0);
        let mut sink =
            Self { file, encoder, header, compression, text: Vec::new(), found: None, matched };
        if matched > 0 {
            sink.find_member()?;
            let found = sink.found.as_mut().filter(|found| found.left > matched);
            let found = found.ok_or_else(|| changed(sink.file.path()))?;
            io::copy(&mut (&mut found.text).take(matched), &mut io::sink())?;
            found.left -= matched;
        }
        if sink.has_begun() {
            sink.check_header()?;
        }
        Ok(sink)
    }

    fn has_begun(&self) -> bool {
        self.file.offset() > 0 || self.matched > 0 || !self.text.is_empty()
    }

    fn check_header(&self) -> Result {
        let mut packed = BufReader::new(self.file.file()?);
        packed.rewind()?;
        let mut top = Vec::new();
        let read =
            self.compression.member(packed)?.take(self.header.len() as u64).read_to_end(&mut top);
        read.at(|| self.file.path().display())?;
        if top == self.header { Ok(()) } else { Err(other_columns(self.file.path())) }
    }

    /// The member at the file's offset and the length of its text; `None` if it is not whole.
    fn read_member(&self) -> Result<Option<(Vec<u8>, u64)>> {
        let file = self.file.file()?;
        let mut packed = BufReader::new(file);
        packed.seek(SeekFrom::Start(self.file.offset()))?;
        let mut member = self.compression.member(packed)?;
        let text_length = match io::copy(&mut member, &mut io::sink()) {
            Ok(length) => length,
            Err(error) if error.raw_os_error().is_none() => return Ok(None),
            Err(error) => return Err(error).at(|| self.file.path().display()),
        };
        let end = member.into_input().stream_position()?;
        let mut packed = vec![0; (end - self.file.offset()) as usize];
        file.read_exact_at(&mut packed, self.file.offset())?;
        Ok(Some((packed, text_length)))
    }

    /// Whether the bytes at the file's offset begin as our members do, or were lost in a power cut.
    fn is_torn(&self) -> Result<bool> {
        let mut ours = Vec::new();
        self.compression.pack(io::empty(), &mut ours)?;
        let mut found = [0; 4];
        self.file.file()?.read_at(&mut found, self.file.offset())?;
        Ok(found.iter().zip(ours).all(|(&found, ours)| found == ours || found == 0))
    }

    /// Takes up the next member that a killed run has left, if there is a whole one.
    fn find_member(&mut self) -> Result {
        while self.found.is_none() && self.file.has_leftover() {
            match self.read_member()? {
                Some((packed, 0)) => self.file.append(&packed)?,
                Some((packed, left)) => {
                    // A checkpoint inside it needs it on the disk, which a failed sync may not show.
                    self.file.write_ahead(&packed)?;
                    let text = self.compression.member(Cursor::new(packed))?;
                    self.found = Some(Found { text, left });
                }
                None if self.matched == 0 && self.is_torn()? => self.file.cut_leftover()?,
                None => return Err(changed(self.file.path())),
            }
        }
        Ok(())
    }

    /// Returns the end of `text` that the file does not have yet.
    fn pass_over_found<'t>(&mut self, mut text: &'t [u8]) -> Result<&'t [u8]> {
        while !text.is_empty() {
            self.find_member()?;
            let Some(mut found) = self.found.take() else { break };
            let (offered, rest) = text.split_at(found.left.min(text.len() as u64) as usize);
            let mut written = vec![0; offered.len()];
            found.text.read_exact(&mut written)?;
            if written != offered {
                return Err(changed(self.file.path()));
            }
            text = rest;
            found.left -= offered.len() as u64;
            self.matched += offered.len() as u64;
            if found.left > 0 {
                self.found = Some(found);
            } else {
                self.file.append(found.text.into_input().get_ref())?;
                self.matched = 0;
            }
        }
        Ok(text)
    }

    fn add(&mut self, text: &[u8]) -> Result {
        let new = self.pass_over_found(text)?;
        self.text.extend_from_slice(new);
        Ok(())
    }

    fn end_member(&mut self) -> Result {
        let mut packed = Vec::new();
        self.compression.pack(self.text.as_slice(), &mut packed)?;
        self.text.clear();
        self.file.append(&packed)
    }

    /// A file of no bytes is not valid, so one with no rows gets a member too.
    fn make_valid(&mut self) -> Result {
        if self.has_begun() {
            return Ok(());
        }
        self.add(&self.header.clone())?;
        self.find_member()?;
        if self.file.offset() == 0 && self.found.is_none() {
            self.end_member()?;
        }
        self.file.sync()
    }
}

impl Sink for PackedSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if !self.has_begun() {
            self.add(&self.header.clone())?;
        }
        self.add(&render(rows, &self.encoder)?)?;
        if self.text.len() >= MEMBER_BYTES { self.end_member() } else { Ok(()) }
    }

    fn end_epoch(&mut self) -> Result {
        if !self.text.is_empty() {
            self.end_member()?;
        }
        self.file.sync()
    }

    fn idle(&mut self) -> Result {
        self.make_valid()
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        let mut checkpoint = self.file.checkpoint()?;
        if self.matched > 0 {
            checkpoint.extend(self.matched.to_le_bytes());
            checkpoint.push(INSIDE);
        }
        Ok(checkpoint)
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        "file".to_owned()
    }

    fn close(&mut self) -> Result {
        self.make_valid()
    }
}
