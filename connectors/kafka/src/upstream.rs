//! A cluster's Kafka source, sinks and client, from their parameters.

use std::collections::BTreeMap;

use flow_core::error::Place;
use flow_core::schema::{Column, Schema, Type};
use flow_core::settings::Secret;
use flow_core::spec::{Connector, Spec};
use flow_core::wording::choices;
use flow_core::yson::{Map, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::cluster::Cluster;
use super::sink::{Payload, SinkOptions};
use super::source::{Field, Layout, SourceOptions, Start, Tombstones, ValueFormat};

const CLIENT: &str = "KafkaClient";

/// The source's row. `unparsed` is for records that a derived source cannot unpack.
const ROW: [(&str, Type, Field); 7] = [
    ("data", Type::String, Field::Value),
    ("key", Type::String, Field::Key),
    ("unparsed", Type::Any, Field::Null),
    ("partition", Type::Int64, Field::Partition),
    ("offset", Type::Int64, Field::Offset),
    ("sub_offset", Type::Int64, Field::Zero),
    ("timestamp", Type::Int64, Field::Seconds),
];

#[derive(Deserialize)]
struct ClientParameters {
    bootstrap_servers: String,
    security_protocol: Option<String>,
    sasl_mechanism: Option<String>,
    sasl_username: Option<String>,
    sasl_password_env: Option<String>,
    ssl_ca_location: Option<String>,
    #[serde(default)]
    extra_config: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct SourceParameters {
    topic: String,
    group_id: String,
    partition_filter: Option<Vec<(i32, i32)>>,
    #[serde(default)]
    finite: bool,
    use_consumer_group_offset: Option<bool>,
}

#[derive(Deserialize)]
struct SinkParameters {
    topic: String,
    payload_column: Option<String>,
    key_column: Option<String>,
    message_id_header: Option<String>,
    transactional_id_prefix: Option<String>,
}

/// The columns of the source's rows.
pub fn schema() -> Schema {
    ROW.into_iter().map(|(name, ty, _)| Column::new(name, ty.nullable())).collect()
}

fn parse<T: DeserializeOwned>(parameters: &Map) -> Result<T> {
    Ok(Yson::Map(parameters.clone()).parse()?)
}

/// `overrides` are those of the section `[kafka]`.
fn cluster(spec: &Spec, overrides: &BTreeMap<String, Secret>) -> Result<Cluster> {
    let Some(resource) = spec.resources.get(CLIENT) else {
        bail!("it needs the resource `{CLIENT}`, of the class NYT::NFlow::TKafkaClient");
    };
    let client: ClientParameters =
        parse(&resource.parameters).at(|| format!("spec/resources/{CLIENT}"))?;
    let variable = client.sasl_password_env.as_deref().unwrap_or("KAFKA_SASL_PASSWORD");
    let has_user = client.sasl_username.as_ref().is_some_and(|user| !user.is_empty());
    let named = [
        ("security.protocol", client.security_protocol),
        ("sasl.mechanism", client.sasl_mechanism),
        ("sasl.username", client.sasl_username),
        ("sasl.password", std::env::var(variable).ok().filter(|_| has_user)),
        ("ssl.ca.location", client.ssl_ca_location),
    ];
    let named = named.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let given = named.filter(|(_, value)| !value.is_empty()).chain(client.extra_config);
    let mut properties = BTreeMap::from_iter(given.map(|(key, value)| (key, value.into())));
    properties.extend(overrides.clone());
    properties.remove("group.id");
    if has_user && !properties.contains_key("sasl.password") {
        bail!("`{CLIENT}` has a SASL user; set the variable {variable} to its password");
    }
    Cluster::new(&client.bootstrap_servers, properties)
}

/// `schema` has those of the row's columns that the pipeline reads.
pub fn source_options(
    connector: &Connector,
    spec: &Spec,
    overrides: &BTreeMap<String, Secret>,
    schema: &Schema,
) -> Result<SourceOptions> {
    let parameters: SourceParameters = parse(&connector.parameters)?;
    let field_of = |column: &Column| match ROW.iter().find(|(name, ..)| *name == column.name) {
        Some(&(.., field)) => Ok(Some(field)),
        None if column.ty.is_optional() => Ok(Some(Field::Null)),
        None => bail!(
            "its rows have no column `{}`; they have {}, so parse `data` in a `source` computation",
            column.name,
            self::schema()
        ),
    };
    let fields = schema.columns.iter().map(field_of).collect::<Result<_>>()?;
    let follows_group = parameters.use_consumer_group_offset.unwrap_or(true);
    Ok(SourceOptions {
        cluster: cluster(spec, overrides)?,
        topic: parameters.topic,
        group: Some(parameters.group_id),
        start: if follows_group { Start::Group } else { Start::Earliest },
        layout: Layout::new(schema, fields, ValueFormat::Json)?,
        tombstones: Tombstones::Null,
        partitions: parameters.partition_filter,
        is_finite: parameters.finite,
    })
}

pub fn sink_options(
    connector: &Connector,
    spec: &Spec,
    overrides: &BTreeMap<String, Secret>,
    stream: &str,
) -> Result<SinkOptions> {
    let parameters: SinkParameters = parse(&connector.parameters)?;
    let payload = parameters.payload_column.unwrap_or_else(|| "data".to_owned());
    let schema = spec.streams.get(stream).ok_or("its stream has no columns")?;
    let named = [Some(&payload), parameters.key_column.as_ref()];
    if let Some(name) = named.into_iter().flatten().find(|name| schema.column(name).is_none()) {
        bail!("`{stream}` has no column `{name}`; {}", choices(name, schema.names()));
    }
    let prefix = parameters.transactional_id_prefix.filter(|prefix| !prefix.is_empty());
    Ok(SinkOptions {
        cluster: cluster(spec, overrides)?,
        id: prefix.map(|prefix| format!("{prefix}{}.{stream}", parameters.topic)),
        topic: parameters.topic,
        key: parameters.key_column,
        payload: Payload::Column(payload),
        id_header: parameters.message_id_header,
        // A cluster's, so that a key's records stay in one partition when the pipeline moves there.
        partitioner: "consistent_random",
    })
}
