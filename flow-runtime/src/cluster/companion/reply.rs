//! From [`Effects`] to what a worker takes. The tags are those of [`BatchData`](super::protocol::BatchData).

use std::collections::HashMap;

use flow_core::seam::{Batch, Effects, Emitted, IdSuffix, Lineage, MessageId, StateKind};

use super::job::Bound;
use super::request::Request;
use crate::cluster::protocol::SuffixMode;
use crate::cluster::protocol::fields::Writer;

/// Appends the `data` field of a reply.
pub fn write(
    bound: &Bound,
    request: &Request<'_>,
    batch: &Batch<'_>,
    effects: &Effects,
    out: &mut Vec<u8>,
) {
    out.reserve(
        effects.bytes.len()
            + 64 * (effects.messages.len() + effects.timers.len() + effects.states.len()),
    );
    Writer(out).message(3, |data| {
        write_groups(bound, batch, effects, data);
        write_states(bound, request, batch, effects, data);
    });
}

fn write_groups(bound: &Bound, batch: &Batch<'_>, effects: &Effects, data: &mut Writer<'_>) {
    let write_parents = |group: &mut Writer<'_>, lineage: &Lineage| {
        for &parent in effects.parents_of(lineage) {
            if let MessageId::Text(id) = batch.inputs[parent as usize].id {
                group.bytes(3, id);
            }
        }
    };
    // The worker replaces the id and the system time, but they are required.
    let write_message = |out: &mut Writer<'_>, message: &Emitted| {
        out.bytes(1, &[]);
        out.number(2, 0);
        out.bytes(4, &effects.bytes[message.payload.clone()]);
        out.number(5, bound.spec_ids[message.stream as usize].unwrap_or_default() as u64);
        if message.event_time > 0 {
            out.number(6, message.event_time);
        }
    };
    let (suffixes, mut first) = (
        HashMap::<_, _>::from_iter(effects.suffixes.iter().map(|(index, suffix)| (*index, suffix))),
        0,
    );
    for run in effects.messages.chunk_by(|a, b| a.lineage == b.lineage) {
        data.message(1, |group| {
            run.iter().for_each(|message| group.message(1, |out| write_message(out, message)));
            write_parents(group, &run[0].lineage);
            if run.iter().any(|message| !message.distribute) {
                run.iter().for_each(|message| group.number(4, message.distribute.into()));
            }
            if !suffixes.is_empty() {
                (first..first + run.len()).for_each(|index| {
                    group.message(5, |out| write_suffix(out, suffixes.get(&index).copied()))
                });
            }
        });
        first += run.len();
    }
    for run in effects.timers.chunk_by(|a, b| a.lineage == b.lineage) {
        data.message(1, |group| {
            for timer in run {
                group.message(2, |out| {
                    out.number(1, timer.trigger);
                    if timer.event_time > 0 {
                        out.number(2, timer.event_time);
                    }
                    out.bytes(3, bound.job.contract().streams[timer.stream as usize].id.as_bytes());
                });
            }
            write_parents(group, &run[0].lineage);
        });
    }
}

fn write_suffix(out: &mut Writer<'_>, suffix: Option<&IdSuffix>) {
    match suffix {
        None => out.number(1, SuffixMode::SequenceNumber as u64),
        Some(IdSuffix::Custom(bytes)) => {
            out.number(1, SuffixMode::UserDefined as u64);
            out.bytes(2, bytes);
        }
        Some(_) => out.number(1, SuffixMode::PayloadHash as u64),
    }
}

fn write_states(
    bound: &Bound,
    request: &Request<'_>,
    batch: &Batch<'_>,
    effects: &Effects,
    data: &mut Writer<'_>,
) {
    for (index, table) in bound.job.contract().states.iter().enumerate() {
        let mut changes =
            effects.states.iter().filter(|change| change.state as usize == index).peekable();
        if changes.peek().is_none() {
            continue;
        }
        data.message(if table.kind == StateKind::Internal { 2 } else { 3 }, |state| {
            state.bytes(1, table.name.as_bytes());
            for change in changes {
                state.message(3, |item| {
                    item.bytes(1, batch.keys[change.key as usize]);
                    item.number(2, change.value.is_none().into());
                    change
                        .value
                        .iter()
                        .for_each(|range| item.bytes(3, &effects.bytes[range.clone()]));
                });
            }
            let Some(sent) = request.state(table) else { return };
            sent.head.format.iter().for_each(|&format| state.number(4, format as u64));
            sent.head.proto_type.iter().for_each(|name| state.bytes(5, name.as_bytes()));
        });
    }
}
