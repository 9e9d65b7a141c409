//! The columns that a file's records are read as, which its path may leave fewer.

use std::sync::Arc;

use flow_connector_api::{Decoded, Decoder, Format, Records};
use flow_core::schema::Schema;
use flow_formats::PathColumns;

pub struct Columns {
    pub in_file: Arc<Schema>,
    of_path: Option<Arc<PathColumns>>,
}

impl Columns {
    /// `name` is the file's, as messages give it.
    pub fn new(name: &str, schema: &Arc<Schema>) -> Self {
        let of_path = PathColumns::of(name, schema).map(Arc::new);
        Self { in_file: Arc::clone(of_path.as_ref().map_or(schema, |path| &path.in_file)), of_path }
    }

    /// What gives whole rows, for records that `inner` reads.
    pub fn decoder(&self, inner: Decoder) -> Decoder {
        match &self.of_path {
            Some(path) => Decoder::new(WithPath { inner, path: Arc::clone(path) }),
            None => inner,
        }
    }
}

struct WithPath {
    inner: Decoder,
    path: Arc<PathColumns>,
}

impl Format for WithPath {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let Self { inner, path } = self;
        let is_in_file = |&only: &usize| !path.fills(&records.columns().columns[only].name);
        let only = records.only_column().filter(is_in_file);
        let decoded = inner.format().decode(records.with_columns(&path.in_file, only));
        if only.is_some() { decoded } else { decoded.map(|row, out| path.fill(row, out)) }
    }

    fn header(&self) -> Option<&[u8]> {
        self.inner.format().header()
    }

    fn shown(&self, record: &[u8], _: &Schema) -> Vec<u8> {
        self.inner.format().shown(record, &self.path.in_file)
    }
}
