use std::collections::BTreeMap;
use std::path::Path;

use flow_core::assembly::{Code, Pipeline};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::settings::Settings;
use flow_core::spec::section;
use flow_core::yson::Yson;
use flow_core::{Result, yson};
use flow_host::check_components;

use super::app::App;
use super::run_options::{RunOptions, Usage};
use super::settings;
use crate::cluster::companion;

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

fn read_schema(path: &Path) -> Result<Schema> {
    let text = std::fs::read(path)?;
    Ok(if path.extension().is_some_and(|extension| extension == "json") {
        serde_json::from_slice(&text)?
    } else {
        yson::from_slice(&text)?
    })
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
        let mut pipeline = Pipeline::assemble(config.clone(), &self.app.registry, code);

        let is_untyped = |(name, _): &(String, Schema)| {
            pipeline.spec.producer(name).is_some() && !pipeline.spec.streams.contains_key(name)
        };
        let untyped = Vec::from_iter(self.schemas()?.into_iter().filter(is_untyped));
        if let Some(mut config) = config.filter(|_| !untyped.is_empty()) {
            for (stream, schema) in untyped {
                section(&mut config, &["spec", "streams", &stream], |stream| {
                    stream.insert("schema", schema.to_spec_yson());
                });
            }
            pipeline = Pipeline::assemble(Some(config), &self.app.registry, code);
        }
        Ok(pipeline)
    }

    /// The columns that the options give, by stream, source or table.
    pub fn schemas(&self) -> Result<BTreeMap<String, Schema>> {
        let files = self.options.schema.iter();
        files
            .map(|(name, path)| Ok((name.clone(), read_schema(path).at(|| path.display())?)))
            .collect()
    }

    /// A binary with no computations of its own describes another SDK's.
    pub fn whose_code(&self) -> Code {
        if self.app.registry.computations.is_empty() { Code::Foreign } else { Code::Registered }
    }

    /// The pipeline, with every problem of its spec, its components and its configuration.
    pub fn check(&mut self, code: Code) -> Result<Pipeline> {
        let mut pipeline = self.assemble(code)?;
        let App { registry, provided, .. } = &self.app;
        check_components(registry, provided, &mut self.settings, &mut pipeline.problems);
        Ok(pipeline)
    }
}
