//! YTsaurus's "unversioned row": a version, a count, then an id, a tag and data per value.

use super::Cell;
use crate::{Error, Result, varint};

/// The most columns that a row may have.
pub const MAX_COLUMNS: usize = 32_768;

/// The largest message that a cluster takes, and so the largest row anywhere.
pub const MAX_ROW_BYTES: usize = 16 << 20;

const NULL: u8 = 0x02;
const INT: u8 = 0x03;
const UINT: u8 = 0x04;
const DOUBLE: u8 = 0x05;
const BOOL: u8 = 0x06;
const STRING: u8 = 0x10;
const ANY: u8 = 0x11;
const COMPOSITE: u8 = 0x12;

/// The count of a row that is itself null.
const NULL_ROW: u64 = 0xFFFF_FFFF;

/// The values of an encoded row, in order, each with its column id.
pub struct Cells<'a> {
    rest: &'a [u8],
    left: usize,
}

#[cold]
fn torn() -> Error {
    "the row's encoding is damaged".into()
}

impl<'a> Cells<'a> {
    /// Reads the row's header.
    #[inline]
    pub fn new(row: &'a [u8]) -> Result<Self> {
        let Some((0, mut rest)) = row.split_first() else {
            return Err(torn());
        };
        match varint::read(&mut rest) {
            Some(NULL_ROW) => Ok(Self { rest, left: 0 }),
            Some(count) if count <= MAX_COLUMNS as u64 => Ok(Self { rest, left: count as usize }),
            _ => Err(torn()),
        }
    }

    /// How many values are still to be read.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.left
    }

    /// The values that are still to be read, as they are encoded.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Skips so many values, and gives them as they are encoded.
    #[inline]
    pub fn skip_cells(&mut self, count: usize) -> Result<&'a [u8]> {
        let start = self.rest;
        for _ in 0..count {
            self.next().ok_or_else(torn)??;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// The row's values by position, with nulls up to `width`.
    pub fn collect(row: &'a [u8], width: usize) -> Result<Vec<Cell<'a>>> {
        let mut cells = Self::new(row)?.map(|cell| Ok(cell?.1)).collect::<Result<Vec<_>>>()?;
        cells.resize(width.max(cells.len()), Cell::Null);
        Ok(cells)
    }

    /// The value at `position`; null if the row is shorter.
    #[inline]
    pub fn at(row: &'a [u8], position: usize) -> Result<Cell<'a>> {
        let mut cells = Self::new(row)?;
        for _ in 0..position {
            cells.next().transpose()?;
        }
        Ok(cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell))
    }

    #[inline(always)]
    fn read(&mut self) -> Option<(usize, Cell<'a>)> {
        let rest = &mut self.rest;
        let id = usize::try_from(varint::read(rest)?).ok()?;
        let cell = match *rest.split_off_first()? {
            NULL => Cell::Null,
            INT => Cell::Int(varint::read_signed(rest)?),
            UINT => Cell::Uint(varint::read(rest)?),
            DOUBLE => Cell::Double(f64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
            BOOL => Cell::Bool(*rest.split_off_first()? != 0),
            tag @ STRING..=COMPOSITE => {
                let length = usize::try_from(varint::read(rest)?).ok()?;
                let bytes = rest.split_off(..length)?;
                match tag {
                    STRING => Cell::String(bytes),
                    ANY => Cell::Any(bytes),
                    _ => Cell::Composite(bytes),
                }
            }
            _ => return None,
        };
        Some((id, cell))
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<(usize, Cell<'a>)>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(self.read().ok_or_else(|| {
            self.left = 0;
            torn()
        }))
    }
}

/// Starts a row of `count` values.
#[inline]
pub fn begin_row(out: &mut Vec<u8>, count: usize) {
    out.push(0);
    varint::write(out, count as u64);
}

#[inline(always)]
fn begin_cell(out: &mut Vec<u8>, id: usize, tag: u8) {
    if id < 0x80 {
        return out.extend_from_slice(&[id as u8, tag]);
    }
    begin_distant_cell(out, id, tag);
}

#[cold]
fn begin_distant_cell(out: &mut Vec<u8>, id: usize, tag: u8) {
    varint::write(out, id as u64);
    out.push(tag);
}

/// Appends the value of column `id`.
#[inline(always)]
pub fn write_cell(out: &mut Vec<u8>, id: usize, cell: Cell<'_>) {
    let (tag, bytes) = match cell {
        Cell::Null => return begin_cell(out, id, NULL),
        Cell::Bool(value) => {
            begin_cell(out, id, BOOL);
            return out.push(value.into());
        }
        Cell::Int(value) => {
            begin_cell(out, id, INT);
            return varint::write_signed(out, value);
        }
        Cell::Uint(value) => {
            begin_cell(out, id, UINT);
            return varint::write(out, value);
        }
        Cell::Double(value) => {
            begin_cell(out, id, DOUBLE);
            return out.extend_from_slice(&value.to_le_bytes());
        }
        Cell::String(bytes) => (STRING, bytes),
        Cell::Any(bytes) => (ANY, bytes),
        Cell::Composite(bytes) => (COMPOSITE, bytes),
    };
    begin_cell(out, id, tag);
    varint::write(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends a whole row.
pub fn write_row(out: &mut Vec<u8>, cells: &[Cell<'_>]) {
    begin_row(out, cells.len());
    for (id, &cell) in cells.iter().enumerate() {
        write_cell(out, id, cell);
    }
}

/// Starts a YSON value of column `id` whose length is not known yet. Pass the result to [`end_sized`].
pub fn begin_sized(out: &mut Vec<u8>, id: usize, composite: bool) -> usize {
    begin_cell(out, id, if composite { COMPOSITE } else { ANY });
    out.len()
}

/// Puts the length before the bytes written since `start`.
pub fn end_sized(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    varint::write(out, (end - start) as u64);
    let length_bytes = out.len() - end;
    out[start..].rotate_right(length_bytes);
}
