//! A record whose key and value may be in a registry's framing.

use std::borrow::Cow;
use std::sync::Arc;

use flow_connector_api::ConnectorContext;
use flow_connector_api::server::await_in_run;
use flow_core::{ErrorKind, Result};
use flow_registry::{KEY_HEADER, Registry, Schemas, VALUE_HEADER, is_framed};
use rdkafka::message::{BorrowedMessage, Message};

use crate::native;

/// The schemas of a topic's keys and values.
pub struct Registered {
    pub keys: Schemas,
    pub values: Arc<Schemas>,
}

/// A record, with the ids of its schemas before its key and its value, wherever they were.
pub struct Parts<'r> {
    pub record: &'r BorrowedMessage<'r>,
    pub value: Option<Cow<'r, [u8]>>,
    /// Present if its key is in the framing, and is needed.
    pub framed_key: Option<Cow<'r, [u8]>>,
}

impl<'r> Parts<'r> {
    #[inline]
    pub fn plain(record: &'r BorrowedMessage<'r>) -> Self {
        Self { record, value: record.payload().map(Cow::Borrowed), framed_key: None }
    }
}

impl Registered {
    pub fn new(registry: &Registry, topic: &str, subject: Option<&str>) -> Self {
        let values = subject.map_or_else(|| format!("{topic}-value"), str::to_owned);
        Self {
            keys: Schemas::new(registry.clone(), format!("{topic}-key")),
            values: Arc::new(Schemas::new(registry.clone(), values)),
        }
    }

    /// Frames the parts, and waits for their schemas. The inner error makes the record a bad row.
    #[inline]
    pub fn fetch(
        &self,
        parts: &mut Parts<'_>,
        needs_key: bool,
        context: &ConnectorContext,
    ) -> Result<Result> {
        let headers = native::headers(parts.record);
        let id_in = |wanted: &str| {
            headers.iter().rfind(|(name, _)| name.to_bytes() == wanted.as_bytes())?.1
        };
        if let Some((id, value)) = id_in(VALUE_HEADER).zip(parts.value.as_mut()) {
            *value = [id, value].concat().into();
        }
        parts.framed_key =
            parts.record.key().filter(|_| needs_key).and_then(|key| match id_in(KEY_HEADER) {
                Some(id) => Some([id, key].concat().into()),
                None => is_framed(key).then_some(key.into()),
            });
        for (schemas, part) in [(&*self.values, &parts.value), (&self.keys, &parts.framed_key)] {
            let Some(part) = part else { continue };
            let fetched = schemas.fetch(part).or_else(|error| match error.kind() {
                ErrorKind::Permanent => Err(error),
                _ => await_in_run(context, || schemas.fetch(part)),
            })?;
            if fetched.is_err() {
                return Ok(fetched);
            }
        }
        Ok(Ok(()))
    }
}
