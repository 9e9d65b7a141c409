//! One thread's share of a node's inputs: cut into batches, processed, and applied.

use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use flow_core::Error;
use flow_core::job::Job;
use flow_core::seam::{Batch, Busy, DeliveryFailure, Failure, Input, MessageId};

use super::backend::{Item, ShardBackend};
use super::collector::Collector;
use super::decoded::DecodedKeys;
use super::limit::ShardLimit;
use super::recovery::{FailedBatch, Recovery};
use super::round::{Halt, Parent, Reject, Round};
use super::route::Routed;
use crate::ids::{Id, child_id, parse_id};
use crate::messages::Header;
use crate::plan::Node;
use crate::processor::Processor;
use crate::state::{Cache, Guess, Stored};

/// A cluster's defaults, for code that can tell where batches end.
const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 10 << 20;

/// The key of an item that has no entry yet, as the store must be asked.
struct Unread<'a> {
    key: &'a [u8],
    hash: u64,
    item: usize,
}

/// How a batch ended.
enum Outcome {
    /// With the failures that it skipped.
    Done(Vec<Failure>),
    Failed(Failure),
}

/// How a shard goes on after a batch.
struct Next {
    /// How many of its items are done with.
    handled: usize,
    /// The most that the next batch may have.
    size: usize,
}

pub struct Shard<'a, 'c> {
    round: Round<'a>,
    index: usize,
    node: &'a Node,
    processor: &'c dyn Processor,
    cache: &'c mut Cache,
    stored: Stored<'c>,
    decoded: &'c mut DecodedKeys,
    busy: &'c Busy,
    /// The code, while the batches are of keys that stay decoded.
    decoding: Option<&'c Job>,
    /// By stream of the contract.
    watermarks: Vec<u64>,
    limit: ShardLimit<'a>,
    /// See [`ShardBackend::set_aside`].
    set_aside: foldhash::HashSet<(Id, u32)>,
    collector: Collector<'a>,
}

impl<'a, 'c> Shard<'a, 'c> {
    pub fn new(
        round: Round<'a>,
        index: usize,
        processor: &'c dyn Processor,
        (cache, stored): (&'c mut Cache, Stored<'c>),
        decoded: &'c mut DecodedKeys,
        busy: &'c Busy,
    ) -> Self {
        let node = &round.plan.nodes[index];
        Self {
            round,
            index,
            node,
            processor,
            cache,
            stored,
            decoded,
            busy,
            decoding: None,
            watermarks: node.global.iter().map(|&stream| round.watermarks[stream]).collect(),
            limit: ShardLimit::new(round.limit),
            set_aside: Default::default(),
            collector: Collector::new(round, index, processor.is_rowwise()),
        }
    }

    /// Handles share `number` of `routed`.
    pub fn run(mut self, number: usize, routed: &[Routed<'_>]) -> Result<Collector<'a>, Halt> {
        let mut items = self.load(number, self.stored, routed)?;
        let may_decode = self.decoded.may_admit(self.cache);
        let job = self.processor.job().filter(|job| may_decode && job.can_keep_decoded());
        let mut large = Vec::new();
        if job.is_some() {
            large.extend(items.extract_if(.., |item| self.decoded.admit(self.cache, item.entry)));
        }
        self.run_batches(&items)?;

        self.decoding = job;
        large.sort_by_key(|item| item.entry);
        for of_one_key in large.chunk_by(|a, b| a.entry == b.entry) {
            self.run_batches(of_one_key)?;
        }
        Ok(self.collector)
    }

    fn load<'r>(
        &mut self,
        number: usize,
        stored: Stored<'_>,
        routed: &'r [Routed<'r>],
    ) -> Result<Vec<Item<'r>>, Halt> {
        let mut items =
            Vec::with_capacity(routed.iter().map(|from| from.shares[number].len()).sum());
        let mut guesses = Vec::new();
        let mut unread = Vec::new();
        for from in routed {
            let share = &from.shares[number];
            guesses.extend(share.iter().map(|keyed| self.cache.guess(keyed.hash, stored)));
            for (keyed, guess) in share.iter().zip(guesses.drain(..)) {
                let key = &from.bytes[keyed.key.clone()];
                let mut entry = 0;
                if guess == Guess::Stored {
                    unread.push(Unread { key, hash: keyed.hash, item: items.len() });
                } else {
                    entry = self.load_key(guess, keyed.hash, key, stored)?;
                }
                items.push(Item { from, index: keyed.index, entry });
            }
        }
        // Neighbouring keys share the store's filters and blocks.
        unread.sort_unstable_by_key(|unread| unread.key);
        for Unread { key, hash, item } in unread {
            items[item].entry = self.load_key(Guess::Stored, hash, key, stored)?;
        }
        Ok(items)
    }

    #[inline(always)]
    fn load_key(
        &mut self,
        guess: Guess,
        hash: u64,
        key: &[u8],
        stored: Stored<'_>,
    ) -> Result<u32, Halt> {
        let before = self.cache.spilled();
        let entry = self.cache.load(guess, hash, key, stored)?;
        if self.round.limit.count_large(self.cache.spilled().saturating_sub(before)) {
            return Err(Halt::Overran);
        }
        Ok(entry)
    }

    /// Batches shrink after a failure, and grow back as they succeed.
    fn run_batches(&mut self, mut items: &[Item<'_>]) -> Result<(), Halt> {
        // A large batch decodes each key once. A small one stays in the processor's cache.
        let is_large = self.processor.is_rowwise() && keys_repeat(items);
        let usual = if is_large { usize::MAX } else { BATCH_ROWS };
        let most = self.node.spec.limits.rows.unwrap_or(usual).max(1);
        let mut size = most;
        while !items.is_empty() {
            if self.round.limit.is_reached() || self.limit.lap() {
                return Err(Halt::Overran);
            }
            let (count, outcome) = self.run_batch(&items[..size.min(items.len())])?;
            let next = match outcome {
                Outcome::Done(skipped) => {
                    skipped.into_iter().try_for_each(|failure| self.reject(items, failure))?;
                    Next { handled: count, size: size.saturating_mul(2).min(most) }
                }
                Outcome::Failed(failure) => self.recover(&items[..count], failure)?,
            };
            items = &items[next.handled..];
            size = next.size.max(1);
        }
        Ok(())
    }

    /// `items` are those of the batch that has failed.
    fn recover(&mut self, items: &[Item<'_>], failure: Failure) -> Result<Next, Halt> {
        let batch = FailedBatch {
            inputs: items.len(),
            calls_out: self.node.calls_out(),
            skips_failures: self.round.skips_failures,
        };
        match Recovery::after(&failure, batch) {
            Recovery::GiveUp => Err(Halt::Broken(failure.error)),
            Recovery::StopAtCulprit => Err(Halt::Rejected(Box::new(self.blame(items, failure)))),
            Recovery::SkipDelivery(timer) => {
                self.set_delivery_aside(items[timer], &failure.error);
                Ok(Next { handled: 0, size: timer })
            }
            Recovery::RejectFirst => {
                self.reject(items, failure)?;
                // Building a large batch for each of many bad rows would take quadratic time.
                Ok(Next { handled: 1, size: items.len() / 2 })
            }
            Recovery::Narrow(size) => Ok(Next { handled: 0, size }),
        }
    }

    fn reject(&mut self, items: &[Item<'_>], failure: Failure) -> Result<(), Halt> {
        self.round.reject(self.blame(items, failure), &mut self.collector.rejects)
    }

    fn blame(&self, items: &[Item<'_>], failure: Failure) -> Reject {
        let item = items[failure.input.unwrap_or(0) as usize];
        Reject::of_input(
            self.round.plan,
            (self.index, item.from.stream),
            self.cache.key(item.entry),
            (item.payload(), item.header()),
            failure.error,
        )
    }

    /// Makes a dead letter of one thing that a timer delivers, which the timer then skips.
    fn set_delivery_aside(&mut self, timer: Item<'_>, error: &Error) {
        let Some(DeliveryFailure { number, delivered, .. }) = error.downcast_ref() else { return };
        let header = timer.header();
        self.set_aside.insert((header.id, *number));
        let derived = || child_id(header.id, 0, *number);
        let id = delivered.id.as_deref().map_or_else(derived, parse_id);
        self.collector.rejects.push(Reject {
            header: Header { id, event_time: delivered.event_time, ..*header },
            stream: self.node.global[delivered.stream as usize],
            node: self.index,
            key: Some(self.node.contract.key_json(self.cache.key(timer.entry))),
            row: Some(delivered.row.clone()),
            error: error.to_string().into(),
        });
    }

    /// As many of `items` as the limits on a batch allow, and the first item of each of their keys.
    fn fill_batch<'r>(&mut self, items: &[Item<'r>]) -> (Vec<Input<'r>>, Vec<Item<'r>>) {
        let limits = self.node.spec.limits;
        let most_keys = limits.keys.unwrap_or(usize::MAX).min(Cache::BATCH_KEYS);
        let mut bytes_left = limits.bytes.unwrap_or(BATCH_BYTES);
        let mut inputs = Vec::with_capacity(items.len());
        let mut keys = Vec::new();
        // Writing hot values again takes no more memory than the cache has given them, and a
        // smaller round would only write them more often.
        let mut hot_bytes = 0;
        let has_weights = self.cache.spilled() > 0;
        self.cache.begin_batch();
        for &item in items {
            let header = item.header();
            let payload = item.payload();
            let was_hot = self.cache.is_hot(item.entry);
            let key_index = self.cache.slot(item.entry, keys.len());
            if !inputs.is_empty() && (key_index >= most_keys || payload.len() > bytes_left) {
                break;
            }
            bytes_left = bytes_left.saturating_sub(payload.len());
            if key_index == keys.len() {
                keys.push(item);
                hot_bytes += if was_hot && has_weights { self.cache.weight(item.entry) } else { 0 };
            }
            inputs.push(Input {
                stream: item.from.stream as u32,
                key: key_index as u32,
                id: MessageId::Number(header.id),
                event_time: header.event_time,
                system_time: self.round.now,
                trigger: header.trigger,
                payload,
            });
        }
        self.limit.begin_batch(hot_bytes);
        (inputs, keys)
    }

    /// Runs a batch from the start of `items`, and says how many it had.
    fn run_batch(&mut self, items: &[Item<'_>]) -> Result<(usize, Outcome), Halt> {
        let (inputs, keys) = self.fill_batch(items);
        let items = &items[..inputs.len()];
        let entries = Vec::from_iter(keys.iter().map(|item| item.entry));
        let backend = ShardBackend {
            node: self.node,
            cache: self.cache,
            stored: self.stored,
            entries: &entries,
            items,
            firsts: &keys,
            keeps_pages: self.processor.takes_pages(),
            has_exact_watermarks: self.round.has_exact_watermarks,
            set_aside: &self.set_aside,
            read_bytes: &AtomicUsize::new(0),
            limit: self.round.limit,
        };
        let batch = Batch {
            keys: keys.iter().map(|item| self.cache.key(item.entry)).collect(),
            inputs,
            state: Box::new(backend),
            watermarks: &self.watermarks,
            now: self.round.now,
            budget: None,
            skips_failures: self.round.skips_failures,
            limit: Some(&self.limit),
            busy: Some(self.busy),
        };

        let started = Instant::now();
        // Code in another process does not say where it is.
        self.busy.enter(batch.inputs[0].id);
        let outcome = match self.decoding.map(|job| self.decoded.process(job, &batch, backend)) {
            None => self.processor.process(&batch),
            Some(outcome) => outcome.map_err(Halt::Broken)?,
        };
        self.busy.leave();
        let effects = match outcome {
            Ok(effects) if effects.unhandled.is_some() => return Err(Halt::Overran),
            Ok(effects) => effects,
            Err(failure) => return Ok((items.len(), Outcome::Failed(failure))),
        };
        self.collector.batch_metrics.add(&self.node.contract, &batch, &effects, started.elapsed());
        self.limit.end_batch(effects.size());

        self.collector.collect(&effects, items.len(), |index| Parent {
            header: *items[index].header(),
            order: items[index].from.first + items[index].index,
            key: self.cache.key(items[index].entry),
        })?;
        drop(batch);
        self.cache.apply(&effects, |key| entries[key]);
        Ok((items.len(), Outcome::Done(effects.failures)))
    }
}

/// Whether there are at most about three keys for five items.
fn keys_repeat(items: &[Item<'_>]) -> bool {
    const WORDS: usize = 2048;
    if items.len() <= BATCH_ROWS {
        return false;
    }
    let mut seen = [0_u64; WORDS];
    for entry in items.iter().map(|item| item.entry as usize) {
        seen[entry / 64 % WORDS] |= 1 << (entry % 64);
    }
    let keys: u32 = seen.iter().map(|word| word.count_ones()).sum();
    keys as usize * 5 <= items.len() * 3
}
