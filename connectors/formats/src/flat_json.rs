//! A JSON object read directly, for schemas whose columns hold no containers.
//!
//! Rare spellings, and every mistake, are left to the general parser, so this changes no result.

use std::ops::Range;

use flow_core::bytes::is_same;
use flow_core::record::Encoder;
use flow_core::row::{Cell, Cells, begin_row, write_cell};
use flow_core::schema::{Column, Schema, Type, Wire};

use super::json_tokens::{
    boolean, double, literal, next_mark, plain_string, punctuation, raw_value, signed, skip,
    string, unsigned,
};
use super::names::Name;
use super::syntax::Syntax;
use super::time_numbers::LAST_BARE_SECOND;
use super::values::Value;

pub struct FlatJson<'s> {
    schema: &'s Schema,
    columns: Vec<FlatColumn<'s>>,
    layout: Layout,
    /// Whether what follows the last column's value is left unread, and so unchecked.
    stops_early: bool,
    /// The cells of the keys that came out of order, and where each column's is among them.
    pending: Vec<u8>,
    cells: Vec<Range<usize>>,
    scratch: Vec<u8>,
}

/// The keys of the last object. The next most likely has the same, so its keys are only compared.
#[derive(Default)]
struct Layout {
    /// What lies before each value, from the end of the one before it.
    leads: Vec<u8>,
    entries: Vec<(Range<usize>, Place)>,
    /// How many columns are [`Place::Next`].
    in_order: usize,
    is_whole: bool,
}

/// Where a value goes in the row.
#[derive(Clone, Copy)]
enum Place {
    Nowhere,
    Next(usize),
    Later(usize),
}

struct FlatColumn<'s> {
    id: usize,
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
            (Type::Datetime, _) => Self::Unsigned { most: LAST_BARE_SECOND as u64 },
            (Type::Uint8 | Type::Uint16 | Type::Uint32 | Type::Uint64, Some(range)) => {
                Self::Unsigned { most: (*range.end()).try_into().ok()? }
            }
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
        let columns = schema.columns.iter().enumerate();
        let columns =
            columns.map(|(id, column)| Some(FlatColumn { id, kind: Kind::of(column)?, column }));
        Some(Self {
            schema,
            columns: columns.collect::<Option<_>>()?,
            layout: Layout::default(),
            stops_early: false,
            pending: Vec::new(),
            cells: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// For a caller that may be given the cells of a bad row.
    pub fn stopping_early(self) -> Self {
        Self { stops_early: true, ..self }
    }

    /// Appends the cells, all checked; or some of them and `None`.
    #[inline]
    pub fn parse(&mut self, object: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        if self.layout.is_whole && self.parse_by_layout(object, out).is_some() {
            return Some(());
        }
        out.truncate(start);
        self.learn_layout(object)?;
        self.parse_by_layout(object, out)
    }

    #[inline(always)]
    fn parse_by_layout(&mut self, mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let Self { columns, layout, stops_early, pending, cells, scratch, .. } = self;
        pending.clear();
        for (lead, place) in &layout.entries {
            if !is_same(rest.split_off(..lead.len())?, &layout.leads[lead.clone()]) {
                return None;
            }
            match *place {
                Place::Nowhere => skip(&mut rest)?,
                Place::Next(id) => rest = columns[id].read(rest, scratch, out)?,
                Place::Later(id) => {
                    let start = pending.len();
                    rest = columns[id].read(rest, scratch, pending)?;
                    cells[id] = start..pending.len();
                }
            }
        }
        if !*stops_early {
            punctuation(&mut rest, b'}').filter(|()| rest.is_empty())?;
        }

        for (id, cell) in cells.iter().enumerate().skip(layout.in_order) {
            match &pending[cell.clone()] {
                [] => write_cell(out, id, Cell::Null),
                cell => out.extend_from_slice(cell),
            }
        }
        Some(())
    }

    /// Fails for an object with none of the columns, a column twice, or no value for one that needs it.
    #[inline(never)]
    fn learn_layout(&mut self, mut rest: &[u8]) -> Option<()> {
        let Self { schema, layout, stops_early, cells, .. } = self;
        layout.clear();
        cells.clear();
        cells.resize(schema.columns.len(), 0..0);

        let mut likely = 0;
        let mut separator = b'{';
        loop {
            let entry = rest;
            match next_mark(&mut rest)? {
                mark if mark == separator => separator = b',',
                b'}' if separator == b',' => break,
                _ => return None,
            }
            let key = plain_string(&mut rest)?;
            punctuation(&mut rest, b':')?;
            let column = Name { columns: &schema.columns, likely }.find(key);
            if let Some(id) = column {
                // Until an object is read, any range marks a column that it has.
                std::mem::replace(&mut cells[id], 0..1).is_empty().then_some(())?;
                likely = id + 1;
            }
            layout.push(&entry[..entry.len() - rest.len()], column);
            skip(&mut rest)?;
        }

        let mut columns = schema.columns.iter().zip(&*cells);
        // A later object may have the missing key in the part that is not read.
        let may_lack = |column: &Column| column.ty.is_optional() && !*stops_early;
        layout.is_whole = columns.all(|(column, cell)| !cell.is_empty() || may_lack(column))
            && cells.iter().any(|cell| !cell.is_empty());
        if *stops_early {
            while layout.entries.pop_if(|(_, place)| matches!(place, Place::Nowhere)).is_some() {}
        }
        layout.is_whole.then_some(())
    }
}

impl Layout {
    fn clear(&mut self) {
        self.leads.clear();
        self.entries.clear();
        self.in_order = 0;
        self.is_whole = false;
    }

    fn push(&mut self, lead: &[u8], column: Option<usize>) {
        let place = match column {
            None => Place::Nowhere,
            Some(id) if id == self.in_order => Place::Next(id),
            Some(id) => Place::Later(id),
        };
        self.in_order += usize::from(matches!(place, Place::Next(_)));
        self.entries.push((self.leads.len()..self.leads.len() + lead.len(), place));
        self.leads.extend_from_slice(lead);
    }
}
