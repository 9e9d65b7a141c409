//! What comes out of a computation.

use std::ops::Range;

use super::LateRow;
use crate::Error;

/// Messages, timers and state changes. Nothing has happened until the host commits them.
#[derive(Default)]
pub struct Effects {
    /// The payloads and state values, end to end.
    pub bytes: Vec<u8>,
    /// In the order of emitting.
    pub messages: Vec<Emitted>,
    /// In the order of setting.
    pub timers: Vec<NewTimer>,
    /// At most one per state and key.
    pub states: Vec<StateChange>,
    /// The pages of collections that have changed, if the host keeps those apart.
    pub pages: Vec<PageChange>,
    /// The parents of everything that has several.
    pub parents: Vec<u32>,
    /// Messages, by index, whose id suffix is not the default.
    pub suffixes: Vec<(usize, IdSuffix)>,
    /// The calls that were skipped, where the batch allows that.
    pub failures: Vec<Failure>,
    /// The late rows that the computation leaves to its host.
    pub late: Vec<LateRow>,
    /// The first input that was not handled, where the batch's limit ended it early.
    ///
    /// The effects are exactly those of the inputs before it if the handlers take one input at a
    /// time, and either the batch has one key or they neither await nor have an operator.
    /// Otherwise they may include those of later inputs.
    pub unhandled: Option<u32>,
    /// For the metrics.
    pub counts: Counts,
}

/// What a batch adds to the metrics, besides its inputs and outputs.
#[derive(Clone, Default)]
pub struct Counts {
    /// Failed attempts that will be made again.
    pub retries: u64,
    /// Messages and timers that were given up on.
    pub dead_letters: u64,
    /// Messages that came too late for an operator, which says `late = drop`.
    pub dropped: u64,
    /// The last of `retries`.
    pub last_retry: Option<FailedAttempt>,
    /// The last few of `dead_letters`, from the oldest.
    pub last_dead_letters: Vec<FailedAttempt>,
    /// By declared counter. May be cut short.
    pub counters: Vec<u64>,
}

/// A call that has failed under a retry policy.
#[derive(Clone)]
pub struct FailedAttempt {
    /// As JSON.
    pub key: String,
    /// The number of the attempt, and its error.
    pub cause: String,
}

impl Counts {
    /// How many of the last dead letters are kept to be shown.
    pub const LAST_DEAD_LETTERS: usize = 5;

    pub(crate) fn add_dead_letter(&mut self, attempt: FailedAttempt) {
        self.dead_letters += 1;
        self.remember([attempt]);
    }

    fn remember(&mut self, dead_letters: impl IntoIterator<Item = FailedAttempt>) {
        let last = &mut self.last_dead_letters;
        last.extend(dead_letters);
        last.drain(..last.len().saturating_sub(Self::LAST_DEAD_LETTERS));
    }

    pub(crate) fn add(&mut self, counter: usize, amount: u64) {
        self.counters.resize(self.counters.len().max(counter + 1), 0);
        self.counters[counter] = self.counters[counter].saturating_add(amount);
    }

    /// Adds later counts.
    pub fn merge(&mut self, later: &Self) {
        self.retries += later.retries;
        self.dead_letters += later.dead_letters;
        self.dropped += later.dropped;
        self.last_retry = later.last_retry.clone().or(self.last_retry.take());
        self.remember(later.last_dead_letters.iter().cloned());
        for (counter, &amount) in later.counters.iter().enumerate() {
            self.add(counter, amount);
        }
    }
}

/// The inputs, by index in the batch, that caused an output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lineage {
    /// A single input.
    One(u32),
    /// A range of [`Effects::parents`].
    Many(u32, u32),
}

/// An output message.
pub struct Emitted {
    /// Index into the contract's streams.
    pub stream: u32,
    /// Its row, in [`Effects::bytes`].
    pub payload: Range<usize>,
    /// What caused it.
    pub lineage: Lineage,
    /// 0 inherits from the parents.
    pub event_time: u64,
    /// `false` if it only moves the watermark.
    pub distribute: bool,
    /// Whether the row is known to fit its schema, which spares the rules a pass over it.
    pub fits: bool,
    /// Filled in by the rules.
    pub inherited: Inherited,
}

/// A timer to set.
pub struct NewTimer {
    /// Index into the contract's streams.
    pub stream: u32,
    /// When it is due.
    pub trigger: u64,
    /// What caused it, and so gives it its key.
    pub lineage: Lineage,
    /// 0 inherits from the parents.
    pub event_time: u64,
    /// Filled in by the rules.
    pub inherited: Inherited,
}

/// What the worker's rules make of an output.
#[derive(Clone, Copy, Default)]
pub struct Inherited {
    /// The first parent that the stream's dependencies allow.
    pub parent: u32,
    /// The event time, after inheritance and the assigner.
    pub event_time: u64,
}

/// A new value for one key's state.
pub struct StateChange {
    /// Index into the contract's states.
    pub state: u32,
    /// Index into the batch's keys.
    pub key: u32,
    /// In [`Effects::bytes`]; `None` deletes.
    pub value: Option<Range<usize>>,
}

/// A new value for a page of one key's collection.
pub struct PageChange {
    /// Index into the contract's states.
    pub state: u32,
    /// Index into the batch's keys.
    pub key: u32,
    /// Which of the collection's pages it is.
    pub number: u64,
    /// That of the page which it replaces.
    pub old_length: Option<usize>,
    /// In [`Effects::bytes`]; `None` deletes.
    pub value: Option<Range<usize>>,
}

/// What tells apart the outputs of one message in a Swift computation, in place of their order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdSuffix {
    /// A hash of the output's payload.
    PayloadHash,
    /// These bytes, which must not be empty.
    Custom(Vec<u8>),
}

/// Why a batch had no effects.
#[derive(Debug)]
pub struct Failure {
    /// The input to blame, by index, where one can be singled out.
    pub input: Option<u32>,
    /// The cause, with computation, stream and key.
    pub error: Error,
}

/// How far effects had got at one moment.
pub(crate) struct Savepoint {
    bytes: usize,
    messages: usize,
    timers: usize,
    states: usize,
    parents: usize,
    suffixes: usize,
    failures: usize,
    late: usize,
    unhandled: Option<u32>,
    counts: Counts,
}

impl Effects {
    /// The memory that its bytes, messages, timers and state changes take.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
            + size_of_val(&self.messages[..])
            + size_of_val(&self.timers[..])
            + size_of_val(&self.states[..])
    }

    /// The inputs of a lineage.
    #[inline]
    pub fn parents_of<'a>(&'a self, lineage: &'a Lineage) -> &'a [u32] {
        match lineage {
            Lineage::One(parent) => std::slice::from_ref(parent),
            Lineage::Many(start, end) => &self.parents[*start as usize..*end as usize],
        }
    }

    /// Records a set of parents.
    pub fn lineage(&mut self, parents: impl IntoIterator<Item = u32>) -> Lineage {
        let start = self.parents.len();
        self.parents.extend(parents);
        match self.parents[start..] {
            [only] => {
                self.parents.truncate(start);
                Lineage::One(only)
            }
            _ => Lineage::Many(start as u32, self.parents.len() as u32),
        }
    }

    /// Adds the effects of other calls on the same batch.
    pub fn append(&mut self, other: Self) {
        let bytes = self.bytes.len();
        let parents = self.parents.len() as u32;
        let messages = self.messages.len();
        let range = |range: Range<usize>| range.start + bytes..range.end + bytes;
        let lineage = |lineage| match lineage {
            Lineage::Many(start, end) => Lineage::Many(start + parents, end + parents),
            one => one,
        };
        self.bytes.extend(other.bytes);
        self.parents.extend(other.parents);
        self.messages.extend(other.messages.into_iter().map(|message| Emitted {
            payload: range(message.payload),
            lineage: lineage(message.lineage),
            ..message
        }));
        self.timers.extend(
            other
                .timers
                .into_iter()
                .map(|timer| NewTimer { lineage: lineage(timer.lineage), ..timer }),
        );
        self.states.extend(
            other
                .states
                .into_iter()
                .map(|change| StateChange { value: change.value.map(range), ..change }),
        );
        let pages = other.pages.into_iter();
        self.pages.extend(pages.map(|page| PageChange { value: page.value.map(range), ..page }));
        self.suffixes
            .extend(other.suffixes.into_iter().map(|(index, suffix)| (index + messages, suffix)));
        self.failures.extend(other.failures);
        self.late.extend(other.late);
        self.unhandled = self.unhandled.into_iter().chain(other.unhandled).min();
        self.counts.merge(&other.counts);
    }

    pub(crate) fn mark(&self) -> Savepoint {
        Savepoint {
            bytes: self.bytes.len(),
            messages: self.messages.len(),
            timers: self.timers.len(),
            states: self.states.len(),
            parents: self.parents.len(),
            suffixes: self.suffixes.len(),
            failures: self.failures.len(),
            late: self.late.len(),
            unhandled: self.unhandled,
            counts: self.counts.clone(),
        }
    }

    /// Takes back everything that came after `mark`.
    pub(crate) fn truncate(&mut self, mark: Savepoint) {
        self.bytes.truncate(mark.bytes);
        self.messages.truncate(mark.messages);
        self.timers.truncate(mark.timers);
        self.states.truncate(mark.states);
        self.parents.truncate(mark.parents);
        self.suffixes.truncate(mark.suffixes);
        self.failures.truncate(mark.failures);
        self.late.truncate(mark.late);
        self.unhandled = mark.unhandled;
        self.counts = mark.counts;
    }

    /// Keeps a payload or a value, and says where.
    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len()
    }
}

impl Emitted {
    /// A distributed message that inherits its event time.
    #[inline]
    pub fn new(stream: u32, payload: Range<usize>, lineage: Lineage) -> Self {
        Self {
            stream,
            payload,
            lineage,
            event_time: 0,
            distribute: true,
            fits: false,
            inherited: Inherited::default(),
        }
    }
}
