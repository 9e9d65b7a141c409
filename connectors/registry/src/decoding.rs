//! Framed records to rows, once their schemas have been fetched.

use std::borrow::Cow;
use std::sync::Arc;

use flow_connector_api::{Decoded, Format, Records};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_formats::typed::{RowBinder, Value};
use flow_formats::{ChangeParser, Dialect, RowParser};

use crate::framing::SchemaId;
use crate::schemas::{Schemas, WriterSchema};

/// What one thread decodes with.
pub struct Decoding<'s> {
    binder: RowBinder<'s>,
    json: RowParser<'s>,
    /// Present if the rows are a table's.
    changes: Option<ChangeParser<'s>>,
    last: Option<(SchemaId, Arc<WriterSchema>)>,
    spare: Vec<Value<'static>>,
}

enum Body<'a> {
    Typed(Value<'a>),
    Json(Cow<'a, [u8]>),
}

impl WriterSchema {
    #[inline]
    fn decode<'a>(&'a self, body: &'a [u8], spare: Vec<Value<'a>>) -> Result<Body<'a>> {
        match self {
            Self::Avro(schema) => schema.decode(body, spare).map(Body::Typed),
            Self::Protobuf(schema) => schema.decode(body, spare).map(Body::Typed),
            Self::Json(schema) => Ok(Body::Json(schema.with_defaults(body))),
        }
    }

    /// JSON with what Kafka Connect says of its values, which a table's parser reads.
    fn described<'j>(&self, json: &'j [u8]) -> Cow<'j, [u8]> {
        if let Self::Json(schema) = self { schema.described(json) } else { json.into() }
    }
}

impl<'s> Decoding<'s> {
    pub fn new(columns: &'s Schema, changes: Option<ChangeParser<'s>>) -> Self {
        Self {
            binder: RowBinder::new(columns),
            json: RowParser::new(columns),
            changes,
            last: None,
            spare: Vec::new(),
        }
    }

    /// Appends a record's row, or its edit of a table.
    #[inline]
    pub fn write(&mut self, schemas: &Schemas, record: &[u8], out: &mut Vec<u8>) -> Result {
        let (id, body) = SchemaId::of(record)?;
        let (_, schema) = match &mut self.last {
            Some(last) if last.0 == id => last,
            other => other.insert((id, schemas.get(id)?)),
        };
        match (schema.decode(body, std::mem::take(&mut self.spare))?, &mut self.changes) {
            (Body::Typed(value), _) => {
                let written = self.binder.write(&value, out);
                self.spare = value.into_spare();
                written
            }
            (Body::Json(json), Some(changes)) => {
                changes.parse(&Dialect::JsonMessage, &schema.described(&json), out)
            }
            (Body::Json(json), None) => self.json.parse(&Dialect::JsonMessage, &json, out),
        }
    }

    /// Appends the delete of the row that has this key.
    pub fn write_delete(
        &mut self,
        schemas: &Schemas,
        key: &[u8],
        time: u64,
        out: &mut Vec<u8>,
    ) -> Result {
        let (id, body) = SchemaId::of(key)?;
        let schema = schemas.get(id)?;
        match (schema.decode(body, Vec::new())?, &mut self.changes) {
            (Body::Json(json), Some(changes)) if json.trim_ascii_start().starts_with(b"{") => {
                changes.parse_delete(&schema.described(&json), time, out)
            }
            (Body::Json(json), _) => {
                self.binder.write_delete(&Value::Bytes(&unquoted(&json)), time, out)
            }
            (Body::Typed(value), _) => self.binder.write_delete(&value, time, out),
        }
    }
}

fn unquoted(json: &[u8]) -> Vec<u8> {
    serde_json::from_slice::<String>(json).map_or_else(|_| json.to_vec(), String::into_bytes)
}

impl Schemas {
    pub fn json_of(&self, record: &[u8]) -> Result<Vec<u8>> {
        let (id, body) = SchemaId::of(record)?;
        match self.get(id)?.decode(body, Vec::new())? {
            Body::Typed(value) => Ok(serde_json::to_vec(&value)?),
            Body::Json(json) => Ok(json.into_owned()),
        }
    }

    /// A key as a column reads it: a single value as its text, and any other as JSON.
    pub fn text_of(&self, key: &[u8]) -> Result<Vec<u8>> {
        self.json_of(key).map(|json| unquoted(&json))
    }
}

/// For rows that are no table's.
impl Format for Schemas {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let mut decoding = Decoding::new(records.columns(), None);
        records.map_encoded(|record, out| decoding.write(self, record, out))
    }

    /// As JSON where it can be, which a replay reads.
    fn shown(&self, record: &[u8], _: &Schema) -> Vec<u8> {
        self.json_of(record).unwrap_or_else(|_| record.to_vec())
    }
}
