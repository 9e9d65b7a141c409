//! The header of a CSV or TSV file.

use flow_core::schema::Schema;
use flow_core::wording::{excerpt, list};
use flow_core::{Result, bail};

use super::delimited::split;
use super::format::Format;
use super::framing::{Frame, delimited};
use super::names::loose;

/// How far down a file its header may be, under titles and notes.
const SEARCHED_ROWS: usize = 20;

/// What a file's header says.
pub struct Header {
    pub(super) delimiter: u8,
    /// For each column of the schema, its cell.
    pub(super) cell_of_column: Vec<Option<usize>>,
    pub(super) width: usize,
    /// A space follows each separator of the header, so spaces around a bare cell are layout.
    pub(super) is_padded: bool,
    text: Vec<u8>,
}

impl Header {
    /// Whether a record is the header again, as in files joined end to end. With one column it may be data.
    pub fn repeats_as(&self, record: &[u8]) -> bool {
        self.width > 1 && self.text == record
    }

    /// Finds the first row that names the schema's columns, with the offset of its end.
    ///
    /// `None` if it may be yet to come, or if the text is blank.
    pub fn find(
        text: &[u8],
        format: Format,
        schema: &Schema,
        at_end: bool,
    ) -> Result<Option<(Self, usize)>> {
        let delimiters: &[u8] = if format == Format::Tsv { b"\t,;|" } else { b",;\t|" };
        let (mut start, mut nearest) = (0, None::<(usize, Vec<String>)>);
        for _ in 0..SEARCHED_ROWS {
            let mut best = None::<(usize, Vec<String>, u8, std::ops::Range<usize>)>;
            for &delimiter in delimiters {
                let Frame::Record(record) = delimited(&text[start..], delimiter, at_end) else {
                    continue;
                };
                let mut names = Vec::new();
                // A title may have any quotes in it.
                let _ = split(&text[start..][record.clone()], delimiter, |cell, _| {
                    names.push(String::from_utf8_lossy(&cell).trim().to_owned())
                });
                let known = schema
                    .names()
                    .filter(|column| names.iter().any(|name| loose(name) == loose(column)))
                    .count();
                if best.as_ref().is_none_or(|best| known > best.0) {
                    best =
                        Some((known, names, delimiter, start + record.start..start + record.end));
                }
            }
            let Some((known, names, delimiter, record)) = best else {
                if at_end { break } else { return Ok(None) }
            };
            let cell_of_column = schema
                .names()
                .map(|column| cell_named(column, &names))
                .collect::<Result<Vec<_>>>()?;
            if known > 0
                && schema
                    .columns
                    .iter()
                    .zip(&cell_of_column)
                    .all(|(column, cell)| cell.is_some() || column.ty.is_optional())
            {
                let (width, text) = (names.len(), text[record.clone()].to_vec());
                let mut later_cells = text.split(|&byte| byte == delimiter).skip(1);
                let is_padded = width > 1 && later_cells.all(|cell| cell.starts_with(b" "));
                let header = Self { delimiter, cell_of_column, width, is_padded, text };
                return Ok(Some((header, record.end)));
            }
            if nearest.as_ref().is_none_or(|nearest| known > nearest.0) {
                nearest = Some((known, names));
            }
            start = record.end;
        }
        let Some((_, names)) = nearest else { return Ok(None) };
        let is_required = |name: &&str| {
            schema.columns.iter().all(|column| column.ty.is_optional())
                || schema.column(name).is_some_and(|column| !column.ty.is_optional())
        };
        let missing = schema
            .names()
            .filter(is_required)
            .filter(|column| !names.iter().any(|name| loose(name) == loose(column)));
        bail!(
            "no header names {}; the nearest row is {}. Add or mend the header row, or give the field `#[column(rename = \"...\")]`",
            list(missing),
            excerpt(names.join(", ").as_bytes())
        )
    }
}

fn cell_named(column: &str, names: &[String]) -> Result<Option<usize>> {
    let exact = names.iter().any(|name| name == column);
    let mut matching = (0..names.len()).filter(|&cell| {
        if exact { names[cell] == column } else { loose(&names[cell]) == loose(column) }
    });
    match (matching.next(), matching.next()) {
        (Some(first), Some(second)) => bail!(
            "cells {} and {} of the header both name column `{column}`; rename one",
            first + 1,
            second + 1
        ),
        (only, _) => Ok(only),
    }
}
