//! The columns of a topic that has no type yet.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use flow_connector_api::{Override, RunFacts, Url, drain};
use flow_core::schema::{Column, Schema, Type};
use flow_core::settings::Secret;
use flow_core::{Result, bail};
use flow_formats::{FileFormat, guess_columns};
use flow_registry::is_framed;

use crate::source::{KafkaInput, Layout, Registered, ValueFormat};
use crate::urls::{registry, source_options};

/// The columns of a topic's records, with the primary key where a registry has the keys' schema too.
pub fn columns_of(url: &Url, properties: &BTreeMap<String, Secret>) -> Result<Schema> {
    let Some(registry) = registry(url, properties)? else {
        return sampled_columns(url, properties);
    };
    let Registered { keys, values } = Registered::new(&registry, &url.path, url.option("subject"));
    let values = values
        .columns()?
        .ok_or("the registry has no schema for the topic's values; name theirs with `subject=`")?;
    let Some(mut row) = values.envelope_row() else { return Ok(values) };
    for (place, name) in (0..).zip(keys.columns()?.unwrap_or_default().names()) {
        row.columns
            .iter_mut()
            .filter(|column| column.name == name)
            .for_each(|column| column.hints.key_place = Some(place));
    }
    Ok(row)
}

fn sampled_columns(url: &Url, properties: &BTreeMap<String, Secret>) -> Result<Schema> {
    const SAMPLE_BYTES: usize = 1 << 20;
    let raw = Arc::new(Schema::from_iter([Column::new("value", Type::String)]));
    let mut options = source_options(url, properties, &raw)?;
    options.layout = Layout::new(&raw, vec![None], ValueFormat::Raw)?;
    let mut text = Vec::new();
    drain(
        KafkaInput::new(options, Override::default()).into(),
        (&RunFacts::default(), ""),
        &raw,
        |record| {
            let value = record.original();
            if is_framed(&value) {
                bail!("its records begin with a schema's id; add `?registry=URL`");
            }
            text.extend(value.into_iter().chain([b'\n']));
            Ok(if text.len() < SAMPLE_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        },
    )?;
    guess_columns(&text, FileFormat::Json, true)
}
