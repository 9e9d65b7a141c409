//! `kafka://HOST:PORT/TOPIC?OPTIONS`.

use std::collections::BTreeMap;

use flow_connector_api::{Encoder, Url};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::settings::Secret;
use flow_core::table::Table;
use flow_core::wording::choices;
use flow_core::{Result, bail, jiff};
use flow_formats::parse_time;
use flow_registry::{Registry, SchemaKind};

use super::cluster::Cluster;
use super::sink::{Payload, SinkOptions};
use super::source::{Field, Layout, SourceOptions, Start, Tombstones, ValueFormat};
use crate::sink::Subjects;
use crate::source::Registered;

const FORMATS: [(&str, ValueFormat); 3] =
    [("json", ValueFormat::Json), ("yson", ValueFormat::Yson), ("raw", ValueFormat::Raw)];

const KINDS: [(&str, SchemaKind); 3] =
    [("avro", SchemaKind::Avro), ("protobuf", SchemaKind::Protobuf), ("json", SchemaKind::Json)];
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

pub fn registry(url: &Url, properties: &BTreeMap<String, Secret>) -> Result<Option<Registry>> {
    let is_typed = url
        .option("format")
        .is_some_and(|format| ["avro", "protobuf"].contains(&&*format.to_lowercase()));
    if url.option("registry").is_none()
        && (is_typed || url.option("subject").or(url.option("register")).is_some())
    {
        bail!("this needs a schema registry; add `registry=http://HOST:PORT`");
    }
    url.option("registry").map(|address| Registry::new(address, properties)).transpose()
}

fn start(url: &Url) -> Result<Start> {
    let Some(text) = url.option("start").filter(|text| text.contains(|c: char| c.is_ascii_digit()))
    else {
        return url.choice("start", &[("earliest", Start::Earliest), ("latest", Start::Latest)]);
    };
    let time = parse_time(text).at(|| "`start`")?;
    if time > jiff::Timestamp::now() {
        bail!("`start`: {time} has not come yet; give a time that has, or `latest`");
    }
    Ok(Start::Time(time.as_millisecond()))
}

/// `properties` are those of the section `[kafka]`.
pub fn source_options(
    url: &Url,
    properties: &BTreeMap<String, Secret>,
    schema: &Schema,
) -> Result<SourceOptions> {
    let own = ["start", "format", "group", "tombstones", "registry", "subject"];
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
    let layout = match registry(url, properties)? {
        // Each record's schema says what its format is.
        Some(registry) => {
            url.choice("format", &KINDS)?;
            Layout::new(schema, fields, ValueFormat::Json)?.registered(Registered::new(
                &registry,
                &url.path,
                url.option("subject"),
            ))
        }
        // An envelope is told from a plain row by its keys.
        None if Table::of_rows(schema).is_some() && url.option("format") == Some("debezium") => {
            Layout::new(schema, fields, ValueFormat::Json)?
        }
        None => Layout::new(schema, fields, url.choice("format", &FORMATS)?)?,
    };
    let mut properties = properties.clone();
    let shared_group = properties.remove("group.id");
    Ok(SourceOptions {
        cluster: cluster(url, &properties)?,
        topic: url.path.clone(),
        group: url.option("group").or(shared_group.as_ref().map(Secret::expose)).map(str::to_owned),
        start: start(url)?,
        layout,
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
    url.expect_options(&["key", "format", "id", "registry", "subject", "register"])?;
    let key = column(url, "key", schema)?;
    let others = Vec::from_iter((0..schema.columns.len()).filter(|&index| Some(index) != key));
    let table = Table::of_changes(schema);
    if table.as_ref().zip(key).is_some_and(|(table, key)| table.key != [key]) {
        bail!("the key of a table's records is its primary key; take `key` out");
    }
    let payload = match table {
        _ if let Some(registry) = registry(url, properties)? => {
            let kind = url.choice("format", &KINDS)?;
            kind.check(table.as_ref().map_or(schema, |table| &table.row))?;
            let subjects = Subjects {
                registry,
                kind,
                keys: format!("{}-key", url.path),
                values: url
                    .option("subject")
                    .map_or_else(|| format!("{}-value", url.path), str::to_owned),
                may_register: url.choice("register", &[("true", true), ("false", false)])?,
            };
            Payload::Registered(Box::new(subjects))
        }
        Some(_) => Payload::Table {
            is_envelope: url.choice("format", &[("json", false), ("debezium", true)])?,
        },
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
