//! Checkpoints: all the actions that still count, as one Parquet file.

use std::io::{Read, Seek};
use std::sync::Arc;

use flow_connector_api::objects::{Listed, Objects};
use flow_core::schema::{Column, ReadableRow, Schema, Type};
use flow_core::{Result, bail};
use flow_formats::{BinaryFormat, EachRow, Preamble};
use serde_json::{Map, Value as Json};

pub fn schema() -> Schema {
    use Type::{Boolean, Int32, Int64, Utf8};
    let group = |members: Vec<(&str, Type)>| {
        Type::Struct(
            members.into_iter().map(|(name, ty)| Column::new(name, ty.nullable())).collect(),
        )
    };
    let map = || Type::Dict(Box::new(Utf8), Box::new(Utf8.nullable()));
    let list = || Type::List(Box::new(Utf8));
    let vector = vec![
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ];
    let file = |own: Vec<(&str, Type)>| {
        let shared = [
            ("path", Utf8),
            ("partitionValues", map()),
            ("size", Int64),
            ("dataChange", Boolean),
            ("tags", map()),
        ];
        group(
            shared
                .into_iter()
                .chain([("deletionVector", group(vector.clone()))])
                .chain(own)
                .collect(),
        )
    };
    let format = group(vec![("provider", Utf8), ("options", map())]);
    let described = vec![
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", format),
        ("schemaString", Utf8),
    ];
    let arranged =
        vec![("partitionColumns", list()), ("createdTime", Int64), ("configuration", map())];
    Schema::of_records(group(vec![
        (
            "protocol",
            group(vec![
                ("minReaderVersion", Int32),
                ("minWriterVersion", Int32),
                ("readerFeatures", list()),
                ("writerFeatures", list()),
            ]),
        ),
        ("metaData", group([described, arranged].concat())),
        ("txn", group(vec![("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("add", file(vec![("modificationTime", Int64), ("stats", Utf8)])),
        ("remove", file(vec![("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)])),
    ]))
}

/// Gives each action to `apply`, but those on files only if they are wanted.
pub fn read(
    objects: &dyn Objects,
    part: &Listed,
    wants_files: bool,
    mut apply: impl FnMut(Map<String, Json>),
) -> Result {
    let mut columns = schema();
    columns
        .columns
        .retain(|column| wants_files || !["add", "remove"].contains(&column.name.as_str()));
    let columns = Arc::new(columns);
    let file = objects.download(part)?.ok_or("it has just been replaced")?;
    let mut reader = BinaryFormat::Parquet.codec()?.open(Arc::new(file))?.reader(&columns, 0)?;
    loop {
        let rows = reader.read(4096, 1)?;
        if let Some(cause) = rows.causes.values().next() {
            bail!("{cause}");
        }
        if rows.count() == 0 {
            return Ok(());
        }
        for index in 0..rows.count() {
            apply(serde_json::from_slice(&serde_json::to_vec(&ReadableRow(
                &columns,
                rows.row(index),
            ))?)?);
        }
    }
}

pub fn parquet_of(schema: &Schema, rows: EachRow<'_>) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile()?;
    BinaryFormat::Parquet.codec()?.write(&file, schema, Preamble::default(), rows)?;
    file.rewind()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
