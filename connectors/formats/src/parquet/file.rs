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
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};

/// The footer's length, and the mark that ends a file.
const TAIL_BYTES: u64 = 8;

pub struct ParquetFile {
    pub(super) chunks: Arc<Chunks>,
    pub(super) footer: ParquetMetaData,
    pub(super) row_count: u64,
}

impl ParquetFile {
    pub fn open(file: Arc<File>) -> Result<Self> {
        let chunks = Chunks { length: file.metadata()?.len(), file };
        // No statistics are used, so they are not held.
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let footer = guarded(|| reader.parse_and_finish(&chunks))?;

        let rows = footer.row_groups().iter().try_fold(0i64, |rows, group| {
            rows.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0)
        });
        // Some writers leave the file's own count at 0.
        let stated = footer.file_metadata().num_rows();
        let Some(rows) = rows.filter(|&rows| rows == stated || stated == 0) else {
            return Err(damaged("its counts of rows disagree"));
        };
        Ok(Self { chunks: Arc::new(chunks), footer, row_count: rows.unsigned_abs() })
    }

    /// A column chunk's description, without the mistakes that known writers make in it.
    pub(super) fn mended(&self, chunk: &ColumnChunkMetaData) -> ParquetResult<ColumnChunkMetaData> {
        let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
        let mut mended = chunk.clone().into_builder().set_dictionary_page_offset(dictionary);
        if self.footer.file_metadata().created_by().is_some_and(omits_dictionary_header) {
            let start = start_of(chunk);
            let all = self.footer.row_groups().iter().flat_map(|group| group.columns());
            let next = all.map(start_of).filter(|&other| other > start).min();
            mended = mended
                .set_total_compressed_size(next.map_or_else(|| self.footer_start(), Ok)? - start);
        }
        mended.build()
    }

    fn footer_start(&self) -> ParquetResult<i64> {
        let tail = self.chunks.length.saturating_sub(TAIL_BYTES);
        let mut length = [0; 4];
        self.chunks.file.read_exact_at(&mut length, tail)?;
        Ok(tail as i64 - i64::from(u32::from_le_bytes(length)))
    }
}

fn start_of(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset())
}

/// Before 1.2.9, parquet-mr left that out of a chunk's size. The earliest versions give no number.
fn omits_dictionary_header(writer: &str) -> bool {
    let Some(version) = writer.strip_prefix("parquet-mr") else { return false };
    let numbers =
        version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<u32>().ok());
    numbers.take(3).lt([1, 2, 9])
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
