//! Giving a consumer group a data folder's offsets, from which a cluster then reads on.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::{Result, bail};

use super::block::Position;
use super::kafka_source::SourceOptions;
use super::partition::Partition;
use super::reporter::commit;
use super::start::{Start, group_offsets};
use super::watcher::{Observer, View};

pub struct GroupOffsets {
    options: SourceOptions,
    group: String,
    /// By partition.
    positions: BTreeMap<i32, Position>,
}

impl GroupOffsets {
    /// `stored` has the names and the positions of all partitions that the input has read. It gives
    /// `None` if none is of this topic.
    pub fn new(options: SourceOptions, stored: &[(String, Vec<u8>)]) -> Result<Option<Self>> {
        let Some(group) = options.group.clone().filter(|_| options.start == Start::Group) else {
            bail!(
                "a cluster would not start at the group's offsets; take `use_consumer_group_offset` out"
            );
        };
        let mut positions = BTreeMap::new();
        for (name, position) in stored {
            let Some(index) = options.index_of(name) else { continue };
            let position = Position::decode(position)?;
            if position.offset < 0 {
                bail!("partition {index} has been rewound; run here once first");
            }
            positions.insert(index, position);
        }
        Ok((!positions.is_empty()).then_some(Self { options, group, positions }))
    }

    pub fn describe(&self) -> String {
        format!("the group `{}` of the topic `{}`", self.group, self.options.topic)
    }

    pub fn partitions(&self) -> usize {
        self.positions.len()
    }

    fn connect(&self) -> Result<Observer> {
        let cluster = &self.options.cluster;
        Ok(Observer {
            committed: Arc::new(cluster.consumer(&self.group, &[])?),
            uncommitted: cluster.uncommitted_consumer()?,
        })
    }

    /// Refuses a topic or a group from which a cluster would not read on where the folder has stopped.
    pub fn check(&self) -> Result {
        let topic = &self.options.topic;
        let observer = self.connect()?;
        let view = View::take(&observer, topic)?;
        for (&index, &position) in &self.positions {
            let range = view.beginnings.get(index as usize).zip(view.ends.get(index as usize));
            let partition = Partition::new(topic, index, position, None);
            if range
                .is_none_or(|(&beginning, &end)| partition.gap(beginning, end, view.id).is_some())
            {
                bail!(
                    "partition {index} no longer has offset {}; run here once, which says what to do",
                    position.offset
                );
            }
        }
        for (index, offset) in group_offsets(&observer.committed, topic, view.ends.len() as i32)? {
            let own = self
                .positions
                .get(&index)
                .map_or(view.beginnings[index as usize], |position| position.offset);
            if self.options.reads(index) && offset > own {
                bail!(
                    "it is at offset {offset} of partition {index}, and the data folder at {own}; give the config a `group_id` that nothing else uses"
                );
            }
        }
        Ok(())
    }

    /// Commits them, and reads them back.
    pub fn write(&self) -> Result {
        let topic = &self.options.topic;
        let consumer = self.connect()?.committed;
        let offsets = BTreeMap::from_iter(
            self.positions.iter().map(|(&index, position)| (index, position.offset)),
        );
        commit(&consumer, topic, &offsets)
            .at(|| "cannot commit its offsets; stop whatever else uses the group")?;

        let partitions = offsets.keys().last().map_or(0, |last| last + 1);
        let found = group_offsets(&consumer, topic, partitions)?;
        if offsets.iter().any(|(index, offset)| found.get(index) != Some(offset)) {
            bail!("it has other offsets than it was given; stop whatever else uses the group");
        }
        Ok(())
    }
}
