//! From [`Effects`] to what a worker takes.

use std::collections::HashMap;

use bytes::Bytes;
use flow_core::Result;
use flow_core::seam::{Batch, Effects, IdSuffix, Lineage, StateKind};

use super::job::Bound;
use super::protocol::{
    BatchData, BatchRequest, Envelope, Group, NewTimer, State, StateItem, Suffix, SuffixMode,
};
use super::request::find_state;

/// The id and the key of the batch's input number `index`.
fn input(request: &BatchRequest, index: usize) -> (&Bytes, &Bytes) {
    match index.checked_sub(request.timers.len()) {
        None => (&request.timers[index].message_id, &request.timers[index].key),
        Some(index) => match index.checked_sub(request.messages.len()) {
            None => (&request.messages[index].message.message_id, &request.messages[index].key),
            Some(index) => (&request.visits[index].message_id, &request.visits[index].key),
        },
    }
}

fn suffix(suffix: Option<&IdSuffix>) -> Suffix {
    let (mode, user_defined) = match suffix {
        None => (SuffixMode::SequenceNumber, None),
        Some(IdSuffix::Custom(bytes)) => (SuffixMode::UserDefined, Some(bytes.clone())),
        Some(_) => (SuffixMode::PayloadHash, None),
    };
    Suffix { mode: Some(mode as i32), user_defined }
}

pub fn write(
    bound: &Bound,
    request: &BatchRequest,
    batch: &Batch<'_>,
    mut effects: Effects,
) -> Result<BatchData> {
    let (contract, bytes, mut data) = (
        bound.job.contract(),
        Bytes::from(std::mem::take(&mut effects.bytes)),
        BatchData::default(),
    );
    let parent_ids = |lineage: &Lineage| {
        effects
            .parents_of(lineage)
            .iter()
            .map(|&parent| input(request, parent as usize).0.clone())
            .collect()
    };
    let (suffixes, mut first) = (
        HashMap::<_, _>::from_iter(effects.suffixes.iter().map(|(index, suffix)| (*index, suffix))),
        0,
    );
    for run in effects.messages.chunk_by(|a, b| a.lineage == b.lineage) {
        let mut group = Group {
            parent_ids: parent_ids(&run[0].lineage),
            messages: Vec::with_capacity(run.len()),
            ..Group::default()
        };
        for message in run {
            let stream_spec_id =
                bound.spec_ids[message.stream as usize].ok_or("an output stream has no number")?;
            let (payload, event_timestamp) = (
                bytes.slice(message.payload.clone()),
                Some(message.event_time).filter(|&time| time > 0),
            );
            group.messages.push(Envelope {
                payload,
                stream_spec_id,
                event_timestamp,
                ..Envelope::default()
            });
        }
        if run.iter().any(|message| !message.distribute) {
            group.distribute = run.iter().map(|message| message.distribute).collect();
        }
        if !suffixes.is_empty() {
            group.suffixes = (first..first + run.len())
                .map(|index| suffix(suffixes.get(&index).copied()))
                .collect();
        }
        first += run.len();
        data.output.push(group);
    }
    let names =
        Vec::from_iter(contract.streams.iter().map(|stream| Bytes::from(stream.id.clone())));
    for run in effects.timers.chunk_by(|a, b| a.lineage == b.lineage) {
        let timers = run.iter().map(|timer| NewTimer {
            trigger_timestamp: timer.trigger,
            event_timestamp: Some(timer.event_time).filter(|&time| time > 0),
            stream_id: Some(names[timer.stream as usize].clone()),
        });
        data.output.push(Group {
            parent_ids: parent_ids(&run[0].lineage),
            timers: timers.collect(),
            ..Group::default()
        });
    }

    let mut holder = vec![0; batch.keys.len()];
    batch.inputs.iter().enumerate().for_each(|(index, input)| holder[input.key as usize] = index);
    for (index, table) in contract.states.iter().enumerate() {
        let changes = effects.states.iter().filter(|change| change.state as usize == index);
        let items = Vec::from_iter(changes.map(|change| StateItem {
            key: input(request, holder[change.key as usize]).1.clone(),
            reset: change.value.is_none(),
            state: change.value.clone().map(|range| bytes.slice(range)),
        }));
        if !items.is_empty() {
            let (format, proto_type) = find_state(request, table)
                .map(|sent| (sent.format, sent.proto_type.clone()))
                .unwrap_or_default();
            let states = if table.kind == StateKind::Internal {
                &mut data.internal_states
            } else {
                &mut data.external_states
            };
            states.push(State {
                name: table.name.clone(),
                schema: None,
                items,
                format,
                proto_type,
            });
        }
    }
    Ok(data)
}
