//! One column of a record, at less cost than its row.

use flow_core::row::{Cell, Cells, begin_row};
use flow_core::schema::Schema;

use super::dialect::Dialect;
use super::parser::RowParser;

pub struct ColumnParser<'s> {
    column: usize,
    whole: RowParser<'s>,
    alone: RowParser<'s>,
    row: Vec<u8>,
}

impl<'s> ColumnParser<'s> {
    /// `alone` has only the column of `whole` with this index.
    pub fn new(whole: &'s Schema, column: usize, alone: &'s Schema) -> Self {
        let alone = RowParser::new(alone).stopping_early();
        Self { column, whole: RowParser::new(whole), alone, row: Vec::new() }
    }

    /// The cell that the record's row has. For a bad row it may be anything.
    #[inline]
    pub fn parse(&mut self, dialect: &Dialect, record: &[u8]) -> Option<Cell<'_>> {
        let Self { column, whole, alone, row } = self;
        row.clear();
        let position = match dialect {
            _ if dialect.is_json() && alone.parse_flat(record, row) => 0,
            Dialect::Delimited(header) => {
                begin_row(row, 1);
                whole.delimited(header, record, *column..*column + 1, row).ok()?;
                0
            }
            _ => {
                whole.parse(dialect, record, row).ok()?;
                *column
            }
        };
        Cells::at(row, position).ok()
    }
}
