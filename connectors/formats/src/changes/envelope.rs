//! What a JSON record says of a table's row, before any value is read.

use flow_core::schema::Schema;
use flow_core::{Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

/// The keys that mean something here. A table's own column of such a name means nothing.
#[derive(Default, Deserialize)]
struct Keys<'r> {
    #[serde(borrow)]
    op: Option<&'r RawValue>,
    before: Option<&'r RawValue>,
    after: Option<&'r RawValue>,
    source: Option<&'r RawValue>,
    schema: Option<&'r RawValue>,
    payload: Option<&'r RawValue>,
    /// Debezium's `ExtractNewRecordState` marks a delete so.
    #[serde(rename = "__deleted")]
    deleted: Option<&'r RawValue>,
}

/// A record, with its rows still as JSON.
pub(super) struct Envelope<'r> {
    pub action: Action<'r>,
    /// Kafka Connect's description of the values.
    pub schema: Option<&'r RawValue>,
    /// Debezium's own record of where it is from.
    pub source: Option<&'r RawValue>,
    has_op: bool,
}

pub(super) enum Action<'r> {
    Upsert { before: Option<&'r [u8]>, after: &'r [u8] },
    Delete(&'r [u8]),
    Truncate,
    Nothing,
}

fn bytes(json: &RawValue) -> &[u8] {
    json.get().as_bytes()
}

/// Whether a record is a change, and not a plain row, of a table with these columns.
pub fn is_envelope(record: &[u8], columns: &Schema) -> bool {
    Envelope::read(record, columns).map_or(true, |envelope| envelope.has_op)
}

impl<'r> Envelope<'r> {
    /// Whatever is no envelope is a plain row, and is left to fail as one.
    pub fn read(record: &'r [u8], columns: &Schema) -> Result<Self> {
        let plain = |action| Self { action, schema: None, source: None, has_op: false };
        if matches!(record.trim_ascii(), b"null" | br#"{"schema":null,"payload":null}"#) {
            // The tombstone that follows a delete, as a dump of a topic has it.
            return Ok(plain(Action::Nothing));
        }
        let is_object = record.trim_ascii_start().starts_with(b"{");
        let keys: Keys<'r> =
            is_object.then(|| serde_json::from_slice(record).ok()).flatten().unwrap_or_default();
        let is_ours = |name: &str| columns.column(name).is_none();
        if let Some(payload) = keys.payload.filter(|payload| bytes(payload).starts_with(b"{"))
            && (keys.schema.is_some() && is_ours("schema")
                || is_ours("payload") && has_only_wrapping(record))
        {
            return Ok(Self { schema: keys.schema, ..Self::unwrapped(bytes(payload), columns)? });
        }
        Self::of_keys(record, &keys, columns)
    }

    fn unwrapped(payload: &'r [u8], columns: &Schema) -> Result<Self> {
        Self::of_keys(payload, &serde_json::from_slice(payload).unwrap_or_default(), columns)
    }

    fn of_keys(record: &'r [u8], keys: &Keys<'r>, columns: &Schema) -> Result<Self> {
        let is_ours = |name: &str| columns.column(name).is_none();
        let parts = [("before", keys.before), ("after", keys.after), ("source", keys.source)];
        let has_parts = parts.iter().any(|(name, part)| {
            part.is_some_and(|it| bytes(it).starts_with(b"{")) && is_ours(name)
        });
        let Some(op) = keys.op.filter(|_| has_parts || is_ours("op") && has_only_wrapping(record))
        else {
            let is_deleted =
                keys.deleted.is_some_and(|flag| flag.get().trim_matches('"') == "true");
            let action = if is_deleted {
                Action::Delete(record)
            } else {
                Action::Upsert { before: None, after: record }
            };
            return Ok(Self { action, schema: None, source: None, has_op: false });
        };
        let before = keys.before.map(bytes);
        let action = match (
            op.get().trim_matches('"').to_ascii_lowercase().as_str(),
            before,
            keys.after.map(bytes),
        ) {
            ("r" | "c" | "u" | "i" | "insert" | "update", before, Some(after)) => {
                Action::Upsert { before, after }
            }
            ("r" | "c" | "u" | "i" | "insert" | "update", _, None) => {
                bail!("the change has no row `after`; supply it")
            }
            ("d" | "delete", Some(before), _) => Action::Delete(before),
            ("d" | "delete", None, _) => {
                bail!("the delete has no row `before`; supply at least its primary key")
            }
            ("t" | "truncate", ..) => Action::Truncate,
            ("m", ..) => Action::Nothing,
            (other, ..) => bail!("`op` cannot be `{other}`; it is `c`, `u`, `d`, `r` or `t`"),
        };
        Ok(Self { action, schema: None, source: keys.source, has_op: true })
    }

    /// When the database made the change, in Unix seconds; 0 if it does not say.
    pub fn time(&self) -> u64 {
        #[derive(Deserialize)]
        struct Source {
            ts_ms: u64,
        }

        let source =
            self.source.and_then(|source| serde_json::from_str::<Source>(source.get()).ok());
        source.map_or(0, |source| source.ts_ms / 1000)
    }

    /// Whether its schema describes an envelope, and not a row.
    pub fn has_op(&self) -> bool {
        self.has_op
    }
}

/// Whether an object has no key that could be a row's.
#[cold]
fn has_only_wrapping(record: &[u8]) -> bool {
    const WRAPPING: [&str; 6] = ["op", "before", "after", "schema", "payload", "ts_ms"];
    let entries =
        serde_json::from_slice::<std::collections::BTreeMap<String, serde::de::IgnoredAny>>(record);
    entries.is_ok_and(|entries| entries.keys().all(|key| WRAPPING.contains(&key.as_str())))
}
