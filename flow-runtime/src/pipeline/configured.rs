use std::path::Path;

use flow_core::assembly::{Code, Pipeline};
use flow_core::error::Place;
use flow_core::settings::Settings;
use flow_core::yson::Yson;
use flow_core::{Result, yson};

use super::app::App;
use super::run_options::{RunOptions, Usage};
use super::settings;
use crate::cluster::companion;
use crate::host::check_components;

/// An application with its configuration.
pub struct Configured {
    pub app: App,
    pub settings: Settings,
    pub options: RunOptions,
}

/// Logs the remarks, and fails on the rest.
pub fn report(pipeline: &mut Pipeline) -> Result {
    let problems = std::mem::take(&mut pipeline.problems);
    for warning in problems.warnings() {
        tracing::warn!("{warning}");
    }
    problems.into_result()
}

fn read_config(path: &Path) -> Result<Yson> {
    if path.extension().is_some_and(|extension| extension == "toml") {
        let fix = "--config takes the pipeline's YSON; give a TOML file to --settings";
        return Err(Usage(format!("{}: {fix}", path.display())).into());
    }
    let text = std::fs::read(path).at(|| format!("cannot read {}", path.display()))?;
    yson::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
        .at(|| path.display())
}

impl Configured {
    /// Refuses settings that nothing reads.
    pub fn new(app: App, mut settings: Settings) -> Result<Self> {
        settings.read::<companion::Options>("companion")?;
        let kafka = settings::take_kafka(&mut settings, &app.registry);
        // With no code of its own, this binary only passes the rest on to a companion.
        if !app.registry.computations.is_empty() {
            settings::check_sections(&settings, &app.registry)?;
        }
        Ok(Self { options: RunOptions { kafka, ..settings.read("run")? }, app, settings })
    }

    /// The config in the options, or else the builder's, completed from the code.
    pub fn assemble(&self, code: Code) -> Result<Pipeline> {
        let config = match (&self.options.config, &self.app.config) {
            (Some(path), _) => Some(read_config(path)?),
            (None, Some(text)) => {
                Some(yson::from_slice(text.as_bytes()).at(|| "the config of `App::config`")?)
            }
            (None, None) => None,
        };
        Ok(Pipeline::assemble(config, &self.app.registry, code))
    }

    /// The pipeline, with every problem of its spec, its components and its configuration.
    pub fn check(&mut self, code: Code) -> Result<Pipeline> {
        let mut pipeline = self.assemble(code)?;
        let App { registry, provided, .. } = &self.app;
        check_components(registry, provided, &mut self.settings, &mut pipeline.problems);
        Ok(pipeline)
    }
}
