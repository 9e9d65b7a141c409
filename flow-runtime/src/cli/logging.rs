//! Logs, on standard error.

use flow_core::Result;
use flow_core::error::Place;
use serde::Deserialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The `log` section of the configuration.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogOptions {
    /// Such as `debug`, or `warn,my_crate=debug`.
    level: Option<String>,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Does nothing if the application has set a subscriber of its own.
pub fn start(options: &LogOptions) -> Result {
    let filter: Targets =
        options.level.as_deref().unwrap_or("info").parse().at(|| "`log.level`")?;
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let layer = if options.format == LogFormat::Json {
        layer.json().flatten_event(true).boxed()
    } else {
        layer.boxed()
    };
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
    Ok(())
}
