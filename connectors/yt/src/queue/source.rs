//! The source. The data folder's offsets are the truth, and a consumer follows them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use flow_connector_api::server::await_server;
use flow_connector_api::{
    ConnectorContext, Decoder, Lag, Override, PartitionKind, Progress, Source, SourceBatch,
    SourceConnector, Stored,
};
use flow_core::error::Place;
use flow_core::{ErrorKind, Result, bail};

use super::block::{Block, Position, ProxyRows};
use super::columns::check_readable;
use super::consumer::Consumer;
use super::options::SourceOptions;
use super::table::{Queue, Shape};
use crate::Clusters;

/// How often the queue is asked where its partitions end.
const POLL: Duration = Duration::from_millis(100);
/// How often it is asked for its shape, and the consumer is advanced. It is the pause after a failure too.
const PERIOD: Duration = Duration::from_secs(1);
/// For the backlog, until rows have been seen.
const GUESSED_ROW_BYTES: u64 = 100;

pub struct QueueInput {
    options: SourceOptions,
    resync: Override,
}

pub struct QueueSource {
    options: SourceOptions,
    resync: Override,
    context: ConnectorContext,
    clusters: Clusters,
    decoder: Decoder,
    shape: Shape,
    /// By partition, the rows that it had at the last poll. A run that ends polls only once.
    available: Vec<Range<u64>>,
    /// By partition, the offset to read next.
    offsets: BTreeMap<usize, u64>,
    /// Partitions that have a position, and that the queue no longer has.
    gone: Vec<String>,
    /// Committed offsets that the consumer lacks.
    unreported: BTreeMap<usize, u64>,
    row_bytes: u64,
    polled_at: Instant,
    shaped_at: Instant,
    reported_at: Instant,
    failed_at: Option<Instant>,
    has_warned: bool,
}

impl QueueInput {
    pub fn new(options: SourceOptions, resync: Override) -> Self {
        Self { options, resync }
    }

    fn connect(self, context: &ConnectorContext, stored: &Stored) -> Result<QueueSource> {
        let Self { options, resync } = self;
        let address = &options.address;
        let clusters = await_server(context, || {
            let context = context.clone();
            address.connect(options.consumer.as_ref(), move || {
                context.is_stopping() || context.is_asked_to_stop()
            })
        })?;
        let queue = Queue { proxy: clusters.of(&address.queue), path: &address.queue.path };
        check_readable(context.columns(), &await_server(context, || queue.schema())?)?;
        let shape = await_server(context, || queue.shape())?;
        let available = await_server(context, || queue.offsets(shape.partitions))?;

        let now = Instant::now();
        let mut source = QueueSource {
            options,
            resync,
            context: context.clone(),
            clusters,
            decoder: Decoder::new(ProxyRows),
            shape,
            available,
            offsets: BTreeMap::new(),
            gone: Vec::new(),
            unreported: BTreeMap::new(),
            row_bytes: GUESSED_ROW_BYTES,
            polled_at: now,
            shaped_at: now,
            reported_at: now,
            failed_at: None,
            has_warned: false,
        };
        source.resume(stored)?;
        // What it meets from now on is not what the user has seen.
        source.resync = source.resync.spent();
        Ok(source)
    }
}

impl SourceConnector for QueueInput {
    type Source = QueueSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<QueueSource> {
        let place = self.options.address.describe();
        self.connect(context, stored).at(|| place)
    }
}

impl QueueSource {
    fn queue(&self) -> Queue<'_> {
        let path = &self.options.address.queue;
        Queue { proxy: self.clusters.of(path), path: &path.path }
    }

    fn consumer(&self) -> Option<Consumer<'_>> {
        Some(Consumer {
            clusters: &self.clusters,
            path: self.options.consumer.as_ref()?,
            queue: &self.options.address.queue,
        })
    }

    fn is_endless(&self) -> bool {
        self.context.is_following() && !self.options.is_finite
    }

    /// Finds where each partition is read from, or refuses.
    fn resume(&mut self, stored: &Stored) -> Result {
        let count = self.shape.partitions;
        let mut positions = BTreeMap::new();
        for (name, position) in stored.positions() {
            if let Some(index) = self.options.index_of(name) {
                positions.insert(index, Position::decode(position)?);
            }
        }
        self.gone = positions
            .split_off(&count)
            .into_keys()
            .map(|index| self.options.name_of(index))
            .collect();
        if !self.gone.is_empty() {
            self.resync.allow(
                "it has fewer partitions than it had, so it was resharded or replaced",
                "read what there is now",
            )?;
        }

        let consumed = match self.consumer() {
            Some(consumer) => await_server(&self.context, || consumer.offsets(count))?,
            None => BTreeMap::new(),
        };
        for index in (0..count).filter(|&index| self.options.reads(index)) {
            let start = self.start_of(index, positions.get(&index), consumed.get(&index).copied());
            self.offsets.insert(index, start.at(|| format!("partition {index}"))?);
        }
        Ok(())
    }

    fn start_of(
        &self,
        index: usize,
        position: Option<&Position>,
        consumed: Option<u64>,
    ) -> Result<u64> {
        let Range { start, end } = self.available[index];
        let own = match position {
            Some(Position { offset: Some(offset @ 1..), id, .. })
                if *id != self.shape.id || *offset > end =>
            {
                let problem =
                    format!("it was read up to offset {offset}, and has been replaced since");
                return self.resync.allow(&problem, "read it from its beginning").map(|()| start);
            }
            Some(&Position { offset: Some(offset), .. }) if offset < start => {
                self.skip_trimmed(offset..start)?
            }
            Some(position) => position.offset.unwrap_or(start),
            None => start,
        };

        // Whatever has moved the consumer has taken those rows.
        let Some(consumed) = consumed.filter(|&consumed| consumed > own) else { return Ok(own) };
        if position.is_some_and(|position| position.is_rewound) {
            return Ok(own);
        }
        let problem = format!(
            "the consumer is at offset {consumed}, and this run would start at {own}. If another pipeline uses that consumer, give this one its own"
        );
        match position {
            None => self.resync.allow(&problem, "skip to the consumer's offset").map(|()| consumed),
            Some(_) => self
                .resync
                .allow(
                    &problem,
                    "read on from the data folder's offset, and move the consumer back",
                )
                .map(|()| own),
        }
    }

    fn skip_trimmed(&self, lost: Range<u64>) -> Result<u64> {
        let problem = format!(
            "offsets {} to {} were trimmed before they were read",
            lost.start,
            lost.end - 1
        );
        self.resync.allow(&problem, "go on without them").map(|()| lost.end)
    }

    /// Makes a call, unless one has just failed. `None` stands for an outage, which is waited out.
    fn unless_down<T>(&mut self, call: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.failed_at.is_some_and(|failed_at| failed_at.elapsed() < PERIOD) {
            return Ok(None);
        }
        match call(self) {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::Permanent => {
                Err(error.context(self.options.address.describe()))
            }
            Err(error) => {
                self.context.report_outage(&error);
                self.failed_at = Some(Instant::now());
                Ok(None)
            }
        }
    }

    /// Looks for new rows and partitions, when it is time. After a failure the queue may be another.
    fn poll(&mut self) -> Result {
        if self.failed_at.is_some() || self.shaped_at.elapsed() > PERIOD {
            let shape = self.queue().shape()?;
            if shape.id != self.shape.id || shape.partitions < self.shape.partitions {
                bail!("it has been replaced or resharded; start again with {}", self.resync.option);
            }
            self.shape = shape;
            self.shaped_at = Instant::now();
        }
        if self.is_endless() && self.polled_at.elapsed() > POLL {
            self.available = self.queue().offsets(self.shape.partitions)?;
            self.polled_at = Instant::now();
            for index in (0..self.available.len()).filter(|&index| self.options.reads(index)) {
                self.offsets.entry(index).or_insert(0);
            }
        }
        if self.failed_at.take().is_some() {
            self.context.report_recovery();
        }
        Ok(())
    }

    fn pull(&mut self, index: usize, batch: &mut SourceBatch) -> Result<Progress> {
        self.poll()?;
        let offset = self.offsets[&index];
        let end = self.available[index].end;
        if offset >= end {
            return Ok(if self.is_endless() { Progress::Waiting } else { Progress::Finished });
        }

        let reply = self.queue().pull(index, offset, batch.room().max(1))?;
        let log = format!("queue `{}`, partition {index}", self.options.address.queue.path);
        let block = Block::new(&reply, end, log, &self.shape.id, &self.decoder)?;
        let first = match block.offsets() {
            Some(pulled) => pulled.start,
            None => self.queue().offsets(self.shape.partitions)?[index].start,
        };
        if first > offset {
            self.skip_trimmed(offset..first).at(|| format!("partition {index}"))?;
        }
        // A row is counted a moment before it can be read.
        let Some(pulled) = block.offsets() else { return Ok(Progress::Stalled) };

        batch.push_block(block)?;
        self.row_bytes = (batch.size() / batch.len()) as u64;
        self.offsets.insert(index, pulled.end);
        Ok(Progress::More)
    }

    /// The consumer only follows, so a failure stops nothing.
    fn report(&mut self) {
        self.reported_at = Instant::now();
        let Some(consumer) = self.consumer() else { return };
        match self
            .unreported
            .iter()
            .try_for_each(|(&index, &offset)| consumer.advance(index, offset))
        {
            Ok(()) => self.unreported.clear(),
            Err(_) if self.has_warned => {}
            Err(error) => {
                self.has_warned = true;
                tracing::warn!("`{}` cannot advance its consumer: {error}", self.context.name());
            }
        }
    }

    fn rows_behind(&self, index: usize) -> Option<u64> {
        Some(self.available.get(index)?.end.saturating_sub(*self.offsets.get(&index)?))
    }
}

impl Source for QueueSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        self.unless_down(Self::poll)?;
        Ok(self.offsets.keys().map(|&index| self.options.name_of(index)).collect())
    }

    fn forgotten(&mut self) -> Vec<String> {
        std::mem::take(&mut self.gone)
    }

    fn is_bounded(&self) -> bool {
        !self.is_endless()
    }

    fn replays(&self, _: &str) -> bool {
        true
    }

    fn read(&mut self, name: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        let index = self.options.index_of(name).filter(|index| self.offsets.contains_key(index));
        let index = index.ok_or_else(|| format!("there is no partition `{name}`"))?;
        if self.failed_at.is_none() && self.reported_at.elapsed() > PERIOD {
            self.report();
        }
        let progress = self.unless_down(|source| source.pull(index, batch))?;
        batch.advance(Position::at(self.offsets[&index], &self.shape.id).encode());
        Ok(progress.unwrap_or(Progress::Stalled))
    }

    /// A run with no data folder is a trial, which must not move the consumer.
    fn committed(&mut self, name: &str, position: &[u8]) -> Result {
        if let Some(index) = self.options.index_of(name)
            && self.context.is_durable()
            && self.offsets.contains_key(&index)
            && let Position { offset: Some(offset), id, .. } = Position::decode(position)?
            && id == self.shape.id
        {
            self.unreported.insert(index, offset);
        }
        Ok(())
    }

    fn backlog(&self) -> Option<u64> {
        Some(
            self.offsets.keys().filter_map(|&index| self.rows_behind(index)).sum::<u64>()
                * self.row_bytes,
        )
    }

    fn backlog_of(&self, name: &str) -> Option<u64> {
        Some(self.rows_behind(self.options.index_of(name)?)? * self.row_bytes)
    }

    fn lag_of(&self, name: &str, position: Option<&[u8]>) -> Option<Lag> {
        let available = self.available.get(self.options.index_of(name)?)?;
        let offset = position.and_then(|position| Position::decode(position).ok()?.offset);
        Some(Lag {
            records: available.end.saturating_sub(offset.unwrap_or(available.start)),
            oldest: None,
        })
    }

    fn kind_of(&self, _: &str) -> PartitionKind {
        match self.options.is_finite {
            true => PartitionKind::Stream,
            false => PartitionKind::Log { has_open_transaction: false },
        }
    }
}

impl Drop for QueueSource {
    fn drop(&mut self) {
        self.report();
    }
}
