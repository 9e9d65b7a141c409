//! gzip and zstd around a text format. A file is a run of members, each of which is whole by itself.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

/// Windows of up to 1 GiB, as `zstd --long=30` writes.
#[cfg(feature = "zstd")]
const WINDOW_LOG: u32 = 30;

/// How a file is compressed, which its last extension gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// The decompressed bytes of one member. It takes no more from its input than that member.
pub enum Member<R: BufRead> {
    Gzip(Box<flate2::bufread::GzDecoder<R>>),
    #[cfg(feature = "zstd")]
    Zstd(zstd::Decoder<'static, R>),
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Begins to decompress the member that `packed` is at.
    pub fn member<R: BufRead>(self, packed: R) -> io::Result<Member<R>> {
        match self {
            Self::Gzip => Ok(Member::Gzip(Box::new(flate2::bufread::GzDecoder::new(packed)))),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?.single_frame();
                decoder.window_log_max(WINDOW_LOG)?;
                Ok(Member::Zstd(decoder))
            }
            #[cfg(not(feature = "zstd"))]
            Self::Zstd => Err(no_zstd()),
        }
    }

    /// Writes all of `text` as one member, with a checksum.
    pub fn pack(self, mut text: impl Read, out: impl Write) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::new(4));
                io::copy(&mut text, &mut encoder)?;
                encoder.finish().map(drop)
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                io::copy(&mut text, &mut encoder)?;
                encoder.finish().map(drop)
            }
            #[cfg(not(feature = "zstd"))]
            Self::Zstd => Err(no_zstd()),
        }
    }
}

#[cfg(not(feature = "zstd"))]
fn no_zstd() -> io::Error {
    let problem = "this program was built without zstd; turn on the feature `zstd` of flow-runtime";
    io::Error::new(io::ErrorKind::Unsupported, problem)
}

impl<R: BufRead> Member<R> {
    /// The input, which is past the member once all of that has been read.
    pub fn into_input(self) -> R {
        match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            #[cfg(feature = "zstd")]
            Self::Zstd(decoder) => decoder.finish(),
        }
    }
}

impl<R: BufRead> Read for Member<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            #[cfg(feature = "zstd")]
            Self::Zstd(decoder) => decoder.read(buffer),
        }
    }
}
