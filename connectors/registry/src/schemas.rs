//! The schemas that a topic's records were written with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_connector_api::lock;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Error, ErrorKind, Result};
use flow_formats::avro::AvroSchema;

use crate::client::{Registry, SchemaKind, Source};
use crate::framing::SchemaId;
use crate::json_schema::JsonSchema;
use crate::protobuf::ProtoSchema;

/// For how long an id that was of no use is not asked for again.
const UNUSABLE_TIME: Duration = Duration::from_secs(10);
const MOST_UNUSABLE: usize = 4096;

pub(crate) enum WriterSchema {
    Avro(AvroSchema),
    Protobuf(ProtoSchema),
    Json(JsonSchema),
}

pub struct Schemas {
    registry: Registry,
    /// Its latest version says what fields are called now, and has the defaults of new ones.
    subject: String,
    /// None is ever taken out.
    known: Mutex<HashMap<SchemaId, Arc<WriterSchema>>>,
    unusable: Mutex<HashMap<SchemaId, (Instant, String)>>,
}

impl WriterSchema {
    fn parse(Source { kind, text, imports }: &Source) -> Result<Self> {
        let texts = Vec::from_iter(imports.iter().map(|(_, text)| text.as_str()));
        Ok(match kind {
            SchemaKind::Avro => Self::Avro(AvroSchema::parse(text, &texts)?),
            SchemaKind::Protobuf => Self::Protobuf(ProtoSchema::parse(text, &texts)?),
            SchemaKind::Json => Self::Json(JsonSchema::parse(text, imports)?),
        })
    }

    fn resolve_against(&mut self, later: Self) {
        match (self, later) {
            (Self::Avro(own), Self::Avro(later)) => own.resolve_against(&Arc::new(later)),
            (Self::Protobuf(own), Self::Protobuf(later)) => own.resolve_against(&later),
            (Self::Json(own), Self::Json(later)) => own.resolve_against(&later),
            _ => {}
        }
    }
}

impl Schemas {
    pub fn new(registry: Registry, subject: String) -> Self {
        Self { registry, subject, known: Mutex::default(), unusable: Mutex::default() }
    }

    /// Those of the subject's latest version; `None` if there is no such subject.
    pub fn columns(&self) -> Result<Option<Schema>> {
        let columns = |source| match WriterSchema::parse(&source)? {
            WriterSchema::Avro(schema) => Ok(schema.columns()),
            WriterSchema::Protobuf(schema) => schema.columns(),
            WriterSchema::Json(schema) => Ok(schema.columns()),
        };
        self.registry
            .latest(&self.subject)?
            .map(columns)
            .transpose()
            .at(|| format!("subject `{}`", self.subject))
    }

    /// Fails if the registry cannot be reached, or refuses us.
    pub fn check(&self) -> Result {
        self.registry.latest(&self.subject).map(drop)
    }

    /// Gets the schema of a record, so that it can be decoded. The inner error makes it a bad row, and
    /// the outer one is the registry's.
    #[inline]
    pub fn fetch(&self, record: &[u8]) -> Result<Result> {
        match SchemaId::of(record) {
            Ok((id, _)) if !lock(&self.known).contains_key(&id) => self.fetch_new(id),
            known => Ok(known.map(drop)),
        }
    }

    #[cold]
    fn fetch_new(&self, id: SchemaId) -> Result<Result> {
        if let Some((_, cause)) =
            lock(&self.unusable).get(&id).filter(|(at, _)| at.elapsed() < UNUSABLE_TIME)
        {
            return Ok(Err(cause.as_str().into()));
        }
        let cause = match self.registry.by_id(id)?.map(|source| WriterSchema::parse(&source)) {
            None => {
                format!("the registry has no schema {id}; check that it is the producers' registry")
            }
            Some(Err(error)) => format!("its schema {id} cannot be read: {error}"),
            Some(Ok(mut schema)) => {
                if let Some(latest) = self.registry.latest(&self.subject)? {
                    let latest = WriterSchema::parse(&latest)
                        .map_err(|error| Error::new(ErrorKind::Permanent, error));
                    schema.resolve_against(
                        latest.at(|| format!("the latest schema of `{}`", self.subject))?,
                    );
                }
                lock(&self.known).insert(id, Arc::new(schema));
                return Ok(Ok(()));
            }
        };
        let mut unusable = lock(&self.unusable);
        if unusable.len() == MOST_UNUSABLE {
            unusable.clear();
        }
        unusable.insert(id, (Instant::now(), cause.clone()));
        Ok(Err(cause.into()))
    }

    pub(crate) fn get(&self, id: SchemaId) -> Result<Arc<WriterSchema>> {
        Ok(lock(&self.known)
            .get(&id)
            .cloned()
            .ok_or_else(|| format!("the schema {id} has not been fetched"))?)
    }
}
