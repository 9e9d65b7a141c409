//! What a sink asks of the cluster's administration.

use flow_core::Result;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tokio::runtime::{Builder, Runtime};

use crate::cluster::{Cluster, REQUEST_TIME};
use crate::errors::{Events, classify};

/// librdkafka's, which is a little below a broker's.
const DEFAULT_RECORD_BYTES: usize = 1_000_000;

/// Which records a topic takes.
#[derive(Clone, Copy)]
pub struct Limits {
    pub record_bytes: usize,
    /// A compacted topic does.
    pub needs_keys: bool,
}

pub struct Admin {
    client: AdminClient<Events>,
    runtime: Runtime,
    /// The user's `message.max.bytes`.
    record_bytes: Option<usize>,
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(2 * REQUEST_TIME))
        .operation_timeout(Some(REQUEST_TIME))
}

impl Admin {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            client: cluster.client(&[], &[])?,
            runtime: Builder::new_current_thread().build()?,
            record_bytes: cluster.property("message.max.bytes").map(str::parse).transpose()?,
        })
    }

    /// A user who may not read the topic's settings gets the defaults.
    pub fn limits(&self, topic: &str) -> Result<Limits> {
        let resources = [ResourceSpecifier::Topic(topic)];
        let asked = self.client.describe_configs(&resources, &options());
        let described = self.runtime.block_on(asked).map_err(classify)?;
        let setting = |name| described.first()?.as_ref().ok()?.get(name)?.value.as_deref();
        let of_topic = setting("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        Ok(Limits {
            record_bytes: self
                .record_bytes
                .into_iter()
                .chain(of_topic)
                .min()
                .unwrap_or(DEFAULT_RECORD_BYTES),
            needs_keys: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }

    /// Makes a topic that keeps each key's last record for good, and little else.
    pub fn create_compacted(&self, name: &str, replicas: i32) -> Result {
        let topic = NewTopic::new(name, 1, TopicReplication::Fixed(replicas))
            .set("cleanup.policy", "compact");
        let created = self.runtime.block_on(self.client.create_topics([&topic], &options()));
        match created.map_err(classify)?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(classify(
                KafkaError::AdminOp(code),
            )
            .context(format!(
                "cannot create the topic `{name}`, with one partition and `cleanup.policy=compact`"
            ))),
            _ => Ok(()),
        }
    }
}
