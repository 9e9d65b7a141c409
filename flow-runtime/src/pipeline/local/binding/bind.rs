use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::url::is_url;
use flow_core::Result;
use flow_core::wording::choices;
use flow_engine::{Destinations, SourceBinding, TableBinding};

use super::given::{Binding, Paths};
use super::paths::{check_grows, check_is_text, check_overlap, is_missing, is_standard};
use super::{sinks, sources, tables};
use crate::monitor::Places;
use crate::pipeline::app::Connectors;
use crate::pipeline::local::host::Host;
use crate::pipeline::local::inlet::Inlet;
use crate::pipeline::local::topic::Topic;

pub struct Bound {
    pub sources: Vec<SourceBinding>,
    pub destinations: Destinations,
    /// Of the outputs, for the live page.
    pub places: Places,
    pub tables: Vec<TableBinding>,
    /// By source computation.
    pub inlets: BTreeMap<String, Arc<Inlet>>,
    /// By stream.
    pub topics: BTreeMap<String, Arc<Topic>>,
    pub writes_to_stdout: bool,
}

pub fn bind(
    binding: &Binding<'_>,
    Connectors { sources, sinks, mut samples, tables: in_memory }: Connectors,
) -> Result<Bound> {
    let Binding { options, host, .. } = binding;
    let uses_samples = match host {
        Host::CommandLine { .. } | Host::Check { .. } => {
            options.input.is_empty() && sources.is_empty() && !options.finish
        }
        Host::Service(_) => false,
        Host::Test(_) => true,
    };
    if !uses_samples {
        samples.clear();
    }
    let (mut tables, samples): (Paths, Paths) =
        samples.into_iter().partition(|(name, _)| name.starts_with('/'));
    tables.retain(|name, _| !in_memory.contains_key(name));
    for (name, path) in &options.table {
        tables.insert(format!("/{}", name.trim_start_matches('/')), path.clone());
    }
    let inputs = sources::paths(binding, &samples)?;

    let mut destinations = Destinations { sinks, ..Destinations::default() };
    // Rows from a stand-in must not reach the cluster's own queues and topics.
    let configured = match inputs.is_empty() && sources.is_empty() {
        true => sinks::bind_configured(binding, &mut destinations)?,
        false => Places::new(),
    };
    let outputs = sinks::paths(binding, &destinations)?;
    let written =
        Vec::from_iter(outputs.values().chain(&options.dead_letter).filter(|path| !is_url(path)));
    let read = inputs.values().flatten().chain(tables.values()).filter(|path| !is_url(path));
    for path in read.clone().chain(written.iter().copied()) {
        check_is_text(path)?;
    }
    for path in written.iter().filter(|_| options.follow) {
        check_grows(path)?;
    }
    if let Host::Check { .. } = host {
        for path in read.clone().filter(|path| is_missing(path)) {
            host.lacks(format!("{} does not exist yet", path.display()))?;
        }
    }
    check_overlap(read.chain(&options.config), &written)?;
    check_resync(binding)?;

    let mut places = sinks::places(&outputs, &destinations);
    places.extend(configured);
    let topics = sinks::bind(binding, &outputs, &mut destinations)?;
    let mut inlets = BTreeMap::new();
    let sources = match options.replay {
        Some(_) => Vec::new(),
        None => sources::bind(
            binding,
            sources::given(binding, sources, inputs, uses_samples)?,
            &mut inlets,
        )?,
    };
    Ok(Bound {
        sources,
        tables: tables::bind(binding, &tables, &in_memory)?,
        writes_to_stdout: written.iter().any(|path| is_standard(path)),
        destinations,
        places,
        inlets,
        topics,
    })
}

fn check_resync(binding: &Binding<'_>) -> Result {
    let streams = sinks::streams(binding).map(String::as_str).chain([sinks::DEAD_LETTERS]);
    let known = Vec::from_iter(binding.plan.source_names().chain(streams));
    match binding.options.resync.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(binding.usage(
            "resync",
            format!("there is no source or stream `{name}`; {}", choices(name, known)),
        )),
        None => Ok(()),
    }
}
