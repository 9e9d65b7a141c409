//! Emitting messages and setting timers.

use std::ops::{Deref, DerefMut};

use super::{Bindings, Cause, Counter, Stream, Timer};
use crate::record::Record;
use crate::seam::{Effects, Emitted, IdSuffix, Inherited, LateRow, Lineage, NewTimer};
use crate::table::Edit;
use crate::time::Timestamp;
use crate::{Error, Result};

/// Collects a handler's messages and timers. They take effect only if the handler succeeds.
pub struct Output<'a> {
    bindings: &'a Bindings,
    effects: &'a mut Effects,
    lineage: Lineage,
    /// The first message that could not be encoded. It fails the call, so `emit` needs no `?`.
    error: &'a mut Option<Error>,
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn new(
        bindings: &'a Bindings,
        effects: &'a mut Effects,
        lineage: Lineage,
        error: &'a mut Option<Error>,
    ) -> Self {
        Self { bindings, effects, lineage, error }
    }

    #[inline]
    pub(crate) fn run(
        bindings: &Bindings,
        effects: &mut Effects,
        lineage: Lineage,
        handler: impl FnOnce(&mut Output<'_>) -> Result,
    ) -> Result {
        let mut error = None;
        handler(&mut Output::new(bindings, effects, lineage, &mut error))?;
        error.map_or(Ok(()), Err)
    }

    pub(crate) fn with_lineage(&mut self, lineage: Option<Lineage>) -> Output<'_> {
        Output {
            bindings: self.bindings,
            effects: self.effects,
            lineage: lineage.unwrap_or(self.lineage),
            error: self.error,
        }
    }

    /// Sends a message. It is encoded at once, so it may borrow from anything.
    #[inline]
    pub fn emit<M: Record>(&mut self, stream: Stream<M>, message: &M::At<'_>) -> Emit<'_> {
        self.emit_record(stream.0, message)
    }

    /// Deletes the row of a table that has the primary key of `row`. [`emit`](Self::emit) is an upsert.
    pub fn delete<M: Record>(&mut self, table: Stream<M>, row: &M::At<'_>) {
        const {
            assert!(
                M::TYPE.is_table(),
                "only a table has deletes; give the message a `primary_key`"
            )
        };
        let mut delete = Vec::new();
        Edit::write_blank_delete(M::TYPE.width(), &mut delete);
        let (stream, binding) = &self.bindings.outputs[table.0];
        if let Err(error) =
            self.emit_row(*stream, |bytes| binding.encode(row, Some(&delete), bytes))
        {
            self.error.get_or_insert(error.context(format!("deleting a `{}`", M::TYPE.name)));
        }
    }

    /// `output` is an index among the declared outputs.
    #[inline]
    pub(crate) fn emit_record(&mut self, output: usize, message: &impl Record) -> Emit<'_> {
        let (stream, binding) = &self.bindings.outputs[output];
        let start = self.effects.bytes.len();
        let encoded = binding.encode_checked(message, None, &mut self.effects.bytes);
        let fits = encoded.unwrap_or_else(|error| {
            let place =
                format!("output to `{}`", self.bindings.contract.streams[*stream as usize].id);
            self.error.get_or_insert(error.context(place));
            false
        });
        let payload = start..self.effects.bytes.len();
        self.effects
            .messages
            .push(Emitted { fits, ..Emitted::new(*stream, payload, self.lineage) });
        Emit { index: self.effects.messages.len() - 1, effects: self.effects }
    }

    /// Sends the row that `write` appends to a stream of the contract.
    pub(crate) fn emit_row(
        &mut self,
        stream: u32,
        write: impl FnOnce(&mut Vec<u8>) -> Result,
    ) -> Result {
        let start = self.effects.bytes.len();
        write(&mut self.effects.bytes)?;
        let payload = start..self.effects.bytes.len();
        self.effects.messages.push(Emitted::new(stream, payload, self.lineage));
        Ok(())
    }

    /// The memory that the batch's effects take so far.
    pub(crate) fn size(&self) -> usize {
        self.effects.size()
    }

    /// The number that the next message will have.
    pub(crate) fn emitted(&self) -> usize {
        self.effects.messages.len()
    }

    /// Gives an event time to the messages from number `first` on that would inherit one.
    pub(crate) fn date_from(&mut self, first: usize, event_time: u64) {
        let messages = self.effects.messages[first..].iter_mut();
        for message in messages.filter(|message| message.event_time == 0) {
            message.event_time = event_time;
        }
    }

    /// Fails if a message could not be encoded.
    pub(crate) fn check(&mut self) -> Result {
        self.error.take().map_or(Ok(()), Err)
    }

    /// The number that the next timer will have.
    pub(crate) fn timers_set(&self) -> usize {
        self.effects.timers.len()
    }

    /// Takes back the timers from number `first` on.
    pub(crate) fn take_timers(&mut self, first: usize) -> impl Iterator<Item = NewTimer> {
        self.effects.timers.drain(first..)
    }

    pub(crate) fn count_dropped(&mut self) {
        self.effects.counts.dropped += 1;
    }

    pub(crate) fn hand_back(&mut self, row: LateRow) {
        self.effects.late.push(row);
    }

    /// Sets a timer for the current key. Two with one key and trigger fire once; none can be cancelled.
    pub fn set_timer(&mut self, timer: Timer, trigger: Timestamp) -> SetTimer<'_> {
        SetTimer(self.effects.timers.push_mut(NewTimer {
            stream: self.bindings.timers[timer.0],
            trigger: trigger.as_secs(),
            lineage: self.lineage,
            event_time: 0,
            inherited: Inherited::default(),
        }))
    }

    /// Adds to a counter. Like all output, it counts only if the handler succeeds.
    pub fn count(&mut self, counter: Counter, amount: u64) {
        self.effects.counts.add(counter.0, amount);
    }

    /// An output whose messages and timers are children of `parents` alone.
    ///
    /// They inherit the least event time of their parents, and a timer takes their key.
    pub fn caused_by<'c, C: Cause + 'c>(
        &mut self,
        parents: impl IntoIterator<Item = &'c C>,
    ) -> Output<'_> {
        let lineage = self.effects.lineage(parents.into_iter().map(|parent| parent.input()));
        self.with_lineage(Some(lineage))
    }
}

/// The message that was just emitted.
pub struct Emit<'o> {
    effects: &'o mut Effects,
    index: usize,
}

impl Emit<'_> {
    /// Gives it an event time in place of its parents'. An `#[event_time]` field wins over both.
    pub fn event_time(self, time: Timestamp) -> Self {
        self.effects.messages[self.index].event_time = time.as_secs();
        self
    }

    /// In a Swift computation, makes its id independent of the order of emitting.
    pub fn id_suffix(self, suffix: IdSuffix) -> Self {
        self.effects.suffixes.push((self.index, suffix));
        self
    }
}

/// The timer that was just set.
pub struct SetTimer<'o>(&'o mut NewTimer);

impl SetTimer<'_> {
    /// Gives it an event time in place of its parents'. Until it fires, it holds the watermark there.
    pub fn event_time(self, time: Timestamp) -> Self {
        self.0.event_time = time.as_secs();
        self
    }
}

/// The [`Output`] of a source function, which can also leave a message undistributed.
pub struct SourceOutput<'a>(pub(crate) Output<'a>);

impl SourceOutput<'_> {
    /// Moves the watermark as the message would, but delivers it to nobody.
    ///
    /// Filter with this: a row that emits nothing leaves the watermark behind.
    pub fn emit_undistributed<M: Record>(
        &mut self,
        stream: Stream<M>,
        message: &M::At<'_>,
    ) -> Emit<'_> {
        let emit = self.0.emit(stream, message);
        emit.effects.messages[emit.index].distribute = false;
        emit
    }
}

impl<'a> Deref for SourceOutput<'a> {
    type Target = Output<'a>;

    fn deref(&self) -> &Output<'a> {
        &self.0
    }
}

impl DerefMut for SourceOutput<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
