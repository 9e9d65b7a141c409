//! Files that say what their columns are, and that are read and written whole: Parquet and Avro.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::Schema;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryFormat {
    Parquet,
    Avro,
}

/// Gives its argument each row in turn.
pub type EachRow<'r> = &'r mut dyn FnMut(&mut dyn FnMut(&[u8]) -> Result) -> Result;

/// What a file is written with, beside its rows.
#[derive(Default)]
pub struct Preamble<'p> {
    /// A key and a value for its metadata.
    pub note: Option<(&'p str, String)>,
    /// One of ours with the same columns, whose rows come first.
    pub earlier: Option<Arc<File>>,
}

/// The code of a [`BinaryFormat`].
pub trait Codec: Sync {
    /// Fails for a file that is not whole.
    fn open(&self, file: Arc<File>) -> Result<Box<dyn BinaryFile>>;

    /// Refuses a schema that the format cannot hold.
    fn check_schema(&self, schema: &Schema) -> Result;

    /// Refuses rows that it cannot hold, such as one with a decimal that is NaN.
    fn check_rows(&self, schema: &Schema, rows: &mut dyn Iterator<Item = Result<&[u8]>>) -> Result;

    fn write(
        &self,
        out: &File,
        schema: &Schema,
        preamble: Preamble<'_>,
        rows: EachRow<'_>,
    ) -> Result;
}

pub trait BinaryFile {
    fn row_count(&self) -> u64;

    /// The value of a key in its metadata.
    fn note(&self, key: &str) -> Option<&str>;

    /// The columns that would hold all of it.
    fn columns(&self) -> Result<Schema>;

    /// Goes on after the first `rows_before` rows.
    fn reader(
        self: Box<Self>,
        schema: &Arc<Schema>,
        rows_before: u64,
    ) -> Result<Box<dyn BinaryReader>>;
}

pub trait BinaryReader: Send {
    /// Up to `most` of the next rows; none at the end of the file.
    fn read(&mut self, most: usize, threads: usize) -> Result<EncodedRows>;
}

impl BinaryFormat {
    const ALL: [Self; 2] = [Self::Parquet, Self::Avro];

    /// By its extension.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    /// By a file's first bytes.
    pub fn of_start(start: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|format| start.starts_with(format.start()))
    }

    pub const fn start(self) -> &'static [u8] {
        match self {
            Self::Parquet => b"PAR1\x15",
            Self::Avro => b"Obj\x01",
        }
    }

    /// It is also the name of its feature.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Avro => "avro",
        }
    }

    /// Fails in a build that lacks it.
    pub fn codec(self) -> Result<&'static dyn Codec> {
        let built: &[(Self, &'static dyn Codec)] = &[
            #[cfg(feature = "parquet")]
            (Self::Parquet, &crate::parquet::Parquet),
            #[cfg(feature = "avro")]
            (Self::Avro, &crate::avro::Avro),
        ];
        let lacking = || {
            format!(
                "this program was built without {self}; turn on the feature `{}` of flow-runtime",
                self.extension()
            )
        };
        Ok(built.iter().find(|(format, _)| *format == self).ok_or_else(lacking)?.1)
    }
}

impl fmt::Display for BinaryFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// Rows that are encoded for a schema and checked against it.
#[derive(Default)]
pub struct EncodedRows {
    pub(crate) bytes: Vec<u8>,
    pub(crate) ends: Vec<usize>,
    /// Why a row could not be encoded, by its index. Its bytes are then JSON.
    pub causes: BTreeMap<usize, String>,
}

impl EncodedRows {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    /// Ends the row that was `written` from `start` on; `None` stands for one that was too large to try.
    #[inline]
    pub fn end_row(
        &mut self,
        start: usize,
        written: Option<Result>,
        original: impl FnOnce() -> Result<serde_json::Value>,
    ) -> Result {
        match written.filter(|_| self.bytes.len() - start <= MAX_ROW_BYTES) {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                self.bytes.truncate(start);
                serde_json::to_writer(&mut self.bytes, &original()?)?;
                self.causes.insert(self.count(), error.to_string());
            }
            None => {
                self.bytes.truncate(start);
                let cause = "the row is past the limit of 16 MiB; split it into several";
                self.causes.insert(self.count(), cause.to_owned());
            }
        }
        self.ends.push(self.bytes.len());
        Ok(())
    }

    pub fn join(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        all.bytes.reserve(parts.iter().map(|part| part.bytes.len()).sum());
        for Self { bytes, ends, causes } in parts {
            let rows_before = all.count();
            all.causes
                .extend(causes.into_iter().map(|(index, cause)| (rows_before + index, cause)));
            all.ends.extend(ends.iter().map(|end| all.bytes.len() + end));
            all.bytes.extend(bytes);
        }
        all
    }
}
