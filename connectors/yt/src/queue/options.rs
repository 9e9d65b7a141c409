//! A queue's options, from `yt://PROXY//PATH?OPTIONS` or from a cluster's config.

use std::sync::Arc;

use flow_connector_api::Url;
use flow_connector_api::url::decoded;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::spec::{Connector, Spec};
use flow_core::wording::choices;
use flow_core::yson::Yson;
use flow_core::{Result, bail};

use crate::{Clusters, Patience, RichPath};

/// A queue, and the way to it.
pub struct Address {
    /// The proxy of the paths that name no cluster.
    proxy: String,
    pub queue: RichPath,
}

pub struct SourceOptions {
    pub address: Address,
    pub consumer: Option<RichPath>,
    /// Half-open ranges of the partitions to read, if not all.
    partitions: Option<Vec<(usize, usize)>>,
    /// Whether it ends also in a run that follows its input.
    pub is_finite: bool,
}

pub struct SinkOptions {
    pub address: Address,
    /// `None` for one beside the queue, which the sink creates.
    pub producer: Option<RichPath>,
    pub session: Option<String>,
    /// The column that picks a row's partition.
    pub key: Option<String>,
    /// The columns to write, if not all.
    pub columns: Option<Vec<String>>,
}

impl Address {
    fn of_url(url: &Url) -> Result<Self> {
        url.expect_no_credentials("put a token in YT_TOKEN")?;
        if url.hosts.is_empty() || url.path.is_empty() {
            bail!("write it like yt://PROXY//home/project/queue");
        }
        let scheme = if url.scheme == "yt+https" { "https://" } else { "" };
        let queue = RichPath { cluster: None, path: format!("//{}", decoded(&url.path)?) };
        Ok(Self { proxy: format!("{scheme}{}", url.hosts), queue })
    }

    fn of_config(connector: &Connector, spec: &Spec) -> Result<Self> {
        let queue =
            parameter_path(connector, "queue_path")?.ok_or("`queue_path` is missing; add it")?;
        let proxy = spec.cluster_url.as_ref().or(queue.cluster.as_ref());
        let proxy = proxy.ok_or("the config has no `cluster_url`; add it, or pass --input or --output to run without the queue")?;
        Ok(Self { proxy: proxy.clone(), queue })
    }

    /// `other` is the consumer or the producer. `is_stopping` cuts a long command short.
    pub(super) fn connect(
        &self,
        other: Option<&RichPath>,
        is_stopping: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Clusters> {
        let paths = std::iter::once(&self.queue).chain(other);
        Clusters::connect(&self.proxy, None, paths, &Patience::Single(Arc::new(is_stopping)))
    }

    pub(super) fn describe(&self) -> String {
        format!("the queue {}", self.queue)
    }
}

fn option_path(url: &Url, name: &str) -> Result<Option<RichPath>> {
    url.option(name).map(|path| RichPath::read(&path.into())).transpose().at(|| format!("`{name}`"))
}

fn parameter_path(connector: &Connector, name: &str) -> Result<Option<RichPath>> {
    connector.parameters.get(name).map(RichPath::read).transpose().at(|| format!("`{name}`"))
}

fn parameter<T: serde::de::DeserializeOwned>(
    connector: &Connector,
    name: &str,
) -> Result<Option<T>> {
    connector.parameters.get(name).unwrap_or(&Yson::Entity).parse().at(|| format!("`{name}`"))
}

impl SourceOptions {
    pub fn of_url(url: &Url) -> Result<Self> {
        url.expect_options(&["consumer"])?;
        Ok(Self {
            address: Address::of_url(url)?,
            consumer: option_path(url, "consumer")?,
            partitions: None,
            is_finite: false,
        })
    }

    /// Those of a `TQueueSource`.
    pub fn of_config(connector: &Connector, spec: &Spec) -> Result<Self> {
        Ok(Self {
            address: Address::of_config(connector, spec)?,
            consumer: parameter_path(connector, "consumer_path")?,
            partitions: parameter(connector, "partition_filter")?,
            is_finite: parameter(connector, "finite")?.unwrap_or(false),
        })
    }

    pub fn reads(&self, partition: usize) -> bool {
        let holds = |&(first, end): &(usize, usize)| (first..end).contains(&partition);
        self.partitions.as_ref().is_none_or(|ranges| ranges.iter().any(holds))
    }

    /// What the names of its partitions begin with. Only those of files begin with `/`.
    fn prefix(&self) -> &str {
        self.address.queue.path.trim_start_matches('/')
    }

    /// What a data folder calls a partition.
    pub(super) fn name_of(&self, partition: usize) -> String {
        format!("{}/{partition}", self.prefix())
    }

    /// The reverse; `None` for a partition of anything else.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        name.strip_prefix(self.prefix())?.strip_prefix('/')?.parse().ok()
    }
}

impl SinkOptions {
    pub fn of_url(url: &Url, schema: &Schema) -> Result<Self> {
        url.expect_options(&["producer", "session", "key"])?;
        let key = url.option("key");
        if let Some(name) = key.filter(|name| schema.column(name).is_none()) {
            bail!("`key`: there is no column `{name}`; {}", choices(name, schema.names()));
        }
        Ok(Self {
            address: Address::of_url(url)?,
            producer: option_path(url, "producer")?,
            session: url.option("session").map(str::to_owned),
            key: key.map(str::to_owned),
            columns: None,
        })
    }

    /// Those of a `TSyncQueueSink` or a `TAsyncQueueSink`.
    pub fn of_config(connector: &Connector, spec: &Spec) -> Result<Self> {
        if parameter(connector, "write_flow_queue_meta")? == Some(true) {
            bail!(
                "only a cluster has `write_flow_queue_meta`; take it out, or give the stream an --output"
            );
        }
        Ok(Self {
            address: Address::of_config(connector, spec)?,
            producer: parameter_path(connector, "producer_path")?,
            session: None,
            key: None,
            columns: parameter(connector, "column_filter")?,
        })
    }
}
