//! How a data folder stands at its last commit. It needs none of the code that wrote it.

use std::collections::BTreeMap;

use flow_connector_api::positions::{Described, Positions};
use flow_core::Result;
use flow_core::time::Timestamp;
use flow_host::metrics::{Backlog, SetAside, SlotFigures};
use serde::Serialize;

use crate::commit::{Checkpoint, TimeHolder};
use crate::ingest::{SourceCheckpoint, StoredPartitions};
use crate::publish::LATE_ROWS;
use crate::store::{Catalog, ComputationEntry, Snapshot, inbox_table, state_table, timer_table};

/// All are by name.
#[derive(Serialize)]
pub struct Status {
    pub inputs: BTreeMap<String, InputStatus>,
    pub watermarks: BTreeMap<String, Watermark>,
    pub computations: BTreeMap<String, ComputationStatus>,
    pub outputs: BTreeMap<String, OutputStatus>,
    /// How many have ever gone to the folder's own file.
    pub late_rows: u64,
}

#[derive(Serialize)]
pub struct InputStatus {
    /// Only a run knows these two.
    #[serde(flatten)]
    pub backlog: Backlog,
    #[serde(flatten)]
    pub slot: SlotFigures,
    /// Those that event time waits for come first.
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Serialize)]
pub struct PartitionStatus {
    pub id: String,
    pub name: String,
    pub position: String,
    pub rows: u64,
    pub latest_event_time: Option<Timestamp>,
    #[serde(flatten)]
    pub backlog: Backlog,
}

#[derive(Serialize)]
pub struct Watermark {
    pub time: Option<Timestamp>,
    pub held_by: Option<String>,
}

#[derive(Serialize)]
pub struct ComputationStatus {
    /// Each with its number of keys.
    pub states: BTreeMap<String, u64>,
    pub timers: BTreeMap<String, TimerStatus>,
    pub inbox_messages: u64,
    pub set_aside: SetAside,
}

#[derive(Serialize)]
pub struct TimerStatus {
    pub pending: u64,
    pub next: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct OutputStatus {
    /// Its path or URL, if it has one.
    pub place: Option<String>,
    pub rows: u64,
    /// The sink may have had them since the commit.
    pub unpublished_rows: u64,
}

fn time(seconds: u64) -> Option<Timestamp> {
    (seconds > 0).then(|| Timestamp::from_secs(seconds))
}

impl Status {
    pub fn read(stored: &dyn Snapshot, positions: &dyn Positions) -> Result<Self> {
        let catalog: Catalog = stored.document(Catalog::NAME)?;
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        let inputs = checkpoint.sources.iter_mut().map(|(name, checkpoint)| {
            Ok((name.clone(), input(name, checkpoint, stored, positions)?))
        });
        let computations = catalog.computations.iter().map(|(id, entry)| {
            let set_aside = checkpoint.set_aside.get(id).cloned().unwrap_or_default();
            Ok((id.clone(), computation(id, entry, set_aside, stored)?))
        });
        let inputs = inputs.collect::<Result<_>>()?;

        // A name with `/` is of a computation's own stream, such as its timers.
        let streams = checkpoint.watermarks.iter().filter(|(stream, _)| !stream.contains('/'));
        let watermarks = streams.map(|(stream, &seconds)| {
            let held_by = checkpoint
                .holders
                .get(stream)
                .map(|holder| describe(holder, &checkpoint.sources, &inputs, positions));
            (stream.clone(), Watermark { time: time(seconds), held_by })
        });
        let late_rows = checkpoint.sequences.remove(LATE_ROWS).unwrap_or(0);
        let outputs = checkpoint.sequences.iter().map(|(stream, &rows)| {
            (
                stream.clone(),
                OutputStatus {
                    place: checkpoint.outputs.get(stream).cloned(),
                    rows,
                    unpublished_rows: checkpoint.unpublished_rows(stream),
                },
            )
        });
        Ok(Self {
            watermarks: watermarks.collect(),
            outputs: outputs.collect(),
            computations: computations.collect::<Result<_>>()?,
            inputs,
            late_rows,
        })
    }
}

fn describe(
    holder: &TimeHolder,
    sources: &BTreeMap<String, SourceCheckpoint>,
    inputs: &BTreeMap<String, InputStatus>,
    positions: &dyn Positions,
) -> String {
    match holder {
        TimeHolder::Input(name) => {
            let partitions = inputs.get(name).map_or(&[][..], |input| &input.partitions);
            match sources.get(name).and_then(|checkpoint| checkpoint.holder.as_ref()) {
                Some(id) => {
                    let stored = partitions.iter().find(|own| own.id == *id);
                    let partition = stored
                        .map_or_else(|| positions.describe(id, None).name, |own| own.name.clone());
                    format!("{partition} of `{name}`")
                }
                None if partitions.is_empty() => format!("`{name}`, which has had no row"),
                None => format!("`{name}`, which has no later row"),
            }
        }
        TimeHolder::Timers(stream) => format!("the timers `{stream}`"),
        TimeHolder::Inbox(id) => format!("the inbox of `{id}`"),
    }
}

fn input(
    name: &str,
    checkpoint: &mut SourceCheckpoint,
    stored: &dyn Snapshot,
    positions: &dyn Positions,
) -> Result<InputStatus> {
    let mut checkpoints =
        Vec::from_iter(StoredPartitions::take(name, checkpoint, stored)?.checkpoints);
    let holder = checkpoint.holder.as_ref();
    checkpoints.sort_by_key(|(id, own)| (Some(id) != holder, own.was_finished, own.watermark));
    let partitions = checkpoints.into_iter().map(|(id, checkpoint)| {
        let Described { name, position } =
            positions.describe(&id, checkpoint.position.as_ref().map(|at| &at.0[..]));
        PartitionStatus {
            id,
            name,
            position,
            rows: checkpoint.rows,
            latest_event_time: time(checkpoint.latest),
            backlog: Backlog::default(),
        }
    });
    Ok(InputStatus {
        backlog: Backlog::default(),
        slot: SlotFigures::default(),
        partitions: partitions.collect(),
    })
}

fn computation(
    id: &str,
    entry: &ComputationEntry,
    set_aside: SetAside,
    stored: &dyn Snapshot,
) -> Result<ComputationStatus> {
    let states =
        entry.states.keys().map(|name| Ok((name.clone(), stored.len(&state_table(id, name))?)));
    let timers = entry.timers.iter().map(|name| {
        let table = timer_table(id, name);
        let mut next = None;
        stored.scan(&table, &[], &mut |key, _| {
            next =
                key.first_chunk().map(|trigger| Timestamp::from_secs(u64::from_be_bytes(*trigger)));
            Ok(false)
        })?;
        Ok((name.clone(), TimerStatus { pending: stored.len(&table)?, next }))
    });
    Ok(ComputationStatus {
        states: states.collect::<Result<_>>()?,
        timers: timers.collect::<Result<_>>()?,
        inbox_messages: stored.len(&inbox_table(id))?,
        set_aside,
    })
}
