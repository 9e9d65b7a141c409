//! Where a partition starts, if that is not an offset which the data folder has.

use std::collections::BTreeMap;

use flow_connector_api::Override;
use flow_core::Result;
use rdkafka::consumer::Consumer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::partition::Partition;
use crate::cluster::{Consumer, REQUEST_TIME, explain};

/// Where a partition with no position starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Earliest,
    Latest,
    /// At the first record from this time on, in Unix milliseconds.
    Time(i64),
    /// As `Earliest`, where a cluster would start at the group's offset. So that must not be ahead.
    Group,
}

pub fn group_offsets(
    consumer: &Consumer,
    topic: &str,
    partitions: i32,
) -> Result<BTreeMap<i32, i64>> {
    let mut wanted = TopicPartitionList::new();
    wanted.add_partition_range(topic, 0, partitions - 1);
    let found = consumer.committed_offsets(wanted, REQUEST_TIME);
    let found = found.map_err(|error| explain(consumer, error))?;
    let offsets = found.elements().into_iter().filter_map(|entry| match entry.offset() {
        Offset::Offset(offset) => Some((entry.partition(), offset)),
        _ => None,
    });
    Ok(offsets.collect())
}

/// By partition, the offset of the first record from a time on. One that has none is left out.
pub fn offsets_at(
    consumer: &Consumer,
    topic: &str,
    times: &BTreeMap<i32, i64>,
) -> Result<BTreeMap<i32, i64>> {
    if times.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut wanted = TopicPartitionList::new();
    for (&partition, &millis) in times {
        wanted.add_partition_offset(topic, partition, Offset::Offset(millis.max(0)))?;
    }
    let found = consumer
        .offsets_for_times(wanted, REQUEST_TIME)
        .map_err(|error| explain(consumer, error))?;
    let mut offsets = BTreeMap::new();
    for entry in found.elements() {
        entry.error().map_err(|error| explain(consumer, error))?;
        if let Offset::Offset(offset) = entry.offset() {
            offsets.insert(entry.partition(), offset);
        }
    }
    Ok(offsets)
}

/// Refuses a group that is ahead of the data folder: whatever has moved it has taken those records.
pub fn check_group(
    partition: &mut Partition,
    (group, offset): (&str, i64),
    is_new: bool,
    resync: &Override,
) -> Result {
    let own = partition.position.offset;
    if offset <= own {
        return Ok(());
    }
    let problem = format!(
        "{}: the group `{group}` is at offset {offset}, and this run would start at {own}. If another pipeline uses the group, give this one a `group_id` of its own",
        partition.log
    );
    if is_new {
        resync.allow(&problem, "skip to the group's offset")?;
        partition.jump_to(offset);
        return Ok(());
    }
    resync.allow(&problem, "read on from the data folder's offset, and move the group back")
}
