//! What a part's staged file holds, and how the finished file is made of it.

use std::fs::File;
use std::io::BufReader;

use flow_core::Result;
use flow_core::schema::Schema;

use crate::connectors::formats::{Compression, RowWriter};

#[derive(Clone, Copy)]
pub enum PartFormat {
    Text(RowWriter, Option<Compression>),
}

impl PartFormat {
    /// What a staged file begins with.
    pub fn header(self, schema: &Schema) -> Result<Vec<u8>> {
        match self {
            Self::Text(writer, _) => {
                writer.check(schema)?;
                Ok(writer.header(schema))
            }
        }
    }

    #[inline]
    pub fn stage(self, schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
        match self {
            Self::Text(writer, _) => writer.write(schema, row, out),
        }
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
        }
    }
}
