//! Rows to the bytes of a file.

use std::borrow::Cow;

use flow_core::row::{Cell, Cells};
use flow_core::schema::{Column, Notation, ReadableRow, Schema, Type, Wire};
use flow_core::table::Table;
use flow_core::{Result, bail, decimal, yson};

use super::delimited::DUMPED_NULL;
use super::format::FileFormat;
use super::framing::blank_length;
use crate::changes::write_envelope;

/// Writes rows in one format. The same rows always give the same bytes.
#[derive(Clone, Copy)]
pub struct RowWriter {
    pub format: FileFormat,
    /// Whether text that a spreadsheet would run as a formula gets a `'` before it.
    pub escape_formulas: bool,
}

impl RowWriter {
    fn delimiter(self) -> Option<u8> {
        match self.format {
            FileFormat::Csv => Some(b','),
            FileFormat::Tsv => Some(b'\t'),
            _ => None,
        }
    }

    /// Refuses a schema that the format cannot hold.
    pub fn check(self, schema: &Schema) -> Result {
        if self.format == FileFormat::Text && schema.columns.len() != 1 {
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
            let mut record = Record::begin(delimiter, &mut out);
            schema.names().for_each(|name| record.push(Some(name.as_bytes())));
            record.end();
        }
        out
    }

    pub fn write(self, schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
        match self.format {
            FileFormat::JsonLines | FileFormat::Json
                if let Some(width) = Table::width_of_changes(schema) =>
            {
                write_envelope(&schema.columns[..width], row, out)?
            }
            FileFormat::JsonLines | FileFormat::Json => {
                serde_json::to_writer(&mut *out, &ReadableRow(schema, row))?
            }
            FileFormat::Yson => {
                yson::append(out, &ReadableRow(schema, row).for_yson(), yson::Format::Line)?;
                out.push(b';');
            }
            FileFormat::Text => {
                let line = self.text(&schema.columns[0], Cells::at(row, 0)?)?;
                out.extend_from_slice(&line.unwrap_or_default());
            }
            FileFormat::Csv | FileFormat::Tsv => {
                let mut record = Record::begin(self.delimiter().unwrap_or(b','), out);
                for (column, cell) in schema.columns.iter().zip(Cells::new(row)?) {
                    let is_count =
                        || column.hints.notation.is_none() && column.ty.time_scale().is_none();
                    match cell?.1 {
                        Cell::Uint(number) if is_count() => record.push_integer(number),
                        Cell::Int(number) if is_count() => record.push_integer(number),
                        cell => record.push(self.text(column, cell)?.as_deref()),
                    }
                }
                record.end();
                return Ok(());
            }
        }
        out.push(b'\n');
        Ok(())
    }

    /// A value as a cell holds it: text and bytes as they are, and containers as JSON.
    #[inline]
    pub fn text<'a>(self, column: &Column, cell: Cell<'a>) -> Result<Option<Cow<'a, [u8]>>> {
        let is_verbatim = !matches!(column.ty.required(), Type::Uuid | Type::Decimal { .. })
            && !matches!(column.hints.notation, Some(Notation::Unit(_) | Notation::Format(_)));
        Ok(Some(match cell {
            Cell::Null => return Ok(None),
            Cell::String(bytes)
                if self.escape_formulas
                    && is_formula(bytes)
                    && self.delimiter().is_some()
                    && is_verbatim =>
            {
                [b"'", bytes].concat().into()
            }
            Cell::String(bytes) if is_verbatim => bytes.into(),
            Cell::String(bytes)
                if let &Type::Decimal { precision, scale } = column.ty.required()
                    && let Ok(unscaled) = decimal::from_wire(bytes, precision) =>
            {
                decimal::to_text(unscaled, scale).into_bytes().into()
            }
            _ => {
                let json = serde_json::to_vec(&column.readable(cell))?;
                let is_container = matches!(column.ty.wire(), Wire::Any | Wire::Composite);
                // Dates and UUIDs need no quotes.
                if !is_container && json.starts_with(b"\"") {
                    serde_json::from_slice::<String>(&json)?.into_bytes().into()
                } else {
                    json.into()
                }
            }
        }))
    }
}

fn is_formula(text: &[u8]) -> bool {
    matches!(text, [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', ..])
}

/// The text that a cell of our own output had before it was kept from running as a formula.
pub fn unescape_formula(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"'").filter(|text| is_formula(text)).unwrap_or(cell)
}

/// Null is an empty cell, and empty text is `""`, a difference that the `csv` crate cannot write.
struct Record<'o> {
    out: &'o mut Vec<u8>,
    start: usize,
    delimiter: u8,
}

impl<'o> Record<'o> {
    fn begin(delimiter: u8, out: &'o mut Vec<u8>) -> Self {
        Self { start: out.len(), out, delimiter }
    }

    fn push(&mut self, cell: Option<&[u8]>) {
        match cell {
            Some(text) if needs_quotes(text, self.delimiter) => write_quoted(text, self.out),
            Some(text) => self.out.extend_from_slice(text),
            None => {}
        }
        self.out.push(self.delimiter);
    }

    fn push_integer(&mut self, number: impl itoa::Integer) {
        self.out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.out.push(self.delimiter);
    }

    fn end(self) {
        self.out.truncate(self.out.len().saturating_sub(1).max(self.start));
        // A row of nulls must not look like a blank line.
        if self.out[self.start..].iter().all(|&byte| byte == self.delimiter) {
            self.out.extend_from_slice(b"\"\"");
        }
        self.out.push(b'\n');
    }
}

fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    text.trim_ascii().is_empty()
        || text == DUMPED_NULL
        // A reader skips these at the start of a row.
        || blank_length(text, |_| false) > 0
        // With no early way out, many bytes are compared at once.
        || text.iter().fold(false, |found, &byte| {
            found | (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r') | (byte == b';')
        })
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
