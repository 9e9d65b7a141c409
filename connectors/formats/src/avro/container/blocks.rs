//! A file's header and its blocks, as bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use flow_core::{Error, Result, bail};

use crate::BinaryFormat;
use crate::avro::decode::{blocks, sized};
use crate::typed::Input;

const MOST_HEADER_BYTES: u64 = 16 << 20;
const MOST_BLOCK_BYTES: u64 = 256 << 20;

pub type Marker = [u8; 16];

/// A file, at the start of a block.
#[derive(Clone)]
pub struct Blocks {
    file: Arc<File>,
    length: u64,
    offset: u64,
    marker: Marker,
}

pub struct Block {
    pub rows: u64,
    start: u64,
    size: u64,
}

pub fn damaged(detail: impl std::fmt::Display) -> Error {
    format!("the file is cut short, damaged or not Avro ({detail}); copy it again").into()
}

fn read_header(bytes: &[u8]) -> Result<(BTreeMap<String, String>, Marker, usize)> {
    let mut input = Input::new(
        bytes.strip_prefix(BinaryFormat::Avro.start()).ok_or("it does not begin as one")?,
    );
    let text = |input: &mut Input<'_>| {
        sized(input).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    let notes = blocks(&mut input, |input| Ok((text(input)?, text(input)?)))?;
    Ok((notes.into_iter().collect(), input.array()?, bytes.len() - input.rest.len()))
}

impl Blocks {
    /// Also gives the header's keys and values.
    pub fn open(file: Arc<File>) -> Result<(Self, BTreeMap<String, String>)> {
        let mut blocks =
            Self { length: file.metadata()?.len(), file, offset: 0, marker: Marker::default() };
        let mut wanted = 16 << 10;
        loop {
            match read_header(&blocks.read(0, wanted)?) {
                Ok((notes, marker, end)) => {
                    blocks.marker = marker;
                    blocks.offset = end as u64;
                    return Ok((blocks, notes));
                }
                Err(error) if wanted >= blocks.length.min(MOST_HEADER_BYTES) => {
                    return Err(damaged(error));
                }
                Err(_) => wanted *= 32,
            }
        }
    }

    /// As many of these bytes as the file has.
    fn read(&self, start: u64, most: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.length.saturating_sub(start)) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }

    /// Moves past the next block, and reads none of its records.
    pub fn next(&mut self) -> Result<Option<Block>> {
        if self.offset == self.length {
            return Ok(None);
        }
        let head = self.read(self.offset, 20)?;
        let mut input = Input::new(&head);
        let mut number = || {
            input
                .zigzag()
                .ok()
                .and_then(|number| u64::try_from(number).ok())
                .ok_or_else(|| damaged("a block has no size"))
        };
        let rows = number()?;
        let size = number()?;
        let start = self.offset + (head.len() - input.rest.len()) as u64;
        if size > self.length - start || self.read(start + size, 16)? != self.marker {
            return Err(damaged(format!("the block at byte {} has no end", self.offset)));
        }
        self.offset = start + size + 16;
        Ok(Some(Block { rows, start, size }))
    }

    pub fn packed(&self, block: &Block) -> Result<Vec<u8>> {
        check_size(block.size)?;
        self.read(block.start, block.size)
    }
}

fn check_size(bytes: u64) -> Result {
    if bytes > MOST_BLOCK_BYTES {
        bail!("a block is past the limit of 256 MiB; write the file with smaller ones");
    }
    Ok(())
}

pub fn unpack(codec: &str, packed: Vec<u8>) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> = match codec {
        "null" => return Ok(packed),
        "snappy" => return unpack_snappy(&packed),
        "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(&packed[..])),
        "zstandard" => Box::new(zstd::Decoder::with_buffer(&packed[..])?),
        "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(&packed[..])),
        "xz" => Box::new(lzma_rust2::XzReader::new(&packed[..], true)),
        other => {
            bail!("its codec `{other}` is not read; use deflate, snappy, zstandard, bzip2 or xz")
        }
    };
    let mut bytes = Vec::new();
    reader.take(MOST_BLOCK_BYTES + 1).read_to_end(&mut bytes).map_err(damaged)?;
    check_size(bytes.len() as u64).map(|()| bytes)
}

fn unpack_snappy(block: &[u8]) -> Result<Vec<u8>> {
    let (packed, checksum) =
        block.split_last_chunk().ok_or_else(|| damaged("a block has no checksum"))?;
    let length = snap::raw::decompress_len(packed).map_err(damaged)?;
    // Its longest copy makes 64 bytes of three.
    if length / 22 > packed.len() {
        return Err(damaged("a block's length is impossible"));
    }
    check_size(length as u64)?;
    let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;
    let mut sum = flate2::Crc::new();
    sum.update(&bytes);
    if sum.sum() == u32::from_be_bytes(*checksum) {
        Ok(bytes)
    } else {
        Err(damaged("a block's checksum is wrong"))
    }
}
