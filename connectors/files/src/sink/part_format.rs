//! What a part's staged file holds, and how the finished file is made of it.

use std::fs::File;
use std::io::BufReader;

use flow_connector_api::SinkBatch;
use flow_core::Result;
use flow_core::schema::Schema;
#[cfg(feature = "parquet")]
use flow_formats::parquet::check_rows;
use flow_formats::{Compression, RowWriter};

#[cfg(feature = "parquet")]
use super::staged_rows;

#[derive(Clone, Copy)]
pub enum PartFormat {
    Text(RowWriter, Option<Compression>),
    #[cfg(feature = "parquet")]
    Parquet,
}

impl PartFormat {
    /// What a staged file begins with.
    pub fn header(self, schema: &Schema) -> Result<Vec<u8>> {
        match self {
            Self::Text(writer, _) => Ok(writer.header(schema)),
            #[cfg(feature = "parquet")]
            Self::Parquet => staged_rows::header(schema),
        }
    }

    /// Refuses rows that could not be converted, while another output can still take them.
    pub fn check(self, rows: &SinkBatch) -> Result {
        match self {
            Self::Text(writer, _) => writer.check(&rows.schema),
            #[cfg(feature = "parquet")]
            Self::Parquet => check_rows(&rows.schema, rows.encoded()),
        }
    }

    #[inline]
    pub fn stage(self, schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
        match self {
            Self::Text(writer, _) => writer.write(schema, row, out)?,
            #[cfg(feature = "parquet")]
            Self::Parquet => staged_rows::stage(row, out),
        }
        Ok(())
    }

    /// Whether the finished file differs from the staged one.
    pub fn needs_converting(self) -> bool {
        !matches!(self, Self::Text(_, None))
    }

    pub fn convert(self, staged: File, out: &File) -> Result {
        match self {
            Self::Text(_, None) => Ok(()),
            Self::Text(_, Some(compression)) => {
                Ok(compression.pack(BufReader::with_capacity(256 << 10, staged), out)?)
            }
            #[cfg(feature = "parquet")]
            Self::Parquet => staged_rows::convert(staged, out, |_| Ok(())),
        }
    }
}
