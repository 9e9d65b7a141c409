//! Moving an input's stored positions.

use flow_connector_api::positions::{Described, Positions, Target, is_pushed};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::seam::Role;
use flow_core::wording::choices;
use flow_core::{Result, bail};

use crate::commit::Checkpoint;
use crate::ingest::{PartitionCheckpoint, StoredPartitions};
use crate::plan::Plan;
use crate::store::{Blob, Folder};

/// A target, for the partition that the user has named, or else for all.
pub type Move = (Option<String>, Target);

/// Says what it has moved. Either all moves are made, or none.
pub fn rewind(
    folder: &Folder,
    plan: &Plan,
    input: &str,
    moves: &[Move],
    positions: &dyn Positions,
) -> Result<Vec<String>> {
    let node = plan.source(input)?;
    let name = node.source_name();
    let mut streams = node.contract.streams_in(Role::Source);
    let schema = streams
        .find_map(|(_, source)| source.schema.as_ref())
        .ok_or("the source has no columns")?;

    folder.change(|stored, commit| {
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        let mut sources = Vec::new();
        let own = checkpoint.sources_of(name);
        for (source, checkpoint) in checkpoint.sources.iter_mut().filter(|(it, _)| own.contains(it)) {
            if checkpoint.is_completed {
                bail!("a run has ended the event time of `{name}` for good, so all its rows would be late; use a new data folder");
            }
            sources.push(StoredPartitions::take(source, checkpoint, stored)?);
        }

        for source in &mut sources {
    moves.iter().filter_map(|(partition, _)| partition.as_ref()).for_each(|wanted| add_unread(source, wanted, positions));
}
let mut partitions = Vec::from_iter(sources.iter_mut().flat_map(|source| &mut source.checkpoints));
        if partitions.is_empty() {
            bail!("nothing of `{name}` has been read, so there is nothing to rewind; a topic begins where `?start=` says");
        }
        let mut told = Vec::new();
        for (partition, target) in moves {
            for index in chosen(&partitions, partition.as_deref(), target, positions)? {
                let (id, checkpoint) = &mut partitions[index];
                told.push(move_to(id, checkpoint, target, schema, positions)?);
            }
        }
        for source in &sources {
            source.save(commit)?;
        }
        commit.put_document(Checkpoint::NAME, &checkpoint)?;
        Ok(told)
    })
}

/// Gives a partition that has not been read a checkpoint at its start, if `wanted` is the number of one.
fn add_unread(source: &mut StoredPartitions, wanted: &str, positions: &dyn Positions) {
    let beside = source.checkpoints.iter().find_map(|(id, checkpoint)| {
        let position = &checkpoint.position.as_ref()?.0;
        let start = positions.moved(id, position, &Target::Start, &Schema::default());
        Some((positions.sibling(id, position, wanted)?, start.ok()??))
    });
    if let Some((id, start)) = beside {
        source.checkpoints.entry(id).or_insert_with(|| PartitionCheckpoint {
            position: Some(Blob(start)),
            ..PartitionCheckpoint::default()
        });
    }
}

fn describe(id: &str, checkpoint: &PartitionCheckpoint, positions: &dyn Positions) -> Described {
    positions.describe(id, checkpoint.position.as_ref().map(|position| &position.0[..]))
}

/// A partition goes by the name that `status` shows, by a file's path, or by the number in a topic.
fn chosen(
    partitions: &[(&String, &mut PartitionCheckpoint)],
    wanted: Option<&str>,
    target: &Target,
    positions: &dyn Positions,
) -> Result<Vec<usize>> {
    let names = Vec::from_iter(
        partitions.iter().map(|(id, checkpoint)| describe(id, checkpoint, positions).name),
    );
    let Some(wanted) = wanted else {
        if partitions.len() > 1 && !matches!(target, Target::Start | Target::Time(_)) {
            bail!(
                "the input has {} partitions; name one, as in --to '{}=POSITION'",
                names.len(),
                names[0]
            );
        }
        return Ok((0..partitions.len()).collect());
    };
    let path = std::path::absolute(wanted).ok();
    let is_it = |&index: &usize| {
        let (id, name) = (partitions[index].0, &names[index]);
        let is_in_topic = !id.starts_with('/') && id.rsplit('/').next() == Some(wanted);
        id == wanted || is_in_topic || std::path::absolute(name).ok() == path
    };
    match Vec::from_iter((0..partitions.len()).filter(is_it))[..] {
        [] => bail!(
            "there is no partition `{wanted}`; {}",
            choices(wanted, names.iter().take(20).map(String::as_str))
        ),
        [only] => Ok(vec![only]),
        _ => bail!(
            "several partitions are called `{wanted}`; give the `id` that `status --json` shows"
        ),
    }
}

fn move_to(
    id: &str,
    checkpoint: &mut PartitionCheckpoint,
    target: &Target,
    schema: &Schema,
    positions: &dyn Positions,
) -> Result<String> {
    let before = describe(id, checkpoint, positions);
    if is_pushed(id) {
        bail!("{} gives its rows only once; send them again", before.name);
    }
    let old = checkpoint.position.clone().unwrap_or_default();
    checkpoint.position =
        positions.moved(id, &old.0, target, schema).at(|| &before.name)?.map(Blob);
    // Its count of rows goes on, so that rows which are read again have ids of their own.
    checkpoint.is_in_bundle = false;
    checkpoint.was_finished = false;
    Ok(format!(
        "{} was {}, and is {}",
        before.name,
        before.position,
        describe(id, checkpoint, positions).position
    ))
}
