//! From [`Effects`] to what a worker takes.

use std::collections::HashMap;
use std::ops::Range;

use flow_core::seam::{
    Batch, Effects, Emitted, IdSuffix, Lineage, MessageId, NewTimer, StateChange, StateKind,
};

use super::job::Bound;
use super::request::Request;
use crate::cluster::protocol::fields::Writer;
use crate::cluster::protocol::tags::{
    batch_data, batch_reply, envelope, group, new_timer, state, state_item, suffix,
};
use crate::cluster::protocol::{State, SuffixMode};

/// A guess at what an output, a timer or a change of state takes beside its payload.
const OVERHEAD_BYTES: usize = 64;

/// Appends the `data` field of a reply.
pub fn write(
    bound: &Bound,
    request: &Request<'_>,
    batch: &Batch<'_>,
    effects: &Effects,
    out: &mut Vec<u8>,
) {
    let count = effects.messages.len() + effects.timers.len() + effects.states.len();
    out.reserve(effects.bytes.len() + OVERHEAD_BYTES * count);

    let reply = Reply { bound, batch, effects };
    Writer(out).message(batch_reply::DATA, |out| {
        reply.write_message_groups(out);
        reply.write_timer_groups(out);
        reply.write_states(out, request);
    });
}

struct Reply<'a> {
    bound: &'a Bound,
    batch: &'a Batch<'a>,
    effects: &'a Effects,
}

/// By the index of a message among the effects.
type Suffixes<'a> = HashMap<usize, &'a IdSuffix>;

impl Reply<'_> {
    /// A group is a run of outputs that have the same parents.
    fn write_message_groups(&self, out: &mut Writer<'_>) {
        let suffixes =
            Suffixes::from_iter(self.effects.suffixes.iter().map(|(index, id)| (*index, id)));
        let mut first = 0;
        for run in self.effects.messages.chunk_by(|a, b| a.lineage == b.lineage) {
            out.message(batch_data::OUTPUT, |out| {
                self.write_messages(out, run);
                if !suffixes.is_empty() {
                    write_suffixes(out, &suffixes, first..first + run.len());
                }
            });
            first += run.len();
        }
    }

    #[inline]
    fn write_messages(&self, out: &mut Writer<'_>, run: &[Emitted]) {
        for message in run {
            out.message(group::MESSAGES, |out| self.write_message(out, message));
        }
        self.write_parents(out, &run[0].lineage);
        if run.iter().any(|message| !message.distribute) {
            for message in run {
                out.number(group::DISTRIBUTE, message.distribute.into());
            }
        }
    }

    #[inline]
    fn write_message(&self, out: &mut Writer<'_>, message: &Emitted) {
        let spec_id = self.bound.spec_ids[message.stream as usize].unwrap_or_default();
        // The worker replaces the id and the system time, but they are required.
        out.bytes(envelope::MESSAGE_ID, &[]);
        out.number(envelope::SYSTEM_TIMESTAMP, 0);
        out.bytes(envelope::PAYLOAD, &self.effects.bytes[message.payload.clone()]);
        out.number(envelope::STREAM_SPEC_ID, spec_id as u64);
        if message.event_time > 0 {
            out.number(envelope::EVENT_TIMESTAMP, message.event_time);
        }
    }

    fn write_timer_groups(&self, out: &mut Writer<'_>) {
        for run in self.effects.timers.chunk_by(|a, b| a.lineage == b.lineage) {
            out.message(batch_data::OUTPUT, |out| {
                for timer in run {
                    out.message(group::TIMERS, |out| self.write_timer(out, timer));
                }
                self.write_parents(out, &run[0].lineage);
            });
        }
    }

    #[inline]
    fn write_timer(&self, out: &mut Writer<'_>, timer: &NewTimer) {
        let stream = &self.bound.job.contract().streams[timer.stream as usize];
        out.number(new_timer::TRIGGER_TIMESTAMP, timer.trigger);
        if timer.event_time > 0 {
            out.number(new_timer::EVENT_TIMESTAMP, timer.event_time);
        }
        out.bytes(new_timer::STREAM_ID, stream.id.as_bytes());
    }

    #[inline]
    fn write_parents(&self, out: &mut Writer<'_>, lineage: &Lineage) {
        for &parent in self.effects.parents_of(lineage) {
            if let MessageId::Text(id) = self.batch.inputs[parent as usize].id {
                out.bytes(group::PARENT_IDS, id);
            }
        }
    }

    fn write_states(&self, out: &mut Writer<'_>, request: &Request<'_>) {
        for (index, table) in self.bound.job.contract().states.iter().enumerate() {
            let is_of_table = |change: &&StateChange| change.state as usize == index;
            let mut changes = self.effects.states.iter().filter(is_of_table).peekable();
            if changes.peek().is_none() {
                continue;
            }

            let tag = match table.kind {
                StateKind::Internal => batch_data::INTERNAL_STATES,
                StateKind::External | StateKind::Joined => batch_data::EXTERNAL_STATES,
            };
            out.message(tag, |out| {
                out.bytes(state::NAME, table.name.as_bytes());
                for change in changes {
                    out.message(state::ITEMS, |out| self.write_change(out, change));
                }
                if let Some(sent) = request.state(table) {
                    echo_format(out, &sent.head);
                }
            });
        }
    }

    #[inline]
    fn write_change(&self, out: &mut Writer<'_>, change: &StateChange) {
        out.bytes(state_item::KEY, self.batch.keys[change.key as usize]);
        out.number(state_item::RESET, change.value.is_none().into());
        if let Some(range) = &change.value {
            out.bytes(state_item::STATE, &self.effects.bytes[range.clone()]);
        }
    }
}

fn write_suffixes(out: &mut Writer<'_>, suffixes: &Suffixes<'_>, messages: Range<usize>) {
    for index in messages {
        out.message(group::SUFFIXES, |out| match suffixes.get(&index) {
            None => out.number(suffix::MODE, SuffixMode::SequenceNumber as u64),
            Some(IdSuffix::Custom(bytes)) => {
                out.number(suffix::MODE, SuffixMode::UserDefined as u64);
                out.bytes(suffix::USER_DEFINED, bytes);
            }
            Some(_) => out.number(suffix::MODE, SuffixMode::PayloadHash as u64),
        });
    }
}

fn echo_format(out: &mut Writer<'_>, sent: &State) {
    if let Some(format) = sent.format {
        out.number(state::FORMAT, format as u64);
    }
    if let Some(name) = &sent.proto_type {
        out.bytes(state::PROTO_TYPE, name.as_bytes());
    }
}
