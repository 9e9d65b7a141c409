//! The built-in formats, for connectors that move bytes.

use std::sync::Arc;

use flow_formats::{Dialect, FileFormat, RowWriter};

/// How the engine reads a raw row: by the rules for files, on all threads.
#[derive(Clone)]
pub struct Decoder(pub(super) Arc<Dialect>);

impl Decoder {
    /// A row is one JSON object.
    pub fn json() -> Self {
        Self::of(Dialect::JsonMessage)
    }

    /// A row is one YSON map.
    pub fn yson() -> Self {
        Self::of(Dialect::Yson)
    }

    #[doc(hidden)]
    pub fn of(dialect: Dialect) -> Self {
        Self(Arc::new(dialect))
    }

    #[doc(hidden)]
    pub fn dialect(&self) -> &Dialect {
        &self.0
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
