//! What a part's staged file holds, and how the finished file is made of it.

use std::fs::File;
use std::io::BufReader;

use flow_connector_api::SinkBatch;
use flow_core::Result;
use flow_core::schema::Schema;
use flow_formats::{Codec, Compression, Preamble, RowWriter};

use super::staged_rows;

#[derive(Clone, Copy)]
pub enum PartFormat {
    Text(RowWriter, Option<Compression>),
    Binary(&'static dyn Codec),
}

impl PartFormat {
    /// What a staged file begins with.
    pub fn header(self, schema: &Schema) -> Result<Vec<u8>> {
        match self {
            Self::Text(writer, _) => Ok(writer.header(schema)),
            Self::Binary(codec) => staged_rows::header(codec, schema),
        }
    }

    /// Refuses rows that could not be converted, while another output can still take them.
    pub fn check(self, rows: &SinkBatch) -> Result {
        match self {
            Self::Text(writer, _) => writer.check(&rows.schema),
            Self::Binary(codec) => codec.check_rows(&rows.schema, &mut rows.encoded()),
        }
    }

    #[inline]
    pub fn stage(self, schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
        match self {
            Self::Text(writer, _) => writer.write(schema, row, out)?,
            Self::Binary(_) => staged_rows::stage(row, out),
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
            Self::Binary(codec) => staged_rows::convert(codec, staged, out, Preamble::default()),
        }
    }
}
