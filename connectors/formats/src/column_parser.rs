//! One column of a record, at less cost than its row.

use flow_core::Result;
use flow_core::row::begin_row;
use flow_core::schema::Schema;

use super::dialect::Dialect;
use super::parser::RowParser;

pub struct ColumnParser<'s> {
    column: usize,
    whole: RowParser<'s>,
    alone: RowParser<'s>,
}

impl<'s> ColumnParser<'s> {
    /// `alone` has only the column of `whole` with this index.
    pub fn new(whole: &'s Schema, column: usize, alone: &'s Schema) -> Self {
        Self { column, whole: RowParser::new(whole), alone: RowParser::new(alone).stopping_early() }
    }

    /// Appends the record's row, or a row of only that cell. It may do so for a bad record too.
    #[inline]
    pub fn parse(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        let Self { column, whole, alone } = self;
        match dialect {
            _ if dialect.is_json() && alone.parse_flat(record, out) => Ok(()),
            Dialect::Delimited(header) => {
                begin_row(out, 1);
                whole.delimited(header, record, *column..*column + 1, out)
            }
            _ => whole.parse(dialect, record, out),
        }
    }
}
