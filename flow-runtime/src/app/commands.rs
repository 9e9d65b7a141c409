//! Choosing a role or a command, and ending with its status.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use flow_core::assembly::{Code, Pipeline};
use flow_core::error::Place;
use flow_core::settings::Settings;
use flow_core::{Result, yson};

use super::cli::{Cli, Command, Layers, LocalFlags, Run, RunOptions, Usage};
use super::logging::{self, LogFormat, LogOptions};
use super::{App, settings};
use crate::cluster::{companion, launch};
use crate::host::{Container, check_components};

/// An application with its configuration.
pub struct Invocation {
    pub app: App,
    pub settings: Settings,
    pub options: RunOptions,
    pub log: LogFormat,
}

pub fn main(app: App) -> ExitCode {
    flow_core::seam::install_panic_hook();
    let cli = (!companion::is_wanted()).then(Cli::parse);
    let mut log = LogFormat::Text;
    let outcome = Invocation::new(app, cli.as_ref().map_or(&Layers::default(), |cli| &cli.layers))
        .and_then(|invocation| {
            log = invocation.log;
            match cli {
                Some(cli) => invocation.command(cli),
                None => invocation.serve(),
            }
        });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    match log {
        LogFormat::Text => _ = writeln!(std::io::stderr(), "error: {error}"),
        LogFormat::Json => tracing::error!("{error}"),
    }
    ExitCode::from(if error.downcast_ref::<Usage>().is_some() { 2 } else { 1 })
}

fn print(text: &str) -> Result {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Logs the remarks, and fails on the rest.
pub fn report(pipeline: &mut Pipeline) -> Result {
    let problems = std::mem::take(&mut pipeline.problems);
    problems.warnings().for_each(|warning| tracing::warn!("{warning}"));
    problems.into_result()
}

impl App {
    /// The config at `path`, or else the builder's, completed from the code.
    pub(crate) fn pipeline(&self, path: Option<&Path>, code: Code) -> Result<Pipeline> {
        let config = match (path, &self.config) {
            (Some(path), _) if path.extension().is_some_and(|extension| extension == "toml") => {
                let fix = "--config takes the pipeline's YSON; give a TOML file to --settings";
                return Err(Usage(format!("{}: {fix}", path.display())).into());
            }
            (Some(path), _) => {
                let text = std::fs::read(path).at(|| format!("cannot read {}", path.display()))?;
                Some(
                    yson::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
                        .at(|| path.display())?,
                )
            }
            (None, text) => text
                .as_ref()
                .map(|text| yson::from_slice(text.as_bytes()))
                .transpose()
                .at(|| "the config of `App::config`")?,
        };
        Ok(Pipeline::assemble(config, &self.registry, code))
    }
}

impl Invocation {
    fn new(app: App, layers: &Layers) -> Result<Self> {
        let mut settings = settings::load(layers, app.settings_file.as_deref())?;
        let log: LogOptions = settings.read("log")?;
        logging::start(&log)?;
        settings.read::<companion::Options>("companion")?;
        // With no code of its own, this binary only passes the rest on to a companion.
        if !app.registry.computations.is_empty() {
            settings::check_sections(&settings, &app.registry)?;
        }
        Ok(Self { options: settings.read("run")?, log: log.format, app, settings })
    }

    fn serve(mut self) -> Result {
        let registry = self.app.registry;
        if let Some(conflict) = registry.conflicts.first() {
            return Err(conflict.as_str().into());
        }
        let container = Container::build(
            &registry,
            &self.app.provided,
            None,
            &mut self.settings,
            Arc::default(),
        )?;
        companion::serve(registry, container, &self.settings.read("companion")?)
    }

    /// The pipeline, with every problem of its spec, its components and its configuration.
    pub fn pipeline(&mut self, code: Code) -> Result<Pipeline> {
        let mut pipeline = self.app.pipeline(self.options.config.as_deref(), code)?;
        check_components(
            &self.app.registry,
            &self.app.provided,
            &mut self.settings,
            &mut pipeline.problems,
        );
        Ok(pipeline)
    }

    fn whose_code(&self) -> Code {
        if self.app.registry.computations.is_empty() { Code::Foreign } else { Code::Registered }
    }

    /// The pipeline as a launch would send it. A config that names a cluster is held to its needs.
    fn for_cluster(&mut self, is_launch: bool) -> Result<Pipeline> {
        let mut pipeline =
            self.pipeline(if is_launch { Code::Registered } else { self.whose_code() })?;
        let environment = settings::environment(&self.settings)?;
        launch::fit_deadlines(&mut pipeline, &self.app.registry);
        if is_launch || pipeline.document.get("cluster_url").is_some() {
            launch::check_for_cluster(&mut pipeline, &environment);
        }
        launch::ship(&mut pipeline, &environment).map(|()| pipeline)
    }

    fn command(mut self, cli: Cli) -> Result {
        self.options.config = cli.config.or(self.options.config);
        match cli.command {
            None => self.run(cli.run),
            Some(_) if cli.run != Run::default() => {
                Err(Usage("put the command first, and its options after it".into()).into())
            }
            Some(Command::Run(run)) => self.run(*run),
            Some(Command::Check) => {
                let mut pipeline = self.for_cluster(false)?;
                let verdict = match pipeline.problems.warnings().count() {
                    0 => "no problems".to_owned(),
                    warnings => format!("no errors, but {warnings} warnings,"),
                };
                report(&mut pipeline)?;
                print(&format!(
                    "{verdict} in {} computations and {} streams",
                    pipeline.spec.computations.len(),
                    pipeline.spec.streams.len()
                ))
            }
            Some(Command::Spec) => {
                let mut pipeline = self.for_cluster(false)?;
                print(&yson::to_text(&pipeline.document)?)?;
                report(&mut pipeline)
            }
            Some(Command::Graph) => {
                let mut pipeline =
                    self.app.pipeline(self.options.config.as_deref(), self.whose_code())?;
                print(&pipeline.spec.mermaid())?;
                report(&mut pipeline)
            }
            Some(Command::State { computation, state, data_dir }) => {
                let folder = data_dir
                    .or(self.options.data_dir)
                    .ok_or_else(|| Usage("name the data folder: --data-dir DIR".into()))?;
                super::local::print_state(&folder, &computation, &state)
            }
        }
    }

    fn run(mut self, run: Run) -> Result {
        let has_config = self.options.config.is_some() || self.app.config.is_some();
        let from_environment = std::env::var_os("YT_FLOW_BIN")
            .filter(|path| !path.is_empty() && self.options.config.is_some())
            .map(PathBuf::from);
        let flags = [
            ("--validate-only", run.validate_only),
            ("--skip-set-flow-core-target", run.skip_set_flow_core_target),
        ];
        let flags = Vec::from_iter(
            flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)),
        );
        let mistake = match run.flow_bin.or(from_environment).filter(|_| !run.stay_local) {
            None if flags.is_empty() => {
                self.options.apply(run.local)?;
                return super::local::run(self);
            }
            None => format!("{} is for deploying; add --flow-bin PATH, or use the `check` command", flags[0]),
            Some(_) if !has_config => "deploying needs the cluster's config; add --config SPEC".to_owned(),
            Some(_) if run.local != LocalFlags::default() => "options such as --input are for a run on this machine, but --flow-bin or YT_FLOW_BIN deploys; take them out, or add --local".to_owned(),
            Some(flow_bin) => {
                let mut pipeline = self.for_cluster(true)?;
                report(&mut pipeline)?;
                return launch::exec(&pipeline, &flow_bin, &flags, &settings::environment(&self.settings)?);
            }
        };
        Err(Usage(mistake).into())
    }
}
