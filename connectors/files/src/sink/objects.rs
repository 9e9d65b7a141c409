//! Parts in a bucket, exactly once.
//!
//! Rows wait in the data folder until a part is due, so nothing is lost with the machine. A part is put
//! under a hidden key, and copied to its own once a checkpoint that has it is kept. The hidden one goes
//! when a checkpoint without it is.

use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::time::SystemTime;

use flow_connector_api::objects::{Objects, Waiting};
use flow_connector_api::{ConnectorContext, Gathering, Override, Sink, SinkBatch, SinkConnector};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::time::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::{Ledger, Part, PartId};
use super::part_format::PartFormat;
use super::rolling::Roll;
use super::template::{Day, Template, day_of};

/// A part is made in memory.
const MOST_PART_BYTES: u64 = 64 << 20;

pub struct ObjectOutput {
    /// The whole bucket.
    pub objects: Arc<dyn Objects>,
    pub template: Template,
    pub format: PartFormat,
    pub roll: Roll,
    pub resync: Override,
}

pub struct ObjectSink {
    output: ObjectOutput,
    objects: Waiting,
    /// The folder of the hidden keys.
    hidden: String,
    ledger: Ledger,
    /// The parts that are in their places, and still have a hidden key.
    shown: BTreeMap<PartId, Part>,
    schema: Arc<Schema>,
    open: BTreeMap<Day, Vec<u8>>,
}

impl SinkConnector for ObjectOutput {
    type Sink = ObjectSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<ObjectSink> {
        let url = format!("{}/{}", self.objects, self.template.whole().display());
        let mut ledger = Ledger::from_bytes(checkpoint.unwrap_or_default())?.unwrap_or_default();
        if ledger.output != url {
            ledger.check_finished()?;
        }
        let prefix = self.template.prefix().to_string_lossy().into_owned();
        let objects = Waiting::open(Arc::clone(&self.objects), context)?;
        let present = objects.list(prefix.trim_end_matches('/'), "").at(|| &url)?;
        let numbers = present
            .iter()
            .filter_map(|object| Some((self.template.number_in(&object.key)?, &object.key)));
        if let Some((number, key)) =
            numbers.max().filter(|&(number, _)| number >= ledger.next_number)
        {
            let problem = format!(
                "{objects}/{key} exists, and this data folder did not write it; move the earlier parts away, or name a new output"
            );
            self.resync.allow(&problem, "write on after them, which may repeat rows")?;
            ledger.next_number = number + 1;
        }
        let hidden = format!(
            "{prefix}_flow/{}-{:08x}",
            context.folder_id(),
            xxh3_64(context.name().as_bytes()) as u32
        );
        ledger.output = url;
        ledger.name.clear();
        let sink = ObjectSink {
            output: self,
            objects,
            hidden,
            ledger,
            shown: BTreeMap::new(),
            schema: Arc::default(),
            open: BTreeMap::new(),
        };
        sink.remove_strays(present.into_iter().map(|object| object.key))?;
        Ok(sink)
    }
}

impl ObjectSink {
    fn hidden_key(&self, id: PartId, part: &Part) -> String {
        format!("{}/{:020}-{id:016x}", self.hidden, part.number.unwrap_or_default())
    }

    /// Those with later numbers may be of a copy that has taken over from this one.
    fn remove_strays(&self, keys: impl Iterator<Item = String>) -> Result {
        let end = format!("{}/{:020}", self.hidden, self.ledger.next_number);
        let is_needed = |key: &String| {
            self.ledger.parts.iter().any(|(&id, part)| self.hidden_key(id, part) == *key)
        };
        self.objects.delete(&Vec::from_iter(
            keys.filter(|key| key.starts_with(&self.hidden) && *key < end && !is_needed(key)),
        ))
    }

    fn upload(&mut self, day: Day, mut bytes: Vec<u8>) -> Result {
        if self.output.format.needs_converting() {
            let mut staged = tempfile::tempfile()?;
            staged.write_all(&std::mem::take(&mut bytes))?;
            staged.rewind()?;
            let mut finished = tempfile::tempfile()?;
            self.output.format.convert(staged, &finished)?;
            finished.rewind()?;
            finished.read_to_end(&mut bytes)?;
        }
        let id = fastrand::u64(..);
        let part = Part { day, length: bytes.len() as u64, number: Some(self.ledger.next_number) };
        self.objects.put(&self.hidden_key(id, &part), &bytes)?;
        self.ledger.parts.insert(id, part);
        self.ledger.next_number += 1;
        Ok(())
    }
}

impl Sink for ObjectSink {
    fn wants_event_times(&self) -> bool {
        self.output.template.has_date()
    }

    fn gathering(&self) -> Gathering {
        Gathering { age: self.output.roll.age, bytes: self.output.roll.size }
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if rows.schema != self.schema {
            self.end_epoch()?;
            self.schema = Arc::clone(&rows.schema);
        }
        let format = self.output.format;
        format.check(rows)?;
        let header = format.header(&rows.schema)?;
        let now = Timestamp::from(SystemTime::now());
        for (index, row) in rows.encoded().enumerate() {
            let time = rows.event_times().and_then(|times| times.get(index)).unwrap_or(&now);
            let day = if self.wants_event_times() { day_of(*time) } else { 0 };
            let part = self.open.entry(day).or_insert_with(|| header.clone());
            format.stage(&rows.schema, row?, part)?;
            if part.len() as u64 >= self.output.roll.size.min(MOST_PART_BYTES) {
                let whole = self.open.remove(&day).unwrap_or_default();
                self.upload(day, whole)?;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        std::mem::take(&mut self.open)
            .into_iter()
            .try_for_each(|(day, bytes)| self.upload(day, bytes))
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.ledger.to_bytes()
    }

    fn committed(&mut self, checkpoint: &[u8]) -> Result {
        let kept = Ledger::from_bytes(checkpoint)?.unwrap_or_default().parts;
        let spent = Vec::from_iter(self.shown.extract_if(.., |id, _| !kept.contains_key(id)));
        self.objects
            .delete(&Vec::from_iter(spent.iter().map(|(id, part)| self.hidden_key(*id, part))))?;
        let mut due =
            Vec::from_iter(kept.into_iter().filter(|(id, _)| self.ledger.parts.contains_key(id)));
        due.sort_by_key(|(_, part)| part.number);
        for (id, part) in due {
            let key = self.output.template.path(part.number.unwrap_or_default(), part.day);
            self.objects.copy(&self.hidden_key(id, &part), &key.to_string_lossy())?;
            self.shown.extend(self.ledger.parts.remove_entry(&id));
        }
        Ok(())
    }

    /// Each call has waited out whatever could pass.
    fn retry_policy(&self) -> Result<RetryPolicy> {
        Ok(RetryPolicy::no_retry())
    }

    fn describe(&self) -> String {
        self.ledger.output.clone()
    }
}
