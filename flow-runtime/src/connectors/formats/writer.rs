//! Rows to the bytes of a file.

use std::borrow::Cow;

use flow_core::row::{Cell, Cells};
use flow_core::schema::{ReadableCell, ReadableRow, Schema, Type, Wire};
use flow_core::{Result, bail, yson};

use super::format::Format;

/// Writes rows in one format. The same rows always give the same bytes.
#[derive(Clone, Copy)]
pub struct RowWriter {
    pub format: Format,
    /// Whether text that a spreadsheet would run as a formula gets a `'` before it.
    pub escape_formulas: bool,
}

impl RowWriter {
    fn delimiter(self) -> Option<u8> {
        match self.format {
            Format::Csv => Some(b','),
            Format::Tsv => Some(b'\t'),
            _ => None,
        }
    }

    /// Refuses a schema that the format cannot hold.
    pub fn check(self, schema: &Schema) -> Result {
        if self.format == Format::Text && schema.columns.len() != 1 {
            bail!(
                "a text file holds one column, but the rows have {schema}; name the file .jsonl, .csv, .tsv or .yson"
            );
        }
        Ok(())
    }

    /// What a file begins with.
    pub fn header(self, schema: &Schema) -> Vec<u8> {
        let mut out = Vec::new();
        if let Some(delimiter) = self.delimiter() {
            let names = schema.names().map(|name| Some(name.as_bytes().into()));
            write_record(names, delimiter, &mut out);
        }
        out
    }

    pub fn write(self, schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
        match self.format {
            Format::JsonLines => serde_json::to_writer(&mut *out, &ReadableRow(schema, row))?,
            Format::Yson => {
                yson::append(out, &ReadableRow(schema, row), yson::Format::Line)?;
                out.push(b';');
            }
            Format::Text => {
                let line = self.text(&schema.columns[0].ty, Cells::at(row, 0)?)?;
                out.extend_from_slice(&line.unwrap_or_default());
            }
            Format::Csv | Format::Tsv => {
                let mut texts = Vec::with_capacity(schema.columns.len());
                for (column, cell) in schema.columns.iter().zip(Cells::new(row)?) {
                    let (_, cell) = cell?;
                    texts.push(self.text(&column.ty, cell)?);
                }
                write_record(texts, self.delimiter().unwrap_or(b','), out);
                return Ok(());
            }
        }
        out.push(b'\n');
        Ok(())
    }

    /// A value as a cell holds it: text and bytes as they are, and containers as JSON.
    fn text<'a>(self, ty: &Type, cell: Cell<'a>) -> Result<Option<Cow<'a, [u8]>>> {
        Ok(Some(match cell {
            Cell::Null => return Ok(None),
            Cell::String(bytes @ [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', ..])
                if self.escape_formulas
                    && self.delimiter().is_some()
                    && *ty.required() != Type::Uuid =>
            {
                [b"'", bytes].concat().into()
            }
            Cell::String(bytes) if *ty.required() != Type::Uuid => bytes.into(),
            _ => {
                let mut json = serde_json::to_vec(&ReadableCell(ty, cell))?;
                // Dates and UUIDs need no quotes, and have no escapes.
                if ty.wire() != Wire::Any && ty.wire() != Wire::Composite {
                    json.retain(|&byte| byte != b'"');
                }
                json.into()
            }
        }))
    }
}

/// Null is an empty cell, and empty text is `""`, a difference that the `csv` crate cannot write.
fn write_record<'a>(
    cells: impl IntoIterator<Item = Option<Cow<'a, [u8]>>>,
    delimiter: u8,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            out.push(delimiter);
        }
        match cell {
            Some(text) if needs_quotes(&text, delimiter) => write_quoted(&text, out),
            Some(text) => out.extend_from_slice(&text),
            None => {}
        }
    }

    // A row of nulls must not look like a blank line.
    if out[start..].iter().all(|&byte| byte == delimiter) {
        out.extend_from_slice(b"\"\"");
    }
    out.push(b'\n');
}

fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    text.trim_ascii().is_empty()
        || text.iter().any(|&byte| byte == delimiter || b"\"\n\r;".contains(&byte))
}

fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}
