//! The values of a shard that stay decoded beyond their batch.
//!
//! State need not be `Clone`, so the one way to undo is to go back to a key's last encoding, and to
//! handle its inputs since then again. A handler might then leave a state that disagrees with what it
//! has emitted. So a key is encoded after a batch in which it emits or sets a timer, unless no handler
//! can change its state. It is also encoded once those inputs outweigh its value, and at a commit. A
//! small value is outweighed at once, and is not kept here.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flow_core::error::Place;
use flow_core::job::{Decoded, Job};
use flow_core::seam::{Batch, Effects, Failure, Input, MessageId};
use flow_core::{Result, bail};

use super::backend::ShardBackend;
use crate::messages::{Header, Key, Messages};
use crate::state::Cache;

/// A smaller value is encoded for each batch.
pub const LARGE_BYTES: usize = 1 << 10;
/// How much one computation keeps decoded, by encoded size. A shard may always keep one key.
const MOST_BYTES: usize = 32 << 20;
/// How far the collections of those keys may take that. All shards share it, as a hot key is in one.
const MOST_BYTES_WITH_PAGES: usize = 96 << 20;

/// The cache has the last encoding of each.
pub struct DecodedKeys {
    keys: foldhash::HashMap<Key, DecodedKey>,
    /// Those that this round has handled.
    touched: Vec<Key>,
    bytes: usize,
    most_bytes: usize,
    /// The sum of `bytes` over the computation's shards.
    all_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct DecodedKey {
    /// `None` if a failed or undone batch has left it unusable.
    decoded: Option<Decoded>,
    /// The batches since it was last encoded in a round that has been kept.
    journal: Vec<Handled>,
    /// How many of those are of such rounds, and how many this round has encoded.
    kept: usize,
    encoded: usize,
    journal_bytes: usize,
    /// The encoded size of its values, and of the pages that are decoded.
    value_bytes: usize,
    page_bytes: usize,
    /// Since the last commit. After a failure it is encoded each time, so that the next is cheap.
    is_used: bool,
    has_failed: bool,
}

/// The inputs of a batch that may be handled again.
struct Handled {
    streams: Vec<u32>,
    messages: Messages,
    watermarks: Vec<u64>,
    now: u64,
}

/// Whether handling a batch again is sure to leave a state that agrees with these effects of it.
fn is_repeatable(job: &Job, effects: &Effects) -> bool {
    job.is_state_deterministic()
        || effects.messages.is_empty() && effects.timers.is_empty() && effects.late.is_empty()
}

impl DecodedKeys {
    /// One for each of a computation's shards.
    pub fn for_shards(shards: usize) -> Vec<Self> {
        let all_bytes = Arc::default();
        Vec::from_iter((0..shards).map(|_| Self {
            keys: Default::default(),
            touched: Vec::new(),
            bytes: 0,
            most_bytes: MOST_BYTES / shards,
            all_bytes: Arc::clone(&all_bytes),
        }))
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.all_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.all_bytes.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Ordering::Relaxed);
    }

    /// Whether any key of the cache may be admitted, or has been.
    pub fn may_admit(&self, cache: &Cache) -> bool {
        !self.keys.is_empty() || cache.may_have_large(LARGE_BYTES)
    }

    /// Whether a key is kept decoded, from now on if not yet.
    #[inline]
    pub fn admit(&mut self, cache: &Cache, entry: u32) -> bool {
        let key = cache.key(entry);
        if self.keys.contains_key(key) {
            return true;
        }
        let is_admitted = cache.is_large(entry, LARGE_BYTES)
            && cache.is_hot(entry)
            && self.bytes < self.most_bytes;
        if is_admitted {
            let value_bytes = cache.weight(entry);
            self.set_bytes(self.bytes + value_bytes);
            self.keys
                .insert(Key::from_slice(key), DecodedKey { value_bytes, ..Default::default() });
        }
        is_admitted
    }

    /// Handles a batch of one admitted key. The outer error is no fault of the batch.
    pub fn process(
        &mut self,
        job: &Job,
        batch: &Batch<'_>,
        backend: ShardBackend<'_>,
    ) -> Result<Result<Effects, Failure>> {
        let key = self.keys.get_mut(batch.keys[0]).ok_or("the key is not kept decoded")?;
        self.touched.push(Key::from_slice(batch.keys[0]));
        key.is_used = true;
        let before = key.size();
        let of_others = self.all_bytes.load(Ordering::Relaxed).saturating_sub(before);
        let outcome =
            key.process(job, batch, backend, MOST_BYTES_WITH_PAGES.saturating_sub(of_others));
        let after = key.size();
        self.set_bytes((self.bytes + after).saturating_sub(before));
        outcome
    }

    pub fn keep_round(&mut self) {
        for key in self.touched.drain(..) {
            let Some(key) = self.keys.get_mut(&key) else { continue };
            key.journal.drain(..std::mem::take(&mut key.encoded));
            key.kept = key.journal.len();
        }
    }

    /// The cache must undo the round too.
    pub fn undo_round(&mut self) {
        for key in self.touched.drain(..) {
            let Some(key) = self.keys.get_mut(&key) else { continue };
            key.journal.truncate(key.kept);
            key.encoded = 0;
            key.decoded = None;
        }
    }

    /// The keys that are ahead of their encoding.
    pub fn unencoded(&self) -> Vec<Key> {
        let ahead = self.keys.iter().filter(|(_, key)| !key.journal.is_empty());
        ahead.map(|(key, _)| key.clone()).collect()
    }

    /// The changes of such a key, between rounds.
    pub fn encode(&mut self, job: &Job, key: &[u8], backend: ShardBackend<'_>) -> Result<Effects> {
        let own = self.keys.get_mut(key).ok_or("the key is not kept decoded")?;
        let mut decoded = own.take_decoded(job, key, backend)?;
        let changes = own.encode(job, &batch_of(key, None, backend), &mut decoded).at(|| {
            format!("computation `{}`, key {}", job.contract().id, job.contract().show_key(key))
        })?;
        own.decoded = Some(decoded);
        own.journal.clear();
        own.kept = 0;
        own.encoded = 0;
        Ok(changes)
    }

    /// Lets go of the keys that have had no input for an epoch, or have become small. All must have
    /// been encoded.
    pub fn committed(&mut self) {
        self.keys.retain(|_, key| {
            key.has_failed = false;
            std::mem::take(&mut key.is_used) && key.size() >= LARGE_BYTES
        });
        self.set_bytes(self.keys.values().map(DecodedKey::size).sum());
    }
}

impl DecodedKey {
    fn size(&self) -> usize {
        self.value_bytes + self.page_bytes
    }

    /// If its size passes `room`, it lets go of its pages.
    fn process(
        &mut self,
        job: &Job,
        batch: &Batch<'_>,
        backend: ShardBackend<'_>,
        room: usize,
    ) -> Result<Result<Effects, Failure>> {
        let mut decoded = self.take_decoded(job, batch.keys[0], backend)?;
        let mut effects = match job.process_decoded(batch, &mut decoded) {
            Ok(effects) if effects.unhandled.is_none() => effects,
            cut_short => {
                self.has_failed |= cut_short.is_err();
                return Ok(cut_short);
            }
        };
        self.page_bytes += backend.read_bytes.swap(0, Ordering::Relaxed);
        let inputs = batch.inputs.iter();
        self.journal_bytes +=
            inputs.map(|it| it.payload.len() + size_of::<Header>()).sum::<usize>();

        let is_too_large = self.page_bytes > 0 && self.size() > room;
        let is_outweighed = self.journal_bytes > self.size();
        if !is_repeatable(job, &effects) || is_outweighed || is_too_large || self.has_failed {
            match self.encode(job, batch, &mut decoded) {
                Ok(changes) => effects.append(changes),
                Err(error) => {
                    self.has_failed = true;
                    return Ok(Err(Failure { input: None, error }));
                }
            }
        } else {
            self.journal.push(Handled::of(batch));
        }
        if is_too_large {
            self.page_bytes = 0;
        } else {
            self.decoded = Some(decoded);
        }
        Ok(Ok(effects))
    }

    fn encode(&mut self, job: &Job, batch: &Batch<'_>, decoded: &mut Decoded) -> Result<Effects> {
        let changes = job.encode_decoded(batch, decoded)?;
        let length =
            |value: &Option<std::ops::Range<usize>>| value.as_ref().map_or(0, |it| it.len());
        for change in &changes.states {
            let old = batch.state.value(change.state as usize, 0).map_or(0, <[u8]>::len);
            self.value_bytes = (self.value_bytes + length(&change.value)).saturating_sub(old);
        }
        for page in &changes.pages {
            let old = page.old_length.unwrap_or(0);
            self.page_bytes = (self.page_bytes + length(&page.value)).saturating_sub(old);
        }
        self.encoded = self.journal.len();
        self.journal_bytes = 0;
        Ok(changes)
    }

    fn take_decoded(
        &mut self,
        job: &Job,
        key: &[u8],
        backend: ShardBackend<'_>,
    ) -> Result<Decoded> {
        if let Some(decoded) = self.decoded.take() {
            return Ok(decoded);
        }
        self.page_bytes = 0;
        let mut decoded = Decoded::default();
        for handled in &self.journal[self.encoded..] {
            let effects = job.process_decoded(&batch_of(key, Some(handled), backend), &mut decoded);
            if !effects.is_ok_and(|effects| is_repeatable(job, &effects)) {
                bail!(
                    "its last messages were handled again to undo a round, with another result; the work since the last commit is not kept, so run it again"
                );
            }
        }
        Ok(decoded)
    }
}

impl Handled {
    fn of(batch: &Batch<'_>) -> Self {
        let bytes = batch.inputs.iter().map(|input| input.payload.len()).sum();
        let mut messages = Messages::with_capacity(batch.inputs.len(), bytes);
        for &Input { id, event_time, trigger, payload, .. } in &batch.inputs {
            let id = if let MessageId::Number(id) = id { id } else { Default::default() };
            messages.push(payload, Header { id, event_time, trigger, ..Header::default() });
        }
        Self {
            streams: batch.inputs.iter().map(|input| input.stream).collect(),
            messages,
            watermarks: batch.watermarks.to_vec(),
            now: batch.now,
        }
    }

    fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        self.streams.iter().zip(self.messages.iter()).map(|(&stream, (payload, header))| Input {
            stream,
            key: 0,
            id: MessageId::Number(header.id),
            event_time: header.event_time,
            system_time: self.now,
            trigger: header.trigger,
            payload,
        })
    }
}

/// A batch of one key, with the inputs that were `handled`, if any.
fn batch_of<'b>(
    key: &'b [u8],
    handled: Option<&'b Handled>,
    backend: ShardBackend<'b>,
) -> Batch<'b> {
    Batch {
        keys: vec![key],
        inputs: handled.into_iter().flat_map(Handled::inputs).collect(),
        state: Box::new(backend),
        watermarks: handled.map_or(&[], |handled| &handled.watermarks),
        now: handled.map_or(0, |handled| handled.now),
        budget: None,
        busy: None,
        skips_failures: false,
        limit: None,
    }
}
