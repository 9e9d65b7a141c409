//! From a companion's reply to [`Effects`], refusing what a worker would.

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::seam::{
    self, Batch, Contract, Effects, Emitted, IdSuffix, Inherited, Lineage, Role, StateChange,
    StateKind,
};
use flow_core::{Result, bail};

use super::request::Sent;
use crate::cluster::protocol::{BatchData, Group, NewTimer, State, Suffix, SuffixMode};

pub fn read(
    contract: &Contract,
    batch: &Batch<'_>,
    sent: &Sent,
    data: BatchData,
) -> Result<Effects> {
    let mut effects = Effects::default();
    for group in &data.output {
        read_group(contract, sent, group, &mut effects)?;
    }

    let internal = data.internal_states.iter().map(|state| (StateKind::Internal, state));
    let external = data.external_states.iter().map(|state| (StateKind::External, state));
    for (kind, state) in internal.chain(external) {
        read_state(contract, batch, sent, kind, state, &mut effects)
            .at(|| format!("state `{}`", state.name))?;
    }
    Ok(effects)
}

fn read_group(contract: &Contract, sent: &Sent, group: &Group, effects: &mut Effects) -> Result {
    let parents =
        group.parent_ids.iter().map(|id| sent.inputs.get(id).copied()).collect::<Option<Vec<_>>>();
    let lineage = effects.lineage(parents.ok_or("an output's parent is not in the batch")?);

    read_messages(contract, group, lineage, effects)?;
    for timer in &group.timers {
        effects.timers.push(read_timer(contract, timer, lineage)?);
    }
    Ok(())
}

fn read_messages(
    contract: &Contract,
    group: &Group,
    lineage: Lineage,
    effects: &mut Effects,
) -> Result {
    let fits = |count: usize| count == 0 || count == group.messages.len();
    if !fits(group.distribute.len()) || !fits(group.suffixes.len()) {
        bail!("`distribute` and `message_id_suffixes` must be empty or have one entry per message");
    }

    for (index, message) in group.messages.iter().enumerate() {
        let stream = u32::try_from(message.stream_spec_id)
            .ok()
            .filter(|&stream| (stream as usize) < contract.streams.len())
            .ok_or("an output is of an unknown stream")?;
        let emitted = Emitted::new(stream, effects.store(&message.payload), lineage);

        if let Some(suffix) = group.suffixes.get(index).and_then(read_suffix) {
            effects.suffixes.push((effects.messages.len(), suffix));
        }
        effects.messages.push(Emitted {
            event_time: message.event_timestamp(),
            distribute: group.distribute.get(index) != Some(&false),
            ..emitted
        });
    }
    Ok(())
}

fn read_suffix(suffix: &Suffix) -> Option<IdSuffix> {
    match suffix.mode() {
        SuffixMode::SequenceNumber => None,
        SuffixMode::PayloadHash => Some(IdSuffix::PayloadHash),
        SuffixMode::UserDefined => Some(IdSuffix::Custom(suffix.user_defined().to_vec())),
    }
}

fn read_timer(contract: &Contract, timer: &NewTimer, lineage: Lineage) -> Result<seam::NewTimer> {
    let name = timer.stream_id.as_deref().unwrap_or_default();
    let mut streams = contract
        .streams_in(Role::Timer)
        .filter(|(_, stream)| name.is_empty() || stream.id.as_bytes() == name);
    let (Some((stream, _)), None) = (streams.next(), streams.next()) else {
        bail!(
            "a timer is of `{}`, which does not name one timer stream of the spec",
            name.escape_ascii()
        );
    };

    Ok(seam::NewTimer {
        stream: stream as u32,
        trigger: timer.trigger_timestamp,
        lineage,
        event_time: timer.event_timestamp(),
        inherited: Inherited::default(),
    })
}

fn read_state(
    contract: &Contract,
    batch: &Batch<'_>,
    sent: &Sent,
    kind: StateKind,
    state: &State,
    effects: &mut Effects,
) -> Result {
    let index = contract.state(&state.name, kind).ok_or("the spec does not declare it")?;
    for item in &state.items {
        let key = *sent.keys.get(&item.key).ok_or("a changed key is not in the batch")?;
        let bytes = item.state.as_deref().unwrap_or_default();
        let is_absent = item.reset
            || batch.state.columns(index).is_some()
                && Cells::collect(bytes, 0)?.iter().all(|cell| *cell == Cell::Null);
        let value = (!is_absent).then(|| effects.store(bytes));
        effects.states.push(StateChange { state: index as u32, key, value });
    }
    Ok(())
}
