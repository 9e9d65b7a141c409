//! A Parquet file's footer and bytes, and what is said when they are damaged.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use flow_core::seam::catch_panic;
use flow_core::{Error, Result};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

pub struct ParquetFile {
    pub(super) chunks: Arc<Chunks>,
    pub(super) footer: ParquetMetaData,
}

impl ParquetFile {
    pub fn open(file: Arc<File>) -> Result<Self> {
        let chunks = Chunks { length: file.metadata()?.len(), file };
        let footer = guarded(|| ParquetMetaDataReader::new().parse_and_finish(&chunks))?;

        let rows = footer.row_groups().iter().try_fold(0i64, |rows, group| {
            rows.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0)
        });
        if rows != Some(footer.file_metadata().num_rows()) {
            return Err(damaged("its counts of rows disagree"));
        }
        Ok(Self { chunks: Arc::new(chunks), footer })
    }

    pub fn row_count(&self) -> u64 {
        self.footer.file_metadata().num_rows().unsigned_abs()
    }

    /// The value of a key in the footer.
    pub fn note(&self, key: &str) -> Option<&str> {
        let notes = self.footer.file_metadata().key_value_metadata()?;
        notes.iter().find(|note| note.key == key)?.value.as_deref()
    }
}

pub(super) fn damaged(detail: impl Display) -> Error {
    format!("the file is cut short, damaged or not Parquet ({detail}); copy it again").into()
}

/// Calls the `parquet` crate, which panics on some kinds of damage.
pub(super) fn guarded<T>(read: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    let outcome = catch_panic(|| Ok(read())).map_err(|panic| {
        tracing::debug!("the Parquet decoder {panic}");
        damaged("a length or an index is out of bounds")
    })?;
    outcome.map_err(|error| match error {
        ParquetError::NYI(what) => {
            format!("this kind of Parquet is not read ({what}); write it with the usual options")
                .into()
        }
        ParquetError::External(cause) => match cause.downcast_ref::<io::Error>() {
            Some(error) if error.raw_os_error().is_some() => error.to_string().into(),
            _ => damaged(cause),
        },
        ParquetError::General(detail) | ParquetError::EOF(detail) => damaged(detail),
        other => damaged(other),
    })
}

/// Reads by offset, so that all columns share one descriptor.
pub(super) struct Chunks {
    file: Arc<File>,
    length: u64,
}

pub(super) struct Rest {
    file: Arc<File>,
    offset: u64,
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Rest>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::new(Rest { file: Arc::clone(&self.file), offset: start.min(self.length) }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if start.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("a page goes past its end".into()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
