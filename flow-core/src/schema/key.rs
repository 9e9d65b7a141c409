//! Making one row from another: keys from payloads, and rows of another schema.

use smallvec::SmallVec;

use super::Schema;
use crate::row::{Cell, Cells, begin_row, farm_hash, write_cell, write_row};
use crate::{Result, bail};

/// Picks columns by name. Extra ones are dropped and missing ones become null.
#[derive(Clone, Debug)]
pub struct Projection {
    positions: Vec<Option<usize>>,
    /// The rows are already the same, as when a message is nothing but its key.
    is_identity: bool,
}

impl Projection {
    /// Resolves the names once.
    pub fn new(from: &Schema, to: &Schema) -> Self {
        let positions = Vec::from_iter(to.columns.iter().map(|column| from.position(&column.name)));
        let is_identity = positions.iter().copied().eq((0..from.columns.len()).map(Some));
        Self { positions, is_identity }
    }

    /// Whether [`apply`](Self::apply) would only copy the row.
    #[inline]
    pub fn is_identity(&self) -> bool {
        self.is_identity
    }

    /// Appends the projected row.
    #[inline]
    pub fn apply(&self, row: &[u8], out: &mut Vec<u8>) -> Result {
        if self.is_identity {
            out.extend_from_slice(row);
            return Ok(());
        }

        begin_row(out, self.positions.len());
        let mut cells = Cells::new(row)?;
        let mut next = 0;
        for (id, position) in self.positions.iter().enumerate() {
            let mut cell = Cell::Null;
            if let Some(position) = *position {
                if position < next {
                    cells = Cells::new(row)?;
                    next = 0;
                }
                while next <= position {
                    cell = cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell);
                    next += 1;
                }
            }
            write_cell(out, id, cell);
        }
        Ok(())
    }
}

/// Completes the plain columns of a key with its computed ones, as a worker does.
pub struct KeyHasher(Vec<Part>);

enum Part {
    Plain(usize),
    Constant(u64),
    Hash { of: Vec<usize>, factor: u64 },
}

impl KeyHasher {
    /// Understands `farm_hash(a, b)`, optionally times a constant, and a constant alone.
    pub fn new(key: &Schema) -> Result<Self> {
        let plain = key.plain();
        let parse = |expression: &str| {
            if let Ok(constant) = expression.trim().trim_end_matches('u').parse() {
                return Some(Part::Constant(constant));
            }
            let call =
                expression.trim().strip_prefix("farm_hash")?.trim_start().strip_prefix('(')?;
            let (names, tail) = call.rsplit_once(')')?;
            let of =
                names.split(',').map(|name| plain.position(name.trim().trim_matches(['[', ']'])));
            let factor = match tail.trim() {
                "" => 1,
                tail => tail.strip_prefix('*')?.trim().trim_end_matches('u').parse().ok()?,
            };
            Some(Part::Hash { of: of.collect::<Option<_>>()?, factor })
        };
        let mut parts = Vec::new();
        let mut next_plain = 0..;
        for column in &key.columns {
            match &column.expression {
                None => parts.extend(next_plain.next().map(Part::Plain)),
                Some(expression) => match parse(expression) {
                    Some(part) => parts.push(part),
                    None => bail!("cannot compute `{expression}` here; use `farm_hash(columns)`"),
                },
            }
        }
        Ok(Self(parts))
    }

    /// Appends the whole key for the row of plain columns.
    pub fn apply(&self, plain: &[u8], out: &mut Vec<u8>) -> Result {
        let mut cells = SmallVec::<[Cell<'_>; 4]>::new();
        for part in &self.0 {
            cells.push(match part {
                Part::Plain(position) => Cells::at(plain, *position)?,
                Part::Constant(constant) => Cell::Uint(*constant),
                Part::Hash { of, factor } => {
                    let of = of.iter().map(|&position| Cells::at(plain, position));
                    Cell::Uint(
                        farm_hash(&of.collect::<Result<SmallVec<[_; 4]>>>()?)?
                            .wrapping_mul(*factor),
                    )
                }
            });
        }
        write_row(out, &cells);
        Ok(())
    }
}
