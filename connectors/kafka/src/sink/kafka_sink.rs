//! The sink: starting without harm to a rightful owner, and an epoch as a transaction.

use std::time::{Duration, Instant};

use flow_connector_api::server::{Ledger, Mark, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::table::Table;
use flow_core::{Result, bail};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::admin::{Admin, Limits};
use super::pace::Pace;
use super::payload::Payload;
use super::progress::ProgressTopic;
use super::record::Record;
use super::registered::Writers;
use super::transaction::Transactions;
use crate::cluster::{Cluster, expect_topic, find_topic};
use crate::native::topic_id;

/// How often a sink that is writing asks whether its topic is still the same one.
const IDENTITY_PERIOD: Duration = Duration::from_secs(1);

pub struct SinkOptions {
    pub cluster: Cluster,
    pub topic: String,
    /// Its transactional id, and the start of its progress topic's name.
    pub id: Option<String>,
    /// The column for the records' keys.
    pub key: Option<String>,
    pub payload: Payload,
    /// The header for an id that a row keeps through restarts.
    pub id_header: Option<String>,
    pub partitioner: &'static str,
}

pub struct KafkaOutput {
    options: SinkOptions,
    resync: Override,
}

pub struct KafkaSink {
    options: SinkOptions,
    context: ConnectorContext,
    ledger: Ledger,
    progress: ProgressTopic,
    limits: Limits,
    /// Present if a registry has the schemas.
    writers: Option<Writers>,
    pace: Pace,
    identified_at: Instant,
    /// `None` after a failure.
    transactions: Option<Transactions>,
}

impl SinkOptions {
    /// The topic's URL, with no option.
    pub fn place(&self) -> String {
        format!("kafka://{}/{}", self.cluster.servers, self.topic)
    }
}

impl KafkaOutput {
    pub fn new(options: SinkOptions, resync: Override) -> Self {
        Self { options, resync }
    }

    fn connect(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<KafkaSink> {
        let SinkOptions { cluster, topic, id, key, payload, .. } = &self.options;
        let is_table = Table::width_of_changes(context.columns()).is_some();
        let id = id.clone().unwrap_or_else(|| format!("flow.{topic}.{}", context.name()));
        let name = format!("{id}.progress")
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        let progress = ProgressTopic::new(cluster, name, Ledger::key(context, &id))?;

        let limits = await_server(context, || {
            let replicas = expect_topic(&progress.consumer, topic)?.replicas;
            let admin = Admin::new(cluster)?;
            let limits = admin.limits(topic)?;
            if limits.needs_keys && key.is_none() && !is_table {
                bail!("the topic is compacted, so its records need keys; add `?key=COLUMN`");
            }
            if find_topic(&progress.consumer, &progress.name)?.is_none() {
                admin.create_compacted(&progress.name, replicas)?;
                expect_topic(&progress.consumer, &progress.name)?;
            }
            admin.check_keeps_marks(&progress.name)?;
            Ok(limits)
        })?;
        let destination = format!("the topic `{topic}`, as `{id}`");
        let ledger = Ledger::new(context, &destination, checkpoint, &self.resync);
        if is_table {
            ledger.check_has_had_all(checkpoint)?;
        }
        await_server(context, || ledger.check_is_alone(|| progress.visible_mark_of(&id)))?;
        let writers = match payload {
            Payload::Registered(subjects) => {
                Some(await_server(context, || subjects.writers(context.columns()))?)
            }
            _ => None,
        };
        let mut sink = KafkaSink {
            writers,
            options: self.options,
            context: context.clone(),
            ledger,
            progress,
            limits,
            pace: Pace::default(),
            identified_at: Instant::now(),
            transactions: None,
        };
        await_server(context, || sink.connect())?;
        Ok(sink)
    }
}

impl SinkConnector for KafkaOutput {
    type Sink = KafkaSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<KafkaSink> {
        let place = self.options.place();
        self.connect(context, checkpoint).at(|| place)
    }
}

impl KafkaSink {
    fn connect(&mut self) -> Result {
        let options = &self.options;
        self.transactions = None;
        expect_topic(&self.progress.consumer, &options.topic)?;
        // A run that is to be refused must not fence the rightful one first.
        if self.ledger.check(self.progress.visible_mark()?.as_ref()).is_err() {
            self.ledger.check(self.progress.settled_mark()?.as_ref())?;
        }
        let transactions = Transactions::start(
            &options.cluster,
            &self.progress.key,
            &[("partitioner", options.partitioner)],
            self.limits.record_bytes,
            &self.context,
        )?;
        let found = self.progress.settled_mark()?;
        self.identify(found.as_ref())?;
        self.ledger.reconcile(found)?;
        self.transactions = Some(transactions);
        Ok(())
    }

    fn identify(&mut self, found: Option<&Mark>) -> Result {
        if let Some([high, low]) = topic_id(&self.progress.consumer, &self.options.topic)? {
            self.ledger.identify(format!("{high:016x}{low:016x}"), found)?;
        }
        self.identified_at = Instant::now();
        Ok(())
    }

    /// Returns whether the transaction is full.
    fn send(&mut self, sequence: u64, record: &Record<'_>) -> Result<bool> {
        let transactions = self.transactions.as_mut().ok_or("the sink is not connected")?;
        let headers = self.options.id_header.as_deref().map(|key| {
            let id = format!("{}-{sequence}", self.context.folder_id());
            OwnedHeaders::new().insert(Header { key, value: Some(&id) })
        });
        transactions.begin()?;
        transactions.send(BaseRecord {
            key: record.key.as_deref(),
            payload: record.value.as_deref(),
            headers,
            ..BaseRecord::to(&self.options.topic)
        })?;
        if record.ends_key {
            transactions.send(BaseRecord {
                key: record.key.as_deref(),
                ..BaseRecord::to(&self.options.topic)
            })?;
        }
        Ok(self.pace.add(record.bytes()))
    }

    fn commit(&mut self) -> Result {
        let transactions = self.transactions.as_mut().ok_or("the sink is not connected")?;
        let Some(began_at) = transactions.began_at() else { return Ok(()) };
        let value = serde_json::to_vec(self.ledger.mark())?;
        let record = BaseRecord::to(&self.progress.name).partition(0);
        transactions.send(record.key(self.progress.key.as_bytes()).payload(&value[..]))?;
        transactions.commit()?;
        self.ledger.delivered();
        self.pace.committed(began_at.elapsed());
        if self.identified_at.elapsed() > IDENTITY_PERIOD { self.identify(None) } else { Ok(()) }
    }
}

impl Sink for KafkaSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let table = Table::of_changes(&rows.schema);
        if let (Payload::Registered(subjects), Some(writers)) =
            (&self.options.payload, &mut self.writers)
            && writers.schema != rows.schema
        {
            *writers = subjects.writers(&rows.schema)?;
        }
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let SinkOptions { key, payload, .. } = &self.options;
            let record = match (&table, payload) {
                _ if let Some(writers) = &self.writers => writers.record(row?, key.as_deref()),
                (Some(table), &Payload::Table { is_envelope }) => {
                    Record::of_change(&rows.schema, row?, table, is_envelope)
                }
                _ => Record::new(&rows.schema, row?, key.as_deref(), payload),
            };
            let record = record.and_then(|record| record.within(self.limits));
            if let Some(record) = self.ledger.admit(sequence, record)?
                && self.send(sequence, &record)?
            {
                self.commit()?;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        self.commit()?;
        self.ledger.end_epoch();
        Ok(())
    }

    fn idle(&mut self) -> Result {
        self.transactions.iter().for_each(Transactions::idle);
        Ok(())
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.ledger.checkpoint()
    }

    /// The server's mark says where it stands.
    fn recover(&mut self, _: &[u8]) -> Result {
        self.pace.failed();
        self.connect()
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        self.options.place()
    }
}
