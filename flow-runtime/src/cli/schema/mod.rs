//! `schema`: the message for an input, so that nobody types forty columns.

mod structs;

use std::path::Path;

use flow_connector_api::Url;
use flow_connector_api::url::shown;
use flow_core::Result;
use flow_core::error::Place;
use flow_core::schema::Schema;

use super::output::print;
use crate::pipeline::{RunOptions, object_input};

pub fn print_schema(input: &Path, options: &RunOptions) -> Result {
    let url = Url::parse(input)?;
    let columns = match &url {
        Some(url) => columns_at(url, options),
        None => flow_files::columns_of(input),
    };
    let columns = columns.at(|| shown(input))?;
    let path =
        url.as_ref().map_or(input, |url| Path::new(url.option("table").unwrap_or(&url.path)));
    let words = path.iter().rev().filter_map(|part| part.to_str());
    let stream = words
        .filter_map(|part| stream_name(part, url.as_ref().is_some_and(|url| url.scheme != "s3")))
        .next()
        .unwrap_or("rows");
    print(&structs::message(stream, &columns.envelope_row().unwrap_or(columns)))
}

/// A topic and a table have their own name last, and a file has it first.
fn stream_name(name: &str, is_on_server: bool) -> Option<&str> {
    let own = if is_on_server { name.rsplit('.').next() } else { name.split('.').next() };
    own.filter(|own| {
        own.starts_with(|first: char| first.is_ascii_alphabetic())
            && !own.contains(['*', '?', '[', '='])
    })
}

#[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
fn columns_at(url: &Url, options: &RunOptions) -> Result<Schema> {
    match url.scheme.as_str() {
        "s3" => object_input(url, Default::default())?.columns(),
        #[cfg(feature = "kafka")]
        "kafka" => flow_kafka::columns_of(url, &options.kafka),
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => flow_postgres::columns_of(url),
        _ => Err(
            "name a file; or a topic or a table, in a build with the feature `kafka` or `postgres`"
                .into(),
        ),
    }
}
