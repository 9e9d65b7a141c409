//! The sources and sinks of a cluster's config that also run here.

use flow_connector_api::{AnySink, AnySource};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::spec::{Connector, Spec};
use flow_engine::Node;
#[cfg(feature = "kafka")]
use flow_kafka::{KafkaInput, KafkaOutput, upstream};

use super::random::{self, RandomSource};
use super::servers::Servers;

pub const KAFKA_SOURCE: &str = "NYT::NFlow::TKafkaSource";
const KAFKA_SINKS: [&str; 2] = ["NYT::NFlow::TKafkaSink", "NYT::NFlow::TAtLeastOnceKafkaSink"];

/// Whether it is a Kafka source or sink, in a build that has Kafka.
pub fn is_kafka(connector: &Connector) -> bool {
    let class = connector.class_name.as_str();
    cfg!(feature = "kafka") && (class == KAFKA_SOURCE || KAFKA_SINKS.contains(&class))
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
#[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
pub fn source(
    connector: &Connector,
    node: &Node,
    spec: &Spec,
    servers: &Servers<'_>,
) -> Result<Option<AnySource>> {
    Ok(Some(match connector.class_name.as_str() {
        random::CLASS => RandomSource::new(&connector.parameters)?.into(),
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

/// `None` for a class that does not run here.
#[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
pub fn sink(
    connector: &Connector,
    stream: &str,
    spec: &Spec,
    servers: &Servers<'_>,
) -> Result<Option<AnySink>> {
    #[cfg(feature = "kafka")]
    if is_kafka(connector) {
        let options = upstream::sink_options(connector, spec, &servers.options.kafka, stream)?;
        return Ok(Some(KafkaOutput::new(options, servers.resync(stream)).into()));
    }
    Ok(None)
}
