//! The header of a CSV or TSV file.

use std::ops::Range;

use flow_core::schema::Schema;
use flow_core::wording::{excerpt, list};
use flow_core::{Error, Result, bail};
use smallvec::SmallVec;

use super::delimited::{Escape, Field, split};
use super::format::FileFormat;
use super::framing::{Frame, delimited};
use super::names::{loose, needs_a_column};
use super::spelling::{has_decimal_comma, has_fractions};

/// How far down a file its header may be, under titles and notes.
const SEARCHED_ROWS: usize = 20;
/// How many rows under the header are looked at for a decimal comma.
const SAMPLED_ROWS: usize = 500;

/// What a file's header says.
pub struct Header {
    pub(super) delimiter: u8,
    /// For each column of the schema, its cell.
    pub(super) cell_of_column: Vec<Option<usize>>,
    pub(super) width: usize,
    /// A space follows each separator of the header, so spaces around a bare cell are layout.
    pub(super) is_padded: bool,
    /// One of the first rows has a number such as `1,5`.
    pub(super) has_decimal_commas: bool,
    /// Each name is in quotes, so text is taken to be.
    pub(super) quotes_text: bool,
    pub text: Vec<u8>,
}

/// The cells of one record.
pub(super) type Fields<'r> = SmallVec<[Field<'r>; 16]>;

impl Header {
    /// Adds a record's cells. Backslashes escape its quotes only if it cannot be read otherwise.
    #[inline]
    pub(super) fn split<'r>(&self, record: &'r [u8], fields: &mut Fields<'r>) -> Result {
        self.split_by(Escape::Doubled, record, fields).or_else(|error| {
            fields.clear();
            self.split_by(Escape::Backslash, record, fields).map_err(|_| error)
        })
    }

    #[inline]
    fn split_by<'r>(&self, escape: Escape, record: &'r [u8], fields: &mut Fields<'r>) -> Result {
        split(record, self.delimiter, escape, |field| {
            fields.push(if self.is_padded { field.unpadded() } else { field });
        })?;
        if fields.iter().skip(self.width).any(|field| !field.is_blank()) {
            bail!(
                "the row has {} cells and the header {}; put quotes around a value that holds `{}`",
                fields.len(),
                self.width,
                self.delimiter.escape_ascii()
            );
        }
        Ok(())
    }

    /// Refuses a record whose stray quote has taken in the lines after it, which may be good rows.
    #[inline]
    pub fn check_quotes(&self, record: &[u8]) -> Result {
        let line = memchr::memchr2(b'\n', b'\r', record);
        if line.is_some_and(|end| !record[end..].trim_ascii().is_empty())
            && self.split(record, &mut Fields::new()).is_err()
        {
            bail!(
                "a quote opens a cell and does not close it, so the rows after it cannot be told apart; close it, or write the cell in quotes with that one doubled"
            );
        }
        Ok(())
    }

    /// Whether a record is the header again, as in files joined end to end. With one column it may
    /// be data, unless it `follows_mark`, a byte order mark. One in another order is refused.
    #[inline]
    pub fn repeats_as(&self, record: &[u8], follows_mark: bool) -> Result<bool> {
        if self.text == record {
            return Ok(self.width > 1 || follows_mark);
        }
        let may_be_header = follows_mark
            || record.len() == self.text.len()
                && self.width > 1
                && has_same_sum(record, &self.text);
        if may_be_header { self.is_spelled_otherwise(record) } else { Ok(false) }
    }

    #[cold]
    fn is_spelled_otherwise(&self, record: &[u8]) -> Result<bool> {
        let names =
            |text| Vec::from_iter(cells_in(text, self.delimiter).iter().map(|name| loose(name)));
        let ours = names(&self.text);
        let theirs = names(record);
        if ours != theirs
            && self.cell_of_column.iter().flatten().all(|&cell| theirs.contains(&ours[cell]))
        {
            bail!(
                "here is a second header, with other columns or another order; give these rows a file of their own"
            );
        }
        Ok(ours == theirs)
    }

    /// Finds the first row that names the schema's columns, with the offset of its end.
    ///
    /// `None` if it may be yet to come, or if the text is blank.
    pub fn find(
        text: &[u8],
        format: FileFormat,
        schema: &Schema,
        at_end: bool,
    ) -> Result<Option<(Self, usize)>> {
        let delimiters: &[u8] = if format == FileFormat::Tsv { b"\t,;|" } else { b",;\t|" };

        let mut start = 0;
        let mut nearest: Option<Candidate> = None;
        for _ in 0..SEARCHED_ROWS {
            let Some(row) = Candidate::best(text, start, delimiters, schema, at_end) else {
                if at_end { break } else { return Ok(None) }
            };
            if let Some(mut header) = Self::from_row(&row, text, schema)? {
                header.sample(&text[row.range.end..], schema, at_end);
                return Ok(Some((header, row.range.end)));
            }

            start = row.range.end;
            if row.beats(nearest.as_ref()) {
                nearest = Some(row);
            }
        }

        match nearest {
            Some(nearest) => Err(no_header(schema, &nearest.names)),
            None => Ok(None),
        }
    }

    /// `None` unless the row names some column, and all that are required.
    fn from_row(row: &Candidate, text: &[u8], schema: &Schema) -> Result<Option<Self>> {
        let cell_of_column = headings(schema, &row.names)
            .map(|column| cell_named(column, &row.names))
            .collect::<Result<Vec<_>>>()?;
        let mut cells = schema.columns.iter().zip(&cell_of_column);
        let lacks_required = cells.any(|(column, cell)| cell.is_none() && !column.ty.is_optional());
        if row.named_columns == 0 && needs_a_column(&schema.columns) || lacks_required {
            return Ok(None);
        }

        let delimiter = row.delimiter;
        let width = row.names.len();
        let text = text[row.range.clone()].to_vec();
        let mut later_cells = text.split(|&byte| byte == delimiter).skip(1);
        let is_padded = width > 1 && later_cells.all(|cell| cell.starts_with(b" "));
        let mut quotes_text = true;
        _ = split(&text, delimiter, Escape::Doubled, |name| quotes_text &= name.is_quoted);
        Ok(Some(Self {
            quotes_text,
            delimiter,
            cell_of_column,
            width,
            is_padded,
            has_decimal_commas: false,
            text,
        }))
    }

    /// Learns from the file's first rows how it writes numbers.
    pub fn sample(&mut self, rows: &[u8], schema: &Schema, at_end: bool) {
        self.has_decimal_commas |= self.finds_decimal_comma(rows, schema, at_end);
    }

    fn finds_decimal_comma(&self, mut rows: &[u8], schema: &Schema, at_end: bool) -> bool {
        let columns = schema.columns.iter().zip(&self.cell_of_column);
        let fractions = columns.filter(|(column, _)| has_fractions(&column.ty));
        let cells = Vec::from_iter(fractions.filter_map(|(_, &cell)| cell));
        if cells.is_empty() {
            return false;
        }

        for _ in 0..SAMPLED_ROWS {
            let Frame::Record(record) = delimited(rows, self.delimiter, at_end) else { break };
            let values = cells_in(&rows[record.clone()], self.delimiter);
            if cells.iter().filter_map(|&cell| values.get(cell)).any(|text| has_decimal_comma(text))
            {
                return true;
            }
            rows = &rows[record.end..];
        }
        false
    }
}

/// A row that may be the header, as one delimiter splits it.
struct Candidate {
    delimiter: u8,
    range: Range<usize>,
    names: Vec<String>,
    /// How many columns of the schema it names.
    named_columns: usize,
}

impl Candidate {
    /// The next row from `start`, by the first delimiter with which it names the most columns.
    fn best(
        text: &[u8],
        start: usize,
        delimiters: &[u8],
        schema: &Schema,
        at_end: bool,
    ) -> Option<Self> {
        let mut best = None;
        for &delimiter in delimiters {
            let Frame::Record(record) = delimited(&text[start..], delimiter, at_end) else {
                continue;
            };
            let range = start + record.start..start + record.end;
            let names = cells_in(&text[range.clone()], delimiter);
            let named_columns =
                headings(schema, &names).filter(|column| is_among(column, &names)).count();

            let candidate = Self { delimiter, range, names, named_columns };
            if candidate.beats(best.as_ref()) {
                best = Some(candidate);
            }
        }
        best
    }

    fn beats(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.named_columns > other.named_columns)
    }
}

/// A quick test that the same cells in another order pass, and few rows do.
fn has_same_sum(a: &[u8], b: &[u8]) -> bool {
    let sum = |text: &[u8]| text.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    sum(a) == sum(b)
}

fn cells_in(record: &[u8], delimiter: u8) -> Vec<String> {
    let mut cells = Vec::new();
    // A title may have any quotes in it, so the cells before a stray one are all that it names.
    _ = split(record, delimiter, Escape::Doubled, |field| {
        cells.push(String::from_utf8_lossy(&field.text).trim().to_owned());
    });
    cells
}

/// What a row calls each column. One that has a path in it names all nested fields so; any other
/// has the columns' own names, as output does.
fn headings<'s>(schema: &'s Schema, names: &[String]) -> impl Iterator<Item = &'s str> {
    let mut paths = schema.columns.iter().filter_map(|column| column.hints.from.as_ref());
    let has_paths = paths.any(|path| names.iter().any(|name| name.eq_ignore_ascii_case(path)));
    schema.columns.iter().map(move |column| match &column.hints.from {
        Some(path) if has_paths => path.as_str(),
        _ => column.name.as_str(),
    })
}

fn is_among(column: &str, names: &[String]) -> bool {
    names.iter().any(|name| loose(name) == loose(column))
}

fn no_header(schema: &Schema, nearest: &[String]) -> Error {
    let all_are_optional = schema.columns.iter().all(|column| column.ty.is_optional());
    let missing = schema
        .columns
        .iter()
        .zip(headings(schema, nearest))
        .filter(|(column, _)| all_are_optional || !column.ty.is_optional())
        .filter(|(_, heading)| !is_among(heading, nearest))
        .map(|(column, _)| column.hints.from.as_ref().unwrap_or(&column.name));
    format!(
        "no header names {}; the nearest row is {}. Add or fix the header row, or give the field `#[column(rename = \"...\")]`",
        list(missing),
        excerpt(nearest.join(", ").as_bytes())
    )
    .into()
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
