//! Large hot values that stay decoded between rounds, and are encoded once per commit.
//!
//! Undoing a round needs the value as it was, and state need not be `Clone`. So the batches since
//! the last encoding are kept, and are handled again from that encoding if a round is undone. That
//! is sound only if nothing has been made of the first handling, so a value is encoded at the end
//! of any round in which its key emits.

use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::error::Place;
use flow_core::job::{Decoded, Job};
use flow_core::seam::{Batch, Effects, Failure, Input, MessageId, StateRows};
use flow_core::{Result, bail};

use crate::messages::{Header, Key, Messages};
use crate::state::{Cache, States};

/// A smaller value is encoded for each batch.
pub const LARGE_BYTES: usize = 64 << 10;
/// How much one computation keeps decoded, by encoded size. A shard may always keep one key.
const MOST_BYTES: usize = 32 << 20;

/// The decoded keys of one shard. The cache has their last encoding.
pub struct Residents {
    keys: foldhash::HashMap<Key, Resident>,
    bytes: usize,
    most_bytes: usize,
}

#[derive(Default)]
struct Resident {
    /// `None` if a failed or undone batch has left it unusable.
    decoded: Option<Decoded>,
    journal: Vec<Handled>,
    /// How much of the journal is from rounds that were kept.
    kept: usize,
    has_emitted: bool,
    bytes: usize,
}

/// A batch, and the timers that it set.
struct Handled {
    streams: Vec<u32>,
    messages: Messages,
    watermarks: Vec<u64>,
    now: u64,
    digest: u64,
}

fn digest(effects: &Effects) -> u64 {
    let mut hasher = DefaultHasher::new();
    effects.messages.len().hash(&mut hasher);
    for timer in &effects.timers {
        (timer.stream, timer.trigger, timer.settled.parent, timer.settled.event_time)
            .hash(&mut hasher);
    }
    hasher.finish()
}

impl Residents {
    pub fn one_of(shards: usize) -> Self {
        Self { keys: Default::default(), bytes: 0, most_bytes: MOST_BYTES / shards }
    }

    /// Whether a key is kept decoded, from now on if not yet.
    pub fn admit(&mut self, cache: &Cache, entry: u32) -> bool {
        let bytes = cache.weight(entry);
        if bytes < LARGE_BYTES {
            return false;
        }
        let key = cache.key(entry);
        if self.keys.contains_key(key) {
            return true;
        }
        let has_room = cache.is_hot(entry) && self.bytes < self.most_bytes;
        if has_room {
            self.bytes += bytes;
            self.keys.insert(Key::from_slice(key), Resident { bytes, ..Resident::default() });
        }
        has_room
    }

    /// Handles a batch of one admitted key. The outer error is no fault of the batch.
    pub fn process(&mut self, job: &Job, batch: &Batch<'_>) -> Result<Result<Effects, Failure>> {
        let key = batch.keys[0];
        let resident = self.keys.get_mut(key).ok_or("the key is not kept decoded")?;
        let stored = Vec::from_iter(batch.states.iter().map(|state| state.get(0)));
        let mut decoded = resident.take_decoded(job, key, &stored)?;
        let outcome = job.process_decoded(batch, &mut decoded);
        if let Ok(effects @ Effects { unhandled: None, .. }) = &outcome {
            resident.decoded = Some(decoded);
            resident.has_emitted |= !effects.messages.is_empty();
            resident.journal.push(Handled::of(batch, effects));
        }
        Ok(outcome)
    }

    /// The memory that the journals take.
    pub fn journal_bytes(&self) -> usize {
        let batches = self.keys.values().flat_map(|resident| &resident.journal);
        batches
            .map(|batch| batch.messages.bytes.len() + batch.messages.len() * size_of::<Header>())
            .sum()
    }

    pub fn undo_round(&mut self) {
        for resident in
            self.keys.values_mut().filter(|resident| resident.journal.len() > resident.kept)
        {
            resident.journal.truncate(resident.kept);
            resident.decoded = None;
            resident.has_emitted = false;
        }
    }

    /// Writes the values of the keys that have emitted, or with `is_commit` of all.
    pub fn encode(
        &mut self,
        job: &Job,
        node: usize,
        states: &mut States,
        is_commit: bool,
    ) -> Result {
        for (key, resident) in &mut self.keys {
            if resident.journal.is_empty() {
                // It has had no input for a whole epoch.
                resident.bytes *= usize::from(!is_commit);
            } else if resident.has_emitted || is_commit {
                let (cache, entry) = states.load(node, key)?;
                resident.encode(job, cache, entry).at(|| {
                    format!(
                        "computation `{}`, key {}",
                        job.contract().id,
                        job.contract().show_key(key)
                    )
                })?;
            }
            resident.kept = resident.journal.len();
        }
        self.keys.retain(|_, resident| resident.bytes >= LARGE_BYTES);
        self.bytes = self.keys.values().map(|resident| resident.bytes).sum();
        Ok(())
    }
}

impl Resident {
    /// `stored` has the last encoding, by state.
    fn take_decoded(&mut self, job: &Job, key: &[u8], stored: &[Option<&[u8]>]) -> Result<Decoded> {
        if let Some(decoded) = self.decoded.take() {
            return Ok(decoded);
        }
        let mut decoded = Decoded::default();
        for handled in &self.journal {
            let effects = job.process_decoded(&handled.batch(key, stored), &mut decoded);
            if effects.ok().is_none_or(|effects| digest(&effects) != handled.digest) {
                bail!(
                    "its last messages were handled again to undo a round, with another result; the work since the last commit is not kept, so run it again"
                );
            }
        }
        Ok(decoded)
    }

    fn encode(&mut self, job: &Job, cache: &mut Cache, entry: u32) -> Result {
        let stored =
            Vec::from_iter((0..job.contract().states.len()).map(|state| cache.value(entry, state)));
        let mut decoded = self.take_decoded(job, cache.key(entry), &stored)?;
        for (state, value) in job.encode_decoded(&mut decoded)? {
            cache.write(entry, state, value.as_deref());
        }
        *self = Self { decoded: Some(decoded), bytes: cache.weight(entry), ..Self::default() };
        Ok(())
    }
}

impl Handled {
    fn of(batch: &Batch<'_>, effects: &Effects) -> Self {
        let mut messages = Messages::with_capacity(batch.inputs.len(), 0);
        for &Input { id, event_time, trigger, payload, .. } in &batch.inputs {
            let id = if let MessageId::Number(id) = id { id } else { Default::default() };
            messages.push(payload, Header { id, event_time, trigger, ..Header::default() });
        }
        Self {
            streams: batch.inputs.iter().map(|input| input.stream).collect(),
            messages,
            watermarks: batch.watermarks.to_vec(),
            now: batch.now,
            digest: digest(effects),
        }
    }

    fn batch<'b>(&'b self, key: &'b [u8], stored: &[Option<&'b [u8]>]) -> Batch<'b> {
        let inputs = self.streams.iter().zip(self.messages.iter());
        let inputs = inputs.map(|(&stream, (payload, header))| Input {
            stream,
            key: 0,
            id: MessageId::Number(header.id),
            event_time: header.event_time,
            system_time: self.now,
            trigger: header.trigger,
            payload,
        });
        Batch {
            keys: vec![key],
            inputs: inputs.collect(),
            states: stored
                .iter()
                .map(|&value| StateRows { schema: None, values: vec![value] })
                .collect(),
            watermarks: &self.watermarks,
            now: self.now,
            budget: None,
            busy: None,
            skips_failures: false,
            limit: None,
        }
    }
}
