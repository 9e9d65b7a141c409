//! The companion's process, from the worker's variables to its last call.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use flow_core::assembly::{Code, Pipeline};
use flow_core::definition::Registry;
use flow_core::error::Place;
use flow_core::settings::Secret;
use flow_core::{Result, bail, yson};
use flow_host::Container;
use flow_host::metrics::{Phase, Stats};
use serde::Deserialize;

use super::methods::Companion;
use super::{server, transport};
use crate::cluster::protocol::{CONFIG_VARIABLE, MODE_VARIABLE};
use crate::monitor::{Access, Monitor, PATIENCE, Places, Watch};

/// The `companion` section of the configuration.
#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    /// The worker dials 0.0.0.0, which Linux routes to loopback.
    host: IpAddr,
    /// Opens the live page where `host` is not on loopback.
    listen_token: Option<Secret>,
    /// How long a handler may keep its thread before it counts as stuck.
    stuck_after: Duration,
    #[serde(rename = "data_dir")]
    _read_by_its_component: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            listen_token: None,
            stuck_after: PATIENCE,
            _read_by_its_component: None,
        }
    }
}

/// What we read of the worker's config. The rest may hold credentials.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ports {
    port: u16,
    monitoring_port: u16,
}

impl Ports {
    fn from_environment() -> Result<Self> {
        let config = std::env::var_os(CONFIG_VARIABLE).unwrap_or_else(|| "{}".into());
        let ports: Self = yson::from_slice(config.as_encoded_bytes()).map_err(|error| {
            // The parser's own message may quote the config.
            let (line, column) = error.position().unwrap_or((1, 1));
            format!("{CONFIG_VARIABLE} is not a YSON map with a numeric `port` (line {line}, column {column})")
        })?;
        if ports.port == 0 {
            bail!(
                "{CONFIG_VARIABLE} gives no `port`; a worker sets it when it has `port_count` of 3 or more. To run by hand, unset it and {MODE_VARIABLE}"
            );
        }
        Ok(ports)
    }
}

/// Whether a worker has started this process.
pub fn is_wanted() -> bool {
    let mode = std::env::var(MODE_VARIABLE).unwrap_or_default();
    mode.split('+').any(|mode| mode.trim().eq_ignore_ascii_case("worker"))
        || std::env::var_os(CONFIG_VARIABLE).is_some()
}

/// The cores that the worker's job may use, which its container need not show.
pub fn cpu_limit() -> Option<NonZeroUsize> {
    let limit: f64 = std::env::var("YT_FLOW_CPU_LIMIT").ok()?.trim().parse().ok()?;
    let cores = std::thread::available_parallelism().ok()?;
    NonZeroUsize::new(limit.ceil() as usize).map(|limit| limit.min(cores))
}

/// Serves until SIGTERM or SIGINT.
pub fn serve(registry: Registry, container: Container, options: &Options) -> Result {
    let ports = Ports::from_environment()?;
    let stats = Stats::default();
    stats.calls.name_the_row_of_an_abort();

    let monitor = serve_monitor(&registry, &stats, options, ports.monitoring_port)?;
    let _watch = Watch::start(stats.clone(), options.stuck_after, |_| {})?;
    stats.lock().phase = Phase::Running;

    let reactor = Arc::clone(&container.reactor);
    let companion = Arc::new(Companion::new(registry, container.wiring(), reactor, stats));
    let address = SocketAddr::new(options.host, ports.port);
    let served = transport::run(|queue| server::serve(Arc::clone(&companion), queue, address))
        .at(|| format!("cannot serve on {address}"));

    drop(monitor);
    companion.release();
    served
}

/// A worker that wants no monitoring gives the port 0.
fn serve_monitor(
    registry: &Registry,
    stats: &Stats,
    options: &Options,
    port: u16,
) -> Result<Option<Monitor>> {
    if port == 0 {
        return Ok(None);
    }
    let spec = Pipeline::assemble(None, registry, Code::Registered).spec;
    let token = options.listen_token.clone();
    let access = Access { host: options.host, token, setting: "companion.listen_token" };
    let monitor = Monitor::serve(access, port, &spec, &Places::new(), stats.clone(), None)?;
    monitor.announce();
    Ok(Some(monitor))
}
