use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use flow_connector_api::url::shown;
use flow_connector_api::{AnySink, Url};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::wording::choices;
use flow_core::{Result, bail};
pub use flow_engine::DEAD_LETTERS;
use flow_engine::store::LATE_FILE;
use flow_engine::{DeadLetterColumns, DeadLetterSink, Destinations};
use flow_files::{LogSink, has_columns, open_sink};
use flow_formats::{BinaryFormat, FileFormat};

use super::cluster;
use super::given::{Binding, Paths};
use super::paths::is_standard;
use crate::monitor::{OutputPlace, Places};
use crate::pipeline::local::host::Host;
use crate::pipeline::local::topic::Topic;

pub fn streams<'b>(binding: &Binding<'b>) -> impl Iterator<Item = &'b String> + use<'b> {
    binding.spec.computations.values().flat_map(|computation| &computation.outputs)
}

/// Adds the config's own sinks, for the streams that are given no other. Returns their URLs.
pub fn bind_configured(binding: &Binding<'_>, destinations: &mut Destinations) -> Result<Places> {
    let Binding { spec, options, .. } = binding;
    let mut configured = BTreeMap::new();
    for computation in spec.computations.values().filter(|_| binding.may_use_cluster()) {
        for connector in &computation.sinks {
            let place = || format!("{}/sinks/{}", computation.path(), connector.id);
            let is_free = |stream: &&String| {
                !options.output.contains_key(*stream) && !destinations.sinks.contains_key(*stream)
            };
            for stream in connector.inputs.iter().filter(is_free) {
                if let Some(sink) =
                    cluster::sink(connector, stream, spec, &binding.servers()).at(place)?
                    && configured.insert(stream.clone(), sink).is_some()
                {
                    bail!(
                        "{}: `{stream}` has two sinks, and here a stream has one; take one out",
                        place()
                    );
                }
            }
        }
    }
    let mut places = Places::new();
    for (stream, (sink, url)) in configured {
        places.insert(stream.clone(), OutputPlace::At(url));
        destinations.sinks.insert(stream, sink);
    }
    Ok(places)
}

/// The paths and URLs, by stream.
pub fn paths(binding: &Binding<'_>, given: &Destinations) -> Result<Paths> {
    let spec = binding.spec;
    let mut outputs = binding.options.output.clone();
    let mut named = outputs.keys().chain(given.sinks.keys());
    if let Some(stream) = named.find(|stream| spec.producer(stream).is_none()) {
        let choices = choices(stream, streams(binding).map(String::as_str));
        return Err(binding.usage("output", format!("there is no stream `{stream}`; {choices}")));
    }
    if binding.host.is_command_line() {
        let cluster_sinks =
            || spec.computations.values().flat_map(|computation| &computation.sinks);
        for stream in streams(binding).filter(|stream| !given.sinks.contains_key(*stream)) {
            let leaves = cluster_sinks().any(|sink| sink.inputs.contains(stream))
                || spec.consumers(stream).next().is_none();
            if leaves {
                outputs.entry(stream.clone()).or_insert_with(|| "-".into());
            }
        }
    }
    Ok(outputs)
}

/// Of the sinks that are `given`, and of all other `outputs`.
pub fn places(outputs: &Paths, given: &Destinations) -> Places {
    let mut places = Places::new();
    for (stream, sink) in &given.sinks {
        places.insert(stream.clone(), OutputPlace::Sink(sink.name));
    }
    for (stream, path) in outputs {
        // One that cannot be read is refused when its sink is made.
        let url = Url::parse(path).ok().flatten();
        // Any other option may be a secret.
        let place = match url.as_ref().and_then(|url| url.option("table")) {
            Some(table) => format!("{}?table={table}", shown(path)),
            None if is_standard(path) => "standard output".to_owned(),
            None => shown(path),
        };
        places.insert(stream.clone(), OutputPlace::At(place));
    }
    places
}

/// Returns the topics that a host may subscribe to, by stream.
pub fn bind(
    binding: &Binding<'_>,
    outputs: &Paths,
    destinations: &mut Destinations,
) -> Result<BTreeMap<String, Arc<Topic>>> {
    for (stream, sink) in &destinations.sinks {
        destinations.places.insert(stream.clone(), Some(sink.name.to_owned()));
    }
    for (stream, path) in &binding.options.output {
        let is_kept = !is_standard(path) && path != Path::new("/dev/null");
        destinations.places.insert(stream.clone(), is_kept.then(|| shown(path)));
    }
    let mut by_database = BTreeMap::<_, Vec<_>>::new();
    for (stream, path) in outputs {
        let schema = &binding.spec.streams[stream];
        let is_table = Table::width_of_changes(schema).is_some();
        if is_table {
            destinations.resyncs.insert(stream.clone(), binding.servers().resync(stream));
            check_takes_changes(path).map_err(|problem| binding.usage("output", problem))?;
        }
        destinations.sinks.insert(stream.clone(), open(binding, "output", path, stream, schema)?);
        if let Some(url) =
            Url::parse(path)?.filter(|url| is_table && url.scheme.starts_with("postgres"))
        {
            let database = (url.user.clone(), url.hosts.clone(), url.path.clone());
            by_database.entry(database).or_default().push((url, (stream.as_str(), schema)));
        }
    }
    for tables in by_database.values().filter(|tables| tables.len() > 1) {
        let streams = Vec::from_iter(tables.iter().map(|(_, (stream, _))| *stream));
        let tables = Vec::from_iter(tables.iter().map(|(url, table)| (url, *table)));
        let sink = binding
            .servers()
            .shared_sink(&tables)
            .map_err(|error| binding.usage("output", error))?;
        destinations.sinks.retain(|stream, _| !streams.contains(&stream.as_str()));
        destinations.sinks.insert(streams.join("+"), sink);
    }
    destinations.dead_letters = dead_letter_sink(binding)?;
    let mut topics = BTreeMap::new();
    if let Host::Service(_) = binding.host {
        for stream in streams(binding) {
            let topic = Arc::new(Topic::new(binding.wakeup.waker()));
            destinations.taps.insert(stream.clone(), topic.clone());
            topics.insert(stream.clone(), topic);
        }
    }
    Ok(topics)
}

/// The dead letters' sink, or else the data folder's file for late rows.
fn dead_letter_sink(binding: &Binding<'_>) -> Result<Option<DeadLetterSink>> {
    if let Some(path) = &binding.options.dead_letter {
        let is_short = has_columns(path, &DeadLetterColumns::FirstSeven.schema());
        let columns = if is_short { DeadLetterColumns::FirstSeven } else { DeadLetterColumns::All };
        let sink = open(binding, "dead_letter", path, DEAD_LETTERS, &columns.schema())?;
        return Ok(Some(DeadLetterSink {
            sink,
            columns,
            takes_failures: true,
            place: shown(path),
        }));
    }
    let mut code = binding.plan.nodes.iter().filter_map(|node| node.definition);
    let may_have_any = code.any(|code| code.leaves_late_rows());
    let folder = binding.options.data_dir.as_ref().filter(|_| may_have_any);
    Ok(folder.map(|folder| folder.join(LATE_FILE)).map(|path| DeadLetterSink {
        place: shown(&path),
        sink: AnySink::new(|_, checkpoint| LogSink::open(path, checkpoint)),
        columns: DeadLetterColumns::All,
        takes_failures: false,
    }))
}

fn open(
    binding: &Binding<'_>,
    option: &str,
    path: &Path,
    stream: &str,
    schema: &Schema,
) -> Result<AnySink> {
    if let Some(sink) =
        binding.if_url(option, path, |url| binding.servers().sink(url, stream, schema))?
    {
        return Ok(sink);
    }
    open_sink(path, schema, binding.servers().output_options())
}

/// In another format, a delete would look like a row.
fn check_takes_changes(path: &Path) -> Result<(), String> {
    let is_json = matches!(FileFormat::of(path), FileFormat::JsonLines | FileFormat::Json)
        && BinaryFormat::of(path).is_none();
    let is_of_server = Url::parse(path).is_ok_and(|url| url.is_some_and(|url| url.scheme != "s3"));
    match is_json || is_of_server {
        true => Ok(()),
        false => Err(format!(
            "{}: a table's changes are written as JSON; name the file .jsonl",
            path.display()
        )),
    }
}
