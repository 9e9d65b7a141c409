//! What a sink asks of the cluster's administration.

use flow_core::{Result, bail};
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication,
};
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

    /// A user who may not read them gets none.
    fn settings(&self, topic: &str) -> Result<Option<ConfigResource>> {
        let resources = [ResourceSpecifier::Topic(topic)];
        let asked = self.client.describe_configs(&resources, &options());
        Ok(self.runtime.block_on(asked).map_err(classify)?.pop().and_then(Result::ok))
    }

    /// Refuses a topic that would delete a sink's last mark.
    pub fn check_keeps_marks(&self, topic: &str) -> Result {
        let settings = self.settings(topic)?;
        let setting = |name| settings.as_ref()?.get(name)?.value.as_deref();
        let has_limit = |name| setting(name).is_some_and(|limit| limit != "-1");
        if setting("cleanup.policy").is_some_and(|policy| policy.contains("delete"))
            && (has_limit("retention.ms") || has_limit("retention.bytes"))
        {
            bail!(
                "the topic `{topic}` deletes old records, and must keep the sink's mark; set its `cleanup.policy` to `compact`"
            );
        }
        Ok(())
    }

    pub fn limits(&self, topic: &str) -> Result<Limits> {
        let settings = self.settings(topic)?;
        let setting = |name| settings.as_ref()?.get(name)?.value.as_deref();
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
