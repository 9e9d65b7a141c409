use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use flow_connector_api::AnySource;
use flow_connector_api::url::is_url;
use flow_core::error::Place;
use flow_core::seam::Role;
use flow_core::spec::Connector;
use flow_core::{Result, jiff};
use flow_engine::{CutOver, Node, SourceBinding};
use flow_files::{FileInput, TableInput};
use flow_formats::parse_time;

use super::given::{Binding, Paths};
use super::paths::is_standard;
use super::servers::Shared;
use super::{cluster, random};
use crate::pipeline::local::host::Host;
use crate::pipeline::local::inlet::{Inlet, InletConnector};

/// By source computation.
type Given = BTreeMap<String, (AnySource, Option<CutOver>)>;

fn reads_a_server(binding: &Binding<'_>, node: &Node) -> bool {
    binding.may_use_cluster() && node.spec.sources.iter().any(cluster::reads_a_server)
}

/// The paths and URLs, by source computation.
pub fn paths(binding: &Binding<'_>, samples: &Paths) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut inputs = BTreeMap::<_, Vec<_>>::new();
    for (name, path) in samples {
        let node = binding.plan.source(name)?;
        if !reads_a_server(binding, node) {
            if !matches!(binding.host, Host::Check { .. }) && binding.options.replay.is_none() {
                let path = path.display();
                tracing::info!(
                    "reading the sample {path}; pass --input {name}=PATH for your own data"
                );
            }
            inputs.entry(node.spec.id.clone()).or_default().push(path.clone());
        }
    }
    for (name, paths) in &binding.options.input {
        let node = binding.plan.source(name).map_err(|error| binding.usage("input", error))?;
        let all = inputs.entry(node.spec.id.clone()).or_default();
        all.extend(paths.iter().cloned());
    }
    for name in binding.options.cut_over.keys() {
        let node = binding.plan.source(name).map_err(|error| binding.usage("cut_over", error))?;
        if inputs.get(&node.spec.id).is_none_or(|paths| paths.len() < 2) || node.edited.is_some() {
            return Err(binding.usage("cut_over", format!("`{name}` must be a stream, with an input for its history and then one for the rest")));
        }
    }
    if inputs.values().flatten().filter(|path| is_standard(path)).count() > 1 {
        return Err(binding.usage("input", "only one input can be `-`"));
    }
    Ok(inputs)
}

/// The sources that replace the config's.
pub fn given(
    binding: &Binding<'_>,
    own: Vec<(String, AnySource)>,
    inputs: BTreeMap<String, Vec<PathBuf>>,
    are_samples: bool,
) -> Result<Given> {
    let mut given = Given::new();
    for (name, source) in own {
        given.insert(binding.plan.source(&name)?.spec.id.clone(), (source, None));
    }
    let mut shared = Shared::default();
    for (id, mut paths) in inputs {
        let node = binding.plan.source(&id)?;
        let mut open = |paths| of_paths(binding, node, paths, are_samples, &mut shared);
        let cut_over = match cut_over_time(binding, node)? {
            Some(time) => {
                Some(CutOver { time, history: open(paths.drain(..paths.len() - 1).collect())? })
            }
            None => None,
        };
        given.insert(id, (open(paths)?, cut_over));
    }
    Ok(given)
}

fn of_paths(
    binding: &Binding<'_>,
    node: &Node,
    paths: Vec<PathBuf>,
    are_samples: bool,
    shared: &mut Shared,
) -> Result<AnySource> {
    let name = node.source_name();
    if paths.len() > 1 && paths.iter().any(|path| is_url(path)) {
        let fix = format!(
            "keep one, or read one after the other with {}",
            binding.host.option("cut_over")
        );
        return Err(binding
            .usage("input", format!("`{name}` has a URL, so it takes no other input; {fix}")));
    }
    let connect = |url: &_| binding.servers().source(url, node, shared);
    let of_url = paths.first().map(|path| binding.if_url("input", path, connect)).transpose()?;
    Ok(of_url.flatten().unwrap_or_else(|| {
        let files = FileInput::new(paths, are_samples, binding.answers(name));
        if node.edited.is_some() { TableInput(files).into() } else { files.into() }
    }))
}

/// In Unix seconds.
fn cut_over_time(binding: &Binding<'_>, node: &Node) -> Result<Option<u64>> {
    let is_own =
        |name: &str| binding.plan.source(name).is_ok_and(|own| own.spec.id == node.spec.id);
    let Some((_, text)) = binding.options.cut_over.iter().find(|(name, _)| is_own(name)) else {
        return Ok(None);
    };
    let time = parse_time(text).map_err(|error| binding.usage("cut_over", error))?;
    let is_usable = time.subsec_nanosecond() == 0 && time <= jiff::Timestamp::now();
    let seconds = u64::try_from(time.as_second()).ok().filter(|_| is_usable);
    seconds.map(Some).ok_or_else(|| {
        binding.usage("cut_over", format!("{time} is not a whole second that has passed"))
    })
}

/// `inlets` gets those of the sources that a host sends to, by computation.
pub fn bind(
    binding: &Binding<'_>,
    mut given: Given,
    inlets: &mut BTreeMap<String, Arc<Inlet>>,
) -> Result<Vec<SourceBinding>> {
    let mut bound = Vec::new();
    for (index, node) in
        binding.plan.nodes.iter().enumerate().filter(|(_, node)| node.spec.is_source())
    {
        let name = node.source_name();
        let id = &node.spec.id;
        let feeds_itself = reads_a_server(binding, node)
            || node.spec.sources.iter().all(|source| source.class_name == random::CLASS);
        let (mut source, cut_over) = given.remove(id).unzip();
        if source.is_none() && !feeds_itself && matches!(binding.host, Host::Service(_)) {
            let inlet = inlets.entry(id.clone()).or_default();
            source = Some(InletConnector(Arc::clone(inlet)).into());
        }
        // Finishing needs no more input.
        if source.is_none() && !feeds_itself && binding.options.finish {
            source = Some(FileInput::new(Vec::new(), false, binding.answers(name)).into());
        }

        let mut streams = node.contract.streams_in(Role::Source).map(|(stream, _)| stream);
        if let Some(source) = source {
            let whole = |stream| SourceBinding {
                name: name.to_owned(),
                node: index,
                stream,
                source,
                cut_over: cut_over.flatten(),
            };
            bound.extend(streams.next().map(whole));
            continue;
        }
        for (stream, connector) in streams.zip(&node.spec.sources) {
            let Some(source) = configured(binding, node, connector)? else {
                binding.host.lacks(why_unfed(node, connector))?;
                continue;
            };
            bound.push(SourceBinding {
                name: format!("{name}/{}", connector.id),
                node: index,
                stream,
                source,
                cut_over: None,
            });
        }
    }
    Ok(bound)
}

/// `None` if the config's source does not run here.
fn configured(
    binding: &Binding<'_>,
    node: &Node,
    connector: &Connector,
) -> Result<Option<AnySource>> {
    if cluster::reads_a_server(connector) && !binding.may_use_cluster() {
        return Ok(None);
    }
    cluster::source(connector, node, binding.spec, &binding.servers())
        .at(|| format!("{}/source_streams/{}", node.spec.path(), connector.id))
}

fn why_unfed(node: &Node, connector: &Connector) -> String {
    let name = node.source_name();
    let id = &node.spec.id;
    match connector.class_name.as_str() {
        "" => format!("nothing feeds `{name}`; pass --input {name}=PATH"),
        cluster::KAFKA_SOURCE => format!(
            "`{id}` reads Kafka, which needs the feature `kafka` of flow-runtime; or pass --input {name}=PATH to run here"
        ),
        class => format!(
            "`{id}` reads a {class}, which only a cluster has; pass --input {name}=PATH to run here"
        ),
    }
}
