//! Rows as framed records, under a schema that follows from their columns.

use flow_connector_api::Encoder;
use flow_core::Result;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_formats::avro;

use crate::client::{Registry, SchemaKind, Source};
use crate::json_schema;
use crate::protobuf::{MessageWriter, ProtoSchema};

pub struct RecordWriter {
    pub columns: Schema,
    id: u32,
    encoding: Encoding,
}

enum Encoding {
    Avro,
    Protobuf(MessageWriter),
    Json,
}

impl SchemaKind {
    /// The schema's text. A record has the name, and the field numbers, that it has in `latest`.
    fn describe(
        self,
        name: &str,
        columns: &Schema,
        latest: Option<&Source>,
    ) -> Result<(String, Encoding)> {
        let latest = latest.filter(|latest| latest.kind == self);
        Ok(match self {
            Self::Avro => {
                let known = latest.and_then(|latest| avro_name(&latest.text));
                (avro::schema_json(known.as_deref().unwrap_or(name), columns)?, Encoding::Avro)
            }
            Self::Json => (json_schema::schema_json(name, columns), Encoding::Json),
            Self::Protobuf => {
                let parse = |latest: &Source| {
                    ProtoSchema::parse(
                        &latest.text,
                        &Vec::from_iter(latest.imports.iter().map(|(_, text)| text.as_str())),
                    )
                };
                let (text, writer) =
                    MessageWriter::new(name, columns, latest.map(parse).transpose()?.as_ref())?;
                (text, Encoding::Protobuf(writer))
            }
        })
    }

    /// Refuses columns that it cannot hold.
    pub fn check(self, columns: &Schema) -> Result {
        self.describe("Value", columns, None).map(drop)
    }
}

fn avro_name(schema: &str) -> Option<String> {
    let schema: serde_json::Value = serde_json::from_str(schema).ok()?;
    let name = schema["name"].as_str()?;
    let namespace = schema["namespace"]
        .as_str()
        .filter(|namespace| !namespace.is_empty() && !name.contains('.'));
    Some(namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}.{name}")))
}

impl RecordWriter {
    /// Looks the schema up under a subject, and if it `may_register`, registers one that is not there.
    pub fn new(
        registry: &Registry,
        subject: &str,
        kind: SchemaKind,
        columns: &Schema,
        may_register: bool,
    ) -> Result<Self> {
        let name = if subject.ends_with("-key") { "Key" } else { "Value" };
        let register = || -> Result<_> {
            let (text, encoding) =
                kind.describe(name, columns, registry.latest(subject)?.as_ref())?;
            Ok(Self {
                columns: columns.clone(),
                id: registry.id_of(subject, kind, &text, may_register)?,
                encoding,
            })
        };
        register().at(|| format!("subject `{subject}`"))
    }

    pub fn record(&self, row: &[u8]) -> Result<Vec<u8>> {
        let mut record = Vec::with_capacity(row.len() + 16);
        record.push(0);
        record.extend(self.id.to_be_bytes());
        match &self.encoding {
            Encoding::Avro => avro::encode_row(&self.columns, row, &mut record)?,
            Encoding::Protobuf(writer) => writer.encode_row(row, &mut record)?,
            Encoding::Json => record.extend(Encoder::json().message(&self.columns, row)?),
        }
        Ok(record)
    }
}
