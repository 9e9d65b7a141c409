use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::framing::{self, Frame};
use super::header::Header;
use super::json_framing;
use super::names::loose;

/// A format, with what the top of one file said about it.
pub enum Dialect {
    JsonLines,
    Json {
        is_array: bool,
    },
    /// An object that is no part of a file.
    JsonMessage,
    Delimited(Header),
    Yson,
    /// The line goes in this column.
    Text(usize),
    /// The start of a row that is past the limit.
    TooLong,
}

impl Dialect {
    /// The dialect of a text file: its lines go in the one column that needs a value.
    pub fn text(schema: &Schema) -> Result<Self> {
        let required = Vec::from_iter(
            (0..schema.columns.len()).filter(|&id| !schema.columns[id].ty.is_optional()),
        );
        let named = schema
            .names()
            .position(|name| matches!(loose(name).as_str(), "line" | "data" | "text"));

        match (&required[..], named, schema.columns.len()) {
            (&[only], ..) | ([], Some(only), _) => Ok(Self::Text(only)),
            ([], None, 1) => Ok(Self::Text(0)),
            _ => bail!(
                "a text file fills one column, but the rows have {schema}; name the file .csv, .tsv or .jsonl, or parse the lines in a `source` computation"
            ),
        }
    }

    #[inline]
    pub fn is_json(&self) -> bool {
        matches!(self, Self::JsonLines | Self::Json { .. } | Self::JsonMessage)
    }

    /// `at_end` says that no more text will come, so a last record needs no line break.
    #[inline]
    pub fn frame(&self, text: &[u8], at_end: bool) -> Frame {
        match self {
            Self::JsonLines | Self::JsonMessage | Self::Text(_) | Self::TooLong => {
                framing::line(text, at_end)
            }
            Self::Json { is_array } => json_framing::json(text, *is_array, at_end),
            Self::Delimited(header) => framing::delimited(text, header.delimiter, at_end),
            Self::Yson => framing::yson(text, at_end),
        }
    }
}
