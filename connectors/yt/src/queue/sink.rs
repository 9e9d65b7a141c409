//! The sink. The producer's session keeps the mark that says which rows the queue has had.

use std::time::{Duration, Instant};

use flow_connector_api::server::{Ledger, Mark, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::row::{Cell, Cells, farm_hash};
use flow_core::schema::{Column, Schema, Wire};
use flow_core::table::Table;
use flow_core::{Result, bail};

use super::columns::written_columns;
use super::options::SinkOptions;
use super::producer::{Producer, Session};
use super::table::Queue;
use crate::{Clusters, rows};

/// A push ends at either of these. A cluster takes 100,000 rows in one transaction.
const PUSH_ROWS: i64 = 20_000;
const PUSH_BYTES: usize = 4 << 20;
/// How often a sink that is writing asks whether its queue is still the same one.
const IDENTITY_PERIOD: Duration = Duration::from_secs(1);

pub struct QueueOutput {
    options: SinkOptions,
    resync: Override,
}

pub struct QueueSink {
    options: SinkOptions,
    clusters: Clusters,
    producer: String,
    session_name: String,
    /// `None` after a failure.
    session: Option<Session>,
    ledger: Ledger,
    /// The queue's.
    schema: Schema,
    partitions: usize,
    identified_at: Instant,
    unpushed: Vec<u8>,
    unpushed_rows: i64,
}

/// How the rows of one batch are written.
struct Layout {
    /// The queue's columns, each after its position in a row.
    columns: Vec<(usize, Column)>,
    routing: Routing,
}

enum Routing {
    /// The cluster picks a partition for each push.
    Anywhere,
    /// By the column at this position.
    ByKey(usize),
    /// A table's changes must stay in order.
    FirstPartition,
}

impl QueueOutput {
    pub fn new(options: SinkOptions, resync: Override) -> Self {
        Self { options, resync }
    }

    fn connect(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<QueueSink> {
        let Self { options, resync } = self;
        let path = &options.address.queue;
        let clusters = await_server(context, || {
            let context = context.clone();
            options.address.connect(options.producer.as_ref(), move || context.is_asked_to_stop())
        })?;
        if options
            .producer
            .as_ref()
            .is_some_and(|producer| !std::ptr::eq(clusters.of(producer), clusters.of(path)))
        {
            bail!("its producer is on another cluster; put them on one");
        }

        let id = options.session.clone().unwrap_or_else(|| format!("flow.{}", context.name()));
        let ledger = Ledger::new(
            context,
            &format!("the queue {}, as `{id}`", path.path),
            checkpoint,
            &resync,
        );
        if Table::width_of_changes(context.columns()).is_some() {
            ledger.check_has_had_all(checkpoint)?;
        }
        let queue = Queue { proxy: clusters.of(path), path: &path.path };
        let mut sink = QueueSink {
            schema: await_server(context, || queue.schema())?,
            producer: options
                .producer
                .as_ref()
                .map_or_else(|| format!("{}.producer", path.path), |given| given.path.clone()),
            session_name: Ledger::key(context, &id),
            options,
            clusters,
            session: None,
            ledger,
            partitions: 1,
            identified_at: Instant::now(),
            unpushed: Vec::new(),
            unpushed_rows: 0,
        };
        sink.layout(context.columns())?;
        await_server(context, || sink.find_producer())?;
        await_server(context, || sink.ledger.check_is_alone(|| sink.producer().peek(&id)))?;
        await_server(context, || sink.open_session())?;
        Ok(sink)
    }
}

impl SinkConnector for QueueOutput {
    type Sink = QueueSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<QueueSink> {
        let place = self.options.address.describe();
        self.connect(context, checkpoint).at(|| place)
    }
}

impl QueueSink {
    fn producer(&self) -> Producer<'_> {
        let queue = &self.options.address.queue;
        Producer { proxy: self.clusters.of(queue), path: &self.producer, queue: &queue.path }
    }

    fn find_producer(&self) -> Result {
        let producer = self.producer();
        match &self.options.producer {
            _ if producer.proxy.exists(producer.path)? => Ok(()),
            Some(given) => {
                bail!("the producer {given} does not exist; create it, as `provision` does")
            }
            None => producer.create(),
        }
    }

    fn open_session(&mut self) -> Result {
        self.session = None;
        self.unpushed.clear();
        self.unpushed_rows = 0;

        // A run that is to be refused must not fence the rightful one first.
        self.ledger.check(self.producer().peek(&self.session_name)?.as_ref())?;
        let mut session = self.producer().open(&self.session_name)?;
        let found = session.mark.take();
        self.identify(found.as_ref())?;
        self.ledger.reconcile(found)?;
        self.session = Some(session);
        Ok(())
    }

    fn identify(&mut self, found: Option<&Mark>) -> Result {
        let path = &self.options.address.queue;
        let shape = Queue { proxy: self.clusters.of(path), path: &path.path }.shape()?;
        self.partitions = shape.partitions.max(1);
        self.identified_at = Instant::now();
        self.ledger.identify(shape.id, found)
    }

    fn layout(&self, stream: &Schema) -> Result<Layout> {
        let key = self.options.key.as_ref().and_then(|name| stream.position(name));
        let routing = match (Table::width_of_changes(stream), key) {
            (Some(_), Some(_)) => {
                bail!("a table's changes go to one partition, to stay in order; take `key` out")
            }
            (Some(_), None) => Routing::FirstPartition,
            (None, key) => key.map_or(Routing::Anywhere, Routing::ByKey),
        };
        Ok(Layout {
            columns: written_columns(stream, self.options.columns.as_deref(), &self.schema)?,
            routing,
        })
    }

    /// An error makes the row a dead letter.
    fn convert(&self, row: &[u8], width: usize, layout: &Layout) -> Result<Vec<u8>> {
        let cells = Cells::collect(row, width)?;
        for (position, column) in
            layout.columns.iter().filter(|(_, column)| column.ty.wire() != Wire::Any)
        {
            column.ty.check(cells[*position]).at(|| format!("column `{}`", column.name))?;
        }
        let partition = match layout.routing {
            Routing::Anywhere => None,
            Routing::ByKey(position) => {
                Some(farm_hash(&[cells[position]])? % self.partitions as u64)
            }
            Routing::FirstPartition => Some(0),
        };

        let values = layout
            .columns
            .iter()
            .map(|(position, column)| (column.name.as_str(), cells[*position]));
        let mut converted = Vec::with_capacity(2 * row.len());
        rows::encode(
            values.chain(partition.map(|index| ("$tablet_index", Cell::Int(index as i64)))),
            &mut converted,
        );
        Ok(converted)
    }

    fn push(&mut self) -> Result {
        if self.unpushed_rows == 0 {
            return Ok(());
        }
        let mut session = self.session.take().ok_or("the sink is not connected")?;
        let rows = std::mem::take(&mut self.unpushed);
        let count = std::mem::take(&mut self.unpushed_rows);
        self.producer().push(&self.session_name, &mut session, rows, count, self.ledger.mark())?;
        self.session = Some(session);
        self.ledger.delivered();
        if self.identified_at.elapsed() > IDENTITY_PERIOD { self.identify(None) } else { Ok(()) }
    }
}

impl Sink for QueueSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let layout = self.layout(&rows.schema)?;
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let converted = self.convert(row?, rows.schema.columns.len(), &layout);
            if let Some(converted) = self.ledger.admit(sequence, converted)? {
                self.unpushed.extend(converted);
                self.unpushed_rows += 1;
            }
            if self.unpushed_rows >= PUSH_ROWS || self.unpushed.len() >= PUSH_BYTES {
                self.push()?;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        self.push()?;
        self.ledger.end_epoch();
        Ok(())
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.ledger.checkpoint()
    }

    /// The session's mark says where it stands.
    fn recover(&mut self, _: &[u8]) -> Result {
        self.open_session()
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        self.options.address.describe()
    }
}
