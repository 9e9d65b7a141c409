//! All of a start that touches nothing, so that `check` can go through it too.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use flow_connector_api::Overrides;
use flow_connector_api::url::is_url;
use flow_core::Result;
use flow_core::assembly::Code;
use flow_core::definition::Registry;
use flow_core::error::Place;
use flow_core::schema::{KeyHasher, Schema};
use flow_core::spec::Spec;
use flow_engine::store::{Folder, ReplicaSetup};
use flow_engine::{MissingSchema, Plan, Storage, Until, Wakeup};

use super::binding::{Binding, Bound, bind, private_objects, read_overrides, schema_of_class};
use super::host::Host;
use crate::pipeline::configured::Configured;
use crate::pipeline::passwords::check_is_path;
use crate::pipeline::run_options::{RunOptions, Usage};

const MOST_THREADS: usize = 1024;

pub struct Prepared {
    pub plan: Plan,
    pub until: Until,
    pub storage: Storage,
    pub bound: Bound,
    pub overrides: Overrides,
    pub listen: Option<SocketAddr>,
    pub threads: usize,
}

/// It takes the application's connectors.
pub fn prepare(
    configured: &mut Configured,
    spec: &Spec,
    host: &Host,
    wakeup: &Wakeup,
) -> Result<Prepared> {
    let connectors = std::mem::take(&mut configured.app.connectors);
    let options = &configured.options;
    check_paths(options, host)?;
    let mut plan = plan(spec, &configured.app.registry, configured.schemas()?)?;
    if let Some(name) = &options.zone {
        let zone =
            name.parse().map_err(|error| Usage(format!("{}: {error}", host.option("zone"))))?;
        plan.assume_zone(zone);
    }
    let is_foreign = configured.whose_code() == Code::Foreign;
    if options.companion.is_some() || is_foreign {
        check_keys_can_be_hashed(spec)?;
    }
    if options.companion.is_none()
        && is_foreign
        && plan.nodes.iter().any(|node| node.spec.has_code())
    {
        host.lacks("this binary has no computations; pass --companion COMMAND".to_owned())?;
    }

    let until = until(options, host)?;
    if options.replay.is_some() {
        let problem = || {
            format!(
                "a replay goes into the data folder that the letters came from; give {}",
                host.option("data_dir")
            )
        };
        Folder::at(options.data_dir.as_ref().ok_or_else(|| Usage(problem()))?).check_exists()?;
    }
    let overrides = read_overrides(options)?;
    let binding = Binding { plan: &plan, spec, options, host, wakeup, overrides: &overrides };
    let bound = bind(&binding, connectors)?;
    let listen = options.listen.as_deref().map(|text| address(text, host)).transpose()?;
    let threads =
        options.threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
    if threads > MOST_THREADS {
        let problem = format!("{}: the limit is {MOST_THREADS}", host.option("threads"));
        return Err(Usage(problem).into());
    }
    Ok(Prepared {
        plan,
        until,
        storage: storage(options, host)?,
        bound,
        overrides,
        listen,
        threads,
    })
}

/// No message has named one of them yet, and no file has been made of one.
fn check_paths(options: &RunOptions, host: &Host) -> Result<(), Usage> {
    let inputs = options.input.values().flatten().map(|path| ("input", path));
    let connectors = inputs
        .chain(options.output.values().map(|path| ("output", path)))
        .chain(options.table.values().map(|path| ("table", path)))
        .chain(options.dead_letter.iter().map(|path| ("dead_letter", path)));
    let folder = options.data_dir.iter().map(|path| ("data_dir", path));
    let mut paths = connectors.filter(|(_, path)| !is_url(path)).chain(folder);
    paths.try_for_each(|(option, path)| check_is_path(&host.option(option), path))
}

/// A companion is sent each key with its computed columns.
fn check_keys_can_be_hashed(spec: &Spec) -> Result {
    for computation in spec.computations.values().filter(|computation| computation.has_code()) {
        let own = (!computation.is_source()).then_some(&computation.key);
        let joined = computation.states.iter().filter_map(|state| state.key_override.as_ref());
        for key in own.into_iter().chain(joined) {
            KeyHasher::new(key).at(|| format!("computation `{}`", computation.id))?;
        }
    }
    Ok(())
}

/// `schemas` has the columns that the user has given, by source or table.
pub fn plan(
    spec: &Spec,
    registry: &Registry,
    mut schemas: BTreeMap<String, Schema>,
) -> Result<Plan> {
    for (id, computation) in &spec.computations {
        let code = registry.computations.get(id.as_str());
        let has_columns = code
            .is_some_and(|code| code.inputs.iter().any(|input| input.record.schema().is_some()))
            || computation.outputs.iter().any(|stream| schemas.contains_key(stream));
        if !has_columns && let Some(schema) = computation.sources.iter().find_map(schema_of_class) {
            schemas.entry(id.clone()).or_insert(schema);
        }
    }
    Plan::new(spec, registry, &schemas).map_err(|error| match error.downcast_ref() {
        Some(MissingSchema(name)) => format!("{error}; pass --schema {name}=FILE").into(),
        None => error,
    })
}

fn storage(options: &RunOptions, host: &Host) -> Result<Storage, Usage> {
    let needs =
        |option, other| Usage(format!("{} needs {}", host.option(option), host.option(other)));
    match (&options.data_dir, &options.replica) {
        (_, None) if options.standby => Err(needs("standby", "replica")),
        (None, Some(_)) => Err(needs("replica", "data_dir")),
        (None, None) => Ok(Storage::Temporary),
        (Some(folder), None) => Ok(Storage::Folder(folder.clone())),
        (Some(folder), Some(place)) => {
            let usage =
                |problem: &dyn Display| Usage(format!("{}: {problem}", host.option("replica")));
            let [own, other] =
                [folder, place].map(|path| std::path::absolute(path).unwrap_or_default());
            if other.starts_with(own) && !is_url(place) {
                return Err(usage(
                    &"it would be lost with the data folder; put it on another disk",
                ));
            }
            let objects = private_objects(place).map_err(|error| usage(&error))?;
            Ok(Storage::Replicated(
                folder.clone(),
                ReplicaSetup { objects, is_standby: options.standby },
            ))
        }
    }
}

fn until(options: &RunOptions, host: &Host) -> Result<Until, Usage> {
    match (options.follow, options.until_caught_up, options.finish) {
        (false, false, false) => Ok(Until::Unsaid),
        (true, false, false) => Ok(Until::Stopped),
        (false, true, false) if options.data_dir.is_none() => Err(Usage(format!(
            "{} leaves the rest to a later run, so it needs {}",
            host.option("until_caught_up"),
            host.option("data_dir")
        ))),
        (false, true, false) => Ok(Until::CaughtUp),
        (false, false, true) => Ok(Until::Finished),
        _ => {
            let names = ["follow", "until_caught_up", "finish"].map(|name| host.option(name));
            Err(Usage(format!("{} each say when a run ends; keep one", names.join(", "))))
        }
    }
}

fn address(text: &str, host: &Host) -> Result<SocketAddr> {
    let resolved = match text.trim_start_matches(':').parse() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        }
    };
    let problem = || {
        format!("{}: `{text}` is not an address; give a port, or HOST:PORT", host.option("listen"))
    };
    Ok(resolved.ok_or_else(|| Usage(problem()))?)
}
