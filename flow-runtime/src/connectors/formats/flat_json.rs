//! A JSON object read directly, for schemas whose columns hold no containers.
//!
//! Rare spellings, and every mistake, are left to the general parser, so this changes no result.

use std::ops::Range;

use flow_core::record::Encoder;
use flow_core::row::{Cell, Cells, begin_row, write_cell};
use flow_core::schema::{Column, Schema, Type, Wire};

use super::json_tokens::{
    boolean, double, literal, next_mark, plain_string, punctuation, raw_value, signed, string,
    unsigned,
};
use super::names::Name;
use super::values::{Syntax, Value};

pub struct FlatJson<'s> {
    schema: &'s Schema,
    columns: Vec<FlatColumn<'s>>,
    /// The cells of the keys that came out of order, and where each column's is among them.
    pending: Vec<u8>,
    cells: Vec<Range<usize>>,
    scratch: Vec<u8>,
}

struct FlatColumn<'s> {
    id: usize,
    /// Its name as JSON spells it, with the quotes.
    key: Vec<u8>,
    kind: Kind,
    column: &'s Column,
}

/// What a column's usual value is.
#[derive(Clone, Copy)]
enum Kind {
    Text,
    Unsigned {
        most: u64,
    },
    Signed {
        least: i64,
        most: i64,
    },
    Double,
    Float,
    Boolean,
    /// Times, decimals and the like, whose rules the general parser has.
    Spelled,
}

impl Kind {
    fn of(column: &Column) -> Option<Self> {
        let ty = column.ty.required();
        if column.hints.from.is_some() || matches!(column.ty.wire(), Wire::Any | Wire::Composite) {
            return None;
        }

        Some(match (ty, ty.range()) {
            _ if column.hints.notation.is_some() => Self::Spelled,
            (Type::String | Type::Utf8, _) => Self::Text,
            (
                Type::Uint8 | Type::Uint16 | Type::Uint32 | Type::Uint64 | Type::Datetime,
                Some(range),
            ) => Self::Unsigned { most: (*range.end()).try_into().ok()? },
            (Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64, Some(range)) => Self::Signed {
                least: (*range.start()).try_into().ok()?,
                most: (*range.end()).try_into().ok()?,
            },
            (Type::Double, _) => Self::Double,
            (Type::Float, _) => Self::Float,
            (Type::Boolean, _) => Self::Boolean,
            _ => Self::Spelled,
        })
    }
}

impl FlatColumn<'_> {
    /// Appends the cell, checked, and returns the text after its value.
    #[inline(always)]
    fn read<'t>(
        &self,
        text: &'t [u8],
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<&'t [u8]> {
        let mut rest = text;
        // Each arm writes its own cell, so that none asks again what kind of cell it is.
        match self.kind {
            Kind::Text if let Some(bytes) = plain_string(&mut rest) => {
                write_cell(out, self.id, Cell::String(bytes));
            }
            Kind::Unsigned { most }
                if let Some(number) = unsigned(&mut rest)
                    && number <= most =>
            {
                write_cell(out, self.id, Cell::Uint(number));
            }
            Kind::Signed { least, most }
                if let Some(number) = signed(&mut rest)
                    && (least..=most).contains(&number) =>
            {
                write_cell(out, self.id, Cell::Int(number));
            }
            Kind::Boolean if let Some(flag) = boolean(&mut rest) => {
                write_cell(out, self.id, Cell::Bool(flag));
            }
            _ => return self.read_other(text, scratch, out),
        }
        Some(rest)
    }

    /// Kept apart, so that the loop over plain values stays small.
    #[inline(never)]
    fn read_other<'t>(
        &self,
        mut rest: &'t [u8],
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Option<&'t [u8]> {
        scratch.clear();
        let cell = match (rest.first()?, self.kind) {
            (b'n', _) if self.column.ty.is_optional() => {
                literal(&mut rest, b"null")?;
                Cell::Null
            }
            (b'"', Kind::Text) => {
                string(&mut rest, |piece| scratch.extend_from_slice(piece))?;
                Cell::String(scratch)
            }
            (b'-' | b'0'..=b'9', Kind::Double) => Cell::Double(double(&mut rest)?),
            (b'-' | b'0'..=b'9', Kind::Float) => {
                Cell::Double(double(&mut rest).filter(|&number| (number as f32).is_finite())?)
            }
            _ => {
                let raw = raw_value(&mut rest)?;
                begin_row(scratch, 1);
                Value::of(self.column, &mut Encoder::new(scratch, 0), Syntax::Json)
                    .read(raw)
                    .ok()?;
                let cell = Cells::at(scratch, 0).ok()?;
                self.column.ty.check(cell).ok()?;
                cell
            }
        };
        write_cell(out, self.id, cell);
        Some(rest)
    }
}

impl<'s> FlatJson<'s> {
    /// `None` if the schema is not flat.
    pub fn new(schema: &'s Schema) -> Option<Self> {
        let columns = schema.columns.iter().enumerate().map(|(id, column)| {
            let key = serde_json::Value::from(column.name.as_str()).to_string();
            Some(FlatColumn { id, key: key.into_bytes(), kind: Kind::of(column)?, column })
        });
        Some(Self {
            schema,
            columns: columns.collect::<Option<_>>()?,
            pending: Vec::new(),
            cells: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// Appends the cells, all checked; or some of them and `None`.
    #[inline]
    pub fn parse(&mut self, mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut mark = b'{';
        for column in &self.columns {
            let entry = rest;
            if punctuation(&mut rest, mark).is_none() || literal(&mut rest, &column.key).is_none() {
                return self.parse_from(column.id, entry, out);
            }
            punctuation(&mut rest, b':')?;
            rest = column.read(rest, &mut self.scratch, out)?;
            mark = b',';
        }

        if rest == b"}" && !self.columns.is_empty() {
            return Some(());
        }
        self.parse_from(self.columns.len(), rest, out)
    }

    /// The rest of an object that began with the columns before `first`, in order.
    #[inline(never)]
    fn parse_from(&mut self, first: usize, mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
        self.pending.clear();
        self.cells.clear();
        self.cells.resize(self.columns.len(), 0..0);

        let mut separator = if first == 0 { b'{' } else { b',' };
        let mut likely = first;
        loop {
            match next_mark(&mut rest)? {
                b'{' if separator == b'{' && rest.starts_with(b"}") => {}
                mark if mark == separator => rest = self.entry(first, &mut likely, rest)?,
                b'}' if separator == b',' && rest.is_empty() => break,
                _ => return None,
            }
            separator = b',';
        }

        for (flat, cell) in self.columns.iter().zip(&self.cells).skip(first) {
            if !cell.is_empty() {
                out.extend_from_slice(&self.pending[cell.clone()]);
            } else if flat.column.ty.is_optional() {
                write_cell(out, flat.id, Cell::Null);
            } else {
                return None;
            }
        }
        Some(())
    }

    /// Takes a key and its value, and returns the text after them.
    fn entry<'t>(
        &mut self,
        first: usize,
        likely: &mut usize,
        mut rest: &'t [u8],
    ) -> Option<&'t [u8]> {
        let key = plain_string(&mut rest)?;
        punctuation(&mut rest, b':')?;
        let Some(id) = (Name { columns: &self.schema.columns, likely: *likely }).find(key) else {
            raw_value(&mut rest)?;
            return Some(rest);
        };
        let is_repeated = id < first || !self.cells[id].is_empty();
        if is_repeated {
            return None;
        }

        let start = self.pending.len();
        let rest = self.columns[id].read(rest, &mut self.scratch, &mut self.pending)?;
        self.cells[id] = start..self.pending.len();
        *likely = id + 1;
        Some(rest)
    }
}
