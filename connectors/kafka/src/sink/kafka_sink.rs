//! The sink: starting without harm to a rightful owner, and an epoch as a transaction.

use std::time::Duration;

use flow_connector_api::server::{Ledger, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::{Result, bail};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::admin::{Admin, Limits};
use super::progress::ProgressTopic;
use super::record::{Payload, Record};
use super::transaction::Transactions;
use crate::cluster::{Cluster, expect_topic, find_topic};

/// A large epoch is cut into transactions of this age, well within the brokers' limit.
const TRANSACTION_TIME: Duration = Duration::from_secs(10);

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
    /// `None` after a failure.
    transactions: Option<Transactions>,
}

impl SinkOptions {
    fn place(&self) -> String {
        format!("kafka://{}/{}", self.cluster.servers, self.topic)
    }
}

impl KafkaOutput {
    pub fn new(options: SinkOptions, resync: Override) -> Self {
        Self { options, resync }
    }

    fn connect(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<KafkaSink> {
        let SinkOptions { cluster, topic, id, key, .. } = &self.options;
        let id = id.clone().unwrap_or_else(|| format!("flow.{topic}.{}", context.name()));
        let name = format!("{id}.progress")
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        let progress = ProgressTopic::new(cluster, name, Ledger::key(context, &id))?;

        let limits = await_server(context, || {
            let replicas = expect_topic(&progress.consumer, topic)?.replicas;
            let admin = Admin::new(cluster)?;
            let limits = admin.limits(topic)?;
            if limits.needs_keys && key.is_none() {
                bail!("the topic is compacted, so its records need keys; add `?key=COLUMN`");
            }
            if find_topic(&progress.consumer, &progress.name)?.is_none() {
                admin.create_compacted(&progress.name, replicas)?;
                expect_topic(&progress.consumer, &progress.name)?;
            }
            Ok(limits)
        })?;
        let destination = format!("the topic `{topic}`, as `{id}`");
        let ledger = Ledger::new(context, &destination, checkpoint, &self.resync);
        await_server(context, || ledger.check_is_alone(|| progress.visible_mark_of(&id)))?;
        let mut sink = KafkaSink {
            options: self.options,
            context: context.clone(),
            ledger,
            progress,
            limits,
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
        self.ledger.settle(self.progress.settled_mark()?)?;
        self.transactions = Some(transactions);
        Ok(())
    }

    fn commit(&mut self) -> Result {
        let transactions = self.transactions.as_mut().ok_or("the sink is not connected")?;
        if transactions.age().is_none() {
            return Ok(());
        }
        let value = serde_json::to_vec(self.ledger.mark())?;
        let record = BaseRecord::to(&self.progress.name).partition(0);
        transactions.send(record.key(self.progress.key.as_bytes()).payload(&value[..]))?;
        transactions.commit()?;
        self.ledger.delivered();
        Ok(())
    }
}

impl Sink for KafkaSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let options = &self.options;
        let transactions = self.transactions.as_mut().ok_or("the sink is not connected")?;
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let record = Record::new(
                &rows.schema,
                row?,
                options.key.as_deref(),
                &options.payload,
                self.limits,
            );
            let Some(Record { key, value }) = self.ledger.admit(sequence, record)? else {
                continue;
            };
            let headers = options.id_header.as_deref().map(|key| {
                let id = format!("{}-{sequence}", self.context.folder_id());
                OwnedHeaders::new().insert(Header { key, value: Some(&id) })
            });
            transactions.begin()?;
            transactions.send(BaseRecord {
                key: key.as_deref(),
                payload: value.as_deref(),
                headers,
                ..BaseRecord::to(&options.topic)
            })?;
        }
        if transactions.age() > Some(TRANSACTION_TIME) { self.commit() } else { Ok(()) }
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
        self.connect()
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        self.options.place()
    }
}
