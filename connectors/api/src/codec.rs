//! The built-in formats, for connectors that move bytes.

use std::sync::Arc;

use flow_core::schema::{ReadableRow, Schema};
use flow_core::table::Table;
use flow_formats::{ChangeColumns, ColumnParser, Dialect, FileFormat, RowParser, RowWriter};

use super::format::{Decoded, Format, Records};

/// A [`Format`] that is cheap to clone, as raw rows name it.
#[derive(Clone)]
pub struct Decoder(Arc<dyn Format>);

impl Decoder {
    /// One for a format of your own.
    pub fn new(format: impl Format) -> Self {
        Self(Arc::new(format))
    }

    /// A row is one JSON object, read by the rules for files.
    pub fn json() -> Self {
        Self::new(Dialect::JsonMessage)
    }

    /// A row is one YSON map, read by the rules for files.
    pub fn yson() -> Self {
        Self::new(Dialect::Yson)
    }

    /// Its format, for one of your own that wraps it.
    pub fn format(&self) -> &dyn Format {
        &*self.0
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F: Format> From<Arc<F>> for Decoder {
    fn from(format: Arc<F>) -> Self {
        Self(format)
    }
}

impl Format for Dialect {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let columns = records.columns();
        if let Some(table) =
            ChangeColumns::of(columns).filter(|_| self.is_json() || records.only_column().is_none())
        {
            let mut parser = table.parser();
            return records.map_encoded(|record, out| parser.parse(self, record, out));
        }
        let Some(only) = records.only_column() else {
            let mut parser = RowParser::new(columns);
            return records.map_encoded(|record, out| parser.parse(self, record, out));
        };
        let alone = Schema::from_iter([columns.columns[only].clone()]);
        let mut parser = ColumnParser::new(columns, only, &alone);
        records.map_encoded(|record, out| parser.parse(self, record, out))
    }

    fn header(&self) -> Option<&[u8]> {
        if let Self::Delimited(header) = self { Some(&header.text) } else { None }
    }
}

/// Records that are rows already, as `flow-core` encodes them.
pub struct Encoded {
    /// Whether whoever made them has checked them against the columns.
    pub is_checked: bool,
}

impl Format for Encoded {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let columns = records.columns();
        let table = Table::of_rows(columns);
        records.map_encoded(|row, out| {
            match &table {
                _ if self.is_checked => {}
                Some(table) => table.check_edit(row)?,
                None => columns.check_row(row)?,
            }
            out.extend_from_slice(row);
            Ok(())
        })
    }

    fn shown(&self, row: &[u8], columns: &Schema) -> Vec<u8> {
        ReadableRow(columns, row).to_string().into()
    }
}

/// How [`SinkBatch::encode`](super::SinkBatch::encode) writes a row.
#[derive(Clone)]
pub struct Encoder(#[doc(hidden)] pub RowWriter);

impl Encoder {
    /// One JSON object, and a line break.
    pub fn json() -> Self {
        Self(RowWriter { format: FileFormat::JsonLines, escape_formulas: false })
    }

    /// One YSON map as text, then `;` and a line break.
    pub fn yson() -> Self {
        Self(RowWriter { format: FileFormat::Yson, escape_formulas: false })
    }

    /// A row with nothing after it.
    #[doc(hidden)]
    pub fn message(
        &self,
        schema: &flow_core::schema::Schema,
        row: &[u8],
    ) -> flow_core::Result<Vec<u8>> {
        let mut text = Vec::with_capacity(2 * row.len() + 32);
        self.0.write(schema, row, &mut text)?;
        while text.pop_if(|last| matches!(last, b'\n' | b';')).is_some() {}
        Ok(text)
    }
}
