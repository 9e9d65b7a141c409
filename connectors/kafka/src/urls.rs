//! `kafka://HOST:PORT/TOPIC?OPTIONS`.

use std::collections::BTreeMap;

use flow_connector_api::{Encoder, Url};
use flow_core::schema::Schema;
use flow_core::settings::Secret;
use flow_core::table::Table;
use flow_core::wording::choices;
use flow_core::{Result, bail};

use super::cluster::Cluster;
use super::sink::{Payload, SinkOptions};
use super::source::{Field, Layout, SourceOptions, Start, Tombstones, ValueFormat};

const FORMATS: [(&str, ValueFormat); 3] =
    [("json", ValueFormat::Json), ("yson", ValueFormat::Yson), ("raw", ValueFormat::Raw)];

/// The options that name the column for a part of the record.
const FIELDS: [(&str, Field); 5] = [
    ("key", Field::Key),
    ("headers", Field::Headers),
    ("partition", Field::Partition),
    ("offset", Field::Offset),
    ("timestamp", Field::Millis),
];

fn cluster(url: &Url, properties: &BTreeMap<String, Secret>) -> Result<Cluster> {
    url.expect_no_credentials("set `sasl.username` and `sasl.password` in [kafka]")?;
    let is_topic = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if url.hosts.is_empty() || url.path.is_empty() || !url.path.chars().all(is_topic) {
        bail!("write it like kafka://localhost:9092/TOPIC, with one topic");
    }
    Cluster::new(&url.hosts, properties.clone())
}

fn column(url: &Url, option: &str, schema: &Schema) -> Result<Option<usize>> {
    let Some(name) = url.option(option) else { return Ok(None) };
    match schema.position(name) {
        None => bail!("`{option}`: there is no column `{name}`; {}", choices(name, schema.names())),
        found => Ok(found),
    }
}

/// `properties` are those of the section `[kafka]`.
pub fn source_options(
    url: &Url,
    properties: &BTreeMap<String, Secret>,
    schema: &Schema,
) -> Result<SourceOptions> {
    let own = ["start", "format", "group", "tombstones"];
    url.expect_options(&[&own[..], &FIELDS.map(|(option, _)| option)].concat())?;
    let mut fields = vec![None; schema.columns.len()];
    for (option, field) in FIELDS {
        if let Some(index) = column(url, option, schema)?
            && fields[index].replace(field).is_some()
        {
            bail!(
                "two options name the column `{}`; give each its own",
                schema.columns[index].name
            );
        }
    }
    let tombstones = match Table::of_rows(schema) {
        Some(_) => [("delete", Tombstones::Delete), ("skip", Tombstones::Skip)],
        None => [("skip", Tombstones::Skip), ("null", Tombstones::Null)],
    };
    // An envelope is told from a plain row by its keys.
    let formats = [
        &FORMATS[..],
        if Table::of_rows(schema).is_some() { &[("debezium", ValueFormat::Json)] } else { &[] },
    ]
    .concat();
    let mut properties = properties.clone();
    let shared_group = properties.remove("group.id");
    Ok(SourceOptions {
        cluster: cluster(url, &properties)?,
        topic: url.path.clone(),
        group: url.option("group").or(shared_group.as_ref().map(Secret::expose)).map(str::to_owned),
        start: url.choice("start", &[("earliest", Start::Earliest), ("latest", Start::Latest)])?,
        layout: Layout::new(schema, fields, url.choice("format", &formats)?)?,
        tombstones: url.choice("tombstones", &tombstones)?,
        partitions: None,
        is_finite: false,
    })
}

pub fn sink_options(
    url: &Url,
    properties: &BTreeMap<String, Secret>,
    schema: &Schema,
) -> Result<SinkOptions> {
    url.expect_options(&["key", "format", "id"])?;
    let key = column(url, "key", schema)?;
    let others = Vec::from_iter((0..schema.columns.len()).filter(|&index| Some(index) != key));
    let payload = match Table::of_changes(schema) {
        Some(table) => table_payload(url, &table, key)?,
        None => match (url.choice("format", &FORMATS)?, &others[..]) {
            (ValueFormat::Json, _) => Payload::Row(Encoder::json()),
            (ValueFormat::Yson, _) => Payload::Row(Encoder::yson()),
            (ValueFormat::Raw, &[only]) => Payload::Column(schema.columns[only].name.clone()),
            (ValueFormat::Raw, _) => {
                bail!("`format=raw` writes one column beside the key, but the rows have {schema}")
            }
        },
    };
    let mut properties = properties.clone();
    properties.remove("group.id");
    Ok(SinkOptions {
        cluster: cluster(url, &properties)?,
        topic: url.path.clone(),
        id: url.option("id").map(str::to_owned),
        key: url.option("key").map(str::to_owned),
        payload,
        id_header: None,
        // Java's.
        partitioner: "murmur2_random",
    })
}

fn table_payload(url: &Url, table: &Table, key: Option<usize>) -> Result<Payload> {
    if key.is_some_and(|key| table.key != [key]) {
        bail!("the key of a table's records is its primary key; take `key` out");
    }
    Ok(Payload::Table {
        is_envelope: url.choice("format", &[("json", false), ("debezium", true)])?,
    })
}
