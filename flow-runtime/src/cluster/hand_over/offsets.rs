//! Where a cluster's sources start: at a queue's consumer, or at a Kafka group.
//!
//! A source skips ahead to either, so none of its own state has to be written.

use std::collections::BTreeMap;

use flow_core::spec::{Connector, Spec};
use flow_core::{Result, bail};
#[cfg(feature = "kafka")]
use flow_kafka::{GroupOffsets, upstream};
use flow_yt::queue::{Consumer, Position, Queue, SourceOptions};
use flow_yt::{Clusters, RichPath};

use crate::pipeline::RunOptions;

pub enum Offsets {
    Queue(Box<QueueOffsets>),
    #[cfg(feature = "kafka")]
    Kafka(Box<GroupOffsets>),
}

pub struct QueueOffsets {
    options: SourceOptions,
    consumer: RichPath,
    /// By partition, the offset to read next, and the id of the queue in which that is.
    positions: BTreeMap<usize, (u64, String)>,
}

impl Offsets {
    /// `stored` has the names and the positions of all partitions that the input has read here.
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
    pub fn of(
        source: &Connector,
        spec: &Spec,
        options: &RunOptions,
        stored: &[(String, Vec<u8>)],
    ) -> Result<Self> {
        let found = match source.short_class() {
            "TQueueSource" => QueueOffsets::new(SourceOptions::of_config(source, spec)?, stored)?
                .map(|offsets| Self::Queue(Box::new(offsets))),
            #[cfg(feature = "kafka")]
            "TKafkaSource" => {
                let options =
                    upstream::source_options(source, spec, &options.kafka, &upstream::schema())?;
                GroupOffsets::new(options, stored)?.map(|offsets| Self::Kafka(Box::new(offsets)))
            }
            #[cfg(not(feature = "kafka"))]
            "TKafkaSource" => bail!("its offsets need the feature `kafka` of flow-runtime"),
            class => {
                bail!("a {class} cannot be told where to start; read a queue or a Kafka topic")
            }
        };
        match found {
            Some(offsets) => Ok(offsets),
            None => bail!(
                "the data folder has not read the config's source `{}`, and what it has read has no counterpart on a cluster; \
                 send the input to that source from now on, and run here once with --config and --until-caught-up",
                source.id
            ),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Queue(own) => {
                format!("the consumer {} of {}", own.consumer, own.options.address.queue)
            }
            #[cfg(feature = "kafka")]
            Self::Kafka(own) => own.describe(),
        }
    }

    pub fn partitions(&self) -> usize {
        match self {
            Self::Queue(own) => own.positions.len(),
            #[cfg(feature = "kafka")]
            Self::Kafka(own) => own.partitions(),
        }
    }

    /// Refuses a source that would not read on where the data folder has stopped.
    pub fn check(&self, clusters: &Clusters) -> Result {
        match self {
            Self::Queue(own) => own.check(clusters),
            #[cfg(feature = "kafka")]
            Self::Kafka(own) => own.check(),
        }
    }

    /// Writes them, and reads them back.
    pub fn write(&self, clusters: &Clusters) -> Result {
        match self {
            Self::Queue(own) => own.write(clusters),
            #[cfg(feature = "kafka")]
            Self::Kafka(own) => own.write(),
        }
    }
}

impl QueueOffsets {
    /// `None` if no partition is of this queue.
    fn new(options: SourceOptions, stored: &[(String, Vec<u8>)]) -> Result<Option<Self>> {
        let consumer = options.consumer.clone().ok_or("`consumer_path` is missing; add it")?;
        let mut positions = BTreeMap::new();
        for (name, position) in stored {
            let Some(index) = options.index_of(name) else { continue };
            let Position { offset: Some(offset), id, is_rewound: false } =
                Position::decode(position)?
            else {
                bail!("partition {index} has been rewound; run here once first");
            };
            positions.insert(index, (offset, id));
        }
        Ok((!positions.is_empty()).then_some(Self { options, consumer, positions }))
    }

    fn consumer<'c>(&'c self, clusters: &'c Clusters) -> Consumer<'c> {
        Consumer { clusters, path: &self.consumer, queue: &self.options.address.queue }
    }

    fn check(&self, clusters: &Clusters) -> Result {
        let path = &self.options.address.queue;
        let queue = Queue { proxy: clusters.of(path), path: &path.path };
        let shape = queue.shape()?;
        let available = queue.offsets(shape.partitions)?;
        for (&index, (offset, id)) in &self.positions {
            if *id != shape.id {
                bail!(
                    "the data folder has read another queue of that path; run here once with --config, which says what to do"
                );
            }
            if !available.get(index).is_some_and(|rows| (rows.start..=rows.end).contains(offset)) {
                bail!(
                    "partition {index} no longer has offset {offset}; run here once with --config, which says what to do"
                );
            }
        }
        for (index, consumed) in self.consumer(clusters).offsets(shape.partitions)? {
            let own = self
                .positions
                .get(&index)
                .map(|(offset, _)| *offset)
                .or(available.get(index).map(|rows| rows.start));
            if let Some(own) = own.filter(|&own| self.options.reads(index) && consumed > own) {
                bail!(
                    "it is at offset {consumed} of partition {index}, and the data folder at {own}; give the config a consumer that nothing else uses"
                );
            }
        }
        Ok(())
    }

    fn write(&self, clusters: &Clusters) -> Result {
        let consumer = self.consumer(clusters);
        for (&index, (offset, _)) in &self.positions {
            consumer.advance(index, *offset)?;
        }
        let found = consumer.offsets(self.positions.keys().last().map_or(0, |last| last + 1))?;
        if self.positions.iter().any(|(index, (offset, _))| found.get(index) != Some(offset)) {
            bail!("it has other offsets than it was given; stop whatever else uses it");
        }
        Ok(())
    }
}
