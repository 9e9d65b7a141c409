//! One record to one encoded row, with no tree in between.

use std::fmt;
use std::ops::Range;

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, MAX_ROW_BYTES, begin_row, write_cell};
use flow_core::schema::{Column, Schema};
use flow_core::wording::{excerpt, list};
use flow_core::{Error, Result, bail, yson};
use serde::de::{self, DeserializeSeed, IgnoredAny};

use super::dialect::Dialect;
use super::flat_json::FlatJson;
use super::header::{Fields, Header};
use super::json_variants::{has_non_finite, restated};
use super::names::{Name, Named, needs_a_column};
use super::paths::{Entries, has_paths};
use super::spelling::{has_fractions, refuse_thousands_point};
use super::syntax::{Syntax, json_message};
use super::values::{Value, write_text};

const NOT_FINITE: &str = "bad JSON: `NaN` and `Infinity` are read only into floating-point fields; write null, or put them in quotes";

/// Parses records into rows of one schema. Columns that it lacks are skipped.
pub struct RowParser<'s> {
    schema: &'s Schema,
    /// Where each column's cell is in the output, for records whose keys are in another order.
    cells: Vec<Range<usize>>,
    /// The column whose value is being read.
    current: Option<usize>,
    scratch: Vec<u8>,
    flat: Option<FlatJson<'s>>,
    has_paths: bool,
    /// Whether a key of this record has named a column in another letter case.
    has_other_case: bool,
}

impl<'s> RowParser<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        Self {
            schema,
            cells: Vec::new(),
            current: None,
            scratch: Vec::new(),
            flat: FlatJson::new(schema),
            has_paths: has_paths(&schema.columns),
            has_other_case: false,
        }
    }

    /// One whose [`parse_flat`](Self::parse_flat) may give a row for a bad record.
    pub(super) fn stopping_early(self) -> Self {
        Self { flat: self.flat.map(FlatJson::stopping_early), ..self }
    }

    /// Appends the row, checked against the schema.
    #[inline]
    pub fn parse(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        if dialect.is_json() && self.parse_flat(record, out) {
            return Ok(());
        }
        self.parse_general(dialect, record, out)
    }

    /// Appends nothing unless it succeeds.
    #[inline]
    pub(super) fn parse_flat(&mut self, record: &[u8], out: &mut Vec<u8>) -> bool {
        let Some(flat) = &mut self.flat else { return false };
        let start = out.len();
        begin_row(out, self.schema.columns.len());
        let is_parsed = flat.parse(record, out).is_some() && out.len() - start <= MAX_ROW_BYTES;
        if !is_parsed {
            out.truncate(start);
        }
        is_parsed
    }

    /// [`Self::parse`] without its shortcut for flat JSON, which must give the same.
    #[inline]
    pub fn parse_general(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        let start = out.len();
        let outcome = self.parse_as_written(dialect, record, out);
        if outcome.is_err()
            && dialect.is_json()
            && let Some(plain) = restated(record, &self.schema.columns)
        {
            out.truncate(start);
            return self.parse_as_written(dialect, &plain, out);
        }
        outcome
    }

    /// A key in another letter case may have taken the column of one that has its very name, which
    /// only a look at all keys shows.
    #[inline]
    fn parse_as_written(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        let start = out.len();
        self.has_other_case = false;
        let outcome = self.parse_record(dialect, record, self.has_paths, out);
        if outcome.is_err() && self.has_other_case {
            out.truncate(start);
            return self.parse_record(dialect, record, true, out);
        }
        outcome
    }

    #[inline]
    fn parse_record(
        &mut self,
        dialect: &Dialect,
        record: &[u8],
        by_path: bool,
        out: &mut Vec<u8>,
    ) -> Result {
        let start = out.len();
        begin_row(out, self.schema.columns.len());

        self.current = None;
        let problem = |error| match dialect {
            _ if serde_json::Error::is_syntax(&error) && has_non_finite(record) => {
                NOT_FINITE.into()
            }
            Dialect::JsonMessage => message_problem(&error, record),
            _ => json_problem(&error, record),
        };
        match dialect {
            _ if dialect.is_json() && by_path => {
                let entries = Entries::of_json(record).map_err(problem)?;
                self.by_path(&entries, Syntax::Json, out)?;
            }
            Dialect::Yson if by_path => {
                self.by_path(&Entries::of_yson(record)?, Syntax::Yson, out)?;
            }
            Dialect::JsonLines | Dialect::Json { .. } | Dialect::JsonMessage => {
                self.json(record, out).map_err(|error| self.placed(problem(error)))?
            }
            Dialect::Yson => {
                let object = Object { parser: self, out, syntax: Syntax::Yson };
                yson::from_slice_seed(record, object)
                    .map_err(|error| self.placed(error.message().into()))?
            }
            Dialect::Delimited(header) => {
                self.delimited(header, record, 0..self.schema.columns.len(), out)?
            }
            Dialect::Text(column) => self.text(*column, record, out)?,
            Dialect::TooLong => bail!(
                "the row is longer than the limit of 16 MiB; look for an unclosed quote or missing line breaks"
            ),
        }
        self.schema.check_row(&out[start..])
    }

    #[cold]
    fn placed(&self, error: Error) -> Error {
        match self.current {
            Some(column) => error.context(format!("column `{}`", self.schema.columns[column].name)),
            None => error,
        }
    }

    fn json(&mut self, record: &[u8], out: &mut Vec<u8>) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_slice(record);
        Object { parser: self, out, syntax: Syntax::Json }.deserialize(&mut json)?;
        json.end()
    }

    fn by_path(&self, entries: &Entries<'_>, syntax: Syntax, out: &mut Vec<u8>) -> Result {
        let columns = &self.schema.columns;
        let mut fills_any = false;
        for (id, column) in columns.iter().enumerate() {
            let place = || format!("column `{}`", column.name);
            match entries.value_of(column, columns).at(place)? {
                Some(raw) => {
                    fills_any = true;
                    Value::of(column, &mut Encoder::new(out, id), syntax).read(raw).at(place)?
                }
                None => write_cell(out, id, Cell::Null),
            }
        }
        if fills_any || entries.is_empty() { Ok(()) } else { self.allow_no_column() }
    }

    /// For a map that has keys, and none for a column. As a row of nulls it would pass unnoticed.
    #[cold]
    fn allow_no_column(&self) -> Result {
        let columns = &self.schema.columns;
        if needs_a_column(columns) && columns.iter().all(|column| column.ty.is_optional()) {
            let names =
                columns.iter().map(|column| column.hints.from.as_ref().unwrap_or(&column.name));
            bail!(
                "it has none of the columns {}; check that it is the right input, or name nested ones with `#[column(from = \"a.b\")]`",
                list(names)
            );
        }
        Ok(())
    }

    fn text(&self, line_column: usize, record: &[u8], out: &mut Vec<u8>) -> Result {
        for (id, column) in self.schema.columns.iter().enumerate() {
            if id == line_column {
                write_column(record, column, false, &mut Encoder::new(out, id))?;
            } else {
                write_cell(out, id, Cell::Null);
            }
        }
        Ok(())
    }

    /// Appends the cells of the `wanted` columns.
    pub(super) fn delimited(
        &self,
        header: &Header,
        record: &[u8],
        wanted: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result {
        let mut fields = Fields::new();
        header.split(record, &mut fields)?;

        let decimal_comma = header.delimiter != b',';
        let columns =
            self.schema.columns[wanted.clone()].iter().zip(&header.cell_of_column[wanted]);
        for (id, (column, cell)) in columns.enumerate() {
            match cell.map(|cell| fields.get(cell)) {
                Some(None) if !column.ty.is_optional() => bail!(
                    "the row {} ends before column `{}`; give it the header's {} cells, or take it out",
                    excerpt(record),
                    column.name,
                    header.width
                ),
                Some(Some(field)) if !field.is_null(&column.ty, header.quotes_text) => {
                    if header.has_decimal_commas && has_fractions(&column.ty) {
                        refuse_thousands_point(String::from_utf8_lossy(&field.text).trim())
                            .at(|| format!("column `{}`", column.name))?;
                    }
                    write_column(&field.text, column, decimal_comma, &mut Encoder::new(out, id))?;
                }
                _ => write_cell(out, id, Cell::Null),
            }
        }
        Ok(())
    }

    /// Puts the cells that were written from `start` in the schema's order, with nulls for the rest.
    fn reorder(&mut self, out: &mut Vec<u8>, start: usize) {
        self.scratch.clear();
        self.scratch.extend(out.drain(start..));
        for (id, cell) in self.cells.iter().enumerate() {
            if cell.is_empty() {
                write_cell(out, id, Cell::Null);
            } else {
                out.extend_from_slice(&self.scratch[cell.clone()]);
            }
        }
    }
}

/// Writes a value that is given as text.
#[inline]
pub fn write_column(
    text: &[u8],
    column: &Column,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    write_text(text, &column.ty, &column.hints, decimal_comma, out)
        .at(|| format!("column `{}`", column.name))
}

#[cold]
fn json_problem(error: &serde_json::Error, record: &[u8]) -> Error {
    let message = json_message(error);
    if str::from_utf8(record).is_err() {
        return "the line is not UTF-8; save the file as UTF-8".into();
    }

    let at = match error.line() {
        0 | 1 => error.column().to_string(),
        line => format!("{} of its line {line}", error.column()),
    };
    let problem = match record.trim_ascii_start() {
        [b'{', ..] if error.is_eof() => format!(
            "the JSON object is cut short at character {at}; keep each object whole on one line, or name the file .json"
        ),
        [b'{', ..] if error.is_data() => message,
        [b'{', ..] => format!("bad JSON at character {at}: {message}"),
        [b'[', ..] => {
            "expected one JSON object per line, found an array; a file of those needs the extension .json".into()
        }
        _ => format!(
            "expected one JSON object per line, found {}; a file in another format needs the extension .csv, .tsv, .yson or .txt",
            excerpt(record)
        ),
    };
    problem.into()
}

#[cold]
fn message_problem(error: &serde_json::Error, record: &[u8]) -> Error {
    let problem = match record.trim_ascii_start() {
        [b'{', ..] if error.is_data() => json_message(error),
        [b'{', ..] => format!("bad JSON: {error}"),
        [0, ..] => "expected a JSON object, found a zero byte, as a schema registry's framing begins; take the bytes raw, and decode them in a `source` computation".into(),
        _ => format!("expected a JSON object, found {}", excerpt(record)),
    };
    problem.into()
}

/// A map from column names to values.
struct Object<'p, 's> {
    parser: &'p mut RowParser<'s>,
    out: &'p mut Vec<u8>,
    syntax: Syntax,
}

impl<'de> DeserializeSeed<'de> for Object<'_, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> de::Visitor<'de> for Object<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of columns")
    }

    #[inline]
    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Self { parser, out, syntax } = self;
        let columns = &parser.schema.columns[..];
        let start = out.len();
        parser.cells.clear();
        parser.cells.resize(columns.len(), 0..0);

        let mut next = 0;
        let mut in_order = true;
        let mut has_other_keys = false;
        while let Some(found) = entries.next_key_seed(Name { columns, likely: next })? {
            let Some(Named { index: id, is_exact }) = found else {
                entries.next_value::<IgnoredAny>()?;
                has_other_keys = true;
                continue;
            };
            parser.has_other_case |= !is_exact;
            parser.current = Some(id);
            if !parser.cells[id].is_empty() {
                return Err(de::Error::custom("it is given twice; keep one"));
            }

            let cell_start = out.len() - start;
            entries.next_value_seed(Value::of(&columns[id], &mut Encoder::new(out, id), syntax))?;
            parser.cells[id] = cell_start..out.len() - start;
            parser.current = None;

            in_order &= id == next;
            next = id + 1;
        }

        if next == 0 && has_other_keys {
            parser.allow_no_column().map_err(de::Error::custom)?;
        }
        if !in_order || next != columns.len() {
            parser.reorder(out, start);
        }
        Ok(())
    }
}
