//! The sources and sinks of a cluster's config that also run here.

use flow_connector_api::{AnySink, AnySource};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::spec::{Connector, Spec};
use flow_engine::Node;
#[cfg(feature = "kafka")]
use flow_kafka::{KafkaInput, KafkaOutput, upstream};
use flow_yt::queue::{QueueInput, QueueOutput, SinkOptions, SourceOptions};

use super::random::{self, RandomSource};
use super::servers::Servers;

pub const KAFKA_SOURCE: &str = "NYT::NFlow::TKafkaSource";
#[cfg(feature = "kafka")]
const KAFKA_SINKS: [&str; 2] = ["NYT::NFlow::TKafkaSink", "NYT::NFlow::TAtLeastOnceKafkaSink"];

const QUEUE_SOURCE: &str = "NYT::NFlow::TQueueSource";
const QUEUE_SINKS: [&str; 2] = ["NYT::NFlow::TSyncQueueSink", "NYT::NFlow::TAsyncQueueSink"];

/// Whether it is a source that this build reads from its server.
pub fn reads_a_server(connector: &Connector) -> bool {
    connector.class_name == QUEUE_SOURCE
        || cfg!(feature = "kafka") && connector.class_name == KAFKA_SOURCE
}

/// The columns of a source's rows, where its class fixes them.
pub fn schema(connector: &Connector) -> Option<Schema> {
    match connector.class_name.as_str() {
        random::CLASS => Some(random::schema()),
        #[cfg(feature = "kafka")]
        KAFKA_SOURCE => Some(upstream::schema()),
        _ => None,
    }
}

/// `None` for a class that does not run here.
pub fn source(
    connector: &Connector,
    node: &Node,
    spec: &Spec,
    servers: &Servers<'_>,
) -> Result<Option<AnySource>> {
    Ok(Some(match connector.class_name.as_str() {
        random::CLASS => RandomSource::new(&connector.parameters)?.into(),
        QUEUE_SOURCE => QueueInput::new(
            SourceOptions::of_config(connector, spec)?,
            servers.resync(node.source_name()),
        )
        .into(),
        #[cfg(feature = "kafka")]
        KAFKA_SOURCE => {
            let schema = crate::pipeline::local::values::source_schema(node)?;
            let options =
                upstream::source_options(connector, spec, &servers.options.kafka, schema)?;
            KafkaInput::new(options, servers.resync(node.source_name())).into()
        }
        _ => return Ok(None),
    }))
}

/// With its URL or its path. `None` for a class that does not run here.
pub fn sink(
    connector: &Connector,
    stream: &str,
    spec: &Spec,
    servers: &Servers<'_>,
) -> Result<Option<(AnySink, String)>> {
    let class = connector.class_name.as_str();
    if QUEUE_SINKS.contains(&class) {
        let options = SinkOptions::of_config(connector, spec)?;
        let path = options.address.queue.to_string();
        return Ok(Some((QueueOutput::new(options, servers.resync(stream)).into(), path)));
    }
    #[cfg(feature = "kafka")]
    if KAFKA_SINKS.contains(&class) {
        let options = upstream::sink_options(connector, spec, &servers.options.kafka, stream)?;
        let url = options.place();
        return Ok(Some((KafkaOutput::new(options, servers.resync(stream)).into(), url)));
    }
    Ok(None)
}
