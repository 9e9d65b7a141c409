//! One record to one encoded row, with no tree in between.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, MAX_ROW_BYTES, begin_row, write_cell};
use flow_core::schema::{Schema, Type};
use flow_core::wording::excerpt;
use flow_core::{Error, Result, bail, yson};
use serde::de::{self, DeserializeSeed, IgnoredAny};
use smallvec::SmallVec;

use super::delimited::split;
use super::dialect::Dialect;
use super::flat_json::FlatJson;
use super::header::Header;
use super::names::Name;
use super::values::{Value, json_message, write_text};

/// Parses records into rows of one schema. Columns that it lacks are passed over.
pub struct RowParser<'s> {
    schema: &'s Schema,
    /// Where each column's cell is in the output, for records whose keys are in another order.
    cells: Vec<Range<usize>>,
    /// The column whose value is being read.
    current: Option<usize>,
    scratch: Vec<u8>,
    flat: FlatJson<'s>,
}

impl<'s> RowParser<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        Self {
            schema,
            cells: Vec::new(),
            current: None,
            scratch: Vec::new(),
            flat: FlatJson::new(schema),
        }
    }

    /// Appends the row, checked against the schema.
    #[inline]
    pub fn parse(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        let start = out.len();
        begin_row(out, self.schema.columns.len());
        let header = out.len();
        if matches!(dialect, Dialect::JsonLines)
            && self.flat.parse(record, out).is_some()
            && out.len() - start <= MAX_ROW_BYTES
        {
            return Ok(());
        }
        out.truncate(header);
        self.parse_cells(dialect, record, out)?;
        self.schema.check_row(&out[start..])
    }

    fn parse_cells(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        self.current = None;
        match dialect {
            Dialect::JsonLines => {
                let mut json = serde_json::Deserializer::from_slice(record);
                let parsed = Object { parser: self, out, native: false }
                    .deserialize(&mut json)
                    .and_then(|()| json.end());
                parsed.map_err(|error| self.placed(json_problem(&error, record)))
            }
            Dialect::Yson => {
                yson::from_slice_seed(record, Object { parser: self, out, native: true })
                    .map_err(|error| self.placed(error.message().into()))
            }
            Dialect::Delimited(header) => self.delimited(header, record, out),
            Dialect::Text(line) => {
                for (id, column) in self.schema.columns.iter().enumerate() {
                    match id == *line {
                        true => write_text(record, &column.ty, false, &mut Encoder::new(out, id))
                            .at(|| format!("column `{}`", column.name))?,
                        false => write_cell(out, id, Cell::Null),
                    }
                }
                Ok(())
            }
        }
    }

    #[cold]
    fn placed(&self, error: Error) -> Error {
        match self.current {
            Some(column) => error.context(format!("column `{}`", self.schema.columns[column].name)),
            None => error,
        }
    }

    fn delimited(&self, header: &Header, record: &[u8], out: &mut Vec<u8>) -> Result {
        let mut cells = SmallVec::<[(Cow<'_, [u8]>, bool); 16]>::new();
        split(record, header.delimiter, |cell, quoted| match cell {
            Cow::Borrowed(bare) if header.is_padded && !quoted => {
                cells.push((bare.trim_ascii().into(), false))
            }
            cell => cells.push((cell, quoted)),
        })?;
        if cells.iter().skip(header.width).any(|(cell, _)| !cell.trim_ascii().is_empty()) {
            let delimiter = header.delimiter.escape_ascii();
            bail!(
                "the row has {} cells and the header {}; put quotes around a value that holds `{delimiter}`",
                cells.len(),
                header.width
            );
        }
        for (id, (column, cell)) in
            self.schema.columns.iter().zip(&header.cell_of_column).enumerate()
        {
            if cell.is_some_and(|cell| cell >= cells.len()) && !column.ty.is_optional() {
                bail!(
                    "the row {} ends before column `{}`; give it the header's {} cells, or take it out",
                    excerpt(record),
                    column.name,
                    header.width
                );
            }
            let is_text = matches!(column.ty.required(), Type::String | Type::Utf8);
            // An empty cell is null, unless it is text that is required or quoted.
            let has_value = |(text, quoted): &&(Cow<'_, [u8]>, bool)| match is_text {
                true => !text.is_empty() || *quoted || !column.ty.is_optional(),
                false => !text.trim_ascii().is_empty(),
            };
            match cell.and_then(|cell| cells.get(cell)).filter(has_value) {
                Some((text, _)) => {
                    write_text(
                        text,
                        &column.ty,
                        header.delimiter != b',',
                        &mut Encoder::new(out, id),
                    )
                    .at(|| format!("column `{}`", column.name))?;
                }
                _ => write_cell(out, id, Cell::Null),
            }
        }
        Ok(())
    }
}

#[cold]
fn json_problem(error: &serde_json::Error, record: &[u8]) -> Error {
    let message = json_message(error);
    if str::from_utf8(record).is_err() {
        return "the line is not UTF-8; save the file as UTF-8".into();
    }
    match record.trim_ascii_start() {
        [b'{', ..] if error.is_eof() => format!("the JSON object is cut short at character {}; keep each object whole on one line", error.column()).into(),
        [b'{', ..] if error.is_data() => message.into(),
        [b'{', ..] => format!("bad JSON at character {}: {message}", error.column()).into(),
        [b'[', ..] => "expected one JSON object per line, found an array; `jq -c '.[]'` rewrites it so".into(),
        _ => format!(
            "expected one JSON object per line, found {}; a file in another format needs the extension .csv, .tsv, .yson or .txt",
            excerpt(record)
        )
        .into(),
    }
}

/// A map from column names to values.
struct Object<'p, 's> {
    parser: &'p mut RowParser<'s>,
    out: &'p mut Vec<u8>,
    native: bool,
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
        let Self { parser, out, native } = self;
        let (columns, start) = (&parser.schema.columns[..], out.len());
        parser.cells.clear();
        parser.cells.resize(columns.len(), 0..0);
        let (mut next, mut in_order) = (0, true);
        while let Some(found) = entries.next_key_seed(Name { columns, likely: next })? {
            let Some(id) = found else {
                entries.next_value::<IgnoredAny>()?;
                continue;
            };
            parser.current = Some(id);
            if !parser.cells[id].is_empty() {
                return Err(de::Error::custom("it is given twice; keep one"));
            }
            let begin = out.len();
            entries.next_value_seed(Value {
                ty: &columns[id].ty,
                out: &mut Encoder::new(out, id),
                native,
            })?;
            (parser.cells[id], parser.current) = (begin - start..out.len() - start, None);
            (in_order, next) = (in_order && id == next, id + 1);
        }
        if in_order && next == columns.len() {
            return Ok(());
        }
        parser.scratch.clear();
        parser.scratch.extend(out.drain(start..));
        for (id, cell) in parser.cells.iter().enumerate() {
            match cell.is_empty() {
                true => write_cell(out, id, Cell::Null),
                false => out.extend_from_slice(&parser.scratch[cell.clone()]),
            }
        }
        Ok(())
    }
}
