//! Cutting a request's body into rows.

use std::ops::Range;

use bytes::Bytes;
use flow_connector_api::TimeCheck;
use flow_core::schema::Schema;
use flow_core::{Error, Result};
use flow_formats::{BYTE_ORDER_MARK, ChangeColumns, Dialect, RowParser, begins_array};
use serde::de::{Deserializer as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// JSON objects, one after another or in an array.
pub struct Body {
    pub text: Bytes,
    /// A body is far below 4 GiB, and may have millions of rows.
    rows: Vec<Range<u32>>,
}

/// Why a body is refused.
pub struct BadBody {
    pub line: usize,
    pub cause: Error,
}

impl From<serde_json::Error> for BadBody {
    fn from(error: serde_json::Error) -> Self {
        Self { line: error.line(), cause: format!("bad JSON: {error}").into() }
    }
}

impl Body {
    pub fn split(text: Bytes) -> Result<Self, BadBody> {
        let mut spans = Spans { text: &text, rows: Vec::new() };
        let json = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        let mut reader = serde_json::Deserializer::from_slice(json);
        if begins_array(json) == Some(true) {
            reader.deserialize_seq(&mut spans)?;
            reader.end()?;
        } else {
            for row in reader.into_iter() {
                spans.push(row?);
            }
        }
        Ok(Self { rows: spans.rows, text })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, index: usize) -> &[u8] {
        let Range { start, end } = self.rows[index];
        &self.text[start as usize..end as usize]
    }

    /// Finds the first row that the pipeline would not take.
    pub fn check(&self, schema: &Schema, time: &TimeCheck) -> Result<(), BadBody> {
        let mut parser = RowParser::new(schema);
        let table = ChangeColumns::of(schema);
        let mut changes = table.as_ref().map(ChangeColumns::parser);
        let mut encoded = Vec::new();
        for (index, span) in self.rows.iter().enumerate() {
            encoded.clear();
            let parsed = match &mut changes {
                Some(changes) => {
                    changes.parse(&Dialect::JsonMessage, self.row(index), &mut encoded)
                }
                None => parser.parse(&Dialect::JsonMessage, self.row(index), &mut encoded),
            };
            if let Err(cause) = parsed.and_then(|()| time.check(&encoded)) {
                let line =
                    memchr::memchr_iter(b'\n', &self.text[..span.start as usize]).count() + 1;
                let cause = if line == index + 1 {
                    cause
                } else {
                    cause.context(format!("row {}", index + 1))
                };
                return Err(BadBody { line, cause });
            }
        }
        Ok(())
    }
}

struct Spans<'t> {
    text: &'t [u8],
    rows: Vec<Range<u32>>,
}

impl Spans<'_> {
    fn push(&mut self, row: &RawValue) {
        let start = row.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.rows.push(start as u32..(start + row.get().len()) as u32);
    }
}

impl<'de> Visitor<'de> for &mut Spans<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            self.push(row);
        }
        Ok(())
    }
}
