//! Making clients, and asking them about a topic.

use std::collections::BTreeMap;
use std::time::Duration;

use flow_core::settings::Secret;
use flow_core::{Error, ErrorKind, Result, bail};
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::errors::{Events, classify};

/// How long one request may take before it counts as failed.
pub const REQUEST_TIME: Duration = Duration::from_secs(3);

/// The guarantees rest on these, so the connectors set them.
const MANAGED: [&str; 13] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "transactional.id",
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "isolation.level",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "auto.offset.reset",
    "enable.partition.eof",
    "allow.auto.create.topics",
];

/// librdkafka's keys and their values.
pub type Properties<'p> = &'p [(&'p str, &'p str)];

/// How to reach the brokers.
#[derive(Clone)]
pub struct Cluster {
    pub servers: String,
    properties: BTreeMap<String, Secret>,
}

pub struct Topic {
    pub partitions: i32,
    pub replicas: i32,
}

impl Cluster {
    pub fn new(servers: &str, mut properties: BTreeMap<String, Secret>) -> Result<Self> {
        properties.retain(|key, _| !key.starts_with(flow_registry::SETTINGS_PREFIX));
        if let Some(key) = properties.keys().find(|key| MANAGED.contains(&key.as_str())) {
            bail!("the connector sets `{key}` itself, from its URL or its config; take it out");
        }
        let cluster = Self { servers: servers.to_owned(), properties };
        cluster.config(&[], &[]).create_native_config().map_err(bad_setting)?;
        Ok(cluster)
    }

    /// The same, for a reader that must see all that is committed. A follower may lag.
    pub fn at_leaders(&self) -> Self {
        let mut cluster = self.clone();
        cluster.properties.remove("client.rack");
        cluster
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(Secret::expose)
    }

    fn config(&self, defaults: Properties<'_>, fixed: Properties<'_>) -> ClientConfig {
        let shared = [
            ("bootstrap.servers", self.servers.as_str()),
            ("client.id", "flow"),
            ("allow.auto.create.topics", "false"),
            ("reconnect.backoff.max.ms", "2000"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
        ];
        let given = self.properties.iter().map(|(key, value)| (key.as_str(), value.expose()));
        let all = shared.iter().chain(defaults).copied().chain(given).chain(fixed.iter().copied());
        all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The user's properties win over `defaults`, and `fixed` over both.
    pub fn client<C: FromClientConfigAndContext<Events>>(
        &self,
        defaults: Properties<'_>,
        fixed: Properties<'_>,
    ) -> Result<C> {
        self.config(defaults, fixed).create_with_context(Events::default()).map_err(bad_setting)
    }

    /// One that reads committed records from where it is told, and joins no group.
    pub fn consumer(&self, group: &str, defaults: Properties<'_>) -> Result<Consumer> {
        let fixed = [
            ("group.id", group),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("enable.partition.eof", "true"),
        ];
        self.client(&[&[("check.crcs", "true")], defaults].concat(), &fixed)
    }

    /// One to ask for ends that include open transactions.
    pub fn uncommitted_consumer(&self) -> Result<Consumer> {
        self.client(&[], &[("isolation.level", "read_uncommitted")])
    }
}

/// The error's own text has the value, which may be a password under a mistyped key.
fn bad_setting(error: KafkaError) -> Error {
    let problem = match error {
        KafkaError::ClientConfig(_, problem, ..) => problem,
        other => other.to_string(),
    };
    Error::new(ErrorKind::Permanent, format!("the Kafka settings: {problem}"))
}

pub type Consumer = BaseConsumer<Events>;

/// Serves the events of a consumer that has no records to give.
pub fn serve_events(consumer: &Consumer) {
    while consumer.poll(Duration::from_millis(1)).is_some() {}
}

pub fn explain(consumer: &Consumer, error: KafkaError) -> Error {
    serve_events(consumer);
    consumer.context().explain(error)
}

/// `None` if there is no such topic.
pub fn find_topic(consumer: &Consumer, name: &str) -> Result<Option<Topic>> {
    let metadata = consumer.fetch_metadata(Some(name), REQUEST_TIME);
    let metadata = metadata.map_err(|error| explain(consumer, error))?;
    let topic = metadata.topics().first().ok_or("the broker's answer has no topic")?;
    match (topic.error().map(Code::from), topic.partitions()) {
        (Some(Code::UnknownTopicOrPartition), _) => Ok(None),
        (Some(code), _) => Err(classify(KafkaError::MetadataFetch(code))),
        (None, []) => Err("the topic has no partitions yet".into()),
        (None, all @ [first, ..]) => Ok(Some(Topic {
            partitions: all.len() as i32,
            replicas: first.replicas().len() as i32,
        })),
    }
}

pub fn expect_topic(consumer: &Consumer, name: &str) -> Result<Topic> {
    // A topic that was just made takes a moment to be known to every broker.
    for pause in [100, 400, 0].map(Duration::from_millis) {
        if let Some(topic) = find_topic(consumer, name)? {
            return Ok(topic);
        }
        std::thread::sleep(pause);
    }
    bail!("there is no topic `{name}`; create it, or fix the name")
}

/// By partition, where it begins or ends. The end is before any open transaction, for a consumer
/// that reads only committed records.
pub fn offsets(
    consumer: &Consumer,
    topic: &str,
    partitions: i32,
    which: Offset,
) -> Result<Vec<i64>> {
    let mut wanted = TopicPartitionList::new();
    for partition in 0..partitions {
        wanted.add_partition_offset(topic, partition, which)?;
    }
    let found = consumer.offsets_for_times(wanted, REQUEST_TIME);
    let found = found.map_err(|error| explain(consumer, error))?;
    let mut offsets = vec![0; partitions as usize];
    for entry in found.elements() {
        entry.error().map_err(classify)?;
        let slot = offsets.get_mut(entry.partition() as usize);
        match (entry.offset(), slot) {
            (Offset::Offset(offset), Some(slot)) => *slot = offset,
            _ => return Err(format!("partition {} has no offsets yet", entry.partition()).into()),
        }
    }
    Ok(offsets)
}
