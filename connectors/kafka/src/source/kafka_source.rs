//! The source: where each partition starts, and when fetching starts over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use flow_connector_api::positions::AT_TIME;
use flow_connector_api::server::{Stopped, await_server};
use flow_connector_api::{
    ConnectorContext, Lag, Override, PartitionKind, Progress, Source, SourceBatch, SourceConnector,
    Stored,
};
use flow_core::error::Place;
use flow_core::{ErrorKind, Result, bail};

use super::block::Position;
use super::fetcher::Fetcher;
use super::layout::Layout;
use super::partition::{Gap, Partition, Stop, Tombstones};
use super::reporter::Reporter;
use super::start::{Start, check_group, group_offsets, offsets_at};
use super::transactions::await_open_transactions;
use super::watcher::{Observer, View, Watcher};
use crate::cluster::Cluster;

/// For the backlog, until records have been seen.
const GUESSED_RECORD_BYTES: u64 = 100;

pub struct SourceOptions {
    pub cluster: Cluster,
    pub topic: String,
    pub group: Option<String>,
    pub start: Start,
    pub layout: Layout,
    pub tombstones: Tombstones,
    /// Half-open ranges of the partitions to read, if not all.
    pub partitions: Option<Vec<(i32, i32)>>,
    /// Whether it ends also in a run that follows its input.
    pub is_finite: bool,
}

pub struct KafkaInput {
    options: SourceOptions,
    resync: Override,
}

pub struct KafkaSource {
    options: SourceOptions,
    resync: Override,
    reading: Reading,
}

struct Reading {
    context: ConnectorContext,
    group: String,
    /// In the order of their indexes.
    partitions: Vec<Partition>,
    /// How many the topic has, with those that are not read.
    known_partitions: usize,
    first_partitions: i32,
    /// Those that have a position, and that the topic no longer has.
    gone: Vec<String>,
    view: Arc<View>,
    /// `None` from a failure until the next view.
    fetcher: Option<Fetcher>,
    /// When fetching last started or stopped.
    changed_at: Instant,
    record_bytes: u64,
    watcher: Watcher,
    reporter: Reporter,
}

impl SourceOptions {
    fn place(&self) -> String {
        format!("kafka://{}/{}", self.cluster.servers, self.topic)
    }

    fn is_endless(&self, context: &ConnectorContext) -> bool {
        context.is_following() && !self.is_finite
    }

    fn name_of(&self, partition: i32) -> String {
        format!("{}/{partition}", self.topic)
    }

    pub(super) fn index_of(&self, name: &str) -> Option<i32> {
        name.strip_prefix(&self.topic)?.strip_prefix('/')?.parse().ok()
    }

    pub(super) fn reads(&self, partition: i32) -> bool {
        let holds = |&(first, end): &(i32, i32)| (first..end).contains(&partition);
        self.partitions.as_ref().is_none_or(|ranges| ranges.iter().any(holds))
    }
}

fn default_group(source: &str) -> String {
    let program = std::env::current_exe().unwrap_or_default();
    format!("flow.{}.{source}", program.file_stem().unwrap_or_default().display())
}

impl KafkaInput {
    pub fn new(options: SourceOptions, resync: Override) -> Self {
        Self { options, resync }
    }

    /// Where a partition with no position starts: at the time that all others were put at, if there is one.
    fn time_for_unread(&self, stored: &BTreeMap<i32, Position>) -> Option<i64> {
        let first = stored.values().next().and_then(|first| first.since);
        let common = first.filter(|_| stored.values().all(|position| position.since == first));
        common.or(if let Start::Time(millis) = self.options.start { Some(millis) } else { None })
    }

    fn connect(&self, context: ConnectorContext, all: &Stored) -> Result<Reading> {
        let options = &self.options;
        let mut stored = BTreeMap::new();
        for (name, position) in all.positions() {
            if let Some(index) = options.index_of(name) {
                stored.insert(index, Position::decode(position)?);
            }
        }

        let group = options.group.clone().unwrap_or_else(|| default_group(context.name()));
        let observer = Observer {
            committed: Arc::new(options.cluster.consumer(&group, &[])?),
            uncommitted: options.cluster.uncommitted_consumer()?,
        };
        if let Some(registered) = &options.layout.registered {
            await_server(&context, || registered.values.check())?;
        }
        let is_endless = options.is_endless(&context);
        let mut view = await_server(&context, || View::take(&observer, &options.topic))?;
        if !is_endless {
            let wanted = |index| options.reads(index);
            view = await_open_transactions(view, wanted, (&observer, &options.topic), &context)?;
        }
        let view = Arc::new(view);
        let count = view.ends.len() as i32;
        let gone = stored.split_off(&count);
        if let Some(first) = gone.keys().next() {
            let problem = format!("partition {first} is gone, so the topic was replaced");
            self.resync.allow(&problem, "read what there is now")?;
        }
        let of_group = match options.start {
            Start::Group => await_server(&context, || {
                group_offsets(&observer.committed, &options.topic, count)
            })?,
            _ => BTreeMap::new(),
        };

        let first_partitions = stored.values().next().map_or(count, |known| known.first_partitions);
        let unread = Position {
            since: self.time_for_unread(&stored),
            ..Position::at(AT_TIME, first_partitions)
        };
        let is_timed = |index| {
            stored
                .get(&index)
                .map_or(unread.since, |own| own.since.filter(|_| own.offset == AT_TIME))
        };
        let times =
            BTreeMap::from_iter((0..count).filter_map(|index| Some((index, is_timed(index)?))));
        let at_times =
            await_server(&context, || offsets_at(&observer.uncommitted, &options.topic, &times))?;
        let mut partitions = Vec::new();
        for index in (0..count).filter(|&index| options.reads(index)) {
            let beginning = view.beginnings[index as usize];
            let end = view.ends[index as usize];
            let mut position = stored.get(&index).copied().unwrap_or(unread);
            position.offset = match position.offset {
                0.. => position.offset,
                AT_TIME if position.since.is_some() => {
                    at_times.get(&index).map_or(end, |&offset| offset.min(end))
                }
                AT_TIME if options.start == Start::Latest && index < first_partitions => end,
                _ => beginning,
            };
            let mut partition =
                Partition::new(&options.topic, index, position, (!is_endless).then_some(end));
            if let Some(&offset) = of_group.get(&index) {
                let is_new = !stored.contains_key(&index);
                check_group(&mut partition, (&group, offset), is_new, &self.resync)?;
            }
            partitions.push(partition);
        }

        let mut reading = Reading {
            reporter: Reporter::start(
                Arc::clone(&observer.committed),
                &options.topic,
                context.name(),
            )?,
            watcher: Watcher::start(observer, &options.topic, Arc::clone(&view), &context)?,
            context,
            group,
            partitions,
            known_partitions: view.ends.len(),
            first_partitions,
            gone: gone.keys().map(|&index| options.name_of(index)).collect(),
            view,
            fetcher: None,
            changed_at: Instant::now(),
            record_bytes: GUESSED_RECORD_BYTES,
        };
        reading.start_fetching(options, &self.resync)?;
        Ok(reading)
    }
}

/// Moves a partition to its beginning, or refuses.
fn bridge(gap: &Gap, partition: &mut Partition, beginning: i64, resync: &Override) -> Result {
    let resync = if partition.has_begun { resync.spent() } else { resync.clone() };
    let Partition { log, position: Position { offset, .. }, .. } = &partition;
    match gap {
        Gap::Lost(to) => resync.allow(
            &format!("{log}: offsets {offset} to {} were deleted before they were read", to - 1),
            "go on without them",
        )?,
        Gap::Replaced => resync.allow(
            &format!(
                "{log}: it was read up to offset {offset}, and has been truncated or replaced since"
            ),
            "read it from its beginning",
        )?,
    }
    partition.jump_to(beginning);
    Ok(())
}

impl Reading {
    fn start_fetching(&mut self, options: &SourceOptions, resync: &Override) -> Result {
        let mut offsets = Vec::new();
        for partition in &mut self.partitions {
            let index = partition.index as usize;
            let (Some(&beginning), Some(&end)) =
                (self.view.beginnings.get(index), self.view.ends.get(index))
            else {
                bail!(
                    "{} is gone, so the topic was replaced; start again with {}",
                    partition.log,
                    resync.option
                );
            };
            if let Some(gap) = partition.gap(beginning, end, self.view.id) {
                bridge(&gap, partition, beginning, resync)?;
            }
            offsets.push((partition.index, partition.restart(beginning, self.view.id)));
        }
        let waker = self.context.waker();
        self.fetcher =
            Some(Fetcher::start(&options.cluster, &self.group, &options.topic, &offsets, waker)?);
        self.changed_at = Instant::now();
        Ok(())
    }

    /// Where the partition with this index is in `partitions`.
    fn place_of(&self, index: i32) -> Option<usize> {
        self.partitions.binary_search_by_key(&index, |partition| partition.index).ok()
    }

    fn end_of(&self, partition: &Partition) -> Option<i64> {
        partition.end.or(self.view.ends.get(partition.index as usize).copied())
    }

    fn backlog(&self, partition: &Partition) -> Option<u64> {
        let end = self.end_of(partition)?;
        Some(u64::try_from(end - partition.position.offset).unwrap_or(0) * self.record_bytes)
    }

    fn stop_fetching(&mut self) {
        self.fetcher = None;
        self.changed_at = Instant::now();
    }

    /// After any failure the topic may be another, so fetching starts over, with its checks.
    fn look_around(&mut self, options: &SourceOptions, resync: &Override) -> Result {
        let (view, failed_at) = self.watcher.latest()?;
        let is_other_topic = std::mem::replace(&mut self.view, view).id != self.view.id;
        match &self.fetcher {
            Some(_) if is_other_topic || failed_at > Some(self.changed_at) => self.stop_fetching(),
            Some(fetcher) => fetcher.serve_events()?,
            None if self.view.asked_at > self.changed_at => self.start_fetching(options, resync)?,
            None => {}
        }
        Ok(())
    }

    fn add_new_partitions(&mut self, options: &SourceOptions) {
        for index in self.known_partitions..self.view.beginnings.len() {
            self.known_partitions = index + 1;
            if options.reads(index as i32) {
                let since = self.partitions.first().and_then(|first| first.position.since);
                let position = Position { since, ..Position::at(0, self.first_partitions) };
                self.partitions.push(Partition::new(&options.topic, index as i32, position, None));
                self.stop_fetching();
            }
        }
    }

    fn read(
        &mut self,
        place: usize,
        options: &SourceOptions,
        resync: &Override,
        batch: &mut SourceBatch,
    ) -> Result<Progress> {
        self.look_around(options, resync)?;
        let Some(fetcher) = &self.fetcher else { return Ok(Progress::Stalled) };
        let partition = &mut self.partitions[place];
        let known = |offsets: &[i64]| offsets.get(partition.index as usize).copied().unwrap_or(0);
        let beginning = known(&self.view.beginnings);
        let known_end = known(&self.view.ends);

        let had_tombstones = partition.skipped_tombstones > 0;
        let stop = partition.read(
            &fetcher.queues[place],
            known_end,
            (&options.layout, options.tombstones),
            &self.context,
            batch,
        )?;
        if !had_tombstones && partition.skipped_tombstones > 0 {
            tracing::info!(
                "{}: records with no value are skipped; `tombstones=null` makes them rows",
                partition.log
            );
        }
        // Else lag tools would count the marker that ends a transaction as unread.
        if partition.is_at_end && partition.position.offset < known_end {
            let consumed_to = fetcher.consumed_to(&options.topic, partition.index)?;
            let consumed_to = consumed_to.map(|offset| offset.min(partition.end.unwrap_or(offset)));
            partition.position.offset = partition.position.offset.max(consumed_to.unwrap_or(0));
        }
        if let Some(mean) = batch.size().checked_div(batch.len()) {
            self.record_bytes = mean as u64;
        }

        let is_caught_up = !partition.is_behind(known_end) && self.view.is_fresh();
        let (progress, must_restart) = match stop {
            Stop::Full => (Progress::More, false),
            Stop::Finished => {
                fetcher.finish(&options.topic, partition.index)?;
                (Progress::Finished, false)
            }
            Stop::Empty if is_caught_up => (Progress::Waiting, false),
            Stop::Empty => (Progress::Stalled, false),
            Stop::Replaced => {
                bridge(&Gap::Replaced, partition, beginning, resync)?;
                (Progress::Stalled, true)
            }
            Stop::Failed(error) if error.downcast_ref::<Stopped>().is_some() => {
                (Progress::Stalled, true)
            }
            Stop::Failed(error) if error.kind() == ErrorKind::Permanent => {
                return Err(error.context(&partition.log));
            }
            Stop::Failed(error) => {
                self.context.report_outage(&error.context(&partition.log));
                (Progress::Stalled, true)
            }
        };
        batch.advance(partition.position.encode());
        if must_restart {
            self.stop_fetching();
        }
        Ok(progress)
    }
}

impl SourceConnector for KafkaInput {
    type Source = KafkaSource;

    fn open(mut self, context: &ConnectorContext, stored: &Stored) -> Result<KafkaSource> {
        // The end that a follower reports could finish a partition too soon.
        if !self.options.is_endless(context) {
            self.options.cluster = self.options.cluster.at_leaders();
        }
        let reading = self.connect(context.clone(), stored).at(|| self.options.place())?;
        Ok(KafkaSource { options: self.options, resync: self.resync, reading })
    }
}

impl Source for KafkaSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        let Self { options, resync, reading } = self;
        reading.look_around(options, resync).at(|| options.place())?;
        if options.is_endless(&reading.context) {
            reading.add_new_partitions(options);
        }
        Ok(reading.partitions.iter().map(|partition| options.name_of(partition.index)).collect())
    }

    fn forgotten(&mut self) -> Vec<String> {
        std::mem::take(&mut self.reading.gone)
    }

    fn is_bounded(&self) -> bool {
        !self.options.is_endless(&self.reading.context)
    }

    fn replays(&self, _: &str) -> bool {
        true
    }

    fn read(&mut self, name: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        let Self { options, resync, reading } = self;
        let place = options.index_of(name).and_then(|index| reading.place_of(index));
        let place = place.ok_or_else(|| format!("there is no partition `{name}`"))?;
        reading.read(place, options, resync, batch).at(|| options.place())
    }

    /// A run with no data folder is a trial, which must not move the group.
    fn committed(&mut self, name: &str, position: &[u8]) -> Result {
        let reading = &mut self.reading;
        let Some(index) = self.options.index_of(name) else { return Ok(()) };
        let offset = Position::decode(position)?.offset;
        if let Some(place) = reading.place_of(index) {
            reading.partitions[place].timestamps.forget_before(offset);
        }
        if reading.context.is_durable()
            && (index as usize) < reading.known_partitions
            && offset >= 0
        {
            reading.reporter.report(index, offset);
        }
        Ok(())
    }

    fn backlog(&self) -> Option<u64> {
        let reading = &self.reading;
        Some(reading.partitions.iter().filter_map(|partition| reading.backlog(partition)).sum())
    }

    fn backlog_of(&self, name: &str) -> Option<u64> {
        let reading = &self.reading;
        reading.backlog(&reading.partitions[reading.place_of(self.options.index_of(name)?)?])
    }

    fn lag_of(&self, name: &str, position: Option<&[u8]>) -> Option<Lag> {
        let reading = &self.reading;
        let partition = &reading.partitions[reading.place_of(self.options.index_of(name)?)?];
        let handled = position.map(Position::decode).transpose().ok()?;
        Some(partition.lag(handled.map(|position| position.offset), reading.end_of(partition)?))
    }

    fn kind_of(&self, name: &str) -> PartitionKind {
        match self.options.index_of(name) {
            Some(index) if !self.options.is_finite => PartitionKind::Log {
                has_open_transaction: self.reading.view.has_open_transaction(index),
            },
            _ => PartitionKind::Stream,
        }
    }
}
